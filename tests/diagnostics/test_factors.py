import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bgmm
from tests.diagnostics.cases import fitted


def planted(loadings, n=200, widths=(150, 80)):
    """A factor in both blocks, and one in the Gaussian block alone."""
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(n, 2))
    first, second = (
        truth[:, :q] @ loadings(rng, (q, p)) + rng.normal(0, 0.7, (n, p))
        for q, p in zip((2, 1), widths, strict=True)
    )
    return first, special.expit(second / 2), truth


def dense(rng, shape):
    return rng.normal(size=shape)


def signs(rng, shape):  # varimax turns these by 45 degrees
    return rng.choice([-1.0, 1.0], shape)


def sparse(rng, shape):
    return 1.5 * (rng.random(shape) < 0.3)


@pytest.mark.parametrize("loadings", [dense, signs, sparse])
@pytest.mark.parametrize("covariance", ["auto", "diag"])
def test_planted_factors_are_recovered_and_credited_to_their_blocks(loadings, covariance):
    gaussian, beta, truth = planted(loadings)
    found = bgmm.fit(gaussian, beta, n_components=1, covariance=covariance).factors()
    assert (np.abs(np.corrcoef(truth.T, found.scores.T)[:2, 2:].diagonal()) > 0.95).all()
    assert (found.variance_explained > 0.02).to_numpy().tolist() == [[True, True], [True, False]]
    np.testing.assert_allclose(found.scores.cov(ddof=0), np.eye(2), atol=1e-6)
    plain = np.corrcoef(gaussian.T, found.scores.T)[:-2, -2:]  # ours compresses the tails
    np.testing.assert_allclose(found.loadings.loc["gaussian"], plain, atol=0.03)
    np.testing.assert_allclose(
        found.variance_explained.gaussian, (plain**2).mean(axis=0), atol=0.02
    )


def test_rows_beyond_the_diagnostics_and_with_missing_cells_get_scores(monkeypatch):
    monkeypatch.setattr("bgmm.diagnostics.sample.MAX_ROWS", 120)
    gaussian, beta, truth = planted(dense)
    beta[:40], gaussian[0] = np.nan, np.nan
    scores = bgmm.fit(gaussian, beta, n_components=1).factors().scores
    assert scores.isna().any(axis=1).tolist() == [True] + [False] * 199
    assert (np.abs(np.corrcoef(truth[1:].T, scores[1:].T)[:2, 2:]).max(axis=1) > 0.95).all()


def test_noise_in_unequal_blocks_is_no_factor():
    rng = np.random.default_rng(0)
    result = bgmm.fit(rng.normal(size=(150, 400)), rng.beta(2, 2, (150, 15)), n_components=1)
    assert "None of them stands out" in repr(result.factors())
    with pytest.raises(ValueError, match="at most 16"):
        result.factors(17)


def test_categories_alone_have_factors():
    answers = pd.DataFrame(planted(signs, widths=(30, 1))[0] > 0)
    found = bgmm.fit(custom={"items": (bgmm.Categorical(), answers)}, n_components=1).factors()
    assert found.loadings.shape == (60, 2)


def test_annotations_are_tested_as_scipy_does():
    found, rng = fitted("searched").factors(), np.random.default_rng(0)
    score = found.scores.factor_1
    age = rng.normal(size=150) - score / 3
    table = found.associations(pd.DataFrame({"age": age, "old": age > 0})).query(
        "factor == 'factor_1'"
    )
    rho = stats.spearmanr(age, score).statistic
    assert table.p_value["age"] == pytest.approx(stats.chi2.sf(149 * rho**2, 1))
    assert table.p_value["old"] == pytest.approx(
        stats.kruskal(score[age > 0], score[age <= 0]).pvalue
    )
    assert table.marked_by.to_dict() == {"age": "low", "old": False}
