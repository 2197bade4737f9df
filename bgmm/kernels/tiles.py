"""The three steps of a pass over one tile of rows: score, normalise, accumulate.

Data are stored in strips of `LANES` rows, shape (strips, columns, LANES). Every statistic is the
product of two stored columns, formed in registers: column 0 holds ones, so the pair (0, j) is
column j itself and (j, j) is its square. A tile is a run of strips, and its scratch array, shape
(TILE, clusters + SPARE, LANES), holds first the log-densities and then the responsibilities.
"""

from typing import Any

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import (
    HALF,
    LANES,
    Vector,
    half_totals,
    load,
    load_halves,
    prefetch,
    splat,
    store,
    where,
)
from bgmm.kernels.special import exp, maximum
from bgmm.support.arrays import Array

TILE = 128 // LANES  # strips
SPARE = 1  # clusters go in blocks of even width, and the last block may spill over
_WIDEST = LANES // 2  # clusters whose sums fit in the registers; a width is a constant once inlined
_LINES_AHEAD, _COLUMNS_AHEAD = 10, 8
_SPAN = 256  # statistics scored at a time, so that a wide table's coefficients stay in cache
_CACHED = 2**22  # cells: a larger tile does not stay in cache, so it is fetched column by column
_NEGLIGIBLE = -500.0  # below this a share counts as 0, which keeps slow subnormal numbers out

type Two = tuple[Vector, Vector]  # running sums for two clusters


@kernel
def new_scratch(n_clusters: int) -> Array:
    """Allocate a scratch array on a cache line, so that no vector straddles two."""
    size = TILE * (n_clusters + SPARE) * LANES
    memory = np.zeros(size + 8)
    start = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[start : start + size].reshape((TILE, n_clusters + SPARE, LANES))


@helper
def place(strips: Array, strip: int, column: int) -> int:
    """Return where a column of a strip starts, in an array (strips, columns, LANES)."""
    return (strip * strips.shape[1] + column) * LANES


@helper
def _statistic(strips: Array, strip: int, pairs: Array, s: int) -> Vector:
    value = load(strips, place(strips, strip, pairs[s, 1]))
    return value * load(strips, place(strips, strip, pairs[s, 0])) if pairs[s, 0] else value


@helper
def _store_two(scratch: Array, strip: int, k: int, two: Two, adding: bool) -> None:
    at = place(scratch, strip, k)
    if adding:
        two = two[0] + load(scratch, at), two[1] + load(scratch, at + LANES)
    store(scratch, at, two[0])
    store(scratch, at + LANES, two[1])


@helper
def _score_two(two: Two, value: Vector, coefficients: Array, k: int, s: int) -> Two:
    first, second = np.uint64(k), np.uint64(min(k + 1, len(coefficients) - 1))
    return two[0] + value * coefficients[first, s], two[1] + value * coefficients[second, s]


@helper
def _score_block(
    strips: Array, strip: int, pairs: Array, span: Any, table: Array, k: int, width: int, out: Array
) -> None:
    """Add a span of statistics to the scores of `width` clusters from k on."""
    a = b = c = d = splat(0.0), splat(0.0)
    for s in span:
        value = _statistic(strips, strip, pairs, s)
        a = _score_two(a, value, table, k, s)
        if width > 2:
            b = _score_two(b, value, table, k + 2, s)
        if width > 4:
            c, d = _score_two(c, value, table, k + 4, s), _score_two(d, value, table, k + 6, s)
    adding = span.start > 0
    _store_two(out, strip, k, a, adding)
    if width > 2:
        _store_two(out, strip, k + 2, b, adding)
    if width > 4:
        _store_two(out, strip, k + 4, c, adding)
        _store_two(out, strip, k + 6, d, adding)


@helper
def score(strips: Array, pairs: Array, coefficients: Array, scratch: Array) -> None:
    """Fill the scratch with each cluster's linear combination of each row's statistics."""
    for first in range(0, len(pairs), _SPAN):
        span = range(np.uint64(first), np.uint64(min(first + _SPAN, len(pairs))))
        for strip in range(len(strips)):
            k = 0
            while k + _WIDEST <= len(coefficients) + SPARE:
                _score_block(strips, strip, pairs, span, coefficients, k, _WIDEST, scratch)
                k += _WIDEST
            if k + 2 < len(coefficients):
                _score_block(strips, strip, pairs, span, coefficients, k, 4, scratch)
                k += 4
            if k < len(coefficients):
                _score_block(strips, strip, pairs, span, coefficients, k, 2, scratch)


@helper
def _highest(scratch: Array, start: int, n_clusters: int) -> Vector:
    top = load(scratch, start)
    for k in range(1, n_clusters):
        top = maximum(top, load(scratch, start + k * LANES))
    return top


