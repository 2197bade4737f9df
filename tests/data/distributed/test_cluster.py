"""With real worker processes, on loopback."""

import itertools
import os
import pickle
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import bgmm
from bgmm.data.distributed import rows
from bgmm.data.distributed.scheduling import Capacity, capacity

UNEVEN = (0, 700, 1, 0, 1299, 17, 983, 0)
# A scheduler serves its health page even without a dashboard, so it needs a free port for that.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}
PLAIN = {"max_iter": 8, "tol": 0, "beta_precision": "free", "equal_weights": False}


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, memory_limit="1GB", **LOOPBACK) as client:
        yield client


def lazily(data):
    return [da.from_array(block, chunks=(UNEVEN, -1)) for block in data[:2]]


def before_each_pass(monkeypatch, action):
    combined, counter = rows.combined, itertools.count()

    def watched(parts, *rest):
        action(next(counter), parts)
        return combined(parts, *rest)

    monkeypatch.setattr(rows, "combined", watched)


@pytest.mark.parametrize(
    ("covariance", "noise"),
    [("diag", False), ("shifted_diag", True), ("full", True), ("factor", False)],
)
def test_memory_maps_and_workers_agree_with_memory(
    client, data, assert_same, tmp_path, monkeypatch, covariance, noise
):
    options = {"init": data[2], "covariance": covariance, "noise": noise, **PLAIN}
    expected = bgmm.fit(*data[:2], **options)
    assert_same(bgmm.fit(*lazily(data), **options), expected)
    monkeypatch.setattr("bgmm.data.table._MIN_BUDGET", 0)
    monkeypatch.setattr("bgmm.data.table._CHUNK_CELLS", 4000)
    for name, block in zip("gb", data, strict=False):
        np.save(tmp_path / name, block)
    maps = [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "gb"]
    assert_same(bgmm.fit(*maps, **options), expected)


def test_the_budget_is_the_workers_memory(client):
    assert capacity() == (2e9, 2)


@pytest.mark.parametrize("room", [0, 1e9])
def test_no_pass_sends_anything_as_long_as_the_rows(client, monkeypatch, room):
    monkeypatch.setattr(rows, "capacity", lambda: Capacity(room, 2))
    rng, sent = np.random.default_rng(0), []
    before_each_pass(monkeypatch, lambda _, parts: sent.append(len(pickle.dumps(parts))))
    gaussian = da.random.default_rng(0).normal(size=(100_000, 2), chunks=(50_000, 2))
    held = {"beta": rng.random(100_000), "sample_weight": rng.random(100_000)}
    bgmm.fit(gaussian, **held, n_components=2, method="BGMMn", max_iter=2, tol=0)
    assert len(sent) == 3
    assert max(sent) < 20_000


def test_a_scheduler_that_has_gone_is_reported(data):
    cluster = LocalCluster(n_workers=0, **LOOPBACK)
    with Client(cluster.scheduler_address, timeout=2):
        cluster.close()
        with pytest.raises(ConnectionError, match="scheduler cannot be reached"):
            bgmm.fit(*lazily(data))


def test_a_killed_worker_changes_nothing(client, data, monkeypatch):
    options = {"init": data[2], "covariance": "diag", "noise": False, **PLAIN}
    expected, killed = bgmm.fit(*lazily(data), **options), []

    def kill(number, _):
        if number == 4:
            holdings = client.has_what()
            busiest = max(holdings, key=lambda worker: len(holdings[worker]))
            killed.append(client.run(os.getpid)[busiest])
            os.kill(killed[0], signal.SIGKILL)

    before_each_pass(monkeypatch, kill)
    found = bgmm.fit(*lazily(data), **options)
    assert killed[0] not in client.run(os.getpid).values()
    assert found.trace.tolist() == expected.trace.tolist()
    assert found.responsibilities.compute().equals(expected.responsibilities.compute())
