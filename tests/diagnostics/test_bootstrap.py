"""Intervals and the likelihood-ratio test."""

import numpy as np
import pytest
from scipy import stats

import bgmm
from bgmm.diagnostics import intervals, likelihood_ratio
from bgmm.diagnostics.intervals import bias_corrected
from experiments import calibration
from experiments.support import Design
from tests.diagnostics.cases import fitted, tables


def test_limits_follow_efrons_formula():
    draws = np.random.default_rng(0).gamma(3, size=(4000, 1)) - 3
    bias = stats.norm.ppf((draws < 0).mean())
    expected = np.quantile(draws, stats.norm.cdf(2 * bias + stats.norm.ppf([0.05, 0.95])))
    low, high, _ = bias_corrected(np.split(draws, 4), np.array([1e9]), 0.9)[:, 0]
    assert [low, high] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("weights", [None, np.arange(400) % 4])
def test_far_clusters_get_the_textbook_intervals(weights):
    truth = np.arange(400) >= 280
    cells = 1e8 + np.random.default_rng(0).normal(size=400) + 20 * truth
    found = bgmm.fit(cells, n_components=2, sample_weight=weights).intervals(1999)
    copies = np.arange(400).repeat(1 if weights is None else weights)
    small = cells[copies][truth[copies]]
    mean = found.table.query("parameter == 'mean' and cluster == 1").iloc[0]
    expected = stats.ttest_1samp(small, 0).confidence_interval()
    assert [mean.low, mean.high] == pytest.approx(expected, rel=0, abs=0.03)
    expected = stats.binomtest(len(small), len(copies)).proportion_ci()
    assert found.weights.loc[1, ["low", "high"]].tolist() == pytest.approx(expected, abs=0.008)


def test_what_the_search_shared_is_freed_and_what_the_user_tied_is_not():
    table = fitted("selected").intervals(40).table.query("parameter == 'mean'")
    distinct = table.groupby("feature")[["fitted", "estimate"]].nunique()
    assert (distinct.fitted == 1).any()
    assert (distinct.estimate == 3).all()
    weights = fitted("equal weights").intervals(40).weights
    assert (weights.fitted.nunique(), weights.estimate.nunique()) == (1, 3)
    tied = fitted("messy").intervals(40).table.query("parameter == 'covariance'")
    assert (tied.groupby(["feature", "other_feature"]).high.nunique() == 1).all()


def test_a_cluster_without_zeros_may_yet_have_some():
    genes, cpgs, truth = tables()
    cpgs.loc[truth[truth == 0].index[:20], "cpg_1"] = 0.0
    table = bgmm.fit(genes, cpgs, n_components=3).intervals(99, features=["cpg_1"]).table
    row = table.query("parameter == 'p_zero' and cluster == 2").iloc[0]
    assert row.low == 0
    assert 0.05 < row.high < 0.15
    assert set(table.feature.dropna()) == {"cpg_1"}


def test_collapsed_refits_are_counted_and_warned_of():
    cells = np.random.default_rng(0).normal(size=(100, 2))
    cells[:3] += 15
    result = bgmm.fit(cells, n_components=2, noise=False)
    with pytest.warns(UserWarning, match="lost a cluster"):
        found = result.intervals(400)
    assert found.n_collapsed / 400 == pytest.approx(stats.binom.cdf(2, 100, 0.03), abs=0.08)


@pytest.mark.parametrize("covariance", ["diag", "factor"])
def test_a_far_cluster_gets_the_chi_squared_interval_of_its_variance(covariance):
    truth = np.arange(130) >= 80
    cells = np.random.default_rng(0).uniform(size=(130, 3)) + 10 * truth[:, None]
    result = bgmm.fit(cells, n_components=2, covariance=covariance, prior_strength=0)
    table = result.intervals(999).table.query("cluster == 1").set_index("parameter")
    squares = 50 * cells[truth].var(axis=0)
    expected = squares[:, None] / stats.chi2.ppf([0.975, 0.025], 49)
    np.testing.assert_allclose(table.loc["variance", ["low", "high"]], expected, rtol=0.06)
    expected = np.column_stack(stats.ttest_1samp(cells[truth], 0).confidence_interval())
    np.testing.assert_allclose(table.loc["mean", ["low", "high"]], expected, atol=0.02)


