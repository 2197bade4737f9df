"""The default fit on unfiltered arrays, beside scikit-learn's scale, PCA(20) and KMeans(n_init=10).

A quarter of the columns are Gaussian. There are four clusters with three factors inside them, and
k-means is told so. Memory is the fit's peak allocation over the input's size.
"""

import importlib.util
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

import bgmm
from experiments.benchmark.timing import once

_CLUSTERS = 4


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each width."""
    _compare(60, 6000)  # so that no timing includes an import
    for n_rows, width in [(60, 6000)] if quick else [(400, 70_000), (400, 470_000)]:
        yield _compare(n_rows, width)


def _compare(n_rows: int, width: int) -> dict[str, Any]:
    table = _draw(n_rows, width)
    blocks = table[:, : width // 4].copy(), table[:, width // 4 :].copy()
    tracemalloc.start()
    result = bgmm.fit(*blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = once(lambda: bgmm.fit(*blocks))
    row = {"table": f"{n_rows} x {width:,}", "K": result.n_components, "bgmm, s": f"{seconds:.2f}"}
    if importlib.util.find_spec("sklearn"):
        peer = once(lambda: _pipeline(table))
        row |= {"scikit-learn, s": f"{peer:.2f}", "speed-up": f"{peer / seconds:.2f}x"}
    return row | {"memory": f"{peak / table.nbytes:.1f}x"}


def _draw(n_rows: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((n_rows, width))
    table += rng.standard_normal((n_rows, 3)) @ rng.normal(0, 0.5, (3, width))
    markers = rng.standard_normal((_CLUSTERS, width)) * (rng.random(width) < 0.1)
    table += markers[rng.integers(_CLUSTERS, size=n_rows)]
    expit(table[:, width // 4 :], out=table[:, width // 4 :])
    return table


def _pipeline(table: np.ndarray) -> None:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    KMeans(_CLUSTERS, n_init=10, random_state=0).fit(
        PCA(20, random_state=0).fit_transform(scale(table))
    )
