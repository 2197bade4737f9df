"""Rows as points on standardised axes, and k-means partitions of them."""

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.passes import in_strips, pad
from bgmm.kernels.kmeans import kmeans
from bgmm.kernels.sweep import UNKNOWN
from bgmm.support.arrays import Array

MAX_MOVES = 30  # of the centres in one k-means
_STRIDE = np.uint64(0xE7037ED1A0B428DB)  # between the seeds of tries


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
    """

    def __init__(self, parts: list[Array], weights: Array) -> None:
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
        kmeans(self._values, padded, pairs, *starts, *draws_and_moves, n_clusters, labels, merits)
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
