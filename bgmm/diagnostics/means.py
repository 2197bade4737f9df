"""Each cluster's mean in each feature, and what follows from those means."""

from typing import NamedTuple

import numpy as np

from bgmm.support.arrays import Array, slabs

_FEWEST_CELLS = 1e-3  # expected in a cluster, for its mean to be defined


class ClusterMeans(NamedTuple):
    """The observed cells of a block's columns, cluster by cluster."""

    counts: Array  # (K, p)
    means: Array  # (K, p), NaN where a cluster has no cell
    centre: Array  # (p,): over all clusters
    deviation: Array  # (p,): over all clusters, and 1 where that is 0

    @classmethod
    def of(cls, cells: Array, memberships: Array) -> ClusterMeans:
        """Summarise cells (n, p) by the weights (n, K) that their rows give to the clusters."""
        runs = [_summarise(cells[:, run], memberships) for run in slabs(cells.shape[1], len(cells))]
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True)))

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

    @property
    def evidence(self) -> Array:
        """The effect sizes (p,) times the numbers of cells: a thin column's may be chance."""
        return self.effect_sizes * self.counts.sum(axis=0)


def _summarise(cells: Array, memberships: Array) -> ClusterMeans:
    seen, weights = ~np.isnan(cells), memberships.sum(axis=1)
    counts = memberships.T @ seen
    total = np.maximum(counts.sum(axis=0), _FEWEST_CELLS)
    centre = weights @ np.where(seen, cells, 0.0) / total
    centred = np.where(seen, cells - centre, 0.0)
    shifts = memberships.T @ centred / np.where(counts >= _FEWEST_CELLS, counts, np.nan)
    deviation = np.sqrt(weights @ centred**2 / total)
    return ClusterMeans(counts, centre + shifts, centre, np.where(deviation > 0, deviation, 1.0))
