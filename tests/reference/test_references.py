"""The fit against SciPy, scikit-learn and counts worked out by hand."""

import warnings

import numpy as np
import pytest
from scipy import optimize, special, stats

import bgmm
from tests.helpers import (
    COVARIANCES,
    PLAIN,
    clusters,
    joint_log_densities,
    log_densities,
    punch,
)


def messy(seed=0):
    gaussian, beta, labels = clusters(150, seed, apart=0.5)
    gaussian, beta = punch(gaussian, 0.1), punch(punch(beta, 0.05, 2, 0.0), 0.1, 3)
    gaussian[:5], beta[5:10], beta[20:30, 1] = np.nan, np.nan, 1.0
    gaussian[10:12] *= 12
    return gaussian * [1, 10, 0.1, 1] + 50, beta, labels


@pytest.mark.parametrize("method", ["auto", "BGMMn", "BGMMs", "BGMMa", "BGMMh"])
def test_log_likelihood_and_criteria_match_scipy(method):
    gaussian, beta, _ = clusters(120, apart=0.5)
    result = bgmm.fit(gaussian, beta, method=method)
    joint = joint_log_densities(result.model, gaussian, beta)
    total, shares = special.logsumexp(joint, axis=1).sum(), special.softmax(joint, axis=1)
    d, row = result.n_parameters, result.criteria.query("chosen").squeeze()
    bic = -2 * total + d * np.log(120)
    expected = [
        total,
        -2 * total + 2 * d,
        -2 * total + 3 * d,
        bic,
        bic + 2 * special.entr(shares).sum(),
    ]
    np.testing.assert_allclose(
        list(row[["log_likelihood", "AIC", "AIC3", "BIC", "ICL"]]), expected, 1e-9
    )
    np.testing.assert_allclose(result.responsibilities, shares, atol=1e-9)
    assert row[result.options.criterion] == result.criteria[result.options.criterion].min()


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("noise", [False, True])
def test_gaps_atoms_and_noise_match_scipy(covariance, noise):
    gaussian, beta, labels = messy()
    result = bgmm.fit(gaussian, beta, init=labels, covariance=covariance, noise=noise)
    expected = log_densities(result.model, gaussian, beta)
    assert result.log_likelihood == pytest.approx(expected.sum(), rel=1e-9)
    np.testing.assert_allclose(result.model.score_samples(gaussian, beta), expected, atol=1e-8)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_same_start_matches_scikit_learn(covariance):
    mixture = pytest.importorskip("sklearn.mixture")
    gaussian = clusters(400, apart=0.4)[0] * [1, 3, 0.5, 1] + 10
    weights, means = [0.5, 0.3, 0.2], gaussian[:3]
    unit = {"full": np.tile(np.eye(4), (3, 1, 1)), "tied": np.eye(4), "diag": np.ones((3, 4))}
    theirs = mixture.GaussianMixture(
        3,
        covariance_type=covariance,
        tol=0,
        reg_covar=0,
        max_iter=25,
        weights_init=weights,
        means_init=means,
        precisions_init=unit.get(covariance, np.ones(3)) / 9,
    )
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(gaussian)
    start = bgmm.Mixture.from_parameters(weights, means=means, variances=9.0)
    ours = bgmm.fit(gaussian, init=start, covariance=covariance, tol=0, max_iter=25, **PLAIN)
    order, own = np.argsort(-theirs.weights_), ours.model.parameters["gaussian"]
    matrices = {
        "full": lambda c: c,
        "tied": lambda c: np.array([c] * 3),
        "diag": lambda c: c[:, :, None] * np.eye(4),
        "spherical": lambda c: c[:, None, None] * np.eye(4),
    }[covariance](theirs.covariances_)
    np.testing.assert_allclose(ours.model.weights, theirs.weights_[order], atol=1e-8)
    np.testing.assert_allclose(own.means, theirs.means_[order], atol=1e-8)
    np.testing.assert_allclose(own.covariances, matrices[order], atol=1e-8)
    assert ours.criteria.BIC.item() == pytest.approx(theirs.bic(gaussian), rel=1e-10)
    assert (ours.n_iter, ours.stop_reason, ours.converged) == (25, "max_iter", False)


