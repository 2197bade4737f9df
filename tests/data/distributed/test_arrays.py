import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import bgmm
from bgmm.data.distributed import table as pieces
from bgmm.data.distributed.scheduling import Capacity

UNEVEN = (0, 700, 1, 0, 1299, 17, 983, 0)
FEW = {"n_components": 3, "covariance": "diag", "beta_precision": "free", "noise": False}


def uneven(block):
    return da.from_array(block, chunks=(UNEVEN, -1))


def unknown_lengths(block):
    padded = da.from_array(np.vstack([block, np.zeros((900, block.shape[1]))]), chunks=(800, -1))
    return padded[da.arange(3900, chunks=800) < 3000]


LAYOUTS = {
    "uneven and empty": lambda g, b: (uneven(g), uneven(b)),
    "along columns": lambda g, b: (da.from_array(g, (1100, 2)), da.from_array(b, (-1, 1))),
    "different chunks": lambda g, b: (da.from_array(g, (150, -1)), uneven(b)),
    "unknown lengths": lambda g, b: (unknown_lengths(g), uneven(b)),
    "with NumPy": lambda g, b: (g, uneven(b)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_fit_in_memory(data, assert_same, layout):
    assert_same(bgmm.fit(*LAYOUTS[layout](*data[:2]), **FEW), bgmm.fit(*data[:2], **FEW))


def test_the_default_search_agrees(data, assert_same):
    assert_same(bgmm.fit(*map(uneven, data[:2])), bgmm.fit(*data[:2]))


def test_the_factor_model_with_further_blocks_agrees(data, assert_same):
    def fit(wrap):
        custom = {
            "mirna": (bgmm.Gaussian(), wrap(data[0][:, 3:])),
            "calls": (bgmm.Categorical(), data[2] > 0),
        }
        blocks = wrap(data[0][:, :3]), wrap(data[1])
        return bgmm.fit(*blocks, custom=custom, covariance="factor", n_components=3)

    assert_same(fit(uneven), fit(np.asarray))


def test_covariates_and_top_variable_agree(data, assert_same):
    plate = np.arange(3000) % 7 < 3
    blocks, options = (data[0] + 2 * plate[:, None], data[1]), {"covariates": plate, **FEW}
    lazy = LAYOUTS["along columns"](*blocks)
    found, expected = (bgmm.fit(*given, top_variable=3, **options) for given in (lazy, blocks))
    assert_same(found, expected)
    for rescale in False, True:
        scores = found.model.score_samples(*lazy, covariates=plate, rescale=rescale)
        same = expected.model.score_samples(*blocks, covariates=plate, rescale=rescale)
        np.testing.assert_allclose(scores.compute(), same, atol=1e-7)


def test_a_result_can_be_pickled(data, assert_same):
    result = bgmm.fit(*map(uneven, data[:2]), **FEW)
    assert_same(pickle.loads(pickle.dumps(result)), bgmm.fit(*data[:2], **FEW))


def test_a_table_smaller_than_the_subsample_still_answers_lazily(data, assert_same):
    small = data[0][:300]
    assert_same(result := bgmm.fit(da.from_array(small, 70), **FEW), bgmm.fit(small, **FEW))
    assert dask.is_dask_collection(result.labels)


def test_pieces_beyond_the_budget_are_read_again(data, assert_same, monkeypatch):
    monkeypatch.setattr("bgmm.data.distributed.rows.capacity", lambda: Capacity(1e6, 1))
    assert_same(bgmm.fit(*map(uneven, data[:2]), **FEW), bgmm.fit(*data[:2], **FEW))


@pytest.mark.parametrize("lazy", [False, True])
def test_weights_and_known_labels(data, assert_same, lazy):
    gaussian, beta, truth = data
    known = np.where(np.arange(3000) % 40, -1, truth + 10)
    rows = {"sample_weight": np.arange(3000) % 3, "known_labels": known}
    given = {name: da.from_array(own, 999) for name, own in rows.items()} if lazy else rows
    found = bgmm.fit(uneven(gaussian), uneven(beta), **given, **FEW)
    assert_same(found, bgmm.fit(gaussian, beta, **rows, **FEW))


def test_cluster_names_keep_their_types(data, assert_same):
    known = dict.fromkeys(np.flatnonzero(data[2] == 0)[:20], "tumour")
    found = bgmm.fit(uneven(data[0]), known_labels=known, **FEW)
    assert_same(found, bgmm.fit(data[0], known_labels=known, **FEW))
    assert set(found.labels.compute()) == {"tumour", 0, 1}


def test_starts_from_a_model_and_from_lazy_labels(data, assert_same):
    lazy, options = list(map(uneven, data[:2])), {"method": "BGMMh", "max_iter": 3, "tol": 0}
    first, eager = bgmm.fit(*lazy, **FEW), bgmm.fit(*data[:2], **FEW)
    for start, same in (first.model, eager.model), (first.labels, eager.labels):
        assert_same(
            bgmm.fit(*lazy, init=start, **options), bgmm.fit(*data[:2], init=same, **options)
        )


def test_the_tolerance_on_responsibilities(data):
    options = {"method": "BGMMn", "n_components": 3, "responsibility_tol": 0.01, "tol": 1e-12}
    found, expected = bgmm.fit(uneven(data[0]), **options), bgmm.fit(data[0], **options)
    assert (found.stop_reason, found.n_iter) == ("responsibilities", expected.n_iter)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_prediction_is_lazy_and_right(data, method):
    predict = getattr(bgmm.fit(*data[:2], **FEW).model, method)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        found = predict(*map(uneven, data[:2]))
    expected = predict(*data[:2])
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found.compute(), expected, atol=1e-9, rtol=0)


def test_printing_a_result_computes_nothing(data):
    result = bgmm.fit(*map(uneven, data[:2]), **FEW)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        assert "3000" in repr(result).replace(",", "")


def test_a_bad_cell_is_named_in_a_fit_and_in_a_prediction(data):
    beta = data[1].copy()
    beta[2500, 1] = 1.5
    with pytest.raises(ValueError, match=r"Beta block, column 1, row 2500: 1\.5 is outside"):
        bgmm.fit(beta=uneven(beta))
    labels = bgmm.fit(beta=data[1], n_components=2).model.predict(beta=uneven(beta))
    with pytest.raises(ValueError, match=r"Beta block, column 1, row 2500: 1\.5 is outside"):
        labels.compute()


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (da.zeros((4, 3, 2)), "3 dimensions"),
        (da.zeros((0, 3)), "is empty"),
        (da.from_array(np.array([["a", "b"]])), "not real numbers"),
        (dask.delayed(np.ones)(3), "pass a Dask array"),
    ],
)
def test_what_is_no_table_is_refused(block, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bgmm.fit(block)


def test_blocks_of_different_lengths_are_refused(data):
    with pytest.raises(ValueError, match="3000 rows but the Beta block has 2999"):
        bgmm.fit(unknown_lengths(data[0]), uneven(data[1])[1:])


def test_unknown_lengths_stay_unknown_to_the_caller(data):
    block = unknown_lengths(data[0])
    bgmm.fit(block, n_components=1)
    assert np.isnan(block.shape[0])


def test_sparse_chunks_and_single_columns(data, assert_same):
    cells = np.nan_to_num(data[0]).clip(0)
    sparse = da.from_array(scipy.sparse.csr_matrix(cells), (700, -1), asarray=False)
    assert_same(bgmm.fit(sparse, **FEW), bgmm.fit(cells, **FEW))
    column, plain = data[0][:, 0].astype(np.float32), {"method": "BGMMn", "n_components": 3}
    assert_same(bgmm.fit(da.from_array(column, 900), **plain), bgmm.fit(column, **plain))


@pytest.mark.parametrize("chunks", [1000, 800_000, -1, (5, 19_999_990, 0, 5)])
def test_pieces_are_neither_tiny_nor_huge(monkeypatch, chunks):
    monkeypatch.undo()
    edges = pieces.edges_for({"gaussian": da.empty((20_000_000, 20), chunks=(chunks, 20))}, 20)
    sizes = np.diff(edges) * 20 * 8
    assert (edges[0], edges[-1]) == (0, 20_000_000)
    assert pieces.SMALLEST <= sizes[:-1].min() <= sizes.max() <= pieces.LARGEST


class Store:
    """Like a Zarr or HDF5 array, but it remembers its longest read."""

    def __init__(self, cells):
        self.cells, self.longest = cells, 0
        self.shape, self.dtype, self.ndim = cells.shape, cells.dtype, cells.ndim

    def __getitem__(self, index):
        self.longest = max(self.longest, len(self.cells[index]))
        return self.cells[index]


def test_a_chunk_too_large_for_a_worker_is_never_read_whole(data, assert_same, monkeypatch):
    monkeypatch.setattr(pieces, "LARGEST", 1000 * 8 * 8)
    monkeypatch.setattr(pieces, "capacity", lambda: Capacity(1e5, 1))
    stores = [Store(block) for block in data[:2]]
    blocks = [da.from_array(store, chunks=-1, name=False) for store in stores]
    assert_same(bgmm.fit(*blocks, **FEW), bgmm.fit(*data[:2], **FEW))
    assert [store.longest for store in stores] == [500, 500]


def test_a_plain_fit_does_not_import_dask():
    code = "import sys, bgmm; bgmm.fit([1.0, 2, 4, 9]); sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
