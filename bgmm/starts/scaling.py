"""Scaling columns for the default search's starts, so that outliers count less and modes more."""

from collections.abc import Callable

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.support.arrays import Array
from bgmm.support.pca import standardised

_CLIP = 5.0  # robust deviations: cells further out are clipped
_UNIMODAL = 0.25  # the least share of its variance that a cut leaves in a column with one mode
_MAX_WEIGHT = 4.0


def robust_columns(
    chunk: Chunk, name: str, unbounded: Callable[[Array], Array] = np.asarray
) -> Array:
    """Return a block (n, p) centred and scaled, in single precision to spare memory."""
    points = np.empty((chunk.n_rows, chunk.width(name)), np.float32)
    for run, cells in chunk.column_slabs(name):
        if chunk.weights is not None:
            cells = np.where(chunk.weights[:, None] == 0, np.nan, cells)
        points[:, run] = _scaled(unbounded(cells))
    return points


def remove_shifts(points: Array, loadings: Array) -> None:
    """Take each row's shift off scaled cells (n, p), in place. A missing cell stays 0."""
    for row in points:
        observed = loadings * (row != 0)
        row -= observed * (row @ observed / max(observed @ observed, 1e-12))


def _scaled(cells: Array) -> Array:
    ordered = np.sort(np.ascontiguousarray(cells.T), axis=1)
    counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    last = np.maximum(counts - 1, 0)
    low, high = (np.take_along_axis(ordered, at, 1) for at in (last // 10, last - last // 10))
    margin = np.where(high > low, (high - low) * (_CLIP / 2.56 - 0.5), np.inf)  # 2.56 sd apart
    low, high = low - margin, high + margin
    weights = _bimodality_weight(ordered.clip(low, high), counts)
    return standardised(cells.clip(low.T, high.T)) * weights


def _bimodality_weight(ordered: Array, counts: Array) -> Array:
    """Return a factor (p,) for sorted columns (p, n) that is above 1 where one has two clear modes.

    Standardising alone would leave a lone marker looking like any column of noise.
    """
    scores = standardised(ordered.T).T
    below = np.arange(1, ordered.shape[1] + 1)
    explained = scores.cumsum(axis=1) ** 2 / np.maximum(below * (counts - below), 1)
    left = np.maximum(1 - explained.max(axis=1), 1e-9)
    lag = max(4, ordered.shape[1] // 20)
    tied = (ordered[:, lag:] == ordered[:, :-lag]).any(axis=1)  # levels and spikes are no modes
    return np.where(tied, 1.0, np.sqrt(_UNIMODAL / left).clip(1, _MAX_WEIGHT))
