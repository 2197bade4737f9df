"""The location, spread, resolution and spikes of columns."""

from typing import NamedTuple

import numpy as np

from bgmm.support.arrays import Array

N_SPIKES = 2  # a column clipped at both ends has two
_SPIKE_SHARE, _SPIKE_ROWS = 0.03, 5  # a spike holds at least this much of its column,
_SPIKE_HEIGHT = 5  # is this many times as frequent as any ordinary value,
_SPIKE_COMPANY = 10  # and stands among at least this many of those
_PILE_SHARE, _PILE_HEIGHT = 0.08, 0.25  # of its column, and of the commonest level
_EDGE = 0.015
_STEPS = 20
_NORMAL_STEP = 0.157  # the median distance between a standard normal's 20-quantiles
_FAR, _STRAY = 5.0, 4.0  # deviations for a cell; times the usual squared distance for a row


class Spread(NamedTuple):
    """Each field is (p,), and 0 where a column has fewer than two distinct values."""

    median: Array
    deviation: Array
    local: Array  # a standard deviation that ignores outliers and the gaps between clusters
    resolution: Array  # the typical step between the values of a column with many ties


def find_spikes(columns: Array, bounded: bool) -> tuple[Array, Array]:
    """Return the spikes of sorted columns (p, n) and their shares, (N_SPIKES, p) each.

    In columns that are `bounded` by 0 and 1, a Beta can make a pile right at an edge by itself.
    """
    values, shares = np.full((N_SPIKES, len(columns)), np.nan), np.zeros((N_SPIKES, len(columns)))
    lag = _SPIKE_ROWS - 1
    for j in np.flatnonzero((columns[:, lag:] == columns[:, :-lag]).sum(axis=1)):
        levels, counts = np.unique(columns[j][~np.isnan(columns[j])], return_counts=True)
        piles = [
            at for at in _piled_at_ends(counts) if not bounded or _EDGE < levels[at] < 1 - _EDGE
        ]
        for s, at in enumerate(_towering(counts) or piles):
            values[s, j], shares[s, j] = levels[at], counts[at] / counts.sum()
    return values, shares


def _towering(counts: Array) -> list[int]:
    """Return the levels that are far more common than the rest of a continuous column."""
    if len(counts) < N_SPIKES + _SPIKE_COMPANY:
        return []
    *top, ordinary = np.argsort(-counts)[: N_SPIKES + 1]
    needed = max(_SPIKE_ROWS, _SPIKE_SHARE * counts.sum(), _SPIKE_HEIGHT * counts[ordinary])
    return [at for at in top if counts[at] >= needed]


def _piled_at_ends(counts: Array) -> list[int]:
    """Return the end levels that no tail would fill so high, such as the zeros of low counts."""
    needed = max(2 * _SPIKE_ROWS, _PILE_SHARE * counts.sum(), _PILE_HEIGHT * counts.max())
    ends = [at for at in (0, len(counts) - 1) if counts[at] >= needed]
    return ends if len(counts) - len(ends) >= 2 else []


def measure(columns: Array, n: float) -> Spread:
    """Measure sorted columns (p, rows), NaN last, that stand for n rows."""
    seen = ~np.isnan(columns)
    counts = seen.sum(axis=1)
    quantiles = quantiles_of(columns, counts, np.linspace(0, 1, _STEPS + 1))
    median = quantiles[:, _STEPS // 2]
    centred = np.where(seen, columns - median[:, None], 0.0)
    size = np.maximum(counts, 1)
    variance = np.einsum("pn,pn->p", centred, centred) / size - (centred.sum(axis=1) / size) ** 2
    local = np.median(np.diff(quantiles, axis=1), axis=1) / _NORMAL_STEP
    n_steps = (columns[:, 1:] > columns[:, :-1]).sum(axis=1)
    resolution = np.zeros(len(columns))
    for j in np.flatnonzero((n_steps > 0) & (n_steps + 1 < 0.8 * n * counts / columns.shape[1])):
        resolution[j] = _resolution(columns[j, : counts[j]])
    return Spread(median, np.sqrt(np.maximum(variance, 0)), local, resolution)


def kurtosis(columns: Array, spread: Spread) -> Array:
    """Return the kurtosis of unsorted columns (p, rows), without the rows that stray in many.

    Such a row is the noise component's business, and says nothing of any column's tails.
    """
    scale = np.where(spread.local > 0, spread.local, spread.deviation + 1e-100)
    scores, seen = (columns - spread.median[:, None]) / scale[:, None], ~np.isnan(columns)
    scores[~seen] = 0.0
    distances = (scores.clip(-_FAR, _FAR) ** 2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    seen &= distances <= _STRAY * max(np.median(distances), 1.0)
    scores *= seen
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    squares = (scores - seen * scores.sum(axis=1, keepdims=True) / counts) ** 2
    squares /= squares.sum(axis=1, keepdims=True) + 1e-300
    return np.einsum("pn,pn->p", squares, squares) * counts[:, 0]


def quantiles_of(columns: Array, counts: Array, levels: Array, skipped: Array | int = 0) -> Array:
    """Return quantiles (p, levels) of so many cells of sorted columns (p, rows), after some."""
    last = np.maximum(counts - 1, 0)[:, None]
    places = last * levels
    below, first = places.astype(int), np.reshape(skipped * (counts > 0), (-1, 1))
    sides = first + below, first + np.minimum(below + 1, last)
    low, high = (np.take_along_axis(columns, at, 1) for at in sides)
    return np.nan_to_num(low + (places - below) * (high - low))


def _resolution(column: Array) -> float:
    """Return the geometric mean, over cells, of the distance to the nearest other value."""
    distinct, counts = np.unique(column, return_counts=True)
    steps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return float(np.exp(counts @ np.log(np.minimum(steps[:-1], steps[1:])) / len(column)))
