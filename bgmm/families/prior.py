"""The prior on a cluster's spread, and the survey of spreads and spikes that scales it."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bgmm.families.protocol import BlockSummary
from bgmm.support.arrays import Array, concatenate

N_SPIKES = 2  # a column clipped at both ends has two
_SPIKE_SHARE, _SPIKE_ROWS = 0.03, 5  # a spike holds at least this much of its column,
_SPIKE_HEIGHT = 5  # is this many times as frequent as any ordinary value,
_SPIKE_COMPANY = 10  # and stands among at least this many of those
_PILE_SHARE, _PILE_HEIGHT = 0.08, 0.25  # of its column, and of the commonest level
_EDGE = 0.015
_STEPS = 20
_NORMAL_STEP = 0.157  # the median distance between a standard normal's 20-quantiles
_FAR, _STRAY = 5.0, 4.0  # deviations for a cell; times the usual squared distance for a row

FLOOR = 1e-8  # of a variance, relative to its column's; and of 1 / (alpha + beta)
PRIOR_WIDTH = 0.5  # the prior's deviation, relative to the column's local one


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


class SpreadPrior(NamedTuple):
    """Keeps a cluster's variance from collapsing, and leaves its location alone.

    Attributes
    ----------
    strength : float
        The prior counts as this many rows for each variance, so once for a tied one.
    variance : ndarray of shape (p,)
        The variance of those rows. For a Beta, variance means 1 / (alpha + beta).
    floor : ndarray of shape (p,)
        The lowest variance allowed.
    """

    strength: float
    variance: Array
    floor: Array

    def by_fit(self) -> tuple[Array, Array]:
        """Return the variances and the floors as (B or 1, p). In a stack they are (B, 1, p)."""
        width = self.variance.shape[-1]
        return self.variance.reshape(-1, width), self.floor.reshape(-1, width)

    def combined(self, combine: Callable[..., Array], *others: SpreadPrior) -> SpreadPrior:
        """Apply a function to the arrays of this prior and any others."""
        _, *arrays = zip(self, *others, strict=True)
        return SpreadPrior(self.strength, *itertools.starmap(combine, arrays))

    def log_density(self, precision: Array) -> Array | None:
        """Return the log prior of precisions (..., p), which is 0 at its mode."""
        if not self.strength:
            return None
        ratio = precision * self.variance
        return (0.5 * self.strength) * (np.log(ratio) - ratio + 1)

    @classmethod
    def none(cls, width: int) -> SpreadPrior:
        """Return no prior, with the numerical floor only."""
        return cls(0.0, np.ones(width), np.full(width, FLOOR))

    @classmethod
    def weak(cls, spread: Spread, extent: Array, scale: Array, strength: float) -> SpreadPrior:
        """Return the default prior, whose floor keeps a cluster from shrinking onto one level."""
        if not strength:
            return cls.none(len(scale))
        resolution = np.where(spread.deviation > 0, spread.resolution, extent)
        local = np.where(spread.local > 0, spread.local, np.maximum(resolution, spread.deviation))
        floor = np.maximum((resolution / 2) ** 2, FLOOR * np.minimum(local, scale) ** 2) / scale**2
        floor = np.maximum(floor, 1e-30)
        return cls(strength, np.maximum((PRIOR_WIDTH * local / scale) ** 2, floor), floor)


class Survey(NamedTuple):
    """The shape of a continuous block's columns."""

    spread: Spread
    spikes: Array  # (S, p)
    shares: Array  # (S, p)
    kurtosis_charge: Array  # (p,): see `ExponentialFamily`


def survey(
    block: BlockSummary, stabilise: Callable[[Array], Array] = np.asarray, bounded: bool = False
) -> Survey:
    """Survey a block on the scale that `stabilise` gives; if `bounded`, without its 0s and 1s."""
    if block.sample is None:
        zeros, none = np.zeros(block.width), np.empty((0, block.width))
        return Survey(Spread(zeros, zeros + 1, zeros, zeros), none, none, zeros)
    slabs = [
        _survey_slab(cells.T.copy(), block, stabilise, bounded)
        for _, cells in block.sample.column_slabs(block.name)
    ]
    spreads, *others = zip(*slabs, strict=True)
    spikes, shares, charges = map(np.hstack, others)
    used = shares.any(axis=1)
    return Survey(concatenate(list(spreads)), spikes[used], shares[used], charges)


def _survey_slab(
    columns: Array, block: BlockSummary, stabilise: Callable[[Array], Array], bounded: bool
) -> Survey:
    if bounded:
        columns[(columns == 0) | (columns == 1)] = np.nan
    # Plain maximum likelihood takes ties and tails at face value.
    ordered, has_prior = np.sort(columns, axis=1), block.prior_strength > 0
    spikes, shares = find_spikes(ordered if has_prior else ordered[:, :0], bounded)
    if shares.any():
        columns[(columns == spikes[:, :, None]).any(axis=0)] = np.nan
        ordered = np.sort(columns, axis=1)
    spread = measure(stabilise(ordered), block.n * has_prior)
    charges = np.zeros(len(columns))
    if has_prior:  # by chance, one more variance adds (kurtosis - 1) / 2 to 2L
        charges = np.maximum(kurtosis(stabilise(columns), spread) - 3, 0) / 2
    return Survey(spread, spikes, shares, charges)
