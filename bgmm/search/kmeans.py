"""Rows as points on standardised axes, and k-means partitions of them."""

from collections.abc import Iterator, Mapping

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.passes import in_strips, pad
from bgmm.families.protocol import BlockFamily
from bgmm.kernels.kmeans import kmeans
from bgmm.kernels.sweep import UNKNOWN
from bgmm.support.arrays import Array
from bgmm.support.pca import standardised

MAX_MOVES = 30  # of the centres in one k-means
_STRIDE = np.uint64(0xE7037ED1A0B428DB)  # between the seeds of tries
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
    """Coordinates packed for k-means.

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
        self.weights, self.n_axes = weights, sum(part.shape[-1] for part in parts)
        n_sets = max(len(part) if part.ndim == 3 else 1 for part in parts)
        self._values = in_strips(
            lambda rows: (part[..., rows, :] for part in parts),
            n_sets,
            weights.shape[-1],
            1 + self.n_axes,
        )

    def partition(
        self,
        n_clusters: int,
        seeds: Array,
        samples: Array | None = None,
        random: bool = False,
        n_axes: int | None = None,
        weights: Array | None = None,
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
        weights : ndarray of shape (n,) or (B, n), optional
            In place of the rows' own.
        tries : int
            Each partition is the tightest of this many.
        greedy : bool
            Take each k-means++ centre as the best of a few draws.
        """
        samples = np.arange(len(seeds)) if samples is None else samples
        weightings = samples if weights is None else np.arange(len(seeds))
        weights = np.atleast_2d(self.weights if weights is None else weights)
        columns = np.arange(1 + min(self.n_axes, n_axes or self.n_axes), dtype=np.uint32)
        pairs, padded = np.column_stack([0 * columns, columns]), pad(weights)
        streams = (seeds[:, None] + np.arange(tries, dtype=np.uint64) * _STRIDE).ravel()
        labels, merits = np.empty((len(streams), padded.shape[1])), np.empty(len(streams))
        n_draws = 2 + int(np.log(n_clusters)) if greedy else 1
        draws_and_moves = (0, 0) if random else (n_draws, MAX_MOVES)
        starts = samples.repeat(tries), weightings.repeat(tries), streams
        rows = self._values, padded, self._orders, pairs
        kmeans(*rows, *starts, *draws_and_moves, n_clusters, labels, merits)
        if tries > 1:
            labels = labels[tries * np.arange(len(seeds)) + _first_best(merits.reshape(-1, tries))]
        found = labels[:, : weights.shape[1]].astype(np.int16)
        if weights.all():
            return found
        return np.where(weights[np.minimum(weightings, len(weights) - 1)] > 0, found, UNKNOWN)


def _first_best(merits: Array) -> Array:
    """Return each row's first best try. Rounding must not choose between two that are the same.

    They may number their clusters differently, and later seeds depend on those numbers.
    """
    best = merits.max(axis=1, keepdims=True)
    return (merits >= best - 1e-9 * np.abs(best)).argmax(axis=1)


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
