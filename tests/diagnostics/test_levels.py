import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.diagnostics import sample
from bgmm.support.agreement import adjusted_rand_index
from tests.diagnostics.cases import tables


def two_pairs(n=600):
    truth = np.arange(n) % 4
    centres = np.array([[0, 0, 0], [0, 0, 9], [30, 30, 0], [30, 30, 9.0]])
    return centres[truth] + np.random.default_rng(0).normal(size=(n, 3)), truth


def assert_nested(result, largest):
    levels = [result.labels_at(k) for k in range(1, largest + 1)]
    for k, labels in enumerate(levels, 1):
        assert set(labels) - {-1} == set(range(k))
        assert labels.index.equals(result.labels.index)
        assert (levels[max(k - 2, 0)].groupby(labels).nunique() == 1).all()
    pd.testing.assert_series_equal(levels[result.n_components - 1], result.labels)


@pytest.mark.parametrize("covariance", ["diag", "factor"])
def test_levels_nest_with_every_kind_of_row(covariance):
    genes, cpgs, truth = tables(200)
    genes.iloc[:3], genes.iloc[-1], cpgs.iloc[20:40, 0] = 40.0 * np.eye(3, 5) - 20, np.nan, 0.0
    custom = {"clinic": (bgmm.Categorical(), (truth[:-1] == 0).to_frame())}
    options = {"n_components": range(1, 8), "covariance": covariance, "noise": True}
    result = bgmm.fit(genes.assign(flat=1.0), cpgs.iloc[:-10], custom=custom, **options)
    assert_nested(result, 7)
    assert ((result.labels_at(6) == -1) == (result.labels == -1)).all()
    with pytest.raises(ValueError, match="at most 7"):
        result.labels_at(8)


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
