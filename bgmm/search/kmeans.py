"""Rows as points on standardised axes, and k-means partitions of them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.kernels.kmeans import kmeans
from bgmm.kernels.sweep import UNKNOWN
from bgmm.support.arrays import Array, by_set
from bgmm.support.pca import standardised

MAX_MOVES = 30  # of the centres in one k-means
_MANY_CELLS = 2**21  # from which a wide table is worth reducing to its axes
_FEW_ROWS = 1000  # up to which decomposing a matrix of rows x rows takes no time to speak of


def weights_with(chunk: Chunk, names: list[str]) -> Array:
    """Return row weights (n,) or (data sets, n), with 0 where all these blocks are absent."""
    absent = (np.isnan(chunk.blocks[name]).all(axis=-1) for name in names)
    lacking = np.logical_and.reduce(np.broadcast_arrays(*absent))
    return np.where(lacking, 0.0, 1.0 if chunk.weights is None else chunk.weights)


def seeds_for(seeds: Array | int, n_clusters: int, draws: Array | int = 0) -> Array:
    """Derive a seed (B,) for each start from the fit's seed, K and the start's number."""
    mixed = np.atleast_1d(np.asarray(seeds, np.uint64)) * np.uint64(0xD1342543DE82EF95)
    salt = np.atleast_1d(np.asarray(draws, np.uint64)) * np.uint64(4096) + np.uint64(n_clusters)
    return mixed + salt * np.uint64(0xA0761D6478BD642F)


class Points:
    """Coordinates for k-means.

    Parameters
    ----------
    parts : list of ndarray of shape (n, d_i) or (data sets, n, d_i)
    weights : ndarray of shape (n,) or (data sets, n)
        Rows of weight 0 take no part and get no label.
    orders : ndarray of shape (data sets or 1, n), optional
        In which random draws meet the rows.
    """

    def __init__(self, parts: list[Array], weights: Array, orders: Array | None = None) -> None:
        self._orders = np.arange(weights.shape[-1])[None] if orders is None else orders
        self.weights, self._points = np.atleast_2d(weights), side_by_side(parts)
        # Data sets of a low rank are padded with zeros, which need no arithmetic.
        is_used, axes = self._points.any(axis=1), np.arange(1 + self._points.shape[2])
        self._widths = (is_used * axes[1:]).max(axis=1, initial=0)
        self._pairs = np.column_stack([0 * axes, axes]).astype(np.uint32)

    def partition(
        self,
        n_clusters: int,
        seeds: Array,
        samples: Array | None = None,
        random: bool = False,
        n_axes: int | None = None,
        members: Array | float = 1.0,
        tries: int = 1,
        greedy: bool = False,
    ) -> Array:
        """Return labels (B, n), one partition for each seed.

        Parameters
        ----------
        n_clusters : int
        seeds : ndarray of uint64, shape (B,)
        samples : ndarray of shape (B,), optional
            The data set of each partition; by default the seed's own position.
        random : bool
            Take random rows as centres and stop, in place of k-means++ and Lloyd's moves.
        n_axes : int, optional
            Use only the leading axes.
        members : ndarray of bool, shape (B, n), optional
            The only rows that take part.
        tries : int
            Each partition is the tightest of this many.
        greedy : bool
            Take each k-means++ centre as the best of a few draws.
        """
        samples = np.arange(len(seeds)) if samples is None else samples
        weights = by_set(self.weights, samples) * members
        widths = np.minimum(self._widths, n_axes) if n_axes else self._widths
        n_draws = 2 + int(math.log(n_clusters)) if greedy else 1
        effort = (tries, 0, 0) if random else (tries, n_draws, MAX_MOVES)
        labels, rows = np.full(weights.shape, UNKNOWN, np.int16), (widths, self._orders, weights)
        kmeans(self._points, *rows, self._pairs, samples, seeds, effort, n_clusters, labels)
        return labels


def side_by_side(parts: list[Array]) -> Array:
    """Join points (n, d_i) or (data sets, n, d_i) into one stack of doubles."""
    shape = max(len(part) if part.ndim == 3 else 1 for part in parts), parts[0].shape[-2]
    every = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts]
    return np.concatenate(every, axis=2, out=np.empty((*shape, sum(p.shape[2] for p in every))))


def standard_coordinates(
    chunk: Chunk, families: Mapping[str, BlockFamily], raw: bool
) -> list[Array]:
    """Return parts (..., n, d) in which rows lie as far apart as on their standardised columns.

    Unless `raw`, proportions count as logits. A wide table's n rows need only n axes.
    """
    slabs, n_rows = _slabs(chunk, families, raw), chunk.n_rows
    width = sum(chunk.blocks[name].shape[-1] for name in families)
    stacked = any(chunk.blocks[name].ndim == 3 for name in families)
    if stacked or n_rows > _FEW_ROWS or width < max(2 * n_rows, _MANY_CELLS / n_rows):
        return list(slabs)
    variances, axes = np.linalg.eigh(sum(slab @ slab.T for slab in slabs))
    return [axes * np.sqrt(np.maximum(variances, 0))]


def _slabs(chunk: Chunk, families: Mapping[str, BlockFamily], raw: bool) -> Iterator[Array]:
    for name, family in families.items():
        if family.has_coordinates:
            yield family.unbounded(chunk.cells(name))
            continue
        for _, cells in chunk.column_slabs(name):
            yield standardised(cells if raw else family.unbounded(cells))


def align_labels(labels: Array, known: Array | None, n_clusters: int) -> Array:
    """Renumber a partition (n,) to agree best with the known clusters, and impose those."""
    if known is None:
        return labels
    from scipy.optimize import linear_sum_assignment

    inside = (labels >= 0) & (labels < n_clusters)
    both = inside & (known >= 0)
    agreement = np.zeros((n_clusters, n_clusters))
    np.add.at(agreement, (labels[both], known[both]), 1)
    numbers = linear_sum_assignment(agreement, maximize=True)[1]
    renumbered = np.where(inside, numbers[np.where(inside, labels, 0)], labels)
    return np.where(known >= 0, known, renumbered)
