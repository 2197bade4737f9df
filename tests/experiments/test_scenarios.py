from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from experiments.scenarios import draw_replicate, draw_replicates, load_scenarios

HARD = {scenario.name: scenario for scenario in load_scenarios("hard")}


def names(selector, config=None):
    return [scenario.name for scenario in load_scenarios(selector, config)]


def true_log_density(scenario, data, k):
    block = scenario.gaussian
    if block.correlation is None:
        gaussian = np.nansum(stats.norm.logpdf(data.gaussian, block.mean[k], block.sd[k]), axis=1)
    else:
        covariance = block.correlation[k] * np.outer(block.sd[k], block.sd[k])
        gaussian = stats.multivariate_normal(block.mean[k], covariance).logpdf(data.gaussian)
    interior = np.where((data.beta > 0) & (data.beta < 1), data.beta, np.nan)
    beta = stats.beta.logpdf(interior, scenario.beta.alpha[k], scenario.beta.beta[k])
    return np.log(scenario.weights[k]) + gaussian + np.nansum(beta, axis=1)


def test_selectors():
    assert names("all") == ["GB+GG", "GB+BGm", "GB+BGv", "BB+GG", "BB+BGm", "BB+BGv"]
    assert names("GG") == ["GB+GG", "BB+GG"]
    assert names("BB+BGv") == ["BB+BGv"]
    assert names("rare") == ["rare"]
    assert len(HARD) == 10
    with pytest.raises(ValueError, match=r"unknown scenario 'XX'.*GB\+GG"):
        load_scenarios("XX")


@pytest.mark.parametrize("name", sorted(HARD.keys() - {"no_clusters"}))
def test_the_true_model_misassigns_one_to_three_percent(name):
    scenario = replace(HARD[name], n=3000 if name == "wide" else 10_000)
    data = draw_replicate(scenario, seed=0, index=0)
    densities = [true_log_density(scenario, data, k) for k in range(scenario.n_clusters)]
    wrong = np.argmax(densities, axis=0) != data.labels
    assert 0.01 <= wrong[data.labels >= 0].mean() <= 0.03


def test_a_replicate_depends_only_on_seed_scenario_and_index():
    scenario = HARD["missing"]
    batch, alone = draw_replicates(scenario, 5, range(3, 8)), draw_replicate(scenario, 5, 6)
    for stacked, single in zip(batch, alone, strict=True):
        np.testing.assert_array_equal(stacked[3], single)
    for other in [(scenario, 6, 6), (scenario, 5, 7), (replace(scenario, name="other"), 5, 6)]:
        assert not np.array_equal(draw_replicate(*other).labels, alone.labels)


def test_a_seed_keeps_its_data_from_release_to_release():
    data = draw_replicate(HARD["outliers"], seed=3, index=0)
    assert (data.gaussian.sum(), data.beta.sum()) == pytest.approx((368.799514, 583.36645))


def test_draws_follow_the_stated_distributions():
    scenario = replace(HARD["correlated"], n=30_000)
    data = draw_replicate(scenario, 0, 0)
    gaussian, beta = data.gaussian[data.labels == 1], data.beta[data.labels == 1]
    np.testing.assert_allclose(gaussian.mean(axis=0), [0, 1.1, 0, -0.7], atol=0.04)
    np.testing.assert_allclose(np.cov(gaussian.T)[0], [1, 0.7, 0.6, 0.5], atol=0.05)
    assert stats.kstest(beta[:, 1], stats.beta(8, 5).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "event", "share"),
    [
        ("rare", lambda data: data.labels == 3, 0.03),
        ("outliers", lambda data: data.labels == -1, 0.02),
        ("outliers", lambda data: (abs(data.gaussian) > 10).any(axis=-1), 0.02),
        ("missing", lambda data: np.isnan(data.gaussian), 0.10),
        ("missing", lambda data: np.isnan(data.beta), 0.10),
        ("zeros", lambda data: data.beta == 0, 0.05),
    ],
)
def test_each_difficulty_occurs_at_its_stated_rate(name, event, share):
    assert event(draw_replicates(HARD[name], 0, range(150))).mean() == pytest.approx(share, 0.12)


def test_a_tenth_of_the_wide_columns_matter():
    wide = HARD["wide"]
    means = np.hstack([wide.gaussian.mean, wide.beta.alpha / (wide.beta.alpha + wide.beta.beta)])
    assert (wide.n, means.shape[1], (np.ptp(means, axis=0) > 0).sum()) == (120, 600, 60)


def test_separation_scales_both_blocks():
    [scenario] = load_scenarios("GB+GG")
    half = scenario.separated(0.5)
    for measure in (lambda s: s.gaussian.mean, lambda s: np.log(s.beta.alpha / s.beta.beta)):
        np.testing.assert_allclose(2 * np.ptp(measure(half), 0), np.ptp(measure(scenario), 0))
    np.testing.assert_allclose(
        half.beta.alpha + half.beta.beta, scenario.beta.alpha + scenario.beta.beta
    )


