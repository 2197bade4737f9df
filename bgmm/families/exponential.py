"""The mathematics that independent columns need."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.support.arrays import Array, take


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
