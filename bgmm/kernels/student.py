"""Multivariate t distributions on factor scores: their E-step and their M-step.

A row's stored columns are its q scores, the number of directions in which it was observed and, in
a table with missing cells, the lower triangle of its scores' error covariance. A cluster's
statistics are the lower triangle of the weighted sums of (1, u) (1, u)'. Triangles go row by row,
so a fit of lower rank uses the start of each. Arrays by row are (B, strips, K or more, LANES).
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.missing import invert
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total
from bgmm.kernels.special import log
from bgmm.kernels.tiles import place
from bgmm.support.arrays import Array

DEGREES_OF_FREEDOM = 5.0
VOLUME_ROWS = 2.0  # a cluster's volume is shrunk towards the common one by this many rows


@helper
def _at(i: int, j: int) -> int:
    """Return where the vector for entry (i, j) of a lower triangle starts."""
    return (i * (i + 1) // 2 + j) * LANES


@helper
def _decompose(scatter: Array, q: int, errors: Array, noisy: bool, out: Array) -> Vector:
    """Write L and 1 / D of scatter + errors = L D L', lane by lane; return the log-determinant."""
    determinant = splat(1.0)
    for i in range(q):
        for j in range(i + 1):
            value = splat(scatter[i, j])
            if noisy:
                value += load(errors, _at(i, j))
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
def _infer_fit(
    strips: Array,
    first: int,
    n_errors: int,
    q: int,
    means: Array,
    scatters: Array,
    lower: Array,
    x: Array,
    densities: Array,
    scale_weights: Array,
) -> None:
    width = means.shape[1]
    for k in range(len(means)):
        exact = _decompose(scatters[k], q, strips[0, :0], False, lower[0])
        for strip in range(len(strips)):
            cells, volume, at = strips[strip, first:], exact, place(densities, strip, k)
            errors = cells[width + 1 : width + 1 + n_errors]
            noisy = _is_noisy(errors, q)
            if noisy:
                volume = _decompose(scatters[k], q, errors, True, lower[1])
            distance = _distance(cells, means[k], lower[np.int64(noisy)], q, x)
            power = load(cells, width * LANES) + DEGREES_OF_FREEDOM
            tail = log(distance * (1 / DEGREES_OF_FREEDOM) + 1.0)
            store(densities, at, -0.5 * (volume + power * tail))
            store(scale_weights, at, power / (distance + DEGREES_OF_FREEDOM))


@kernel
def infer_students(
    values: Array,
    first: int,
    n_errors: int,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    out: Array,
) -> None:
    """Fill `out` (2, by row) with log-densities, up to each row's constant, and scale weights."""
    width = means.shape[2]
    lower, x = np.empty((2, _at(width, 0))), np.empty(width * LANES)
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        _infer_fit(
            strips,
            first,
            n_errors,
            ranks[fit],
            means[fit],
            scatters[fit],
            lower,
            x,
            out[0, fit],
            out[1, fit],
        )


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
def _sum_cluster(
    strips: Array,
    first: int,
    n_errors: int,
    q: int,
    k: int,
    mean: Array,
    scatter: Array,
    scale_weights: Array,
    shares: Array,
    lower: Array,
    work: Array,
    sums: Array,
) -> None:
    for strip in range(len(strips)):
        cells, share = strips[strip, first:], load(shares, place(shares, strip, k))
        weight = share * load(scale_weights, place(scale_weights, strip, k))
        errors = cells[len(mean) + 1 : len(mean) + 1 + n_errors]
        if _is_noisy(errors, q):
            _decompose(scatter, q, errors, True, lower)
            _distance(cells, mean, lower, q, work[q])
            _deconvolve(mean, scatter, lower, q, share, work, sums)
            _add_moments(work[q + 1], q, weight, sums)
        else:
            _add_moments(cells, q, weight, sums)


@kernel
def sum_students(
    values: Array,
    first: int,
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
    """Write each cluster's moments to `stats` (B, K or more, statistics), from `start` on."""
    width = means.shape[2]
    lower, sums = np.empty(_at(width, 0)), np.zeros(_at(width + 1, 0))
    work = np.empty((width + 2, width * LANES))
    for fit in range(len(samples)):
        strips, q = values[min(samples[fit], len(values) - 1)], ranks[fit]
        for k in range(means.shape[1]):
            _sum_cluster(
                strips,
                first,
                n_errors,
                q,
                k,
                means[fit, k],
                scatters[fit, k],
                scale_weights[fit],
                shares[fit],
                lower,
                work,
                sums,
            )
            for s in range((q + 1) * (q + 2) // 2):
                stats[fit, k, start + s] = total(load(sums, s * LANES))
                store(sums, s * LANES, splat(0.0))


@helper
def _centre(moments: Array, q: int, mean: Array, squares: Array) -> None:
    """Turn a cluster's moments into its mean and its sums of squares about it."""
    weight = max(moments[0], 1e-10)
    for i in range(q):
        row = (i + 1) * (i + 2) // 2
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
) -> None:
    """Fill means (B, K, q) and scatters (B, K, q, q), which come as zeros.

    Each scatter is shrunk, towards the pooled one, at its own volume, by as many rows as there are
    and `shrinkage` more for each factor.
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
        for k in range(n_clusters):
            rows = shrinkage * q + n
            for i in range(q):
                for j in range(q):
                    shrunk = squares[k, i, j] + rows * volumes[k] * pooled[i, j]
                    squares[k, i, j] = shrunk / (sizes[k] + rows) + floor[i, j]
