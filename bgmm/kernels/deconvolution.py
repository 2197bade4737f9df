"""The E-step of `student` for the rows whose scores have errors, since they lack some cells.

Such a row's scores u have the scatter T = S + E: its cluster's, and its own errors'. With
v = T^-1 (u - mean), its true scores have the expectation mean + S v and the covariance
S - S T^-1 S. Every row thus needs a matrix inverted, so these rows are gathered into strips of
their own.

Arrays are laid out as in `student`, and `first` is the stored column of the first score.
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.inverses import eliminate, entry
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total
from bgmm.kernels.student import student, triangle
from bgmm.support.arrays import Array


@kernel
def _new_buffers(n_strips: int, width: int) -> tuple[Array, Array, Array]:
    """Allocate the rows and strips that `_gather` fills, and the work space of `_evaluate`."""
    rows, size = np.empty(n_strips * LANES, np.int64), triangle(width)
    return rows, np.empty((n_strips, size, LANES)), np.empty((2, size * LANES))


@helper
def _gather(strips: Array, first: int, width: int, q: int, rows: Array, out: Array) -> int:
    """List the rows with errors and count them. Each gets the triangle (dimensions; u, E) in `out`.

    The last of them fills the rest of its strip.
    """
    count, errors = 0, first + width + 1
    for row in range(len(strips) * LANES):
        trace = 0.0
        for i in range(q):
            trace += strips[row // LANES, errors + triangle(i) - 1, row % LANES]
        rows[count], count = row, count + (trace > 0)
    for at in range(-(-count // LANES) * LANES):
        row = rows[min(at, count - 1)]
        cells, entries = strips[row // LANES, :, row % LANES], out[at // LANES, :, at % LANES]
        entries[0] = cells[first + width]
        for i in range(q):
            entries[triangle(i)] = cells[first + i]
            for j in range(i + 1):
                entries[triangle(i) + 1 + j] = cells[errors + triangle(i - 1) + j]
    return count


@helper
def _evaluate(
    strip: Array, mean: Array, scatter: Array, q: int, inverting: bool, work: Array
) -> tuple[Vector, Vector]:
    """Return a gathered strip's log-densities and scale weights. `work[0]` is left eliminated."""
    matrix = work[0]
    store(matrix, 0, splat(0.0))
    for i in range(q):
        store(matrix, entry(i + 1, 0), load(strip, entry(i + 1, 0)) - mean[i])
        for j in range(i + 1):
            store(matrix, entry(i + 1, j + 1), load(strip, entry(i + 1, j + 1)) + scatter[i, j])
    volume = eliminate(matrix, q, inverting, work[1])
    return student(0.0 - load(matrix, 0), volume, load(strip, 0))


@kernel
def infer_with_errors(
    values: Array,
    first: int,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    out: Array,
) -> None:
    """Correct these rows' log-densities, and zero their scale weights for `sum_students`."""
    n_clusters, width = means.shape[1:]
    rows, gathered, work = _new_buffers(values.shape[1], width)
    densities, count = np.empty(LANES), 0
    for fit in range(len(samples)):
        strips, q = (
            values[min(samples[fit], len(values) - 1)],
            ranks[min(samples[fit], len(ranks) - 1)],
        )
        if fit == 0 or samples[fit] != samples[fit - 1]:
            count = _gather(strips, first, width, q, rows, gathered)
        for at in range(0, count, LANES):
            for k in range(n_clusters):
                strip, mean, scatter = gathered[at // LANES], means[fit, k], scatters[fit, k]
                store(densities, 0, _evaluate(strip, mean, scatter, q, False, work)[0])
                for lane in range(min(LANES, count - at)):
                    row = rows[at + lane]
                    out[0, fit, row // LANES, k, row % LANES] = densities[lane]
                    out[1, fit, row // LANES, k, row % LANES] = 0.0


@helper
def _add_strip(solved: Array, q: int, share: Vector, weight: Vector, sums: Array) -> None:
    """Add weight (1, v) (1, v)' - share T^-1 to a triangle of vectors."""
    store(sums, 0, load(sums, 0) + weight)
    for i in range(1, q + 1):
        weighted = weight * load(solved, entry(i, 0))
        store(sums, entry(i, 0), load(sums, entry(i, 0)) + weighted)
        for j in range(1, i + 1):
            term = weighted * load(solved, entry(j, 0)) + share * load(solved, entry(i, j))
            store(sums, entry(i, j), load(sums, entry(i, j)) + term)


@helper
def _add_moments(
    sums: Array, size: float, mean: Array, scatter: Array, q: int, work: Array, moments: Array
) -> None:
    """Add A sums A' + size S to a cluster's moments, where A takes (1, v) to (1, mean + S v)."""
    square, product = work[:-1], work[-1]
    for i in range(q + 1):
        for j in range(i + 1):
            square[i, j] = square[j, i] = total(load(sums, entry(i, j)))
            store(sums, entry(i, j), splat(0.0))
    moments[0] += square[0, 0]
    for i in range(q):
        for j in range(q + 1):
            product[j] = mean[i] * square[0, j]
        for m in range(q):
            for j in range(q + 1):
                product[j] += scatter[i, m] * square[m + 1, j]
        moments[triangle(i)] += product[0]
        for j in range(i + 1):
            moment = size * scatter[i, j] + product[0] * mean[j]
            for m in range(q):
                moment += product[m + 1] * scatter[j, m]
            moments[triangle(i) + 1 + j] += moment


@kernel
def sum_with_errors(
    values: Array,
    first: int,
    samples: Array,
    ranks: Array,
    means: Array,
    scatters: Array,
    shares: Array,
    start: int,
    stats: Array,
) -> None:
    """Add the expected moments of these rows' true scores to `stats`, from `start` on."""
    n_clusters, width = means.shape[1:]
    rows, gathered, work = _new_buffers(values.shape[1], width)
    sums = np.zeros(triangle(width) * LANES)
    squares, lanes, count = np.empty((width + 2, width + 1)), np.empty(LANES), 0
    for fit in range(len(samples)):
        strips, q = (
            values[min(samples[fit], len(values) - 1)],
            ranks[min(samples[fit], len(ranks) - 1)],
        )
        if fit == 0 or samples[fit] != samples[fit - 1]:
            count = _gather(strips, first, width, q, rows, gathered)
        for k in range(n_clusters if count else 0):
            mean, scatter, size = means[fit, k], scatters[fit, k], 0.0
            for at in range(0, count, LANES):
                for lane in range(LANES):
                    row = rows[min(at + lane, count - 1)]
                    lanes[lane] = shares[fit, row // LANES, k, row % LANES] * (at + lane < count)
                share = load(lanes, 0)
                if total(share) > 0:
                    scale = _evaluate(gathered[at // LANES], mean, scatter, q, True, work)[1]
                    _add_strip(work[0], q, share, share * scale, sums)
                    size += total(share)
            _add_moments(sums, size, mean, scatter, q, squares, stats[fit, k, start:])
