"""The factor model's density and estimates, against SciPy and numerical integration."""

import numpy as np
import pytest
from scipy import special, stats

import bgmm
from bgmm.kernels.student import DEGREES_OF_FREEDOM
from tests.helpers import assert_finds, punch, with_factors


def test_responsibilities_are_those_of_t_distributions_on_the_scores():
    gaussian, beta, _ = with_factors()
    model = bgmm.fit(gaussian, beta, covariance="factor", n_components=6, noise=False).model
    space, clusters = model.factors
    parts = []
    for scaling, cells in zip(
        space.scalings.values(), (gaussian, special.logit(beta)), strict=True
    ):
        drawn_in = 1.5 * np.arcsinh((cells - scaling.centre) / scaling.scale / 1.5)
        parts.append(scaling.weight * (drawn_in - scaling.mean))
    scores = np.hstack(parts) @ space.loadings
    logs = [
        stats.multivariate_t(*pair, df=DEGREES_OF_FREEDOM).logpdf(scores)
        for pair in zip(*clusters, strict=True)
    ]
    expected = special.softmax(np.transpose(logs) + np.log(model.weights), axis=1)
    np.testing.assert_allclose(model.predict_proba(gaussian, beta), expected, atol=1e-9)


@pytest.mark.parametrize("n_seen", [1, 3])
def test_the_density_of_the_observed_cells_integrates_to_one(n_seen):
    gaussian, _, _ = with_factors(400, 40, apart=4)
    model = bgmm.fit(gaussian, covariance="factor", n_components=2, noise=False).model
    proposal = stats.multivariate_t(
        gaussian.mean(axis=0)[:n_seen], 1.5 * np.cov(gaussian.T)[:n_seen, :n_seen], df=2, seed=0
    )
    cells = np.full((20_000, 20), np.nan)
    cells[:, :n_seen] = proposal.rvs(len(cells)).reshape(-1, n_seen)
    ratios = np.exp(model.score_samples(cells) - proposal.logpdf(cells[:, :n_seen]))
    assert ratios.mean() == pytest.approx(1, abs=0.03)


def test_the_density_of_complete_rows_integrates_to_one_with_residuals_and_links():
    rng = np.random.default_rng(0)
    line = rng.normal(size=(14, 1)) + 0.7 * rng.normal(size=(14, 4))  # too few rows for 4 factors
    model = bgmm.fit(
        np.exp(2 * line[:, :2]),
        special.expit(line[:, 2:]),
        covariance="factor",
        n_components=1,
        noise=False,
    ).model
    assert model.n_factors == 2 and model.factors.space.scalings["gaussian"].link.n_logged
    proposal = stats.multivariate_t(np.zeros(4), 1 + np.eye(4) / 2, df=3, seed=0)
    draws = proposal.rvs(200_000).clip(-15, 15)
    scaling, low, high = (
        model.factors.space.scalings["gaussian"],
        *model.factors.space.scalings["beta"].link.table,
    )
    gaussian, beta = (
        scaling.link.table[0] * np.sinh(2 * draws[:, :2] + scaling.centre),
        special.expit(draws[:, 2:]),
    )
    slopes = np.log(2 * np.hypot(gaussian, scaling.link.table[0]) * beta * (1 - beta)).sum(axis=1)
    inside = ((beta > low) & (beta < high)).all(axis=1)  # beyond these, a cell counts as 0 or 1
    ratios = np.exp(model.score_samples(gaussian, beta) + slopes - proposal.logpdf(draws)) * inside
    assert 0.85 < ratios.mean() < 1.01


def test_parameters_describe_each_clusters_columns():
    gaussian, beta, labels = with_factors()
    gaussian, beta = punch(gaussian, 0.05), punch(beta, 0.03, fill=0.0)
    model = bgmm.fit(gaussian, beta, known_labels=labels, covariance="factor").model
    first, second, rows = model.parameters["gaussian"], model.parameters["beta"], labels == 2
    np.testing.assert_allclose(first.means[2], np.nanmean(gaussian[rows], axis=0))
    np.testing.assert_allclose(first.variances[2], np.nanvar(gaussian[rows], axis=0))
    np.testing.assert_allclose(second.p_zero[2], (beta[rows] == 0).mean(axis=0))
    np.testing.assert_allclose(
        second.means[2], beta[rows].sum(axis=0) / (beta[rows] > 0).sum(axis=0)
    )
    observed = np.ma.cov(np.ma.masked_invalid(gaussian[rows].T))
    assert (
        np.corrcoef(observed[np.triu_indices(30, 1)], first.covariances[2][np.triu_indices(30, 1)])[
            0, 1
        ]
        > 0.85
    )


def test_draws_have_the_datas_moments_and_correlation_across_blocks():
    gaussian, beta, _ = with_factors(1500)
    real, drawn = (
        np.hstack(pair[:2])
        for pair in ((gaussian, beta), bgmm.fit(gaussian, beta).model.sample(5000))
    )
    np.testing.assert_allclose(
        (drawn.mean(axis=0) - real.mean(axis=0)) / real.std(axis=0), 0, atol=0.1
    )
    np.testing.assert_allclose(drawn.std(axis=0) / real.std(axis=0), 1, atol=0.3)  # t tails
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(real.T), atol=0.15)


def test_gross_outliers_become_noise():
    gaussian, beta, labels = with_factors()
    gaussian[:5], labels[:5] = np.random.default_rng(1).normal(0, 1e4, (5, 30)), -1
    result = bgmm.fit(gaussian, beta)
    assert_finds(result, labels, 0.99)
    assert result.model.n_factors and (result.labels[:5] == -1).all()


def test_a_fit_continues_from_a_factor_model_with_known_labels():
    gaussian, beta, labels = with_factors()
    known = np.where(np.arange(300) < 20, np.array(list("dcba"), object)[labels], None)
    result = bgmm.fit(gaussian, beta, init=bgmm.fit(gaussian, beta).model, known_labels=known)
    assert result.model.n_factors and list(result.labels) == ["dcba"[k] for k in labels]
