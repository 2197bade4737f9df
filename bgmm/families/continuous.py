"""What a continuous family adds to the protocol, so that its block can join the factor model."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bgmm.families.protocol import BlockFamily
from bgmm.support.arrays import Array

_NOTHING = 1e-9  # of a row's weight


class ClusterMoments(NamedTuple):
    """The weighted moments of a block's columns in each cluster; fields are (K, p) unless noted."""

    counts: Array
    means: Array
    squares: Array  # summed, about the means
    at_ends: Array  # (2, K, p): the weight of the cells at a bounded family's two ends

    @classmethod
    def side_by_side(cls, parts: list[ClusterMoments]) -> ClusterMoments:
        """Join the moments of several runs of columns."""
        return cls(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))

    def of_clusters(self, which: slice) -> ClusterMoments:
        """Return the moments of some of the clusters."""
        return ClusterMoments(*(field[..., which, :] for field in self))

    def merge(self, other: ClusterMoments) -> ClusterMoments:
        """Return the moments of both sets of rows."""
        counts, difference = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, _NOTHING)
        squares = self.squares + other.squares + difference**2 * self.counts * share
        return ClusterMoments(
            counts, self.means + share * difference, squares, self.at_ends + other.at_ends
        )

    def means_and_variances(self) -> tuple[Array, Array]:
        """Return both (K, p). A cluster without cells in a column gets those of all clusters."""
        counts, means, squares, _ = self
        total = np.maximum(counts.sum(axis=0), _NOTHING)
        centre = (counts * means).sum(axis=0) / total
        overall = (squares + counts * (means - centre) ** 2).sum(axis=0) / total
        seen = counts > 1e3 * _NOTHING
        variances = np.where(seen, squares / np.maximum(counts, _NOTHING), overall)
        return np.where(seen, means, centre), np.maximum(variances, 1e-24 * overall + 1e-300)


class ContinuousFamily(BlockFamily):
    """A family whose block can be moved by covariates, and be described by its moments."""

    is_continuous = True

    @abstractmethod
    def from_moments(self, moments: ClusterMoments, loadings: Array | None) -> Any:
        """Describe clusters by their moments, and their correlations (K, q, p) with factors."""

    def moments(self, cells: Array, memberships: Array) -> ClusterMoments:
        """Summarise cells (n, p) by the weights (n, K) that their rows give to the clusters."""
        absent, at_ends = np.isnan(cells), np.zeros((2, memberships.shape[1], cells.shape[1]))
        for end, bound in enumerate(self.bounds if self.has_ends else ()):
            if (marked := cells == bound).any():
                at_ends[end], absent = memberships.T @ marked, absent | marked
        counts = memberships.sum(axis=0)[:, None] + np.zeros(cells.shape[1])
        if absent.any():
            counts, cells = memberships.T @ ~absent, np.where(absent, 0.0, cells)
        centre = (memberships.sum(axis=1) @ cells) / np.maximum(counts.sum(axis=0), _NOTHING)
        centred = cells - centre
        centred[absent] = 0.0
        shifts = memberships.T @ centred / np.maximum(counts, _NOTHING)
        squares = memberships.T @ np.square(centred, out=centred) - counts * shifts**2
        return ClusterMoments(counts, centre + shifts, np.maximum(squares, 0.0), at_ends)


def continuous_among(families: Mapping[str, BlockFamily]) -> dict[str, ContinuousFamily]:
    """Return the continuous ones of some blocks' families."""
    return {
        name: family for name, family in families.items() if isinstance(family, ContinuousFamily)
    }
