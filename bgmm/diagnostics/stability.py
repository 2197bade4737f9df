"""Whether the same clusters come back when the rows are resampled and searched from scratch."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.refits import FreshSearch, checked_k
from bgmm.diagnostics.resampling import Effort, match_clusters, renumbered, resampled
from bgmm.diagnostics.result import Result, codes_by_level, usual_levels
from bgmm.diagnostics.sample import cluster_names
from bgmm.support import limits
from bgmm.support.arrays import Array

STABLE, DISSOLVED = 0.85, 0.6  # of the mean Jaccard index
_CUTS = 20  # clusters of twins: another such cluster beats them all less than 5% of the time
_FEWEST_TWINS, _RESAMPLES_OF_TWIN = 4, 8


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How well each cluster is found again in bootstrap resamples.

    Attributes
    ----------
    clusters : DataFrame of shape (K, 4)
        The mean `jaccard` index, the share of resamples in which the cluster `dissolved` (an index
        of 0.5 or less), the `single_cloud` index to beat, and a `verdict`: "stable", "doubtful" or
        "unstable".
    jaccard : DataFrame of shape (n_resamples, K)
    rows : Series of shape (n,)
        The share of resamples in which each row stayed in its cluster.
    consensus : DataFrame of shape (n, n)
        The share of resamples in which two rows were in one cluster. It is made on first use.
    n_collapsed : int
        Resamples in which every start collapsed. Their clusters count as dissolved.
    single_cloud : float
        The highest mean index of any cluster cut from the table's twins. NaN if K is 1.
    labels : ndarray of shape (n_resamples, n)
        Each row's cluster, by position, in each refit. K is the noise, and -1 a collapsed refit.
    """

    jaccard: pd.DataFrame
    rows: pd.Series
    n_collapsed: int
    single_cloud: float
    labels: Array

    @property
    def clusters(self) -> pd.DataFrame:
        """A row for each cluster."""
        mean = self.jaccard.mean()
        is_stable = (mean >= STABLE) & ~(mean <= self.single_cloud)
        columns = {
            "jaccard": mean,
            "dissolved": (self.jaccard <= 0.5).mean(),
            "single_cloud": self.single_cloud,
            "verdict": np.select(
                [is_stable, mean >= DISSOLVED], ["stable", "doubtful"], "unstable"
            ),
        }
        return pd.DataFrame(columns)

    @functools.cached_property
    def consensus(self) -> pd.DataFrame:
        """The share of resamples in which each pair of rows was in one cluster."""
        ids, k = self.rows.index, self.jaccard.shape[1]
        limits.require(
            4 * len(ids) ** 2,
            f"the consensus of {len(ids):,} rows",
            "Compare the columns of .labels for the rows that you need",
        )
        members = np.vstack([self.labels == cluster for cluster in range(k)], dtype=np.float32)
        together = members.T @ members
        together /= len(self.labels)
        np.fill_diagonal(together, 1.0)
        return pd.DataFrame(together, ids, ids, copy=False)

    def describe(self) -> str:
        """Say how the figures came about."""
        text = (
            f"Jaccard stability of {len(self.rows):,} rows over {len(self.jaccard):,} bootstrap "
            f"resamples, each clustered from scratch; {self.n_collapsed} collapsed."
        )
        if np.isnan(self.single_cloud):
            return text
        return (
            f"{text} Cuts of a single cloud with the table's covariance reach "
            f"{self.single_cloud:.2f}, and a stable cluster must beat that."
        )

    def __repr__(self) -> str:
        return f"{self.clusters.round(3).to_string()}\n{self.describe()}"


class _Recovery(NamedTuple):
    """How B refits compare with one partition."""

    jaccard: Array  # (B, K)
    labels: Array  # (B, n), numbered like that partition


def stability(result: Result, effort: Effort) -> Stability:
    """See `FitResult.stability`."""
    sample, k = result.diagnostic_rows, result.n_components
    search = FreshSearch.of(result)
    (labels,) = _resampled_labels(search, [k], effort)
    jaccard, labels = _recovery(sample.codes, labels, k, sample.weights)
    single_cloud = np.nan
    if k > 1:
        n_twins = max(_FEWEST_TWINS, -(-_CUTS // k))
        (single_cloud,) = _single_cloud(search, [k], effort._replace(n_refits=n_twins))
    stayed = (labels == sample.codes).mean(axis=0)
    return Stability(
        pd.DataFrame(jaccard, columns=pd.Index(cluster_names(result.model), name="cluster")),
        pd.Series(stayed, result.dataset.index[sample.positions], name="stayed"),
        int((labels[:, 0] < 0).sum()),
        single_cloud,
        labels,
    )


def stability_by_k(
    result: Result, n_components: Iterable[int] | None, effort: Effort
) -> pd.DataFrame:
    """See `FitResult.stability_by_k`."""
    values_of_k, sample = _values_of_k(result, n_components), result.diagnostic_rows
    search, levels = FreshSearch.of(result), codes_by_level(result, values_of_k)
    refits = _resampled_labels(search, values_of_k, effort)
    clouds = _single_cloud(search, values_of_k, effort._replace(n_refits=_FEWEST_TWINS))
    rows = []
    for k, labels, single_cloud in zip(values_of_k, refits, clouds, strict=True):
        means = _recovery(levels[k], labels, k, sample.weights).jaccard.mean(axis=0)
        rows.append((k, means.mean(), means.min(), single_cloud))
    return pd.DataFrame(rows, columns=["n_components", "jaccard", "lowest", "single_cloud"])


def _values_of_k(result: Result, given: Iterable[int] | None) -> list[int]:
    if given is None:
        return [k for k in usual_levels(result) if k > 1] or [checked_k(result, 2)]
    values = {checked_k(result, k) for k in (given if isinstance(given, Iterable) else [given])}
    if not values:
        raise ValueError("n_components is empty; give the values of K, such as range(2, 7)")
    return sorted(values)


def _resampled_labels(search: FreshSearch, values_of_k: Sequence[int], effort: Effort) -> Array:
    """Return all rows' labels (values of K, resamples, n) under the fits to resamples."""

    def batch(count: int, rng: np.random.Generator) -> Array:
        return search.labels(resampled(search.weights, count, rng), values_of_k)

    return np.hstack(effort.in_batches("Stability", search.cells_per_search, batch))


def _single_cloud(search: FreshSearch, values_of_k: Sequence[int], effort: Effort) -> list[float]:
    """Return, for each K, the highest mean Jaccard index of any cut of a single cloud."""

    def cut(rng: np.random.Generator) -> list[float]:
        twin = search.twin(rng)
        weights = np.vstack([twin.weights, resampled(twin.weights, _RESAMPLES_OF_TWIN, rng)])
        return [
            _recovery(labels[0], labels[1:], k, twin.weights).jaccard.mean(axis=0).max()
            for k, labels in zip(values_of_k, twin.labels(weights, values_of_k), strict=True)
        ]

    return np.max(effort.each("Single clouds", cut), axis=0).tolist()


def _recovery(codes: Array, labels: Array, k: int, weights: Array) -> _Recovery:
    """Match refits (B, n) to a partition (n,). One that collapsed shares no row with any other."""
    partners, jaccard = match_clusters(codes % (k + 1), labels % (k + 1), k, weights)
    return _Recovery(jaccard, renumbered(labels, partners))
