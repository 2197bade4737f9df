"""Bootstrap intervals for the weights and parameters."""

import numbers
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bgmm.diagnostics.estimands import Estimands
from bgmm.diagnostics.refits import cells_per_fit, continued, freed, restated
from bgmm.diagnostics.resampling import Effort, match_clusters, resampled
from bgmm.diagnostics.result import Result
from bgmm.em.fits import Status
from bgmm.search.problem import Problem
from bgmm.search.search import Search
from bgmm.support.arrays import Array, slices

MAX_DRAWS = 2**28  # parameters times resamples, at four bytes each
_MANY_COLLAPSED = 0.05
_SHARED_WHEN_TIED = ("variance", "covariance", "precision")

_SLAB = 4096  # parameters whose draws are sorted at a time
_TINY = 1e-6  # the least ratio of two spreads that single precision can tell from 0


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """Confidence intervals from the bootstrap.

    Attributes
    ----------
    table : DataFrame
        A row for each `block`, `parameter`, `cluster` and `feature` (and `other_feature`, for a
        covariance). `fitted` is the model's value, and `estimate` the value once the clusters no
        longer share what the search had them share. `low`, `high` and `std_error` go with that.
    level : float
    n_resamples : int
    n_collapsed, n_unfinished : int
        Refits that lost a cluster, which are left out, and that ran out of passes, which are not.
    """

    table: pd.DataFrame
    level: float
    n_resamples: int
    n_collapsed: int
    n_unfinished: int

    @property
    def weights(self) -> pd.DataFrame:
        """The rows of the mixing weights, by cluster."""
        rows = self.table[self.table.block.isna()]
        return rows.set_index("cluster").loc[:, "fitted":]

    def describe(self) -> str:
        """Say how the figures came about."""
        return (
            f"{100 * self.level:g}% intervals from {self.n_resamples:,} bootstrap "
            f"resamples; {self.n_collapsed} refits collapsed and are left out, and "
            f"{self.n_unfinished} ran out of passes."
        )

    def __repr__(self) -> str:
        return f"{self.table.dropna(axis=1, how='all')!r}\n{self.describe()}"


def intervals(
    result: Result, effort: Effort, level: float, features: Iterable[Any] | None
) -> Intervals:
    """See `FitResult.intervals`."""
    estimands = Estimands(result.model, features)
    _check(level, effort.n_refits, len(estimands.codes))
    bootstrap = _Bootstrap(result, estimands)
    cells = bootstrap.cells_per_fit()
    draws, unfinished = zip(*effort.in_batches("Intervals", cells, bootstrap.batch), strict=True)
    n_collapsed = _count_collapsed(sum(map(len, draws)), effort.n_refits)
    table = estimands.names.assign(fitted=estimands.fitted(), **bootstrap.summarise(draws, level))
    return Intervals(table, float(level), effort.n_refits, n_collapsed, sum(unfinished))


