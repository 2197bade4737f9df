import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bgmm
from tests.diagnostics.cases import fitted


def one_strong_cluster(seed, sizes):
    """Columns 10k to 10k + 9 mark cluster k."""
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(4), sizes)
    shifts = np.kron(np.diag([6, 1.2, 1.2, 1.2]), rng.choice([-1, 1], 10))
    return rng.normal(size=(len(truth), 140)) + np.pad(shifts, [(0, 0), (0, 100)])[truth], truth


@pytest.mark.parametrize("sizes", [(75, 75, 75, 75), (180, 50, 50, 50)])
def test_a_strong_cluster_does_not_lend_its_markers(sizes):
    cells, truth = one_strong_cluster(0, sizes)
    result = bgmm.fit(cells, n_components=4)
    classes = pd.crosstab(result.labels, truth).idxmax(axis=1)
    found = result.markers(10)
    assert (found.groupby("cluster").size() == 10).all()
    assert (found.feature // 10 == found.cluster.map(classes)).mean() >= 0.95


def test_the_figures_are_those_of_the_cluster_against_the_rest():
    result = fitted("messy")
    for row in result.markers(3).itertuples():
        cells = result.dataset.frame(row.block)[row.feature][result.labels >= 0].dropna()
        inside, rest = cells[result.labels == row.cluster], cells[result.labels != row.cluster]
        assert row.difference == pytest.approx(inside.mean() - rest.mean())
        wins = stats.mannwhitneyu(inside, rest).statistic
        assert row.auc == pytest.approx(wins / len(inside) / len(rest))


def test_a_level_is_a_marker_and_one_cluster_has_none():
    found = fitted("many blocks").markers(2).query("block == 'clinic'")
    assert set(found.feature) == {"stage = I", "stage = II", "stage = III"}
    assert fitted("one cluster").markers().empty


def test_thin_probes_lead_no_ranking():
    rng, truth = np.random.default_rng(0), np.arange(200) % 3
    real = rng.normal(size=(200, 30)) + 1.3 * (truth[:, None] == np.arange(30) % 3)
    thin = np.where(rng.random((200, 600)) < 0.05, rng.normal(size=(200, 600)), np.nan)
    table = pd.DataFrame(real).add_prefix("real").join(pd.DataFrame(thin).add_prefix("thin"))
    result = bgmm.fit(table, n_components=3, covariance="tied_diag", init=truth)
    ax = bgmm.plots.heatmap(result, ax=Figure().add_subplot())
    names = [*result.rank_features().feature[:25], *result.markers(8).feature]
    names += [label.get_text() for label in ax.get_yticklabels()]
    assert all(name.startswith("real") for name in names)
    assert "high thin" not in result.summary()
    assert "low thin" not in result.summary()
