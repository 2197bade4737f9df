"""The parametric bootstrap test of K clusters against K + 1."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.diagnostics.refits import cells_per_fit, checked_k, freed, precise_rules, restated
from bgmm.diagnostics.resampling import Effort
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.simulation import NullModel, unweighted
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.search.split_merge import from_default_starts, split_and_merge
from bgmm.support.arrays import Array

_RUNS = 6  # of one data set, that share a batch


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest:
    """A test of K clusters against K + 1. A small p-value speaks for the extra cluster.

    Attributes
    ----------
    n_components : int
        K.
    statistic : float
        Twice the gain in log-likelihood.
    simulated : ndarray of shape (n_simulations,)
        The same statistic, on data drawn from the model with K clusters.
    n_rows : int
        The rows of each data set.
    n_collapsed : int
        Simulations in which every start for K, or for K + 1, collapsed. They count, with no gain.
    observed_collapsed : bool
        Whether that happened on the real data.
    """

    n_components: int
    statistic: float
    simulated: Array
    n_rows: int
    n_collapsed: int
    observed_collapsed: bool

    @property
    def p_value(self) -> float:
        """The share of data sets, the real one among them, that gain as much. It is never 0."""
        return float((1 + (self.simulated >= self.statistic).sum()) / (1 + len(self.simulated)))

    def describe(self) -> str:
        """Return the outcome as a sentence."""
        real = ", as did the fit to the real data" if self.observed_collapsed else ""
        return (
            f"K = {self.n_components} against {self.n_components + 1}: likelihood ratio statistic "
            f"{self.statistic:.2f}, p = {self.p_value:.3g} ({len(self.simulated):,} simulations of "
            f"{self.n_rows:,} rows; {self.n_collapsed} collapsed{real})."
        )

    def __repr__(self) -> str:
        return self.describe()


def likelihood_ratio_test(
    result: Result, n_components: int | None, effort: Effort
) -> LikelihoodRatioTest:
    """See `FitResult.likelihood_ratio_test`."""
    k = result.n_components if n_components is None else checked_k(result, n_components)
    real = _search(_observed(result, effort.seed), k, _fitted_partition(result, k, effort.seed))
    if not len(real.search.sound(k)):
        raise ValueError(f"every fit with K = {k} lost a cluster; test a smaller n_components")
    problem, null = real.search.problem, NullModel(real.search, k)

    def batch(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return _search(problem.on(null.simulate(count, rng)), k, real.search.leaders[k].previous)[
            :2
        ]

    n_rows = problem.table.n_rows
    cells = max(cells_per_fit(problem, k + 1) * _RUNS, n_rows * problem.product.n_stored)
    gains, lost = map(np.concatenate, zip(*effort.in_batches("Test", cells, batch), strict=True))
    counts = n_rows, int(lost.sum())
    return LikelihoodRatioTest(k, float(real.gains[0]), gains, *counts, bool(real.collapsed[0]))


class _Searched(NamedTuple):
    """What the search found in each of B data sets."""

    gains: Array
    collapsed: Array  # with K clusters or with K + 1
    search: Search


def _tested_rows(result: Result, seed: int) -> Array:
    """Return the rows, each as often as it counts. The noise is no part of either hypothesis."""
    rows = unweighted(result.diagnostic_rows, seed)
    return rows[result.diagnostic_rows.codes[rows] < result.n_components]


def _observed(result: Result, seed: int) -> Problem:
    """Free what the search had the clusters share, or an extra cluster would make up for it."""
    problem, _ = restated(result, freed(result)._replace(noise=False))
    rows = problem.table.whole._replace(weights=None).take(_tested_rows(result, seed))
    blocks = {name: own.completed(rows.blocks[name]) for name, own in problem.families.items()}
    return problem.on(rows._replace(blocks=blocks))


def _fitted_partition(result: Result, k: int, seed: int) -> Array | None:
    is_fitted = k == result.n_components
    return result.diagnostic_rows.codes[None, _tested_rows(result, seed)] if is_fitted else None


def _search(problem: Problem, k: int, start: Array | None) -> _Searched:
    """Fit K and K + 1 to a stack of data sets. Real and simulated ones get just this search."""
    search, sets = Search(problem.with_options(n_components=(k, k + 1))), problem.sets
    rules = precise_rules(search.problem)
    if start is not None:
        starts = Starts.named("fitted model", sets, start.repeat(len(sets), axis=0))
        search.run(k, starts, problem.structures(k), rules)
    split_and_merge(from_default_starts(search, sets), sets)
    for n_clusters in (k, k + 1):
        search.resume(n_clusters, search.sound(n_clusters), rules)
    both, gains = search.sound(k + 1, search.sound(k)), np.zeros(len(sets))
    fewer, more = search.leading(k, both), search.leading(k + 1, both)
    gains[both] = more.log_likelihood - fewer.log_likelihood
    return _Searched(2 * gains.clip(0), ~np.isin(sets, both), search)
