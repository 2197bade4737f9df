import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import bgmm
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.support import limits


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 4e9)


def ones(*shape):
    """A table that takes no memory, and that would be refused as constant if it were read."""
    return np.broadcast_to(1.0, shape)


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_covariance_matrix_on_many_columns_is_refused_before_the_data_are_read(covariance):
    with pytest.raises(
        ValueError, match=r"100,000 Gaussian.* TB .* 4\.0 GB\. Use covariance='diag"
    ):
        bgmm.fit(ones(500, 100_000), covariance=covariance)


def test_too_many_clusters_on_too_many_columns():
    with pytest.raises(ValueError, match=r"500 clusters on 900,000 columns.* GB.*fewer clusters"):
        bgmm.fit(beta=ones(1000, 900_000), n_components=500)


def test_results_that_cannot_be_held_point_to_dask():
    with pytest.raises(ValueError, match=r"each of 100,000,000 rows.* 8\.8 GB.*Dask"):
        bgmm.fit(ones(10**8, 1), n_components=10)
    model = bgmm.Mixture.from_parameters(np.ones(10), means=np.arange(10), variances=np.ones(1))
    with pytest.raises(ValueError, match=r"8\.0 GB.*Dask"):
        model.predict_proba(ones(10**8, 1))


def test_a_table_that_leaves_no_room_for_its_fit_is_refused_before_it_is_read():
    with pytest.raises(ValueError, match=r"400 rows of 900,000 columns.* 5\.8 GB.*top_variable"):
        bgmm.fit(ones(400, 900_000))


def test_an_allocation_that_fails_is_explained(monkeypatch):
    monkeypatch.setattr("bgmm.clustering.cluster.choose", lambda *_: np.empty(2**58))
    with pytest.raises(ValueError, match=r"ran out of memory.*top_variable"):
        bgmm.fit([1.0, 2, 4, 9])


def test_a_subsample_too_wide_to_gather():
    table = Table(Chunk({"beta": ones(5000, 900_000)}))
    with pytest.raises(ValueError, match=r"1,000 rows of 900,000 columns.* 14\.4 GB"):
        table.gather(np.arange(1000))


def test_a_sparse_matrix_too_large_to_fill_in():
    with pytest.raises(ValueError, match=r"Gaussian block, a sparse.* 240\.0 GB.*dask"):
        bgmm.fit(scipy.sparse.csr_matrix((1_000_000, 30_000)))


def test_diagonal_covariances_are_not_written_out_for_many_columns():
    model = bgmm.Mixture.from_parameters([1], means=ones(1, 10**5), variances=ones(10**5))
    with pytest.raises(ValueError, match=r"80\.0 GB.*\.variances"):
        _ = model.parameters["gaussian"].covariances


def test_what_fits_is_not_refused():
    cells = np.random.default_rng(0).normal(size=(12, 30_000))
    assert bgmm.fit(cells, n_components=1).model.parameters["gaussian"].matrices is None


def test_prediction_reads_a_memory_map_in_place(tmp_path):
    cells = np.random.default_rng(0).normal(size=(50, 3))
    cells[:, 1] = 0.0
    np.save(tmp_path / "cells.npy", cells)
    model, mapped = bgmm.fit(cells).model, np.load(tmp_path / "cells.npy", mmap_mode="r")
    dataset = bgmm.model.prediction.read_new_data(model, {"gaussian": mapped})
    assert np.shares_memory(dataset.table.whole.blocks["gaussian"], mapped)
    pd.testing.assert_frame_equal(dataset.frame("gaussian"), pd.DataFrame(cells)[[0, 2]])


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "1000\n"}, [1000]),
        ("0::/job/step", {"job/step/memory.max": "max\n", "job/memory.max": "2000\n"}, [2000]),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "3000\n"}, [3000]),
        ("0::/user", {}, []),
    ],
)
def test_limits_of_containers_and_batch_jobs(tmp_path, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(limits.group_limits(tmp_path)) == expected


def test_a_container_limit_counts(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(limits, "group_limits", lambda root: [12345])
    assert limits.memory_limit.__wrapped__() == 12345
