"""Clusters that are alike, between which BIC alone would not choose well."""

import numpy as np
import pytest
from scipy import integrate, stats

import bgmm
from bgmm.search import close_calls, ladder
from bgmm.search.messages import log_chance_of_sizes
from tests.core.helpers import clusters


def chosen(tables):
    results = [bgmm.fit(*table) for table in tables]
    for result in results:
        assert result.criteria.query("chosen").BIC.item() == result.criteria.BIC.min()
        lean = result.model.structure.equal_weights or bool(result.model.structure.select_columns)
        assert lean == ("close call" in " ".join(result.notes))
    return np.array([result.n_components for result in results])


@pytest.mark.parametrize(
    ("apart", "weights"), [(0.22, (1 / 3, 1 / 3, 1 / 3)), (0.28, (0.55, 0.3, 0.15))]
)
def test_the_evidence_finds_clusters_that_bic_misses(apart, weights, monkeypatch):
    tables = [clusters(100, seed, apart, weights)[:2] for seed in range(30)]
    found = chosen(tables)
    monkeypatch.setattr(ladder, "tie_break", lambda *_: [])
    assert (found == 3).sum() >= (chosen(tables) == 3).sum() + 3 and found.max() == 3


def test_correlation_is_not_taken_for_evidence(monkeypatch):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(20, 1, 100, 8)) @ rng.normal(0, 0.35, (8, 18))
    tables = factors + rng.normal(size=factors.shape)
    found = chosen(tables)
    monkeypatch.setattr(close_calls, "_is_uncorrelated", lambda _: True)
    assert chosen(tables).sum() > found.sum()
    monkeypatch.setattr(ladder, "tie_break", lambda *_: [])
    np.testing.assert_array_equal(found, chosen(tables))


def test_the_overcharge_is_bic_less_the_integrated_likelihood():
    sizes, gaps = np.array([30.0, 70.0]), np.array([0.3, -0.8, 1.1, 0.1, -0.5, 0.9])
    means, error = np.outer([0.7, -0.3], gaps), np.sqrt((1 / sizes).sum())
    best_fit = stats.norm.logpdf(0, scale=error) * 6 + sizes @ np.log(sizes / 100)
    spreads = np.hypot(error, np.linspace(0.2, 2, 500))[:, None]
    of_means = stats.norm.logpdf(gaps, scale=spreads).sum(axis=1).max()
    of_weights = integrate.quad(
        lambda w: w**30 * (1 - w) ** 70 * stats.beta.pdf(w, 8, 8), 0, 1, epsabs=0
    )[0]
    assert log_chance_of_sizes(sizes) == pytest.approx(np.log(of_weights))
    expected = 7 * np.log(100) - 2 * (best_fit - of_means - np.log(2 * of_weights))
    found = close_calls._overcharge(close_calls.Scatter(sizes, means, np.eye(6)))
    assert found == pytest.approx(expected, abs=0.05)
