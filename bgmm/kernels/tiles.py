"""The three steps of a pass over one tile of rows: score, normalise, accumulate.

Data are stored in strips of `LANES` rows, shape (strips, columns, LANES). Every statistic is the
product of two stored columns, formed in registers: column 0 holds ones, so the pair (0, j) is
column j itself and (j, j) is its square. A tile is a run of strips, and its scratch array, shape
(TILE, clusters + SPARE, LANES), holds first the log-densities and then the responsibilities.
"""

from typing import Any

import numpy as np

from bgmm.kernels.compiler import helper
from bgmm.kernels.simd import LANES, Vector, load, prefetch, splat, store, total, where
from bgmm.kernels.special import exp, log, maximum
from bgmm.support.arrays import Array, aligned_zeros

TILE = 128 // LANES  # strips
SPARE = 1  # clusters go in blocks of even width, and the last block may spill over
_WIDEST = LANES // 2  # clusters whose sums fit in the registers; a width is a constant once inlined
_LINES_AHEAD, _COLUMNS_AHEAD = 10, 8
_SPAN = 256  # statistics scored at a time, so that a wide table's coefficients stay in cache
_RUN = 8  # statistics summed for one block of clusters at a time: a cache line of their sums
_CACHED = 2**22  # cells: a larger tile does not stay in cache, so it is fetched column by column
_NEGLIGIBLE = -500.0  # below this a share counts as 0, which keeps slow subnormal numbers out

Two = tuple[Vector, Vector]  # running sums for two clusters


def new_scratch(n_clusters: int) -> Array:
    """Allocate the scratch array for one thread."""
    return aligned_zeros((TILE, n_clusters + SPARE, LANES))


@helper
def place(strips: Array, strip: int, column: int) -> int:
    """Return where a column of a strip starts, in an array (strips, columns, LANES)."""
    return (strip * strips.shape[1] + column) * LANES


@helper
def _statistic(strips: Array, strip: int, pairs: Array, s: int) -> Vector:
    left, right = place(strips, strip, pairs[s, 0]), place(strips, strip, pairs[s, 1])
    return load(strips, left) * load(strips, right)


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
def normalise(scratch: Array, strip: int, n_clusters: int, weight: Vector) -> tuple[Vector, Vector]:
    """Turn a strip's scores into weighted responsibilities; return log-densities and entropies."""
    start = place(scratch, strip, 0)
    top = _highest(scratch, start, n_clusters)
    mass = tilt = splat(0.0)
    for k in range(n_clusters):
        log_ratio = load(scratch, start + k * LANES) - top
        negligible = log_ratio < _NEGLIGIBLE
        share = where(negligible, splat(0.0), exp(log_ratio))
        store(scratch, start + k * LANES, share)
        mass += share
        tilt += where(negligible, splat(0.0), share * log_ratio)
    inverse, log_mass = 1.0 / mass, log(mass)
    for k in range(n_clusters):
        store(scratch, start + k * LANES, load(scratch, start + k * LANES) * (inverse * weight))
    return top + log_mass, log_mass - tilt * inverse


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
def _weigh_two(two: Two, value: Vector, scratch: Array, strip: int, k: int) -> Two:
    at = place(scratch, strip, k)
    return two[0] + value * load(scratch, at), two[1] + value * load(scratch, at + LANES)


@helper
def _total_two(two: Two, sums: Array, k: int, s: int) -> None:
    sums[np.uint64(k), s] += total(two[0])
    if k + 1 < len(sums):
        sums[np.uint64(k + 1), s] += total(two[1])


@helper
def _accumulate_block(
    strips: Array, pairs: Array, run: Any, scratch: Array, k: int, width: int, sums: Array
) -> None:
    """Add a run of statistics to the sums of `width` clusters from k on."""
    for s in run:
        if k == 0:
            _fetch_ahead(strips, pairs, s)
        a = b = c = d = splat(0.0), splat(0.0)
        for strip in range(len(strips)):
            value = _statistic(strips, strip, pairs, s)
            a = _weigh_two(a, value, scratch, strip, k)
            if width > 2:
                b = _weigh_two(b, value, scratch, strip, k + 2)
            if width > 4:
                c = _weigh_two(c, value, scratch, strip, k + 4)
                d = _weigh_two(d, value, scratch, strip, k + 6)
        _total_two(a, sums, k, s)
        if width > 2:
            _total_two(b, sums, k + 2, s)
        if width > 4:
            _total_two(c, sums, k + 4, s)
            _total_two(d, sums, k + 6, s)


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
    for start in range(first, stop, _RUN):
        run = range(np.uint64(start), np.uint64(min(start + _RUN, stop)))
        k = 0
        while k + _WIDEST <= len(sums) + SPARE:
            _accumulate_block(strips, pairs, run, scratch, k, _WIDEST, sums)
            k += _WIDEST
        if k + 2 < len(sums):
            _accumulate_block(strips, pairs, run, scratch, k, 4, sums)
            k += 4
        if k < len(sums):
            _accumulate_block(strips, pairs, run, scratch, k, 2, sums)