class _Bootstrap:
    """Refits that keep the model's structure, and end with one M-step that is free of it.

    A column that selection left out, or a spread that the search tied, has one value for all
    clusters. An interval for that value would be far too narrow for any one of them.
    """

    def __init__(self, result: Result, estimands: Estimands) -> None:
        self.model, self.estimands, self.freed = result.model, estimands, freed(result)
        self.sample, model = result.diagnostic_rows, result.model
        self.problem, whole = restated(result, model.structure._replace(equal_weights=False))
        self.sizes = self.problem.table.whole.row_weights @ self.sample.responsibilities
        parameters, product = model.independent_parts()[1], self.problem.product
        coefficients = product.coefficients(model.weights, model.noise_weight, parameters)
        self.start = self.problem.rows.expect(coefficients, self.problem.sets).stats
        self.described = [name for name in model.parameters if name not in parameters]
        self.estimate = self.centre = self._point(self.problem)
        if self.sample.is_partial:  # moments are those of all rows, and are shared by no clusters
            self.estimate = estimands.fitted() if self.described else self._point(whole)

    def cells_per_fit(self) -> int:
        """Return the size of the largest array that one refit needs."""
        return max(cells_per_fit(self.problem, self.model.n_components), len(self.centre))

    def batch(self, count: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Return the sound refits' distances (B, P) from the centre, and how many were cut off."""
        sample, k, rows = self.sample, self.model.n_components, self.problem.table.whole
        problem = self.problem.on(rows._replace(weights=resampled(rows.row_weights, count, rng)))
        search = continued(problem, k, self.start)
        if not len(sound := search.sound(k)):
            return np.empty((0, len(self.centre)), np.float32), 0
        partners, _ = match_clusters(sample.codes, search.labels(k, sound), k, sample.weights)
        distances = self._values(search, sound, partners) - self.centre
        n_unfinished = (search.leading(k, sound).status == Status.MAX_ITER).sum()
        return distances.astype(np.float32), int(n_unfinished)

    def summarise(self, draws: Sequence[Array], level: float) -> dict[str, Array]:
        """Return the columns of the table."""
        estimate, sizes = self.estimate, self.sizes[self.estimands.codes]
        counts = np.where(self._rests_on_all_rows(), self.problem.n, sizes)
        below, above, error = bias_corrected(draws, counts, level)
        low, high, mass = estimate + below, estimate + above, self.estimands.is_mass
        spread = self.estimands.is_spread
        ratios = 1 + np.vstack([batch[:, spread] for batch in draws]) / self.centre[spread]
        low[spread], high[spread] = estimate[spread] * on_log_scale(ratios, counts[spread], level)
        # A cluster that has no exact zero has none in any resample either.
        lowest, highest = jeffreys(estimate[mass], sizes[mass], level)
        low[mass], high[mass] = np.minimum(low[mass], lowest), np.maximum(high[mass], highest)
        return {"estimate": estimate, "std_error": error, "low": low, "high": high}

    def _point(self, problem: Problem) -> Array:
        """Return the values on the real rows, which stand even if a cluster is too small."""
        k = self.model.n_components
        search = continued(problem.with_options(min_cluster_size=0), k, self.start)
        if not len(search.sound(k)):
            raise ValueError("the fit lost a cluster when it was run on; fit fewer clusters")
        return self._values(search, problem.sets, np.arange(k)[None])[0]

    def _values(self, search: Search, sets: Array, partners: Array) -> Array:
        problem, k = search.problem, self.model.n_components
        fits = problem.fits([self.freed], k, sets)
        estimate = problem.product.estimate(search.leaders[k].stats[sets], fits, problem.n)
        parameters = problem.product.parameters(estimate) | self._moments(search, sets)
        modelled = {name: parameters[name] for name in self.model.parameters}
        return self.estimands.values(estimate.weights, modelled, partners)

    def _moments(self, search: Search, sets: Array) -> dict[str, Any]:
        """Describe B * K clusters by their columns' moments, in the blocks that are projected."""
        if not self.described:
            return {}
        k, cells, families = (
            self.model.n_components,
            self.sample.blocks,
            self.model.continuous_families,
        )
        weights = np.atleast_2d(search.problem.table.whole.row_weights)[sets, :, None]
        memberships = np.hstack(list(search.responsibilities(k, sets)[..., :k] * weights))
        return {
            name: families[name].from_moments(
                families[name].moments(cells[name], memberships), None
            )
            for name in self.described
        }

    def _rests_on_all_rows(self) -> Array:
        """Mark the weights, and the spreads that the user has tied."""
        names, families = self.estimands.names, self.problem.families
        tied = [name for name, family in families.items() if family.is_tied(self.freed)]
        is_shared = names.block.isin(tied) & names.parameter.isin(_SHARED_WHEN_TIED)
        return (names.block.isna() | is_shared).to_numpy()


def _check(level: float, count: int, n_parameters: int) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    if count < (fewest := round(2 / (1 - level)) - 1):
        raise ValueError(f"level={level} needs n_resamples of at least {fewest}, not {count}")
    if count * n_parameters > MAX_DRAWS:
        raise ValueError(
            f"{count:,} resamples of {n_parameters:,} parameters are above the limit of "
            f"{MAX_DRAWS:,} values. Name the features that you need, as features=[...]"
        )


def _count_collapsed(n_sound: int, count: int) -> int:
    lost = f"{count - n_sound} of {count} bootstrap refits lost a cluster"
    if n_sound < 2:
        raise ValueError(f"{lost}, which leaves no interval. Fit fewer clusters")
    if count - n_sound > _MANY_COLLAPSED * count:
        warnings.warn(f"{lost}, so the intervals of small clusters are too narrow.", stacklevel=4)
    return count - n_sound


def bias_corrected(draws: Sequence[Array], counts: Array, level: float) -> Array:
    """Return Efron's bias-corrected percentile limits and the standard errors, (3, P).

    Parameters
    ----------
    draws : sequence of ndarray of shape (B, P)
        Batches of bootstrap values, less the estimates. The limits are measured from those too.
    counts : ndarray of shape (P,)
        The rows behind each estimate. Percentiles of few rows lie too close together, so they are
        moved out as Student's t moves the normal ones.
    level : float
    """
    counts, positions = np.unique(np.maximum(counts, 2), return_inverse=True)
    critical = special.stdtrit(counts - 1, (1 + level) / 2) * np.sqrt(counts / (counts - 1))
    slabs = slices(len(positions), _SLAB)
    return np.hstack(
        [
            _limits(np.hstack([batch[:, at].T for batch in draws]), critical[positions[at]])
            for at in slabs
        ]
    )


def on_log_scale(ratios: Array, counts: Array, level: float) -> Array:
    """Return the limits (2, P) of spreads, as factors of their estimates.

    A spread's bootstrap error rests on the rows' kurtosis, which few rows understate, and most of
    all where they understate the spread. So it is never taken to be below that of Gaussian rows.

    Parameters
    ----------
    ratios : ndarray of shape (B, P)
        Bootstrap values over the estimates.
    counts : ndarray of shape (P,)
        The rows behind each estimate.
    level : float
    """
    logs, freedom = np.log(np.maximum(ratios, _TINY)), np.maximum(counts, 2) - 1
    errors = np.maximum(logs.std(axis=0, ddof=1), np.sqrt(special.polygamma(1, freedom / 2)))
    return np.exp(np.outer([-1, 1], special.ndtri((1 + level) / 2) * errors) - logs.mean(axis=0))


def jeffreys(shares: Array, counts: Array, level: float) -> tuple[Array, Array]:
    """Return the Jeffreys limits of proportions, out to 0 or 1 where next to no row says not."""
    hits, misses, tail = shares * counts, (1 - shares) * counts, (1 - level) / 2
    low, high = (special.betaincinv(hits + 0.5, misses + 0.5, end) for end in (tail, 1 - tail))
    return np.where(hits < 0.5, 0.0, low), np.where(misses < 0.5, 1.0, high)


def _limits(draws: Array, critical: Array) -> Array:
    """Return the limits and errors of draws (P, B), given critical values (P,) of Student's t."""
    ordered, count = np.sort(draws, axis=1).astype(float), draws.shape[1]
    below = ((ordered < 0).sum(axis=1) + (ordered <= 0).sum(axis=1)) / 2
    bias = special.ndtri((below + 0.5) / (count + 1))
    ranks = special.ndtr(2 * bias + np.array([-critical, critical])) * (count + 1) - 1
    ranks, each = ranks.clip(0, count - 1), np.arange(len(ordered))
    lower, upper = (ordered[each, side(ranks).astype(int)] for side in (np.floor, np.ceil))
    return np.vstack([lower + ranks % 1 * (upper - lower), ordered.std(axis=1, ddof=1)])
