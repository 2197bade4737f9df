"""Multivariate t distributions on factor scores: their E-step and their M-step.

A row's stored columns are its q scores, the number of directions in which it was observed and, in
a table with missing cells, the lower triangle of its scores' error covariance. A cluster's
statistics are the lower triangle of the weighted sums of (1, u) (1, u)'. Triangles go row by row,
so a fit of lower rank uses the start of each, and `pairs` lists their stored columns. Arrays by row
are (B, strips, K or more, LANES). `ranks` has each data set's q. Scores count as exact here;
`deconvolution` allows for errors.
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.inverses import eliminate, invert
from bgmm.kernels.simd import LANES, Vector, load, splat, store
from bgmm.kernels.special import log, maximum
from bgmm.kernels.tiles import TILE, accumulate, new_scratch, place, score
from bgmm.support.arrays import Array

DEGREES_OF_FREEDOM = 5.0
VOLUME_ROWS = 2.0  # a cluster's volume is shrunk towards the common one by this many rows


@helper
def triangle(q: int) -> int:
    """Return the number of statistics at rank q, which is where their next row starts."""
    return (q + 1) * (q + 2) // 2


@helper
def student(distance: Vector, volume: Vector, dimensions: Vector) -> tuple[Vector, Vector]:
    """Return log-densities, up to a constant, and scale weights, given squared distances."""
    power = dimensions + DEGREES_OF_FREEDOM
    shifted = maximum(distance, splat(0.0)) + DEGREES_OF_FREEDOM
    return -0.5 * (volume + power * log(shifted * (1 / DEGREES_OF_FREEDOM))), power / shifted


@helper
def _express(
    means: Array, scatters: Array, q: int, work: Array, table: Array, volumes: Array
) -> None:
    """Write squared distances as coefficients of the statistics, `LANES` clusters at a time.

    `volumes` gets the log-determinants, and `work` (2, statistics, LANES) is scratch.
    """
    for first in range(0, len(means), LANES):
        count = min(LANES, len(means) - first)
        for s in range(triangle(q)):  # the spare lanes get an identity matrix
            store(work, s * LANES, splat(0.0))
        for i in range(q):
            row = np.uint64(triangle(i))
            store(work, (triangle(i + 1) - 1) * LANES, splat(1.0))
            for lane in range(count):
                k = np.uint64(first + lane)
                work[0, row, lane] = means[k, i]
                for j in range(i + 1):
                    work[0, row + np.uint64(1 + j), lane] = scatters[k, i, j]
        store(volumes, first, eliminate(work[0], q, True, work[1]))
        for lane in range(count):
            k = np.uint64(first + lane)
            for s in range(triangle(q)):
                table[k, s] = -2 * work[0, s, lane]
            for i in range(q + 1):  # squares count once, and other products twice
                table[k, triangle(i) - 1] *= 0.5


@kernel
def infer_students(
    values: Array,
    pairs: Array,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    out: Array,
) -> None:
    """Fill `out` (2, by row) with log-densities, up to each row's constant, and scale weights."""
    n_clusters, after_scores = means.shape[1], pairs[1, 1] + means.shape[2]
    table, volumes = np.empty((n_clusters, len(pairs))), np.empty(n_clusters + LANES)
    work, scratch = np.empty((2, len(pairs), LANES)), new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips, q = (
            values[min(samples[fit], len(values) - 1)],
            ranks[min(samples[fit], len(ranks) - 1)],
        )
        densities, scales = out[0, fit], out[1, fit]
        _express(means[fit], scatters[fit], q, work, table, volumes)
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            score(tile, pairs[: triangle(q)], table, scratch)
            for strip in range(len(tile)):
                dimensions = load(tile, place(tile, strip, after_scores))
                for k in range(n_clusters):
                    distance = load(scratch, place(scratch, strip, k))
                    density, scale = student(distance, splat(volumes[k]), dimensions)
                    store(densities, place(densities, first + strip, k), density)
                    store(scales, place(scales, first + strip, k), scale)


