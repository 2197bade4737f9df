"""The rows that diagnostics look at, and their clusters' means. A very large table gives some."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.data.dataset import Dataset
from bgmm.data.table import Table, weights_of_filled
from bgmm.em.chunk import Chunk
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array, slabs

MAX_ROWS = 20_000
_QUICK_CELLS, _ENOUGH_ROWS = 2**22, 2000  # a wide table gives fewer rows,
_MAX_CELLS, _FEWEST_ROWS = 2**26, 300  # and a very wide one fewer still, to spare memory

_FEWEST_CELLS = 1e-3  # expected in a cluster, for its mean to be defined


class Features(NamedTuple):
    """A block as numbers whose means describe a cluster: its columns, or their levels."""

    values: Array  # (n, m)
    names: Array  # (m,)
    columns: Array  # (m,): the position of the column that each comes from
    means: ClusterMeans

    @property
    def is_level(self) -> Array:
        """Mark the features (m,) that share their column with others."""
        return np.bincount(self.columns)[self.columns] > 1

    def best_of_each_column(self) -> Array:
        """Return the position (p,) of each column's feature that differs most between clusters."""
        order = np.lexsort((-self.means.effect_sizes, self.columns))
        return order[np.unique(self.columns[order], return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in memory that have data and weight, and the model that was fitted to their table.

    Attributes
    ----------
    model : Mixture
    blocks : dict of ndarray of shape (n, p)
        The modelled columns.
    weights, positions : ndarray of shape (n,)
        Each row's weight, and its place in the table.
    known : ndarray of shape (n,) or None
        Known clusters, as in `Chunk`.
    is_partial : bool
        Whether the rows are a subsample.
    """

    model: Mixture
    blocks: dict[str, Array]
    weights: Array
    positions: Array
    known: Array | None
    is_partial: bool

    @property
    def chunk(self) -> Chunk:
        """The rows as the numerical core reads them."""
        return Chunk(self.blocks, self.weights, self.known)

    @functools.cached_property
    def scored(self) -> Chunk:
        """The same, with any factor scores."""
        return self.model.projected(self.chunk)

    @functools.cached_property
    def responsibilities(self) -> Array:
        """Shape (n, K), or (n, K + 1) with the noise last."""
        return self.model.posterior(self.scored)[:, :-1]

    @functools.cached_property
    def codes(self) -> Array:
        """Each row's likeliest cluster (n,) by position; K is the noise."""
        return self.responsibilities.argmax(axis=1)

    @property
    def memberships(self) -> Array:
        """The weight (n, K) that each row gives to each cluster."""
        return self.responsibilities[:, : self.model.n_components] * self.weights[:, None]

    @functools.cached_property
    def features(self) -> dict[str, Features]:
        """Each block's features, with their means in the clusters."""
        features = {}
        for name, cells in self.blocks.items():
            found = self.model.families[name].features(cells, feature_names(self.model, name))
            features[name] = Features(*found, ClusterMeans.of(found[0], self.memberships))
        return features

    def describe(self) -> str:
        """Say which rows these are."""
        rows = f"{len(self.positions):,} rows"
        return f"a random subsample of {rows}" if self.is_partial else f"all {rows} with data"


def draw_sample(model: Mixture, dataset: Dataset, seed: int) -> Sample:
    """Gather a fit's rows. With the fit's seed, all diagnostics see the same ones."""
    table = dataset.table
    positions, is_partial = choose_rows(table, seed)
    kept = {name: model.schemas[name].kept for name in model.parameters}
    whole = table.gather(positions)._replace(kept=kept)
    chunk = Chunk({name: whole.cells(name) for name in kept}, whole.weights, whole.known)
    weights = weights_of_filled(chunk)
    if not weights.all():
        rows = np.flatnonzero(weights)
        chunk, weights, positions = chunk.take(rows), weights[rows], positions[rows]
    return Sample(model, chunk.blocks, weights, positions, chunk.known, is_partial)


def choose_rows(table: Table, seed: int) -> tuple[Array, bool]:
    """Return the positions of some rows that have weight, and whether others are left."""
    width = sum(table.widths.values())
    size = max(_QUICK_CELLS // width, min(_ENOUGH_ROWS, _MAX_CELLS // width), _FEWEST_ROWS)
    size = min(size, MAX_ROWS)
    counted = None if table.weights is None else np.flatnonzero(table.weights)
    available = table.n_rows if counted is None else len(counted)
    chosen = np.sort(np.random.default_rng(seed).choice(available, min(size, available), False))
    return chosen if counted is None else counted[chosen], available > size


def feature_names(model: Mixture, block: str) -> Array:
    """Return the names (p,) of a block's modelled columns, as objects of their own types."""
    return pd.Index(model.columns[block]).to_flat_index().to_numpy(dtype=object)


def cluster_names(model: Mixture) -> Array:
    """Return the clusters' names (K,), without the noise."""
    return model.component_names.to_numpy()[: model.n_components]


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