@pytest.mark.parametrize("covariance", ["diag", "factor"])
def test_a_gradient_does_not_pass_for_clusters(covariance):
    def p_value(design, seed):
        result = bgmm.fit(*design.draw(seed)[:2], n_components=1, covariance=covariance)
        return result.likelihood_ratio_test(n_simulations=19).p_value

    assert np.median([p_value(Design(200, 12, n_factors=1, loading=1), s) for s in range(5)]) > 0.15
    assert p_value(Design(200, 12, 2, 9, n_factors=1), 0) == 0.05


def test_the_statistic_is_the_likelihood_ratio_and_p_is_never_zero():
    genes, cpgs, _ = tables()
    structure = {"covariance": "diag", "beta_precision": "free", "noise": False}
    two, three = (bgmm.fit(genes, cpgs, n_components=k, **structure) for k in (2, 3))
    for test in (two.likelihood_ratio_test(None, 19), three.likelihood_ratio_test(2, 19)):
        gain = three.log_likelihood - two.log_likelihood
        assert test.statistic == pytest.approx(2 * gain, rel=0.01)
        assert (test.n_components, test.p_value) == (2, 1 / 20)


@pytest.mark.parametrize("kind", ["messy", "named", "weighted"])
def test_simulations_are_like_the_real_data_and_get_the_same_search(kind, monkeypatch):
    searched, search = [], likelihood_ratio._search
    monkeypatch.setattr(
        likelihood_ratio,
        "_search",
        lambda *given: searched.append(given[0].table.whole) or search(*given),
    )
    result = fitted(kind)
    test = result.likelihood_ratio_test(n_simulations=6)
    real, *simulated = searched
    assert test.n_rows == real.n_rows == result.n - (result.labels == -1).sum()
    assert sum(len(sets.blocks["beta"]) for sets in simulated) == 6
    for sets in simulated:
        np.testing.assert_array_equal(sets.known, real.known)
        for name, cells in sets.blocks.items():
            assert (np.isnan(cells) == np.isnan(real.blocks[name])).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.intervals(level=95), "between 0 and 1"),
        (lambda result: result.intervals(10), "at least 39"),
        (lambda result: result.intervals(features=["nothing"]), "'nothing'"),
        (lambda result: result.stability(0), "n_resamples must be at least 1"),
        (lambda result: result.stability(10**9), "above the limit"),
        (lambda result: result.likelihood_ratio_test(0), "n_components must be at least 1"),
    ],
)
def test_bad_requests_are_explained(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted("searched"))


def test_what_cannot_be_simulated_or_stored_is_refused(monkeypatch):
    genes, _, truth = tables()
    with pytest.raises(ValueError, match="whole numbers"):
        bgmm.fit(genes, n_components=2, sample_weight=np.full(150, 1.5)).likelihood_ratio_test()
    with pytest.raises(ValueError, match="no K to test"):
        bgmm.fit(genes, known_labels=truth).likelihood_ratio_test()
    monkeypatch.setattr(intervals, "MAX_DRAWS", 1000)
    with pytest.raises(ValueError, match="features="):
        fitted("searched").intervals()


def test_a_short_calibration_is_near_its_marks(capsys):
    calibration.main(
        [
            "--scenario",
            "GB+GG",
            "--reps",
            "10",
            "--simulations",
            "19",
            "--resamples",
            "199",
            "--stability-reps",
            "1",
        ]
    )
    rows = [line.rsplit(maxsplit=3) for line in capsys.readouterr().out.strip().splitlines()[2:]]
    means = {name: float(mean) for name, mean, *_ in rows}
    covered = [mean for name, mean in means.items() if name.startswith("covers")]
    assert len(covered) == 7
    assert 0.9 < np.mean(covered) < 0.99
    assert means["test rejects at 5%"] <= 0.2


def test_a_tie_that_the_search_chose_is_no_part_of_the_null():
    truth = np.arange(300) % 2
    cells = np.random.default_rng(0).normal(size=(300, 4)) * (1 + truth[:, None] / 50)
    cells += 10 * truth[:, None]
    searched, free = (bgmm.fit(cells, n_components=2, covariance=c) for c in ("auto", "diag"))
    assert searched.model.structure.covariance == "tied_diag"
    first, second = (own.likelihood_ratio_test(None, 9).simulated for own in (searched, free))
    assert np.median(np.abs(first / second - 1)) < 0.1
