import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from experiments.scenarios import draw_replicate, load_scenarios

REALISTIC = load_scenarios("realistic")
ONE_CLUSTER = """
n = 20000
candidates = [1]
gaussian.G = { mean = [[5, 0]], sd = [2, 0.5], repeat = 10 }
beta.B = { alpha = [[20, 9]], beta = [[20, 30]], repeat = 10 }
"""


@pytest.fixture
def scenario_of(tmp_path):
    def load(text):
        (path := tmp_path / "own.toml").write_text(ONE_CLUSTER + text)
        return load_scenarios("all", path)[0]

    return load


@pytest.fixture
def residuals(scenario_of):
    """Both blocks on the real line, in standard deviations of the plain mixture."""

    def draw(text, index=0):
        scenario = scenario_of(text)
        data, (centre, spread) = draw_replicate(scenario, 0, index), scenario.beta.real_moments()
        gaussian = (data.gaussian - scenario.gaussian.mean) / scenario.gaussian.sd
        return np.hstack([gaussian, (special.logit(data.beta) - centre) / spread])

    return draw


@pytest.mark.parametrize(
    ("text", "rank"),
    [
        ("row_noise = 0", 0),
        ("factors = { count = 3, strength = 0.6 }", 3),
        ("batches = { count = 3, strength = 0.6 }", 2),
        ("purity = { lowest = 0.6, distance = 5 }", 1),
    ],
)
def test_the_blocks_share_directions_that_every_replicate_has(residuals, text, rank):
    first, second = (np.cov(residuals(text, index).T) for index in (0, 1))
    values = np.linalg.eigvalsh(first)
    assert (values > 2).sum() == rank
    assert np.median(values) == pytest.approx(1, abs=0.05)
    assert (np.linalg.svdvals(first[:20, 20:]) > 0.5).sum() == rank
    np.testing.assert_allclose(first, second, atol=0.2)


def test_a_skewed_factor(residuals):
    cells = residuals("factors = { count = 1, strength = 3, skewness = 1.5 }")
    scores = cells @ np.linalg.eigh(np.cov(cells.T))[1][:, -1]
    assert abs(stats.skew(scores)) == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize(
    ("shape", "law"),
    [
        ("skewness = 1", stats.gamma(4, loc=-2, scale=0.5)),
        ("degrees_of_freedom = 3", stats.t(3, scale=3**-0.5)),
    ],
)
def test_cells_follow_their_shape_in_both_blocks(residuals, shape, law):
    cells = residuals(f"cells = {{ {shape} }}")
    assert min(stats.kstest(cells[:, column], law.cdf).pvalue for column in (0, -1)) > 0.001


def test_a_noisy_row_is_noisy_in_both_blocks(residuals):
    halves = np.hsplit(residuals("row_noise = 0.4"), 2)
    assert np.cov([np.log(h.std(axis=1)) for h in halves])[0, 1] == pytest.approx(0.16, abs=0.01)


def test_runs_and_copies(residuals, scenario_of):
    neighbours = np.corrcoef(residuals("runs = { length = 4, correlation = 0.8 }").T).diagonal(1)
    assert set(neighbours.round(1)) == {0, 0.8}
    data = draw_replicate(scenario_of("copies = 0.1"), 0, 0)
    assert [(np.diff(block) == 0).all(axis=0).sum() for block in data[:2]] == [2, 2]


def test_further_blocks_follow_the_first_of_their_family(scenario_of):
    scenario = scenario_of(
        "gaussian.M = { mean = [[9, 9]], covariance = [[1, 0.5], [0.5, 1]] }\n"
        'scenario.s = { gaussian = ["G", "M"], beta = "B" }'
    )
    [block], cells = scenario.further, draw_replicate(scenario, 0, 0).gaussian
    assert (block.name, block.start, block.stop) == ("gaussian.M", 20, 22)
    expected = [[0.25, 0, 0], [0, 1, 0.5], [0, 0.5, 1]]
    np.testing.assert_allclose(np.cov(cells[:, 19:].T), expected, atol=0.04)


def test_realistic_is_seven_kinds_at_three_sizes_with_one_and_four_clusters():
    shapes = Counter((s.n, s.gaussian.shape, s.beta.shape) for s in REALISTIC)
    sizes = [(150, 5), (3000, 30), (200, 200)]
    assert shapes == {(n, (k, p), (k, p)): 7 for n, p in sizes for k in (1, 4)}
    assert [s.name for s in load_scenarios("purity")][:2] == [
        "purity/150x10-K1",
        "purity/150x10-K4",
    ]


@pytest.mark.parametrize(
    "scenario", [s for s in REALISTIC if s.n_clusters == 4], ids=lambda s: s.name
)
def test_realistic_clusters_are_well_apart(scenario):
    """The discriminant is scored on fresh rows, since in 400 columns it flatters its own."""
    train, test = (clusters(replace(scenario, n=6000), index) for index in (0, 1))
    for a, b in itertools.combinations(range(4), 2):
        scatter = np.cov(train[a].T) + np.cov(train[b].T)
        ridge = 1e-9 * np.eye(len(scatter))  # for the exact copies
        line = np.linalg.solve(scatter + ridge, train[a].mean(axis=0) - train[b].mean(axis=0))
        first, second = test[a] @ line, test[b] @ line
        assert first.mean() - second.mean() > 7 * np.sqrt((first.var() + second.var()) / 2)


def clusters(scenario, index):
    data = draw_replicate(scenario, 0, index)
    cells = np.hstack([data.gaussian, scenario.beta.to_real(data.beta)])
    return [cells[data.labels == k] for k in range(scenario.n_clusters)]
