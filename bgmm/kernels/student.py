"""Multivariate t distributions on factor scores: their E-step and their M-step.

A row's stored columns are its q scores, the number of directions in which it was observed and, in
a table with missing cells, the lower triangle of its scores' error covariance. A cluster's
statistics are the lower triangle of the weighted sums of (1, u) (1, u)'. Triangles go row by row,
so a fit of lower rank uses the start of each, and `pairs` lists their stored columns. Arrays by row
are (B, strips, K or more, LANES). Scores count as exact here; `deconvolution` allows for errors.
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.missing import invert
from bgmm.kernels.simd import Vector, load, splat, store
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
def _express(mean: Array, scatter: Array, q: int, precision: Array, coefficients: Array) -> float:
    """Write a squared distance as coefficients of the statistics; return the log-determinant."""
    for i in range(q):
        for j in range(q):
            precision[i, j] = scatter[i, j]
    volume, coefficients[0] = invert(precision, q), 0.0
    for i in range(q):
        row, pull = triangle(i), 0.0
        for j in range(q):
            pull += precision[i, j] * mean[j]
        for j in range(i):
            coefficients[row + 1 + j] = 2 * precision[i, j]
        coefficients[row], coefficients[row + 1 + i] = -2 * pull, precision[i, i]
        coefficients[0] += pull * mean[i]
    return volume


@helper
def _infer_tile(
    tile: Array, column: int, distances: Array, volumes: Array, densities: Array, scales: Array
) -> None:
    for strip in range(len(tile)):
        dimensions = load(tile, place(tile, strip, column))
        for k in range(len(volumes)):
            distance = load(distances, place(distances, strip, k))
            density, scale = student(distance, splat(volumes[k]), dimensions)
            store(densities, place(densities, strip, k), density)
            store(scales, place(scales, strip, k), scale)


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
    n_clusters, width = means.shape[1:]
    after_scores = pairs[1, 1] + width  # the second statistic is the first score
    table, volumes = np.empty((n_clusters, len(pairs))), np.empty(n_clusters)
    precision, scratch = np.empty((width, width)), new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips, q = values[min(samples[fit], len(values) - 1)], ranks[fit]
        for k in range(n_clusters):
            volumes[k] = _express(means[fit, k], scatters[fit, k], q, precision, table[k])
        for first in range(0, len(strips), TILE):
            tile, densities, scales = strips[first : first + TILE], out[0, fit], out[1, fit]
            score(tile, pairs[: triangle(q)], table, scratch)
            _infer_tile(tile, after_scores, scratch, volumes, densities[first:], scales[first:])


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
        strips = values[min(samples[fit], len(values) - 1)]
        own_scales, own_shares, moments = scales[fit], shares[fit], stats[fit, :n_clusters, start:]
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            for strip in range(len(tile)):
                for k in range(n_clusters):
                    share = load(own_shares, place(own_shares, first + strip, k))
                    scale = load(own_scales, place(own_scales, first + strip, k))
                    store(scratch, place(scratch, strip, k), share * scale)
            accumulate(tile, pairs, 0, triangle(ranks[fit]), scratch, moments)


@helper
def _centre(moments: Array, q: int, mean: Array, squares: Array) -> None:
    """Turn a cluster's moments into its mean and its sums of squares about it."""
    weight = max(moments[0], 1e-10)
    for i in range(q):
        row = triangle(i)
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
