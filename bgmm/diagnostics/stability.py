"""Whether the same clusters come back when the rows are resampled and searched from scratch."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.refits import FreshSearch, checked_k
from bgmm.diagnostics.resampling import Effort, batch_size, match_clusters, resampled
from bgmm.diagnostics.sample import Result, cluster_names
from bgmm.support import limits
from bgmm.support.arrays import Array, slices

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
    labels = _resampled_labels(search, k, effort)
    jaccard, labels = _recovery(sample.codes, labels, k, sample.weights)
    single_cloud = np.nan
    if k > 1:
        n_twins = max(_FEWEST_TWINS, -(-_CUTS // k))
        cuts = _cuts_of_twins(search, k, effort._replace(n_refits=n_twins))
        single_cloud = float(cuts.max())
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
    search = FreshSearch.of(result)
    # One at a time: in a shared search each K would start from the others that are listed.
    rows = [_stability_at(result, search, k, effort) for k in _values_of_k(result, n_components)]
    return pd.DataFrame(rows, columns=["n_components", "jaccard", "lowest", "single_cloud"])


def _stability_at(result: Result, search: FreshSearch, k: int, effort: Effort) -> tuple[float, ...]:
    sample = result.diagnostic_rows
    is_fitted = k == result.n_components
    codes = sample.codes if is_fitted else search.labels(search.weights[None], k)[0]
    labels = _resampled_labels(search, k, effort)
    cuts = _cuts_of_twins(search, k, effort._replace(n_refits=_FEWEST_TWINS))
    means = _recovery(codes, labels, k, sample.weights).jaccard.mean(axis=0)
    return k, means.mean(), means.min(), cuts.mean()


def _values_of_k(result: Result, given: Iterable[int] | None) -> list[int]:
    if given is None:
        fitted = result.candidates.n_clusters.tolist()
        lowest = max(2, len(result.dataset.known_names))
        return list(range(lowest, max(lowest, *fitted) + 1))
    values = {checked_k(result, k) for k in (given if isinstance(given, Iterable) else [given])}
    if not values:
        raise ValueError("n_components is empty; give the values of K, such as range(2, 7)")
    return sorted(values)


def _resampled_labels(search: FreshSearch, k: int, effort: Effort) -> Array:
    """Return all rows' labels (resamples, n) under the fits to resamples."""

    def batch(count: int, rng: np.random.Generator) -> Array:
        return search.labels(resampled(search.weights, count, rng), k)

    return np.vstack(effort.in_batches("Stability", search.cells_per_search(k), batch))


def _cuts_of_twins(search: FreshSearch, k: int, effort: Effort) -> Array:
    """Return the mean Jaccard indices (twins, K) of cuts of single clouds."""
    size = batch_size(search.cells_per_search(k))

    def cut(rng: np.random.Generator) -> Array:
        twin = search.twin(rng)
        weights = np.vstack([twin.weights, resampled(twin.weights, _RESAMPLES_OF_TWIN, rng)])
        labels = np.vstack([twin.labels(weights[at], k) for at in slices(len(weights), size)])
        return _recovery(labels[0], labels[1:], k, twin.weights).jaccard.mean(axis=0)

    return np.array(effort.each("Single clouds", cut))


def _recovery(codes: Array, labels: Array, k: int, weights: Array) -> _Recovery:
    """Match refits (B, n) to a partition (n,). One that collapsed shares no row with any other."""
    partners, jaccard = match_clusters(codes % (k + 1), labels % (k + 1), k, weights)
    names = np.column_stack([np.argsort(partners, axis=1), np.tile([k, -1], (len(labels), 1))])
    return _Recovery(jaccard, np.take_along_axis(names, labels, axis=1).astype(np.int16))
