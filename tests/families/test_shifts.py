"""Rows that are shifted as a whole, as by an array's brightness."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bgmm
from tests.helpers import PLAIN, assert_finds, punch


def shifted(n=90, width=80, apart=1.0, shift=1.5, seed=0):
    """Three clusters that differ in a fifth of the columns."""
    rng = np.random.default_rng(seed)
    labels, values = np.arange(n) % 3, rng.normal(size=(n, width))
    values[:, : width // 5] += rng.normal(0, apart, (3, width // 5))[labels]
    return values + rng.normal(0, shift, (n, 1)), labels


@pytest.mark.parametrize("shape", [(40, 120), (120, 500), (350, 100)])
@pytest.mark.parametrize("shift", [0.25, 2])
def test_shifts_make_no_clusters(shape, shift):
    assert bgmm.fit(shifted(*shape, apart=0, shift=shift)[0]).n_components == 1


@pytest.mark.parametrize("missing", [0, 0.2])
def test_clusters_are_found_beneath_shifts(missing):
    values, labels = shifted(apart=1.3)
    assert_finds(bgmm.fit(values), labels, 0.85)
    result = bgmm.fit(punch(values, missing), covariance="shifted_tied_diag")
    assert_finds(result, labels, 0.9)
    own = result.model.parameters["gaussian"]
    assert np.sqrt(own.shift_variances).mean() == pytest.approx(1.5, rel=0.2)
    assert 10 <= result.block_shares().n_selected.item() <= 20
    assert not result.residual_correlation().may_inflate_k.any()


@pytest.mark.parametrize("shift", [0.3, 2])
def test_a_shift_need_not_be_in_proportion_to_the_noise(shift):
    values, labels = shifted(900, 250, shift=0)
    rng = np.random.default_rng(1)
    result = bgmm.fit(
        values * rng.lognormal(0, 0.4, 250) + rng.normal(0, shift, (900, 1)),
        covariance="shifted_tied_diag",
    )
    assert_finds(result, labels)
    deviations = np.sqrt(result.model.parameters["gaussian"].shift_variances[0, 50:])
    assert np.median(np.abs(deviations / shift - 1)) < 0.15
    assert 1000 > result.n_parameters > 2 * 250 + 2 * 30 + 100  # the loadings count


@pytest.mark.parametrize("seed", range(3))
def test_strong_markers_do_not_bend_the_loadings(seed):
    values, labels = shifted(300, 300, apart=2, shift=1, seed=seed)
    assert_finds(bgmm.fit(values), labels, 1)


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_a_rare_cluster_may_differ_in_level_alone(seed):
    labels = np.arange(150) < 5
    values = np.random.default_rng(seed).normal(size=(150, 200)) + labels[:, None]
    assert_finds(bgmm.fit(values), labels, 1)


@pytest.mark.parametrize("k", [2, 3])
def test_clusters_that_differ_only_in_their_shift_are_kept(k):
    labels = np.arange(90) % k
    assert_finds(
        bgmm.fit(np.random.default_rng(0).normal(size=(90, 200)) + labels[:, None]), labels
    )


@pytest.mark.parametrize("seed", range(3))
def test_clusters_that_differ_in_level_are_not_merged_beside_others(seed):
    rng, labels = np.random.default_rng(seed), np.arange(160) % 4
    means = np.vstack([np.zeros(100), np.ones(100), rng.normal(size=(2, 100))])
    assert_finds(bgmm.fit(means[labels] + rng.normal(size=(160, 100))), labels, 1)
    assert_finds(bgmm.fit(3 * labels[:32, None] + rng.normal(size=(32, 12))), labels[:32], 1)


def test_shifted_labels_ignore_units_and_threads():
    values = punch(shifted(200, 400, apart=0.4)[0], 0.02)
    expected = bgmm.fit(values, n_jobs=1)
    units = 10 ** np.random.default_rng(0).uniform(-6, 6, 400)
    for changed in (values * units, values + 1e8):
        pd.testing.assert_series_equal(bgmm.fit(changed).labels, expected.labels)
    threaded = bgmm.fit(values, n_jobs=3)
    pd.testing.assert_frame_equal(threaded.criteria, expected.criteria, check_exact=True)


def test_the_fit_is_the_maximum_of_the_marginal_likelihood():
    values = shifted(150, 4, apart=0)[0] * [1, 2, 3, 4]
    values[:50, 0] = np.nan
    result = bgmm.fit(values, n_components=1, covariance="shifted_diag", tol=1e-13, **PLAIN)
    loadings = np.sqrt(result.model.parameters["gaussian"].shift_variances[0])

    def loss(x):
        covariance = np.diag(np.exp(x[4:8])) + np.exp(x[8]) * np.outer(loadings, loadings)
        gappy = stats.multivariate_normal.logpdf(values[:50, 1:], x[1:4], covariance[1:, 1:])
        return -gappy.sum() - stats.multivariate_normal.logpdf(values[50:], x[:4], covariance).sum()

    best = optimize.minimize(loss, [0] * 9, bounds=[(-5, 5)] * 9, tol=1e-14)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-6)


def test_samples_have_the_stated_covariance():
    model = bgmm.fit(shifted(width=5)[0], n_components=1, covariance="shifted_diag").model
    expected = model.parameters["gaussian"].covariances[0]
    assert expected[0, 1] > 1
    np.testing.assert_allclose(np.cov(model.sample(50_000)[0].T), expected, rtol=0.04)
