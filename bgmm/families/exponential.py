"""The mathematics of independent columns, and the selection among them inside the M-step."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bgmm.em.fits import Fits
from bgmm.em.term import Update
from bgmm.kernels.columns import choose_columns
from bgmm.support.arrays import Array, map_fields, take


class Moments(NamedTuple):
    """All that an M-step knows of the data, for B fits, K clusters and p columns.

    Attributes
    ----------
    counts : ndarray of shape (B, K, p)
        Expected number of observed cells.
    means : ndarray of shape (S, B, K, p)
        Responsibility-weighted mean of each of the family's S statistics.
    tied : ndarray of bool, shape (B,)
        Whether the clusters share their spread. Always False unless the family `can_tie`.
    """

    counts: Array
    means: Array
    tied: Array


class ExponentialFamily(ABC):
    """An exponential family for independent columns: log f(x) = sum_s eta_s t_s(x) - A.

    A subclass gives the statistics t, the map from their means to parameters, and the map from
    parameters to (eta, A). Parameters are a named tuple of arrays whose last axis is the column.
    Missing cells, weights, batches, hard updates and column selection are handled for it.

    Attributes
    ----------
    n_free : int or ndarray of shape (p,)
        Free parameters for one column of one cluster.
    squared : bool
        Whether the square of the first statistic is one more, last, statistic. It is never stored.
    selectable : bool
        Whether one column can be shared by the clusters while the others are not.
    can_tie : bool
        Whether the clusters can share one of their parameters, their spread.
    kurtosis_charge : float or ndarray of shape (p,)
        The further parameters that an untied spread counts as, since heavy tails let it gain
        more by chance.
    """

    n_free: int | Array = 1
    squared = False
    selectable = True
    can_tie = False
    kurtosis_charge: float | Array = 0.0

    @abstractmethod
    def statistics(self, x: Array) -> Sequence[Array]:
        """Return the statistics of cells (..., p), each of that shape. NaN cells are ignored."""

    @abstractmethod
    def estimate(self, moments: Moments) -> Any:
        """Return the parameters, each (B, K, p), that fit the moments best."""

    @abstractmethod
    def natural(self, parameters: Any) -> tuple[Sequence[Array], Array]:
        """Return eta, one array (B, K, p) for each statistic, and A (B, K, p)."""

    def sample(self, parameters: Any, rng: np.random.Generator) -> Array:
        """Draw cells (n, p), given parameters that have a row (n, p) for each."""
        raise NotImplementedError(f"give {type(self).__name__} a sample method to draw from it")

    def log_prior(self, parameters: Any) -> Array | None:
        """Return the log prior (B, K, p) that `estimate` maximises with the likelihood, if any."""
        return None

    def with_constants(self, combine: Callable[..., Array], *others: Any) -> Self:
        """Apply a function to what was surveyed of each column, here and in other data sets."""
        return self

    def pooled(self, cells: Array) -> Any:
        """Return the parameters (1, p) that fit all of some cells (n, p)."""
        statistics, seen = list(self.statistics(cells)), ~np.isnan(cells)
        statistics += [statistics[0] ** 2] if self.squared else []
        counts = np.maximum(seen.sum(axis=0), 1.0)[None, None]
        means = np.where(seen, statistics, 0.0).sum(axis=1)[:, None, None] / counts
        return take(self.estimate(Moments(counts, means, np.zeros(1, bool))), 0)

    def n_parameters(self, n_clusters: int, tied: Array) -> Array:
        """Count each column's free parameters; the result broadcasts to (B, p)."""
        shared = tied[:, None] * np.minimum(self.n_free, 1)
        return n_clusters * self.n_free - (n_clusters - 1) * shared


class Density(NamedTuple):
    """A family's estimate in the forms that the M-step needs; arrays are (B, K, p)."""

    parameters: Any
    eta: Sequence[Array]
    normaliser: Array
    log_prior: Array | None  # (B, p)

    @classmethod
    def fitted(cls, family: ExponentialFamily, moments: Moments) -> Density:
        """Estimate a family from moments."""
        parameters = family.estimate(moments)
        log_prior = family.log_prior(parameters)
        if log_prior is not None:  # a tied parameter's prior counts once
            repeats = np.where(moments.tied, log_prior.shape[1], 1)
            log_prior = log_prior.sum(axis=1) / repeats[:, None]
        return cls(parameters, *family.natural(parameters), log_prior)

    def total_log_prior(self) -> Array | float:
        """Return each fit's log prior (B,)."""
        return 0.0 if self.log_prior is None else self.log_prior.sum(axis=1)

    def gain_over(self, other: Density, moments: Moments) -> Array:
        """Return what each column (B, p) gains in expected log-likelihood plus log prior."""
        gains = np.einsum("bkp,bkp->bp", moments.counts, other.normaliser - self.normaliser)
        for mean, eta, other_eta in zip(moments.means, self.eta, other.eta, strict=True):
            gains += np.einsum("bkp,bkp,bkp->bp", moments.counts, mean, eta - other_eta)
        if self.log_prior is not None and other.log_prior is not None:
            gains += self.log_prior - other.log_prior
        return gains