@helper
def normalise(
    scratch: Array, strip: int, n_clusters: int, weight: Vector
) -> tuple[Vector, Vector, Vector]:
    """Turn a strip's scores into weighted responsibilities.

    Returns each row's top score, its mass and its tilt. Its log-density is top + log(mass), and its
    entropy log(mass) - tilt.
    """
    start = place(scratch, strip, 0)
    top = _highest(scratch, start, n_clusters)
    mass = tilt = splat(0.0)
    for k in range(n_clusters):
        log_ratio = maximum(load(scratch, start + k * LANES) - top, splat(_NEGLIGIBLE))
        share = where(log_ratio == _NEGLIGIBLE, splat(0.0), exp(log_ratio))
        store(scratch, start + k * LANES, share)
        mass += share
        tilt += share * log_ratio
    inverse = 1.0 / mass
    for k in range(n_clusters):
        store(scratch, start + k * LANES, load(scratch, start + k * LANES) * (inverse * weight))
    return top, mass, tilt * inverse


@helper
def harden(scratch: Array, strip: int, n_clusters: int, weight: Vector) -> Vector:
    """Give each row's whole weight to its first highest cluster; return the clusters' numbers."""
    start = place(scratch, strip, 0)
    top, label = _highest(scratch, start, n_clusters), splat(0.0)
    for k in range(n_clusters - 1, -1, -1):
        label = where(load(scratch, start + k * LANES) == top, splat(k), label)
    for k in range(n_clusters):
        store(scratch, start + k * LANES, where(label == splat(k), weight, splat(0.0)))
    return label


@helper
def _two_statistics(strips: Array, start: int, pairs: Array, s: int, t: int) -> Vector:
    """Return statistics s and t of half a strip, one in each half of a vector."""
    left = load_halves(strips, start + pairs[s, 0] * LANES, start + pairs[t, 0] * LANES)
    return left * load_halves(strips, start + pairs[s, 1] * LANES, start + pairs[t, 1] * LANES)


@helper
def _weigh_two(two: Two, value: Vector, scratch: Array, at: int) -> Two:
    first, second = load_halves(scratch, at, at), load_halves(scratch, at + LANES, at + LANES)
    return two[0] + value * first, two[1] + value * second


@helper
def _total_one(running: Vector, sums: Array, k: int, s: int, t: int) -> None:
    of_s, of_t = half_totals(running)
    sums[np.uint64(k), s] += of_s
    if t > s:
        sums[np.uint64(k), t] += of_t


@helper
def _total_two(two: Two, sums: Array, k: int, s: int, t: int) -> None:
    _total_one(two[0], sums, k, s, t)
    if k + 1 < len(sums):
        _total_one(two[1], sums, k + 1, s, t)


@helper
def _accumulate_block(
    strips: Array, pairs: Array, s: int, t: int, scratch: Array, k: int, width: int, sums: Array
) -> None:
    """Add statistics s and t, which may be the same one, to `width` clusters' sums from k on.

    Two statistics share each responsibility that is read, and reading is what limits this loop.
    """
    a = b = c = d = splat(0.0), splat(0.0)
    for strip in range(len(strips)):
        for half in range(0, LANES, HALF):
            value = _two_statistics(strips, place(strips, strip, 0) + half, pairs, s, t)
            at = place(scratch, strip, k) + half
            a = _weigh_two(a, value, scratch, at)
            if width > 2:
                b = _weigh_two(b, value, scratch, at + 2 * LANES)
            if width > 4:
                c = _weigh_two(c, value, scratch, at + 4 * LANES)
                d = _weigh_two(d, value, scratch, at + 6 * LANES)
    _total_two(a, sums, k, s, t)
    if width > 2:
        _total_two(b, sums, k + 2, s, t)
    if width > 4:
        _total_two(c, sums, k + 4, s, t)
        _total_two(d, sums, k + 6, s, t)


@helper
def _fetch_ahead(strips: Array, pairs: Array, s: int) -> None:
    """While a statistic is summed, ask for memory that is needed soon."""
    if strips.size > _CACHED:
        column = min(np.int64(pairs[s, 1]) + _COLUMNS_AHEAD, strips.shape[1] - 1)
        for strip in range(len(strips)):
            for line in range(0, LANES, 8):
                prefetch(strips, place(strips, strip, column) + line)
    elif 8 * _LINES_AHEAD * np.int64(s) < strips.size:
        for line in range(_LINES_AHEAD):  # of the next tile, which follows in memory
            prefetch(strips, strips.size + 8 * (_LINES_AHEAD * np.int64(s) + line))


@helper
def accumulate(
    strips: Array, pairs: Array, first: int, stop: int, scratch: Array, sums: Array
) -> None:
    """Add statistics `first` to `stop`, weighted by the scratch, to sums (clusters, statistics)."""
    for position in range(first, stop, 2):
        s, t, k = np.uint64(position), np.uint64(min(position + 1, stop - 1)), 0
        _fetch_ahead(strips, pairs, s)
        _fetch_ahead(strips, pairs, t)
        while k + _WIDEST <= len(sums) + SPARE:
            _accumulate_block(strips, pairs, s, t, scratch, k, _WIDEST, sums)
            k += _WIDEST
        if k + 2 < len(sums):
            _accumulate_block(strips, pairs, s, t, scratch, k, 4, sums)
            k += 4
        if k < len(sums):
            _accumulate_block(strips, pairs, s, t, scratch, k, 2, sums)