@pytest.mark.parametrize(
    ("name", "distance"), [("outvoted", 12), ("five_apart", 5), ("one_percent", 14), ("forty", 22)]
)
def test_centres_lie_their_distance_apart(name, distance):
    [scenario] = load_scenarios(name)
    np.testing.assert_allclose(pdist(scenario.gaussian.mean / scenario.gaussian.sd), distance)


def test_rows_lack_an_absent_block_whole_and_the_rest_keep_its_clusters():
    [scenario] = load_scenarios("absent_block")
    data = draw_replicate(replace(scenario, n=4000), 0, 0)
    gaps = np.isnan(data.beta).mean(axis=1)
    assert set(gaps) == {0, 1} and gaps.mean() == pytest.approx(0.5, abs=0.03)
    log_odds = np.log(data.beta / (1 - data.beta))
    centres = [np.nanmean(log_odds[data.labels == k], axis=0) for k in range(4)]
    np.testing.assert_allclose(pdist(centres), 14, rtol=0.05)


def test_no_two_built_in_scenarios_share_a_name():
    every = [name for group in ("all", "hard", "realistic", "plain") for name in names(group)]
    assert len(set(every)) == len(every) == 65


OWN_FILE = """
n = 40
candidates = [1, 2, 3]
[gaussian.G]
mean = [[0, 0], [5, 5]]
sd = [1, 2]
[beta.B]
alpha = [[2], [8]]
beta = [[8], [2]]
"""


def test_a_file_without_scenario_tables_pairs_its_blocks(tmp_path):
    (path := tmp_path / "own.toml").write_text(OWN_FILE)
    [scenario] = load_scenarios("all", path)
    assert (scenario.name, scenario.n, list(scenario.weights)) == ("B+G", 40, [0.5, 0.5])


def test_a_scenario_table_overrides_the_file_and_may_omit_a_block(tmp_path):
    table = '[scenario.solo]\nbeta = "B"\nn = 7\nweights = [3, 1]'
    (path := tmp_path / "own.toml").write_text(OWN_FILE + table)
    [scenario] = load_scenarios("solo", path)
    data = draw_replicates(scenario, 0, range(2))
    assert (data.gaussian, data.beta.shape, scenario.weights[0]) == (None, (2, 7, 1), 0.75)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n = 40", "", "n: is missing"),
        ("n = 40", "n = 4.5", "n: must be a whole number"),
        ("n = 40", "n = 2", "below the largest of its candidates"),
        ("n = 40", "n = 40000000", "the limit is"),
        ("n = 40", "n = 40\nweights = [1, 1, 1]", "weights: must list 2"),
        ("n = 40", "n = 40\nmissing = 10", "missing: must be at least 0 and below 1"),
        ("n = 40", "n = 40\nfactors = 3", "factors: must be a table"),
        ("n = 40", "n = 40\nfactors = { count = 3 }", "factors.strength: is missing"),
        ("n = 40", "n = 40\ncells = { degrees_of_freedom = 2 }", "freedom: must be a number"),
        ("[beta.B]", "[variant.v]\nbeta = 'B'\n[beta.B]", "variant.v.beta: unknown key"),
        ("n = 40", "n = ", "line 2"),
        ("[1, 2, 3]", "[3, 4]", "candidates: must include 2"),
        ("[1, 2, 3]", "[0, 2]", "candidates: must list whole numbers"),
        ("sd =", "sigma =", "gaussian.G.sigma: unknown key"),
        ("sd = [1, 2]", "sd = [1, -2]", "gaussian.G.sd: must be positive"),
        ("sd = [1, 2]", "sd = [1, 2, 3]", "gaussian.G.sd: has shape"),
        ("sd = [1, 2]", "covariance = [[1, 2.3], [2.3, 1.4]]", "G.covariance: is not positive"),
        ("sd = [1, 2]", "covariance = [[1, 0.5], [0, 1]]", "G.covariance: must be symmetric"),
        ("[[0, 0], [5, 5]]", "[[0, 0], [5]]", "gaussian.G.mean: must hold only numbers"),
        ("[[0, 0], [5, 5]]", "[[0, nan], [5, 5]]", "gaussian.G.mean: must be finite"),
        ("[[0, 0], [5, 5]]", "[[0, 0], [5, 5], [9, 9]]", "gaussian.G.mean has 3 rows"),
        ("[[2], [8]]", '[["2"], [8]]', "beta.B.alpha: must hold only numbers"),
        (
            "mean = [[0, 0], [5, 5]]\nsd = [1, 2]",
            "centres = { count = 3, columns = 2, distance = 5 }",
            "G.centres.count: must be a whole number from 1 to 2",
        ),
        ("[beta.B]", "[beta]", r"beta: needs a name"),
        ("[beta.B]", '[scenario.s]\nbeta = "X"\n[beta.B]', r"scenario.s.beta: there is no"),
    ],
)
def test_mistakes_are_reported_by_key(tmp_path, old, new, message):
    (path := tmp_path / "own.toml").write_text(OWN_FILE.replace(old, new))
    with pytest.raises(ValueError, match=f"own.toml: .*{message}"):
        load_scenarios("all", path)
