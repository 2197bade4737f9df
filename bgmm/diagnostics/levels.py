"""Coarser and finer clusterings that nest: the fitted clusters merged, and split."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import Result, Sample
from bgmm.diagnostics.separation import Embedding
from bgmm.em.chunk import Chunk
from bgmm.model import answers
from bgmm.model.density import NOISE
from bgmm.search.kmeans import Points, seeds_for
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array
from bgmm.support.pca import principal_scores
from bgmm.support.workers import SERIAL, Workers

_TRIES = 10  # of 2-means
_AXES = 10  # of a cluster's own principal axes, on which it is split


class Split(NamedTuple):
    """A plane through one leaf. The rows beyond it become a new leaf."""

    leaf: int
    normal: Array  # (d,)
    offset: float
    gain: float  # the fall in the sum of squares

    def moves(self, points: Array, leaves: Array) -> Array:
        """Mark the rows (n,) that leave."""
        return (leaves == self.leaf) & (points @ self.normal > self.offset)


@dataclass(frozen=True, eq=False)
class Levels:
    """A tree whose leaves are the clusters of the finest level.

    Attributes
    ----------
    splits : list of Split
        The i-th makes leaf K + i.
    groups : ndarray of shape (L, L)
        Row k - 1 holds each leaf's cluster, by position, at the level of k clusters.
    weights : ndarray of shape (L,)
        Each leaf's share of the sample.
    """

    embedding: Embedding
    splits: list[Split]
    groups: Array
    weights: Array

    def leaves(self, chunk: Chunk) -> Array:
        """Return each row's leaf (n,), or -1 for noise."""
        model = self.embedding.model
        scored = model.projected(chunk)
        points, leaves = self.embedding(scored), model.posterior(scored)[:, :-1].argmax(axis=1)
        leaves[leaves == model.n_components] = NOISE
        for new, split in enumerate(self.splits, model.n_components):
            leaves[split.moves(points, leaves)] = new
        return leaves

    def labels(self, k: int, leaves: Array) -> Array:
        """Return the labels (n,) at the level of k clusters."""
        return np.append(self.groups[k - 1], NOISE)[leaves]


def levels(result: Result) -> Levels:
    """Return the tree from one cluster to the largest K that was searched."""
    if "levels" not in result.computed:
        with Workers(1):
            largest = int(result.criteria.n_components.max())
            result.computed["levels"] = _grow(result.diagnostic_rows, largest)
    return result.computed["levels"]


def labels_at(result: Result, k: int) -> Any:
    """See `FitResult.labels_at`."""
    if whole_number("k", k, 1) == result.n_components:
        return result.labels
    tree, dataset = levels(result), result.dataset
    if k > len(tree.groups):
        raise ValueError(
            f"k can be at most {len(tree.groups)}, the largest K that was searched and that the "
            f"rows allow; fit with n_components={k} for more"
        )
    table = dataset.table.restricted(result.model.kept, False)
    if table.is_lazy:
        from bgmm.model.lazy import evaluate_lazily  # which imports Dask

        ids = dataset.index if dataset.ids is None else dataset.ids
        rows = dataclasses.replace(dataset, table=table, ids=ids)
        on_piece = functools.partial(_label_piece, tree, k)
        return evaluate_lazily(on_piece, pd.RangeIndex(k), rows, answers.LABELS)
    if "leaves" not in result.computed:
        result.computed["leaves"] = np.concatenate(table.map(tree.leaves, SERIAL))
    return pd.Series(tree.labels(k, result.computed["leaves"]), result.labels.index, name="cluster")


def _label_piece(
    tree: Levels, k: int, answer: answers.Answer, chunk: Chunk, ids: pd.Index
) -> pd.Series:
    return pd.Series(tree.labels(k, tree.leaves(chunk)), ids, name=answer.name)


def _grow(sample: Sample, largest: int) -> Levels:
    embedding, k = Embedding.of(sample), sample.model.n_components
    points, leaves = embedding(sample.scored), np.where(sample.codes < k, sample.codes, NOISE)
    splits = _split_successively(points, sample.weights, leaves, k, largest)
    weights = np.bincount(leaves + 1, sample.weights, 1 + k + len(splits))[1:]
    finer = [np.arange(len(weights))]
    for new, split in reversed(list(enumerate(splits, k))):
        finer.insert(0, np.where(finer[0] == new, split.leaf, finer[0]))
    coarser = [merged[finer[0]] for merged in _merge_successively(points, sample.memberships)]
    groups = np.array([_by_falling_weight(level, weights) for level in (*coarser, *finer)])
    groups[k - 1] = finer[0]
    return Levels(embedding, splits, groups, weights / sample.weights.sum())


def _split_successively(
    points: Array, weights: Array, leaves: Array, k: int, largest: int
) -> list[Split]:
    """Split whichever leaf gains most, again and again. `leaves` (n,) is updated."""
    splits, offers = list[Split](), dict[int, Split]()
    for new in range(k, largest):
        for leaf in (leaf for leaf in range(new) if leaf not in offers):
            offers[leaf] = _bisect(leaf, points[leaves == leaf], weights[leaves == leaf])
        best = max(offers.values(), key=lambda split: split.gain)
        if not best.gain:
            break
        splits.append(offers.pop(best.leaf))
        leaves[best.moves(points, leaves)] = new
    return splits


def _bisect(leaf: int, points: Array, weights: Array) -> Split:
    """Cut some rows in two by 2-means. The gain is 0 if they are all alike."""
    if not len(points) or np.ptp(points, axis=0).max() < 1e-9:
        return Split(leaf, np.empty(0), 0.0, 0.0)
    axes = principal_scores(points, min(_AXES, points.shape[1]), weights, rough=True)
    sides = Points([axes], weights).partition(2, seeds_for(0, 2), tries=_TRIES, greedy=True)[0]
    members = (sides == np.arange(2)[:, None]) * weights
    sizes = members.sum(axis=1)
    first, second = members @ points / sizes[:, None]
    normal = second - first
    gain = normal @ normal * sizes.prod() / sizes.sum()
    return Split(leaf, normal, normal @ (first + second) / 2, gain)


def _merge_successively(points: Array, memberships: Array) -> list[Array]:
    """Merge the closest pair, by Ward's distance. Return the groups (K,) for 1 to K - 1."""
    sizes, sums = memberships.sum(axis=0) + 1e-9, memberships.T @ points
    groups, found = np.arange(len(sizes)), list[Array]()
    while len(alive := np.unique(groups)) > 1:
        members = groups == alive[:, None]
        weights = members @ sizes
        means = members @ sums / weights[:, None]
        products, (first, second) = means @ means.T, np.triu_indices(len(alive), 1)
        squares = products[first, first] + products[second, second] - 2 * products[first, second]
        closest = (squares / (1 / weights[first] + 1 / weights[second])).argmin()
        groups = np.where(groups == alive[second[closest]], alive[first[closest]], groups)
        found.insert(0, groups)
    return found


def _by_falling_weight(groups: Array, weights: Array) -> Array:
    codes = np.unique(groups, return_inverse=True)[1]
    return np.argsort(np.argsort(-np.bincount(codes, weights), kind="stable"))[codes]
