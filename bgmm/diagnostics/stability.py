"""Whether the same clusters come back when the rows are resampled."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bgmm.diagnostics.coordinates import start_coordinates
from bgmm.diagnostics.effort import Effort
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.refits import Refitter
from bgmm.diagnostics.resampling import match_clusters, resampled
from bgmm.diagnostics.sample import cluster_names
from bgmm.starts.points import Points
from bgmm.support.arrays import Array

STABLE, DISSOLVED = 0.85, 0.6  # of the mean Jaccard index
_FRESH_STARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How well each cluster is found again in bootstrap resamples.

    Attributes
    ----------
    clusters : DataFrame of shape (K, 3)
        The mean `jaccard` index, the share of resamples in which the cluster `dissolved` (an index
        of 0.5 or less), and a `verdict`: "stable", "doubtful" or "unstable".
    jaccard : DataFrame of shape (n_resamples, K)
    rows : Series of shape (n,)
        The share of resamples in which each row stayed in its cluster.
    n_collapsed : int
        Resamples in which every start collapsed. They count, with the clusters as they then stood.
    """

    jaccard: pd.DataFrame
    rows: pd.Series
    n_collapsed: int

    @property
    def clusters(self) -> pd.DataFrame:
        """A row for each cluster."""
        mean = self.jaccard.mean()
        verdict = np.select([mean >= STABLE, mean >= DISSOLVED], ["stable", "doubtful"], "unstable")
        dissolved = (self.jaccard <= 0.5).mean()
        return pd.DataFrame({"jaccard": mean, "dissolved": dissolved, "verdict": verdict})

    def describe(self) -> str:
        """Say how the figures came about."""
        return (
            f"Jaccard stability of {len(self.rows):,} rows over {len(self.jaccard):,} bootstrap "
            f"resamples; {self.n_collapsed} collapsed (any such refit is scored as it stood)."
        )

    def __repr__(self) -> str:
        return f"{self.clusters.round(3).to_string()}\n{self.describe()}"


def stability(result: Fitted, effort: Effort) -> Stability:
    """See `FitResult.stability`."""
    refitter, k = Refitter(result), result.n_components
    sample = refitter.sample
    points = Points([start_coordinates(sample.blocks, k)], sample.weights)
    cells = refitter.cells_per_fit(k) * (1 + _FRESH_STARTS)
    batches = effort.in_batches("Stability", cells, functools.partial(_batch, refitter, points))
    jaccard, stayed, collapsed = zip(*batches, strict=True)
    clusters = pd.Index(cluster_names(result.model), name="cluster")
    return Stability(
        pd.DataFrame(np.concatenate(jaccard), columns=clusters),
        pd.Series(
            sum(stayed) / effort.n_refits, result.dataset.index[sample.positions], name="stayed"
        ),
        sum(collapsed),
    )


def _batch(
    refitter: Refitter, points: Points, count: int, rng: np.random.Generator
) -> tuple[Array, Array, int]:
    """Search each resample afresh: from the fitted model alone, EM barely moves in wide data."""
    sample, k = refitter.sample, refitter.sample.model.n_components
    chunk = resampled(refitter, count, rng)
    rows = refitter.rows(chunk)
    starts = [refitter.start(count)]
    for seeds in rng.integers(2**63, size=(_FRESH_STARTS, count), dtype=np.uint64):
        partitions = points.partition(k, seeds, weights=chunk.weights)
        starts.append(refitter.stats_of(rows, partitions, k, sample.known))
    refits = refitter.run(rows, starts)
    labels = refitter.labels(refitter.own_rows, refits)
    partners, jaccard = match_clusters(sample, labels)
    homes = np.column_stack([partners, np.full(count, k)])[:, sample.codes]
    return jaccard, (labels == homes).sum(axis=0), int(refits.collapsed.sum())
