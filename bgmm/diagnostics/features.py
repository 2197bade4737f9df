"""What tells the clusters apart, feature by feature.

There are no p-values here. The clusters were drawn to make these same features differ, so a test
of the differences would reject even on noise.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.parameters import by_cluster_and_feature, named_parameters, varies_by_cluster
from bgmm.diagnostics.sample import Sample, cluster_names, feature_names
from bgmm.support.arrays import Array

_FEWEST_CELLS = 1e-3  # expected in a cluster, for its mean to be defined


class ClusterMeans(NamedTuple):
    """The observed cells of a block's columns, cluster by cluster."""

    counts: Array  # (K, p)
    means: Array  # (K, p), NaN where a cluster has no cell
    centre: Array  # (p,): over all clusters
    deviation: Array  # (p,): over all clusters, and 1 where that is 0

    @classmethod
    def of(cls, cells: Array, memberships: Array) -> "ClusterMeans":
        """Summarise cells (n, p) by the weights (n, K) that their rows give to the clusters."""
        seen, weights = ~np.isnan(cells), memberships.sum(axis=1)
        counts = memberships.T @ seen
        total = np.maximum(counts.sum(axis=0), _FEWEST_CELLS)
        centre = weights @ np.where(seen, cells, 0.0) / total
        centred = np.where(seen, cells - centre, 0.0)
        shifts = memberships.T @ centred / np.where(counts >= _FEWEST_CELLS, counts, np.nan)
        deviation = np.sqrt(weights @ centred**2 / total)
        return cls(counts, centre + shifts, centre, np.where(deviation > 0, deviation, 1.0))

    @property
    def scores(self) -> Array:
        """Each cluster's distance (K, p) from the centre, in the column's standard deviations."""
        return np.nan_to_num((self.means - self.centre) / self.deviation)

    @property
    def effect_sizes(self) -> Array:
        """The share (p,) of each column's variance between clusters, less what chance gives."""
        total, groups = self.counts.sum(axis=0), np.minimum(self.counts, 1).sum(axis=0)
        between = (self.counts * self.scores**2).sum(axis=0) / np.maximum(total, _FEWEST_CELLS)
        adjusted = 1 - (1 - between) * (total - 1) / np.maximum(total - groups, 1)
        return np.where((total >= groups + 1) & (between > 1e-12), adjusted.clip(0, 1), 0.0)


def cluster_means(sample: Sample) -> dict[str, ClusterMeans]:
    """Summarise every block."""
    memberships = sample.memberships
    return {name: ClusterMeans.of(cells, memberships) for name, cells in sample.blocks.items()}


def rank_features(sample: Sample) -> pd.DataFrame:
    """See `FitResult.rank_features`."""
    tables = [_effects(sample, name, own) for name, own in cluster_means(sample).items()]
    table = pd.concat(tables).sort_values("effect_size", ascending=False, kind="stable")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))


def profiles(sample: Sample) -> pd.DataFrame:
    """See `FitResult.profiles`."""
    tables = []
    for name, own in cluster_means(sample).items():
        observed = {"observed_mean": own.means, "z_score": own.scores}
        fitted = named_parameters(sample.model.parameters[name])
        tables.append(by_cluster_and_feature(sample.model, name, observed | fitted))
    return pd.concat(tables, ignore_index=True)


def _effects(sample: Sample, block: str, own: ClusterMeans) -> pd.DataFrame:
    clusters, scores = cluster_names(sample.model), own.scores
    return pd.DataFrame(
        {
            "block": block,
            "feature": feature_names(sample.model, block),
            "effect_size": own.effect_sizes,
            "highest": clusters[scores.argmax(axis=0)],
            "lowest": clusters[scores.argmin(axis=0)],
            "difference": np.ptp(scores, axis=0) * own.deviation,
            "selected": varies_by_cluster(sample.model.parameters[block]),
        }
    )
