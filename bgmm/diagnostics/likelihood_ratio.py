"""The parametric bootstrap test of K clusters against K + 1."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bgmm.diagnostics.coordinates import start_coordinates
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.fresh_searches import FreshSearch
from bgmm.diagnostics.refits import Refit, Refitter, checked_k, freed, sound_sets
from bgmm.diagnostics.resampling import Effort
from bgmm.diagnostics.simulation import NullModel, unweighted
from bgmm.families.factor.family import FACTORS
from bgmm.families.factor.refitting import cells_of_scores
from bgmm.families.structure import Structure
from bgmm.selection.search import Search
from bgmm.starts.moves import Partitions
from bgmm.starts.points import Points
from bgmm.support.arrays import Array, concatenate

_FRESH_STARTS = 2  # k-means starts for each of K and K + 1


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
    result: Fitted, n_components: int | None, effort: Effort
) -> LikelihoodRatioTest:
    """See `FitResult.likelihood_ratio_test`."""
    k = result.n_components if n_components is None else checked_k(result, n_components)
    refitter = Refitter(result, _structure(result))
    problem, start = _observed(refitter, k)
    real = _search(problem, start, k, np.random.default_rng([effort.seed, 0, 1]))
    if not len(sound_sets(real.search, k)):
        raise ValueError(f"every fit with K = {k} lost a cluster; test a smaller n_components")
    null, start = NullModel(problem, real.search, k), real.search.leaders[k].previous

    def batch(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return _search(problem.on_sets(null.simulate(count, rng)), start, k, rng)[:2]

    n_rows = problem.table.n_rows
    per_set = n_rows * max(problem.joint.product.n_stored, k + 2)
    cells = max(refitter.cells_per_fit(k + 1) * (k + _FRESH_STARTS), per_set)
    gains, lost = map(np.concatenate, zip(*effort.in_batches("Test", cells, batch), strict=True))
    counts = n_rows, int(lost.sum())
    return LikelihoodRatioTest(k, float(real.gains[0]), gains, *counts, bool(real.collapsed[0]))


class _Searched(NamedTuple):
    """What the search found in each of B data sets."""

    gains: Array
    collapsed: Array  # with K clusters or with K + 1
    search: Search


def _observed(refitter: Refitter, k: int) -> tuple[Refit, Array]:
    """Return the problem on the real rows, and the statistics of a good partition into K."""
    sample, problem, chunk = refitter.sample, refitter.problem, refitter.chunk
    rows, codes = unweighted(sample), sample.codes
    if k != sample.model.n_components:
        fresh = FreshSearch.of(refitter)
        codes = fresh.labels(fresh.weights[None], [k])[0, 0]
    if (
        refitter.factor is not None
    ):  # only scores are simulated, so no outlier or missing cell stays
        rows = rows[sample.codes[rows] < sample.model.n_components]
        factor = replace(refitter.factor, has_missing=False)
        cells = cells_of_scores(factor, refitter.factor.unbounded(chunk.blocks[FACTORS]))
        chunk = chunk._replace(blocks=chunk.blocks | {FACTORS: cells})
        problem = replace(problem, families=problem.families | {FACTORS: factor})
    problem = problem.on_sets(chunk._replace(weights=None).take(rows))
    return problem, problem.stats_of(codes[rows], k)


def _search(problem: Refit, start: Array, k: int, rng: np.random.Generator) -> _Searched:
    """Fit K and K + 1 to a stack of data sets. Real and simulated ones get just this search."""
    search, sets, rules = Search(problem), problem.sets, problem.rules()
    coordinates = start_coordinates(problem.table.whole.blocks, problem.families, k + 1)
    points = Points([coordinates], np.ones(problem.table.n_rows))

    def kmeans(n_clusters: int, members: Array | None = None) -> Array:
        seeds = rng.integers(2**63, size=len(sets), dtype=np.uint64)
        return points.partition(n_clusters, seeds, weights=members)

    def run(n_clusters: int, partitions: list[Array]) -> None:
        partitions += [kmeans(n_clusters) for _ in range(_FRESH_STARTS)]
        named = concatenate([Partitions.named("k-means", sets, labels) for labels in partitions])
        search.run(
            n_clusters, search.from_partitions(n_clusters, named, [problem.structure]), rules
        )

    search.run(k, problem.starts(start), rules)
    if k > 1:
        run(k, [])
    labels = np.zeros((len(sets), problem.table.n_rows), np.int16)
    if len(sound := sound_sets(search, k)):
        labels[sound] = search.labels(k, sound)
    noise_moved = np.where(labels == k, k + 1, labels)
    run(k + 1, [np.where(kmeans(2, 1.0 * (labels == at)) == 1, k, noise_moved) for at in range(k)])
    collapsed = np.isinf(search.score(k) + search.score(k + 1))
    gains, both = np.zeros(len(sets)), sets[~collapsed]
    fewer, more = search.evidence(k, both), search.evidence(k + 1, both)
    gains[both] = more.log_likelihood - fewer.log_likelihood
    return _Searched(2 * gains.clip(0), collapsed, search)


def _structure(result: Fitted) -> Structure:
    """Free what the search had the clusters share, or an extra cluster would make up for it."""
    structure = freed(result)
    return structure._replace(noise=False) if result.model.factors else structure