@pytest.mark.parametrize("shapes", [(0.3, 0.4), (2, 5), (0.6, 40), (300, 900)])
def test_one_beta_matches_scipy(shapes):
    values = np.random.default_rng(0).beta(*shapes, 500)
    own = bgmm.fit(beta=values, n_components=1, **PLAIN).model.parameters["beta"]
    expected = stats.beta.fit(values, floc=0, fscale=1)[:2]
    np.testing.assert_allclose([own.alpha.item(), own.beta.item()], expected, rtol=1e-6)


def test_correlated_fit_with_gaps_is_the_maximum_of_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal([1, 2], [[1, 0.8], [0.8, 2]], 200)
    values[:40, 0], values[40:90, 1] = np.nan, np.nan

    def loss(x):
        root = np.array([[x[2], 0], [x[3], x[4]]])
        covariance = root @ root.T
        singles = stats.norm.logpdf(values[:90], x[:2], np.sqrt(covariance.diagonal()))
        return (
            -np.nansum(singles)
            - stats.multivariate_normal.logpdf(values[90:], x[:2], covariance).sum()
        )

    best = optimize.minimize(loss, [0, 0, 1, 0, 1])
    result = bgmm.fit(values, n_components=1, covariance="full", tol=1e-13, **PLAIN)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-7)
    np.testing.assert_allclose(result.model.parameters["gaussian"].means[0], best.x[:2], atol=1e-4)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(
    "options",
    [
        {**PLAIN, "beta_precision": "free"},
        {"beta_precision": "tied", "noise": True, "equal_weights": True},
        {"beta_precision": "free", "noise": False, "select_columns": True},
    ],
)
@pytest.mark.parametrize("stopping", [{"tol": 0, "max_iter": 40}, {"tol": 1e-12}])
def test_soft_em_ascends_at_every_step(covariance, options, stopping):
    gaussian, beta, labels = messy()
    start = np.where(np.arange(150) % 4, labels, np.arange(150) % 3)
    trace = bgmm.fit(gaussian, beta, init=start, covariance=covariance, **options, **stopping).trace
    assert len(trace) > 5 and trace[-1] > trace[0]
    assert np.diff(trace).min() > -1e-8


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"covariance": "tied_diag"}, 2 + 12 + 4 + 18),
        ({"covariance": "diag"}, 2 + 12 + 12 + 18),
        ({"covariance": "spherical"}, 2 + 12 + 3 + 18),
        ({"covariance": "tied"}, 2 + 12 + 10 + 18),
        ({"covariance": "full"}, 2 + 12 + 30 + 18),
        ({"beta_precision": "tied"}, 2 + 16 + 9 + 3),
        ({"noise": True}, 3 + 16 + 18),
        ({"equal_weights": True}, 16 + 18),
    ],
)
def test_parameter_counts(options, expected):
    gaussian, beta, labels = clusters()
    assert bgmm.fit(gaussian, beta, method="BGMMs", init=labels, **options).n_parameters == expected


@pytest.mark.parametrize(
    ("covariance", "spreads"), [("shifted_tied_diag", 5), ("shifted_diag", 15)]
)
def test_a_shift_counts_its_variances_and_what_its_loadings_are_worth(covariance, spreads):
    gaussian, _, labels = clusters(3000)
    gaussian += np.random.default_rng(0).normal(size=(3000, 1)) * [0.5, 5, 1, 3]
    result = bgmm.fit(gaussian, method="BGMMs", init=labels, covariance=covariance)
    assert 1 <= result.n_parameters - (2 + 12 + spreads) <= 3


def test_atoms_count_only_where_seen_and_shared_columns_count_once():
    gaussian, beta, labels = clusters()
    beta[:9, 0], beta[:5, 1], beta[5:9, 1] = 0, 0, 1
    assert bgmm.fit(gaussian, beta, method="BGMMs", init=labels).n_parameters == 36 + 3 * 3
    padded = np.c_[gaussian, np.random.default_rng(5).normal(size=(300, 6))]
    result = bgmm.fit(padded, method="BGMMs", init=labels, select_columns=True)
    assert result.n_parameters == 2 + 4 * (3 + 1) + 6 * 2


def test_heights():
    rng = np.random.default_rng(0)
    heights = np.r_[rng.normal(1.71, 0.056, 10_000), rng.normal(1.58, 0.051, 10_000)]
    model = bgmm.fit(heights, n_components=2, covariance="diag").model
    assert not model.structure.equal_weights
    np.testing.assert_allclose(
        np.sort(model.parameters["gaussian"].means.ravel()), [1.58, 1.71], atol=0.005
    )
    np.testing.assert_allclose(model.weights, 0.5, atol=0.03)
