import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.diagnostics import sample
from bgmm.support.agreement import adjusted_rand_index
from tests.diagnostics.cases import tables
from tests.helpers import clusters, with_factors


def two_pairs(n=600):
    truth = np.arange(n) % 4
    centres = np.array([[0, 0, 0], [0, 0, 9], [30, 30, 0], [30, 30, 9.0]])
    return centres[truth] + np.random.default_rng(0).normal(size=(n, 3)), truth


@pytest.mark.parametrize("covariance", ["diag", "factor"])
def test_every_level_is_a_whole_result_with_every_kind_of_row(covariance, tmp_path):
    genes, cpgs, truth = tables(200)
    genes.iloc[:3], genes.iloc[-1], cpgs.iloc[20:40, 0] = 40.0 * np.eye(3, 5) - 20, np.nan, 0.0
    custom = {"clinic": (bgmm.Categorical(), (truth[:-1] == 0).to_frame())}
    options = {"n_components": range(1, 8), "covariance": covariance, "noise": True}
    result = bgmm.fit(genes.assign(flat=1.0), cpgs.iloc[:-10], custom=custom, **options)
    assert result.at(result.n_components) is result
    for k in (1, 2, 5, 9):
        level = result.at(k)
        assert set(level.labels) - {-1} == set(range(k)) and level.labels.index.equals(
            result.labels.index
        )
        level.model.save(tmp_path / "model.npz")
        found = bgmm.load(tmp_path / "model.npz").predict_proba(
            genes, cpgs.iloc[:-10], clinic=custom["clinic"][1]
        )
        np.testing.assert_allclose(found, level.responsibilities, atol=1e-9)
    with pytest.raises(ValueError, match="at most 80"):
        result.at(150)


def test_merging_finds_the_pairs_and_splitting_finds_their_members():
    cells, truth = two_pairs()
    merged = bgmm.fit(cells, n_components=4).labels_at(2)
    assert adjusted_rand_index(merged.to_numpy(), truth // 2) == 1
    coarse = bgmm.fit(cells, n_components=[2, 4], min_cluster_size=200)
    assert coarse.n_components == 2
    assert adjusted_rand_index(coarse.labels_at(4).to_numpy(), truth) > 0.99


def test_rows_beyond_the_subsample_and_lazy_rows_get_their_levels(monkeypatch):
    array, (cells, truth) = pytest.importorskip("dask.array"), two_pairs()
    monkeypatch.setattr(sample, "MAX_ROWS", 150)
    options = {"n_components": [2, 4], "min_cluster_size": 200}
    in_memory = bgmm.fit(cells, **options).labels_at(4)
    assert adjusted_rand_index(in_memory.to_numpy(), truth) > 0.99
    lazy = bgmm.fit(array.from_array(cells, chunks=(170, -1)), **options).labels_at(4)
    pd.testing.assert_series_equal(lazy.compute(), in_memory)


@pytest.mark.parametrize(
    "blocks", [with_factors(200)[:2], clusters(150)[:2]], ids=["factors", "plain"]
)
def test_there_is_one_road_to_each_k(blocks):
    result = bgmm.fit(*blocks)
    for k in (2, result.n_components, 6):
        given, roundabout = (
            bgmm.fit(*blocks, n_components=k),
            bgmm.fit(*blocks, n_components=7).at(k),
        )
        for other in (given, roundabout):
            pd.testing.assert_series_equal(other.labels, result.labels_at(k))
            assert other.log_likelihood == result.at(k).log_likelihood
            assert other.model.n_factors == result.model.n_factors


def test_the_table_of_levels_points_to_the_true_k():
    gaussian, beta, truth = with_factors(200)
    result = bgmm.fit(gaussian, beta)
    table = result.levels(pd.Series(truth, name="subtype"), 8).set_index("n_components")
    assert list(table) == [
        "smallest",
        "valley",
        "BIC",
        "jaccard",
        "single_cloud",
        "chosen_share",
        "subtype",
    ]
    assert table.BIC.idxmin() == table.chosen_share.idxmax() == 4 and table.subtype[4] > 0.99
    assert table.valley[4] < 0.3 and table.valley[5] > 0.7
    assert table.jaccard[4] > table.single_cloud[4]
    assert table.smallest[5] == pytest.approx(result.labels_at(5).value_counts().min(), abs=5)
    assert table.BIC[4] == result.criteria.BIC.min()


def test_resamples_choose_k_as_separate_fits_do():
    gaussian, beta, _ = with_factors(120, apart=6)
    shares = bgmm.fit(gaussian, beta).levels(n_resamples=30).set_index("n_components").chosen_share
    subsets = (np.random.default_rng(seed).permutation(120)[:108] for seed in range(30))
    separate = pd.Series([bgmm.fit(gaussian[rows], beta[rows]).n_components for rows in subsets])
    expected = separate.value_counts(normalize=True).reindex(shares.index, fill_value=0)
    assert expected.max() < 0.9 and (shares - expected).abs().max() < 0.3


def test_a_cloud_cut_in_two_seldom_shows_a_gap():
    rng = np.random.default_rng(0)
    clouds = (
        rng.normal(size=(80, 16)) @ rng.normal(size=(16, 200)) + rng.normal(size=(80, 200))
        for _ in range(20)
    )
    assert sum(bgmm.fit(cloud, n_components=2).gaps().gap[0] for cloud in clouds) <= 2


def test_every_level_is_reached_where_a_split_leaves_tiny_clusters():
    gaussian, beta, _ = with_factors(40, 120, k=10, apart=40)
    result = bgmm.fit(gaussian, beta, n_components=10, covariance="factor")
    assert [result.at(k).labels.nunique() for k in (11, 12, 13)] == [11, 12, 13]
    assert result.levels(n_resamples=4).n_components.max() == 12


def test_a_least_size_that_was_given_with_k_is_kept_or_refused():
    gaussian, beta, _ = with_factors(120, k=3, apart=40)
    with pytest.raises(ValueError, match="fewer than 29 rows"):
        bgmm.fit(gaussian[:118], beta[:118], n_components=4, min_cluster_size=29)
