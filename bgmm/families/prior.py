"""The prior on a cluster's spread, and what is surveyed of a block to scale it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bgmm.families import spread as measures
from bgmm.families.spread import Spread
from bgmm.families.summary import BlockSummary
from bgmm.support.arrays import Array, concatenate

FLOOR = 1e-8  # of a variance, relative to its column's; and of 1 / (alpha + beta)
PRIOR_WIDTH = 0.5  # the prior's deviation, relative to the column's local one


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
    spikes, shares = measures.find_spikes(ordered if has_prior else ordered[:, :0], bounded)
    if shares.any():
        columns[(columns == spikes[:, :, None]).any(axis=0)] = np.nan
        ordered = np.sort(columns, axis=1)
    spread = measures.measure(stabilise(ordered), block.n * has_prior)
    charges = np.zeros(len(columns))
    if has_prior:  # by chance, one more variance adds (kurtosis - 1) / 2 to 2L
        charges = np.maximum(measures.kurtosis(stabilise(columns), spread) - 3, 0) / 2
    return Survey(spread, spikes, shares, charges)