@kernel
def sum_students(
    values: Array,
    pairs: Array,
    samples: Array,
    ranks: Array,
    scales: Array,
    shares: Array,
    n_clusters: int,
    start: int,
    stats: Array,
) -> None:
    """Add each cluster's moments to `stats` (B, K or more, statistics), from `start` on."""
    scratch = new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips, q = (
            values[min(samples[fit], len(values) - 1)],
            ranks[min(samples[fit], len(ranks) - 1)],
        )
        own_scales, own_shares, moments = scales[fit], shares[fit], stats[fit, :n_clusters, start:]
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            for strip in range(len(tile)):
                for k in range(n_clusters):
                    share = load(own_shares, place(own_shares, first + strip, k))
                    scale = load(own_scales, place(own_scales, first + strip, k))
                    store(scratch, place(scratch, strip, k), share * scale)
            accumulate(tile, pairs, 0, triangle(q), scratch, moments)


@helper
def _centre(moments: Array, q: int, mean: Array, squares: Array) -> None:
    """Turn a cluster's moments into its mean and the lower triangle of its sums of squares."""
    weight = max(moments[0], 1e-10)
    for i in range(q):
        row = np.uint64(triangle(i))
        mean[i] = moments[row] / weight
        for j in range(i + 1):
            squares[i, j] = moments[row + np.uint64(1 + j)] - moments[row] * mean[j]


@helper
def _pool(squares: Array, shares: Array, q: int, pooled: Array) -> None:
    for i in range(q):
        for j in range(i + 1):
            value = 0.0
            for k in range(len(shares)):
                value += shares[k] * squares[k, i, j]
            pooled[i, j] = pooled[j, i] = value


@helper
def _trace(precision: Array, lower: Array, q: int) -> float:
    """Return the trace of the product of two symmetric matrices."""
    trace = 0.0
    for i in range(q):
        beside = 0.0
        for j in range(i):
            beside += precision[i, j] * lower[i, j]
        trace += 2 * beside + precision[i, i] * lower[i, i]
    return trace


@helper
def _fit_volumes(
    squares: Array, sizes: Array, floor: Array, q: int, pooled: Array, volumes: Array
) -> None:
    """Measure each cluster against the pooled scatter, which is overwritten."""
    for i in range(q):
        for j in range(q):
            pooled[i, j] += floor[i, j]
    invert(pooled, q)
    least = _trace(pooled, floor, q)
    for k in range(len(sizes)):
        trace = _trace(pooled, squares[k], q) + sizes[k] * least
        volumes[k] = (trace / q + VOLUME_ROWS) / (sizes[k] + VOLUME_ROWS)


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
    """Fill means (B, K, width) and scatters (B, K, width, width), up to each fit's rank.

    Each scatter is shrunk, towards the pooled one, at its own volume, by as many rows as there are
    and `shrinkage` more for each factor. `n_saved` (B,) gets the parameters that this saves: a
    shape counts by its own rows' share.
    `floors` (data sets, q, q) is the variance that the cells' coarseness leaves in any cluster.
    """
    n_clusters, width = means.shape[1], means.shape[2]
    pooled, by_cluster = np.empty((width, width)), np.empty((3, n_clusters))
    sizes, volumes, shares = by_cluster[0], by_cluster[1], by_cluster[2]
    for fit in range(len(samples)):
        q, squares, n = ranks[min(samples[fit], len(ranks) - 1)], scatters[fit], 0.0
        floor = floors[min(samples[fit], len(floors) - 1)]
        for k in range(n_clusters):
            _centre(stats[fit, k, start:], q, means[fit, k], squares[k])
            sizes[k], volumes[k] = max(stats[fit, k, 0], 1e-10), 1.0
            n += sizes[k]
        for turn in range(3):  # the shape and the volumes depend on each other, but only weakly
            for k in range(n_clusters):
                shares[k] = 1 / (volumes[k] * n)
            _pool(squares, shares, q, pooled)
            if turn < 2:
                _fit_volumes(squares, sizes, floor, q, pooled, volumes)
        rows, shrunk_share = shrinkage * q + n, 0.0
        for k in range(n_clusters):
            own, common = 1 / (sizes[k] + rows), rows / (sizes[k] + rows)
            shrunk_share += common / n_clusters
            for i in range(q):
                for j in range(i + 1):
                    shrunk = own * squares[k, i, j] + common * volumes[k] * pooled[i, j]
                    squares[k, i, j] = squares[k, j, i] = shrunk + floor[i, j]
        n_saved[fit] = (q * (q + 1) / 2 - 1) * (n_clusters - 1) * shrunk_share