def select_columns(
    family: ExponentialFamily, moments: Moments, separate: Density, fits: Fits, n: float
) -> tuple[Density, Update]:
    """Keep per-cluster parameters only in the columns whose gain exceeds their BIC penalty.

    Among many columns some pass that test by chance, and together they can invent a cluster. A
    prior that is even over how many columns are chosen charges for the choice itself.
    """
    n_clusters, wanted = moments.counts.shape[1], fits.select_columns
    most = needed = family.n_parameters(n_clusters, moments.tied)
    if n_clusters > 2 and fits.two_levels.any():
        separate = _blend(
            fits.two_levels[:, None], _in_two_levels(family, moments, separate), separate
        )
        needed = np.where(fits.two_levels[:, None], family.n_parameters(2, moments.tied), most)
    shared = Density.fitted(family, _pool(moments))
    extra = needed - family.n_parameters(1, moments.tied)
    is_untied = (wanted & ~moments.tied)[:, None]
    kurtosis_charge = family.kurtosis_charge * is_untied * extra / np.maximum(family.n_free, 1)
    gains = separate.gain_over(shared, moments) - 0.5 * np.log(n) * (extra + kurtosis_charge)
    chosen = np.empty(gains.shape, bool)
    cost = choose_columns(gains, np.sort(gains), _log_choices(gains.shape[1]), wanted, chosen)
    density = _blend(chosen, separate, shared)
    n_shared = (most - needed + extra * ~chosen).sum(axis=1)
    saved = n_shared - (kurtosis_charge * chosen).sum(axis=1)
    log_prior = density.total_log_prior() + 0.5 * np.log(n) * saved - cost
    return density, Update(density.parameters, log_prior, n_shared, cost, chosen.any(axis=1))


def _in_two_levels(family: ExponentialFamily, moments: Moments, separate: Density) -> Density:
    """Rank the clusters in each column, and fit those above and below the best cut as two."""
    ranks = separate.eta[0].argsort(axis=1).argsort(axis=1)
    best = _cut(family, moments, ranks >= 1)
    for cut in range(2, ranks.shape[1]):
        rival = _cut(family, moments, ranks >= cut)
        best = _blend(rival.gain_over(best, moments) > 0, rival, best)
    return best


def _cut(family: ExponentialFamily, moments: Moments, high: Array) -> Density:
    """Fit one distribution to the clusters that `high` (B, K, p) marks, and one to the others."""
    low, top = (_pool(moments._replace(counts=moments.counts * side)) for side in (~high, high))
    counts, means = np.hstack([low.counts, top.counts]), np.dstack([low.means, top.means])
    two = Density.fitted(family, Moments(counts, means, moments.tied))

    def by_cluster(levels: Array) -> Array:
        return np.where(high, levels[..., 1:, :], levels[..., :1, :])

    eta, normaliser = list(map(by_cluster, two.eta)), by_cluster(two.normaliser)
    return Density(map_fields(by_cluster, two.parameters), eta, normaliser, two.log_prior)


def _pool(moments: Moments) -> Moments:
    """Merge the clusters into one."""
    counts, means, tied = moments
    total = counts.sum(axis=1, keepdims=True)
    merged = np.einsum("bkp,sbkp->sbp", counts, means)[:, :, None] / total
    return Moments(total, merged, tied)


@functools.lru_cache(maxsize=8)
def _log_choices(width: int) -> Array:
    """Return log C(width, s) for s from 0 to width."""
    counts = np.arange(1, width + 1)
    return np.concatenate([[0.0], np.log(counts[::-1] / counts).cumsum()])


def _blend(chosen: Array, first: Density, second: Density) -> Density:
    """Take the first density in the chosen columns (B, p), and the second in the others."""
    pick: Any = functools.partial(np.where, chosen[:, None])
    priors: Any = first.log_prior, second.log_prior
    return Density(
        map_fields(pick, first.parameters, second.parameters),
        list(map(pick, first.eta, second.eta, strict=True)),
        pick(first.normaliser, second.normaliser),
        None if first.log_prior is None else np.where(chosen, priors[0], priors[1]),
    )
