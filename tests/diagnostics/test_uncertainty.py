"""Each row's chance of being in the wrong cluster."""

import dask.array as da
import numpy as np
import pytest
from scipy import special

import bgmm
from bgmm.diagnostics import sample
from bgmm.diagnostics.uncertainty import sample_uncertainty
from experiments.support import Design, is_right
from tests.diagnostics.cases import fitted


@pytest.mark.parametrize("n_rows", [1000, 6000])
def test_with_rows_enough_it_is_that_of_bayes_rule(n_rows):
    cells = np.random.default_rng(0).normal(size=n_rows) + 3 * (np.arange(n_rows) % 2 - 0.5)
    found = bgmm.fit(cells, n_components=2, covariance="tied").uncertainty
    assert np.abs(found - special.expit(-3 * np.abs(cells))).mean() < 0.5 / np.sqrt(n_rows)


@pytest.mark.parametrize("covariance", ["tied_diag", "factor"])
def test_it_does_not_flatter_on_faint_wide_tables(covariance):
    right, stated, plain = [], [], []
    for seed in range(5):
        gaussian, beta, truth = Design(100, 200, 2, 3).draw(seed)
        result = bgmm.fit(gaussian, beta, n_components=2, covariance=covariance)
        right.append(is_right(result.labels.to_numpy(), truth))
        stated.append(1 - result.uncertainty)
        plain.append(result.responsibilities.max(axis=1))
    assert np.mean(plain) > np.mean(right) + 0.15
    assert abs(np.mean(stated) - np.mean(right)) < (np.mean(plain) - np.mean(right)) / 2


def test_a_known_label_and_a_single_cluster_are_certain():
    result = fitted("named")
    rows = result.diagnostic_rows
    assert not sample_uncertainty(result)[rows.known >= 0].any()
    assert result.uncertainty.index.equals(result.labels.index)
    assert not fitted("one cluster").uncertainty.any()


def test_rows_that_were_not_refitted_get_the_same_doubt_on_average(monkeypatch):
    gaussian, _, _ = Design(200, 300, 2, 3.5).draw(0)
    options = {"n_components": 2, "covariance": "factor"}
    monkeypatch.setattr(sample, "MAX_ROWS", 150)
    partial = bgmm.fit(gaussian, **options)
    lazy = bgmm.fit(da.from_array(gaussian, (70, -1)), **options).uncertainty
    np.testing.assert_allclose(lazy.compute(), partial.uncertainty, atol=1e-6)
    assert partial.uncertainty.mean() > 1.03 - partial.responsibilities.max(axis=1).mean()
    others = np.delete(partial.uncertainty.to_numpy(), partial.diagnostic_rows.positions)
    assert others.mean() == pytest.approx(sample_uncertainty(partial).mean(), abs=0.06)
