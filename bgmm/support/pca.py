"""Standardised columns, and their leading principal axes."""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri

from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers

_EXACT_PER_AXIS, _ALWAYS_EXACT = 50, 100  # rows or columns, whichever are fewer
_PART_COLUMNS, _MAX_PARTS = 4096, 16  # fixed, so that the number of threads changes no sum
_POWER_STEPS, _ROUGH_STEPS, _SPARE_AXES = 6, 3, 12
_NOISIEST = 0.95  # a quantile of the rows: the few beyond it are outliers


def moments(cells: Array) -> tuple[Array, Array, Array]:
    """Return the means, deviations (1 where 0) and counts (..., 1, p) of columns (..., n, p)."""
    columns = np.array(cells.swapaxes(-1, -2), order="C")  # sums run fastest along the last axis
    missing = np.isnan(columns)
    counts = np.maximum(columns.shape[-1] - missing.sum(axis=-1, keepdims=True), 1)
    columns[missing] = 0.0
    means = columns.sum(axis=-1, keepdims=True) / counts
    columns -= means
    columns[missing] = 0.0
    deviations = np.sqrt(np.einsum("...n,...n->...", columns, columns)[..., None] / counts)
    deviations[deviations == 0] = 1.0
    return means.swapaxes(-1, -2), deviations.swapaxes(-1, -2), counts.swapaxes(-1, -2)


def standardised(cells: Array) -> Array:
    """Centre and scale columns (..., n, p); a missing cell goes to the centre."""
    means, deviations, _ = moments(cells)
    scores = (cells - means) / deviations
    scores[np.isnan(scores)] = 0.0
    return scores


def leading_axes(
    columns: Array,
    count: int,
    weights: Array | None = None,
    workers: Workers = SERIAL,
    rough: bool = False,
) -> tuple[Array, Array]:
    """Return the largest sums of squares (q,) of columns (p, n) along any axes, and those (p, q).

    Rows count by `weights` (n,). The columns are not centred. Axes that hold only rounding error
    are left out, and a large table's are found by subspace iteration, as `rough` ones are.
    """
    width, n_rows = columns.shape
    roots = np.ones(n_rows, columns.dtype) if weights is None else np.sqrt(weights)
    if min(width, n_rows) > max(_EXACT_PER_AXIS * count * (not rough), _ALWAYS_EXACT):
        basis = np.random.default_rng(0).standard_normal((n_rows, count + _SPARE_AXES), roots.dtype)
        for _ in range(_ROUGH_STEPS if rough else _POWER_STEPS):
            projections = columns @ (roots[:, None] * basis)
            basis = np.linalg.qr(roots[:, None] * (columns.T @ projections))[0]
        axes, singular, _ = np.linalg.svd(columns @ (roots[:, None] * basis), full_matrices=False)
        return _without_rounding(singular[:count] ** 2, axes[:, :count])
    if width <= n_rows:
        weighted = columns if weights is None else columns * roots
        return _without_rounding(*top_eigenpairs(weighted @ weighted.T, count))
    parts = np.array_split(columns, min(_MAX_PARTS, -(-width // _PART_COLUMNS)))
    products = np.sum(workers.map(lambda part: part.T @ part, parts), axis=0)
    squares, rows = _without_rounding(*top_eigenpairs(products * np.outer(roots, roots), count))
    return squares, columns @ (roots[:, None] * rows / np.sqrt(squares))


def principal_scores(
    points: Array, count: int, weights: Array | None = None, rough: bool = False
) -> Array:
    """Return points (n, p) on `count` principal axes about their mean; any that they lack are 0."""
    points = points - np.average(points, axis=0, weights=weights).astype(points.dtype)
    axes, scores = (
        leading_axes(points.T, count, weights, rough=rough)[1],
        np.zeros((len(points), count)),
    )
    scores[:, : axes.shape[1]] = points @ axes
    return scores


def top_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues (count,) of a symmetric matrix, and their vectors."""
    size = len(matrix)
    if size > max(4 * count, _ALWAYS_EXACT):
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def count_signal(
    variances: Array, total: float, n_rows: int, width: int, uneven: Array | float = 1.0
) -> int:
    """Count the leading axes that exceed what the variance left after the earlier ones gives.

    `uneven` (q,) says how much more of that variance the noisiest rows have than the average
    row. In a wide table each of them would get an axis, as if the rows were so much fewer.
    """
    ranks = np.arange(len(variances))
    left = (total - variances.cumsum() + variances) / np.maximum(width - ranks, 1)
    edges = left * noise_edge((n_rows - 1 - ranks) / uneven, width - ranks)
    return int(np.append(variances <= edges * (1 + 1e-9), True).argmax())


def unevenness(squared_lengths: Array, scores: Array, weights: Array, width: int) -> Array:
    """Return `count_signal`'s `uneven` (q,) for some scores (n, q), less what chance gives."""
    squares = (scores**2).T[:, weights > 0]
    left = (squared_lengths[weights > 0] - squares.cumsum(axis=0) + squares).clip(1e-300)
    left *= weights[weights > 0]
    at = int(_NOISIEST * (left.shape[1] - 1))
    by_chance = ndtri(_NOISIEST) * np.sqrt(2 / np.maximum(width - np.arange(len(left)), 1))
    return np.maximum(np.partition(left, at)[:, at] / left.mean(axis=1) - by_chance, 1)


def noise_edge(n_rows: Any, width: Any) -> Any:
    """Return the Marchenko-Pastur edge: about the largest variance along any axis of unit noise."""
    return (1 + (width / np.maximum(n_rows, 1)) ** 0.5) ** 2


def _without_rounding(squares: Array, axes: Array) -> tuple[Array, Array]:
    kept = max(1, int((squares > 1e-7 * squares[0]).sum()))
    return np.maximum(squares[:kept], 1e-300), axes[:, :kept]
