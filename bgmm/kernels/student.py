"""Multivariate t distributions on factor scores: their E-step and their M-step.

A row's stored columns are its q scores, the number of directions in which it was observed and, in
a table with missing cells, the lower triangle of its scores' error covariance. A cluster's
statistics are the lower triangle of the weighted sums of (1, u) (1, u)'. Triangles go row by row,
so a fit of lower rank uses the start of each, and `pairs` lists their stored columns. Strips whose
scores are exact take the steps of any pass; those with errors need a matrix for each row. Arrays by
row are (B, strips, K or more, LANES).
"""

from typing import Any

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.missing import invert
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total
from bgmm.kernels.special import log, maximum
from bgmm.kernels.tiles import TILE, accumulate, new_scratch, place, score
from bgmm.support.arrays import Array

DEGREES_OF_FREEDOM = 5.0
VOLUME_ROWS = 2.0  # a cluster's volume is shrunk towards the common one by this many rows


@helper
def _at(i: int, j: int) -> int:
    """Return where the vector for entry (i, j) of a lower triangle starts."""
    return (i * (i + 1) // 2 + j) * LANES


@helper
def _triangle(q: int) -> int:
    """Return the number of statistics at rank q."""
    return (q + 1) * (q + 2) // 2


@helper
def _decompose(scatter: Array, q: int, errors: Array, out: Array) -> Vector:
    """Write L and 1 / D of scatter + errors = L D L', lane by lane; return the log-determinant."""
    determinant = splat(1.0)
    for i in range(q):
        for j in range(i + 1):
            value = load(errors, _at(i, j)) + scatter[i, j]
            for m in range(j):  # row i still holds L D
                scale = load(out, _at(m, m)) if j == i else splat(1.0)
                value -= load(out, _at(i, m)) * load(out, _at(j, m)) * scale
            store(out, _at(i, j), value)
        for j in range(i):
            store(out, _at(i, j), load(out, _at(i, j)) * load(out, _at(j, j)))
        determinant *= load(out, _at(i, i))
        store(out, _at(i, i), 1.0 / load(out, _at(i, i)))
    return log(determinant)


@helper
def _solve(lower: Array, q: int, x: Array) -> Vector:
    """Replace q vectors x by their solution under L; return x' (L D L')^-1 x."""
    distance = splat(0.0)
    for i in range(q):
        value = load(x, i * LANES)
        for j in range(i):
            value -= load(lower, _at(i, j)) * load(x, j * LANES)
        store(x, i * LANES, value)
        distance += value * value * load(lower, _at(i, i))
    return distance


@helper
def _distance(scores: Array, mean: Array, lower: Array, q: int, x: Array) -> Vector:
    for i in range(q):
        store(x, i * LANES, load(scores, i * LANES) - mean[i])
    return _solve(lower, q, x)


@helper
def _is_noisy(errors: Array, q: int) -> bool:
    trace = splat(0.0)
    for i in range(q if len(errors) else 0):
        trace += load(errors, _at(i, i))
    return total(trace) > 0


@helper
def _express(mean: Array, scatter: Array, q: int, precision: Array, coefficients: Array) -> float:
    """Write a squared distance as coefficients of the statistics; return the log-determinant."""
    for i in range(q):
        for j in range(q):
            precision[i, j] = scatter[i, j]
    volume, coefficients[0] = invert(precision, q), 0.0
    for i in range(q):
        row, pull = _triangle(i), 0.0
        for j in range(q):
            pull += precision[i, j] * mean[j]
        for j in range(i):
            coefficients[row + 1 + j] = 2 * precision[i, j]
        coefficients[row], coefficients[row + 1 + i] = -2 * pull, precision[i, i]
        coefficients[0] += pull * mean[i]
    return volume


@helper
def _infer_tile(
    tile: Array, pairs: Array, n_errors: int, q: int, clusters: Any, work: Any, out: Any
) -> None:
    (means, scatters, table, volumes), (scratch, lower, x), (densities, scale_weights) = (
        clusters,
        work,
        out,
    )
    width = means.shape[1]
    score(tile, pairs[: _triangle(q)], table, scratch)
    for strip in range(len(tile)):
        cells = tile[strip, pairs[1, 1] :]
        errors = cells[width + 1 : width + 1 + n_errors]
        noisy, power = _is_noisy(errors, q), load(cells, width * LANES) + DEGREES_OF_FREEDOM
        for k in range(len(means)):
            distance, volume = load(scratch, place(scratch, strip, k)), splat(volumes[k])
            if noisy:
                volume = _decompose(scatters[k], q, errors, lower)
                distance = _distance(cells, means[k], lower, q, x)
            shifted, at = (
                maximum(distance, splat(0.0)) + DEGREES_OF_FREEDOM,
                place(densities, strip, k),
            )
            store(densities, at, -0.5 * (volume + power * log(shifted * (1 / DEGREES_OF_FREEDOM))))
            store(scale_weights, at, power / shifted)


@kernel
def infer_students(
    values: Array,
    pairs: Array,
    n_errors: int,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    out: Array,
) -> None:
    """Fill `out` (2, by row) with log-densities, up to each row's constant, and scale weights."""
    n_clusters, width = means.shape[1:]
    table, volumes = np.empty((n_clusters, len(pairs))), np.empty(n_clusters)
    precision, scratch = np.empty((width, width)), new_scratch(n_clusters)
    work = scratch, np.empty(_at(width, 0)), np.empty(width * LANES)
    for fit in range(len(samples)):
        strips, q = values[min(samples[fit], len(values) - 1)], ranks[fit]
        for k in range(n_clusters):
            volumes[k] = _express(means[fit, k], scatters[fit, k], q, precision, table[k])
        clusters = means[fit], scatters[fit], table, volumes
        for first in range(0, len(strips), TILE):
            by_row = out[0, fit, first:], out[1, fit, first:]
            _infer_tile(strips[first : first + TILE], pairs, n_errors, q, clusters, work, by_row)


@helper
def _inner(first: Array, second: Array, lower: Array, q: int) -> Vector:
    value = splat(0.0)
    for m in range(q):
        value += load(first, m * LANES) * load(second, m * LANES) * load(lower, _at(m, m))
    return value


@helper
def _deconvolve(
    mean: Array, scatter: Array, lower: Array, q: int, share: Vector, work: Array, sums: Array
) -> None:
    """Write the true scores' conditional mean to work[q + 1], and add their covariance to sums."""
    for i in range(q):
        for m in range(q):
            store(work[i], m * LANES, splat(scatter[i, m]))
        _solve(lower, q, work[i])
        store(work[q + 1], i * LANES, _inner(work[i], work[q], lower, q) + mean[i])
        for j in range(i + 1):
            covariance = splat(scatter[i, j]) - _inner(work[i], work[j], lower, q)
            at = _at(i + 1, j + 1)
            store(sums, at, load(sums, at) + share * covariance)


@helper
def _add_moments(scores: Array, q: int, weight: Vector, sums: Array) -> None:
    store(sums, 0, load(sums, 0) + weight)
    for i in range(q):
        weighted, row = weight * load(scores, i * LANES), _at(i + 1, 0)
        store(sums, row, load(sums, row) + weighted)
        for j in range(i + 1):
            at = row + (j + 1) * LANES
            store(sums, at, load(sums, at) + weighted * load(scores, j * LANES))


@helper
def _sum_tile(
    tile: Array, pairs: Array, n_errors: int, q: int, clusters: Any, by_row: Any, work: Any
) -> None:
    """Weigh a tile's exact strips in the scratch, and add the others to the vectors of sums."""
    (means, scatters), (shares, scale_weights), (scratch, lower, x, sums) = clusters, by_row, work
    width = means.shape[1]
    for strip in range(len(tile)):
        cells = tile[strip, pairs[1, 1] :]
        errors = cells[width + 1 : width + 1 + n_errors]
        noisy = _is_noisy(errors, q)
        for k in range(len(means)):
            share = load(shares, place(shares, strip, k))
            weight = share * load(scale_weights, place(scale_weights, strip, k))
            store(scratch, place(scratch, strip, k), splat(0.0) if noisy else weight)
            if noisy:
                _decompose(scatters[k], q, errors, lower)
                _distance(cells, means[k], lower, q, x[q])
                _deconvolve(means[k], scatters[k], lower, q, share, x, sums[k])
                _add_moments(x[q + 1], q, weight, sums[k])


@kernel
def sum_students(
    values: Array,
    pairs: Array,
    n_errors: int,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    scale_weights: Array,
    shares: Array,
    start: int,
    stats: Array,
) -> None:
    """Add each cluster's moments to `stats` (B, K or more, statistics), from `start` on."""
    n_clusters, width = means.shape[1:]
    scratch = new_scratch(n_clusters)
    sums = np.zeros((n_clusters if n_errors else 0, _at(width + 1, 0)))
    work = scratch, np.empty(_at(width, 0)), np.empty((width + 2, width * LANES)), sums
    for fit in range(len(samples)):
        strips, q = values[min(samples[fit], len(values) - 1)], ranks[fit]
        clusters, moments = (means[fit], scatters[fit]), stats[fit, :n_clusters, start:]
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            by_row = shares[fit, first:], scale_weights[fit, first:]
            _sum_tile(tile, pairs, n_errors, q, clusters, by_row, work)
            accumulate(tile, pairs, 0, _triangle(q), scratch, moments)
        for k in range(len(sums)):
            for s in range(_triangle(q)):
                at = k * sums.shape[1] + s * LANES
                moments[k, s] += total(load(sums, at))
                store(sums, at, splat(0.0))


@helper
def _centre(moments: Array, q: int, mean: Array, squares: Array) -> None:
    """Turn a cluster's moments into its mean and its sums of squares about it."""
    weight = max(moments[0], 1e-10)
    for i in range(q):
        row = _triangle(i)
        mean[i] = moments[row] / weight
        for j in range(i + 1):
            squares[i, j] = squares[j, i] = moments[row + 1 + j] - weight * mean[i] * mean[j]


@helper
def _pool(squares: Array, volumes: Array, n: float, floor: Array, q: int, pooled: Array) -> None:
    for i in range(q):
        for j in range(q):
            pooled[i, j] = floor[i, j]
    for k in range(len(volumes)):
        share = 1 / (volumes[k] * n)
        for i in range(q):
            for j in range(q):
                pooled[i, j] += share * squares[k, i, j]


@kernel
def fit_students(
    stats: Array,
    start: int,
    samples: Array,
    ranks: Array,
    floors: Array,
    shrinkage: float,
    means: Array,
    scatters: Array,
    n_saved: Array,
) -> None:
    """Fill means (B, K, q) and scatters (B, K, q, q), which come as zeros.

    Each scatter is shrunk, towards the pooled one, at its own volume, by as many rows as there are
    and `shrinkage` more for each factor. `n_saved` (B,) gets the parameters that this saves: a
    shape counts by its own rows' share.
    `floors` (data sets, q, q) is the variance that the cells' coarseness leaves in any cluster.
    """
    n_clusters, width = means.shape[1], means.shape[2]
    pooled, sizes, volumes = np.empty((width, width)), np.empty(n_clusters), np.empty(n_clusters)
    none = np.zeros((width, width))
    for fit in range(len(samples)):
        q, squares, n = ranks[fit], scatters[fit], 0.0
        floor = floors[min(samples[fit], len(floors) - 1)]
        for k in range(n_clusters):
            _centre(stats[fit, k, start:], q, means[fit, k], squares[k])
            sizes[k], volumes[k] = max(stats[fit, k, 0], 1e-10), 1.0
            n += sizes[k]
        for _ in range(2):  # the shape and the volumes depend on each other, but only weakly
            _pool(squares, volumes, n, floor, q, pooled)
            invert(pooled, q)
            for k in range(n_clusters):
                trace = 0.0
                for i in range(q):
                    for j in range(q):
                        trace += pooled[i, j] * (squares[k, i, j] + sizes[k] * floor[i, j])
                volumes[k] = (trace / q + VOLUME_ROWS) / (sizes[k] + VOLUME_ROWS)
        _pool(squares, volumes, n, none, q, pooled)
        rows, shrunk_share = shrinkage * q + n, 0.0
        for k in range(n_clusters):
            shrunk_share += rows / (sizes[k] + rows) / n_clusters
            for i in range(q):
                for j in range(q):
                    shrunk = squares[k, i, j] + rows * volumes[k] * pooled[i, j]
                    squares[k, i, j] = shrunk / (sizes[k] + rows) + floor[i, j]
        n_saved[fit] = (q * (q + 1) / 2 - 1) * (n_clusters - 1) * shrunk_share
