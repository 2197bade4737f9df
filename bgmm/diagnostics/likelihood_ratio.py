"""The parametric bootstrap test of K clusters against K + 1."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bgmm.diagnostics.coordinates import start_coordinates
from bgmm.diagnostics.effort import Effort
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.refits import Refitter, freed
from bgmm.diagnostics.simulation import simulate, unweighted
from bgmm.em.chunk import Chunk
from bgmm.families.structure import Structure
from bgmm.model.mixture import Mixture
from bgmm.starts.points import Points
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array

_ROWS_PER_COLUMN = 10  # in every cluster, for each to be given its own covariance matrix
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
        Simulations in which every start for K, or for K + 1, collapsed. They count, with the
        likelihood that they had reached.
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
    if n_components is not None and n_components != result.n_components:
        result = _fit_with(result, whole_number("n_components", n_components, 1), effort)
    refitter, k = Refitter(result, _structure(result)), result.n_components
    observed = unweighted(result.diagnostic_rows)
    stack = observed._replace(blocks={name: own[None] for name, own in observed.blocks.items()})
    start = refitter.start(1) * (observed.n_rows / refitter.n)
    real = _search(refitter, stack, start, np.random.default_rng([effort.seed, 0, 1]))
    null = _as_model(refitter, real.previous, observed.n_rows)

    def batch(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return _search(refitter, simulate(null, observed, count, rng), real.previous, rng)[:2]

    per_set = observed.n_rows * max(refitter.assembly.product.n_stored, k + 2)
    cells = max(refitter.cells_per_fit(k + 1) * (k + _FRESH_STARTS), per_set)
    gains, lost = map(np.concatenate, zip(*effort.in_batches("Test", cells, batch), strict=True))
    counts = observed.n_rows, int(lost.sum())
    return LikelihoodRatioTest(k, float(real.gains[0]), gains, *counts, bool(real.collapsed[0]))


class _Searched(NamedTuple):
    """What the search found in each of B data sets."""

    gains: Array
    collapsed: Array  # with K clusters or with K + 1
    source: Array  # of the fit with K


def _search(refitter: Refitter, sets: Chunk, start: Array, rng: np.random.Generator) -> _Searched:
    """Fit K and K + 1 to a stack of data sets. Real and simulated ones get just this search."""
    k, rows = refitter.sample.model.n_components, refitter.rows(sets, sets.n_rows)
    coordinates = start_coordinates(sets.blocks, k + 1)
    count, points = len(coordinates), Points([coordinates], np.ones(sets.n_rows))

    def kmeans(n_clusters: int, members: Array | None = None) -> Array:
        seeds = rng.integers(2**63, size=count, dtype=np.uint64)
        return points.partition(n_clusters, seeds, weights=members)

    def starts(n_clusters: int, partitions: list[Array]) -> list[Array]:
        fresh = [kmeans(n_clusters) for _ in range(_FRESH_STARTS if n_clusters > 1 else 0)]
        return [refitter.stats_of(rows, own, n_clusters, sets.known) for own in partitions + fresh]

    null = refitter.run(rows, [start.repeat(count, axis=0), *starts(k, [])])
    labels = refitter.labels(rows, null)
    noise_moved = np.where(labels == k, k + 1, labels)
    splits = [np.where(kmeans(2, 1.0 * (labels == own)) == 1, k, noise_moved) for own in range(k)]
    larger = refitter.run(rows, starts(k + 1, splits))
    gains = 2 * np.fmax(larger.log_likelihood - null.log_likelihood, 0)
    return _Searched(gains, null.collapsed | larger.collapsed, null.previous)


def _structure(result: Fitted) -> Structure:
    """Free what the search had the clusters share, or an extra cluster would make up for it."""
    structure, model = freed(result), result.model
    if model.structure.covariance == "tied":
        smallest = model.weights.min() * result.diagnostic_rows.weights.sum()
        if smallest < _ROWS_PER_COLUMN * len(model.columns["gaussian"]):
            return structure._replace(covariance="tied")
    return structure


def _as_model(refitter: Refitter, source: Array, n: float) -> Mixture:
    (weights,), parameters = refitter.parameters(source, n)
    model, k = refitter.sample.model, refitter.sample.model.n_components
    return replace(
        model, weights=weights[:k], noise_weight=weights[k:].sum(), parameters=parameters
    )


def _fit_with(result: Fitted, k: int, effort: Effort) -> Fitted:
    """Fit the result's structure to its rows with another K."""
    from bgmm.fitting import fit

    sample, model, options = result.diagnostic_rows, result.model, result.options
    structure = _structure(result)
    return fit(
        sample.blocks.get("gaussian"),
        sample.blocks.get("beta"),
        custom={name: (family, sample.blocks[name]) for name, family in model.families.items()},
        n_components=k,
        **structure._asdict(),
        prior_strength=options.prior_strength,
        min_cluster_size=options.min_cluster_size,
        hard=options.hard,
        sample_weight=sample.weights,
        known_labels=sample.known,
        random_state=effort.seed,
        n_jobs=effort.n_jobs,
        progress=effort.progress,
    )
