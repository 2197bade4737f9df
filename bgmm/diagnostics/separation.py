"""Rows as points, and whether gaps separate their clusters or they are cuts of a continuum."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import ClusterMeans, Result, Sample, cluster_names
from bgmm.em.chunk import Chunk
from bgmm.families.parameters import point_masses
from bgmm.families.protocol import BlockFamily
from bgmm.model.mixture import Mixture
from bgmm.search.gaps import GAP, valleys
from bgmm.support.arrays import Array
from bgmm.transforms.factors import SCORES

_FEW_AXES, _ROWS_PER_AXIS = 24, 5  # with more axes, a line that parts any two groups can be found


class _Standardised(NamedTuple):
    """A block's columns on the real line, in standard deviations."""

    family: BlockFamily
    low: Array  # (p,), like the rest: cells are held to the sample's, short of the family's ends
    high: Array
    centre: Array
    deviation: Array

    @classmethod
    def of(cls, family: BlockFamily, cells: Array, memberships: Array) -> _Standardised:
        inside = np.where(np.isin(cells, family.bounds), np.nan, cells)
        low, high = np.fmin.reduce(inside), np.fmax.reduce(inside)
        low, high = np.where(low < high, low, -np.inf), np.where(low < high, high, np.inf)
        means = ClusterMeans.of(family.unbounded(cells.clip(low, high)), memberships)
        return cls(family, low, high, means.centre, means.deviation)

    def __call__(self, cells: Array) -> Array:
        line = self.family.unbounded(cells.clip(self.low, self.high))
        return np.nan_to_num((line - self.centre) / self.deviation, copy=False)


class _Indicators(NamedTuple):
    """A centred indicator for each level of each column."""

    columns: Array  # (m,), like the rest
    codes: Array
    shares: Array

    @classmethod
    def of(cls, model: Mixture, block: str) -> _Indicators:
        atoms, chances = point_masses(model.parameters[block])
        shares = np.average(chances, axis=0, weights=model.weights)
        used = np.nonzero(shares)
        return cls(used[1], atoms[used], shares[used])

    def __call__(self, cells: Array) -> Array:
        cells = cells[:, self.columns]
        return np.where(np.isnan(cells), 0.0, (cells == self.codes) - self.shares)


@dataclass(frozen=True, eq=False)
class Embedding:
    """A map from rows to centred points, the same whichever rows it is given.

    Factor scores stand for the blocks in their space. A column has a variance of about 1.
    """

    model: Mixture
    blocks: dict[str, _Standardised | _Indicators]

    @classmethod
    def of(cls, sample: Sample) -> Embedding:
        """Take the scales from a fit's rows."""
        model = sample.model
        return cls(
            model,
            {
                name: _Indicators.of(model, name)
                if model.families[name].has_coordinates
                else _Standardised.of(model.families[name], cells, sample.memberships)
                for name, cells in sample.blocks.items()
                if name in model.independent_parts()[1]
            },
        )

    def __call__(self, scored: Chunk) -> Array:
        """Return the points (n, d) of rows that have been through `Mixture.projected`."""
        parts = [embed(scored.cells(name)) for name, embed in self.blocks.items()]
        for space in self.model.projections:
            per_block = len(space.loadings) / len(space.scalings)  # each has a variance of 1 in all
            parts.insert(0, space.family.unbounded(scored.blocks[SCORES]) * np.sqrt(per_block))
        return np.hstack(parts)

    def total_variance(self, points: Array) -> float:
        """Return the variance of points (n, d), and of what the factors leave out of them."""
        n_joined = sum(len(space.loadings) for space in self.model.projections)
        return float(n_joined + points[:, self.model.n_factors :].var(axis=0).sum())


def points_of(sample: Sample) -> Array:
    """Return the sample's own points (n, d)."""
    return Embedding.of(sample)(sample.scored)


def gaps(result: Result) -> pd.DataFrame:
    """See `FitResult.gaps`."""
    sample, names = result.diagnostic_rows, cluster_names(result.model)
    (first, second), found = np.triu_indices(len(names), 1), np.zeros((1, 1))
    if len(first):
        points, memberships = points_of(sample), sample.memberships
        few = max(result.model.n_factors, len(names), min(_FEW_AXES, len(points) / _ROWS_PER_AXIS))
        if points.shape[1] > few:
            points = _along_means(points, memberships)
        found = valleys(points, memberships) if points.any() else np.ones((len(names),) * 2)
    table = {"first": names[first], "second": names[second], "valley": found[first, second]}
    return pd.DataFrame(table | {"gap": found[first, second] <= GAP})


def continua(result: Result) -> list[list[int]]:
    """Group the clusters, by position, that are joined through pairs without a gap."""
    groups = np.arange(result.n_components)
    pairs = np.transpose(np.triu_indices(result.n_components, 1))
    for first, second in pairs[~gaps(result).gap.to_numpy()]:
        groups[groups == groups[second]] = groups[first]
    return [np.flatnonzero(groups == group).tolist() for group in pd.unique(groups)]


def _along_means(points: Array, memberships: Array) -> Array:
    """Return the points (n, K - 1) on the axes through the clusters' means.

    A row's own noise is left out of those means: among many columns it would pull the row home.
    """
    shares = memberships / (memberships.sum(axis=0) + 1e-9)
    means = points.T @ shares
    axes = np.linalg.qr(means[:, 1:] - means[:, :1])[0]
    noise = np.einsum("np,np->n", points, points) - ((points @ axes) ** 2).sum(axis=1)
    products = points @ means - shares * noise[:, None]
    return products[:, 1:] - products[:, :1]
