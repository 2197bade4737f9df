"""Partitions to start from: fresh ones from k-means, and splits and merges of other fits.

In a partition into K clusters, the label K is the noise and a negative label leaves a row out.
"""

from typing import NamedTuple

import numpy as np

from bgmm.starts.points import seeds_for
from bgmm.starts.views import JOINT, Views
from bgmm.support.arrays import Array, concatenate, take

_SPLITS, _MERGES = 3, 2
_SPLIT_TRIES = 2
_MAX_TRIES, _TRIED_ROWS = 10, 2000  # restarts cost little on few rows, and matter most there


class Partitions(NamedTuple):
    """B partitions, each of one of a problem's data sets."""

    sample: Array  # (B,)
    name: Array  # (B,), for the table of starts
    labels: Array  # (B, n)

    @classmethod
    def named(cls, name: str, sets: Array, labels: Array) -> Partitions:
        """Give partitions one name."""
        return cls(sets, np.full(len(sets), name, object), labels)

    def distinct(self, k: int) -> Partitions:
        """Keep the first of those that differ only in how their clusters are numbered."""
        first_rows = (self.labels[:, None] == np.arange(k)[:, None]).argmax(axis=2)
        names = np.column_stack([first_rows, np.tile([-1, -2], (len(first_rows), 1))])
        canonical = np.take_along_axis(names, self.labels.clip(-1, k).astype(int), axis=1)
        kept: dict[tuple[int, bytes], int] = {}
        for at, (sample, labels) in enumerate(zip(self.sample.tolist(), canonical, strict=True)):
            kept.setdefault((sample, labels.tobytes()), at)
        return take(self, list(kept.values()))


def fresh(views: Views, k: int, sets: Array, seed: int, inliers: Array | None = None) -> Partitions:
    """Return a k-means partition of each view of each data set."""
    if k == 1:
        return Partitions.named(
            "all rows", sets, np.zeros((len(sets), len(views.weights)), np.int16)
        )
    tries = int(np.clip(_TRIED_ROWS // views.coordinates[..., 0].size, 1, _MAX_TRIES))

    def partition(numbered: tuple[int, str]) -> Partitions:
        draw, view = numbered
        labels = views.kmeans(
            view, k, seeds_for(seed, k, draw).repeat(len(sets)), sets, tries, inliers
        )
        return Partitions.named(f"{view} k-means", sets, labels)

    return concatenate(views.workers.map(partition, list(enumerate(views.named))))


def seeded(views: Views, k: int, sets: Array, seed: int, draw: int) -> Partitions:
    """Return one more k-means partition of each data set, going round the views."""
    view, seeds = list(views.named)[draw % len(views.named)], seeds_for(seed, k, 100 + draw)
    labels = views.kmeans(view, k, seeds.repeat(len(sets)), sets, 1)
    return Partitions.named(f"{view} k-means {draw + 1}", sets, labels)


def splits(views: Views, k: int, sets: Array, seed: int, labels: Array) -> Partitions:
    """Return partitions into k from those (S, n) into k - 1: of a cluster, or of the noise."""
    halves = _halves(views, k, sets, seed, labels[:, None] == np.arange(k - 1)[:, None])
    gains = _ward(*_means(views, sets, halves == 0), *_means(views, sets, halves == 1))
    noise_moved, each, parts = np.where(labels == k - 1, k, labels), np.arange(len(sets)), []
    for rank, clusters in enumerate(np.argsort(-gains, axis=1, kind="stable").T[:_SPLITS], 1):
        divided = np.where(halves[each, clusters] == 1, k - 1, noise_moved)
        parts.append(Partitions.named(f"split {rank}", sets, divided))
    has_noise = (labels == k - 1).sum(axis=1) > 1
    return concatenate(
        [*parts, Partitions.named("noise as a cluster", sets[has_noise], labels[has_noise])]
    )


def merges(views: Views, k: int, sets: Array, labels: Array) -> Partitions:
    """Return partitions into k from those (S, n) into k + 1, by joining the closest pairs."""
    sizes, means = _means(views, sets, labels[:, None] == np.arange(k + 1)[:, None])
    first, second = np.triu_indices(k + 1, 1)
    costs = _ward(sizes[:, first], means[:, first], sizes[:, second], means[:, second])
    ranked = enumerate(np.argsort(costs, axis=1, kind="stable").T[:_MERGES], 1)
    return concatenate(
        [merged(f"merge {rank}", sets, labels, first[at], second[at]) for rank, at in ranked]
    )


def merged(name: str, sets: Array, labels: Array, lower: Array, higher: Array) -> Partitions:
    """Join one pair of clusters (S,) in each partition (S, n)."""
    joined = np.where(
        labels == higher[:, None], lower[:, None], labels - (labels > higher[:, None])
    )
    return Partitions.named(name, sets, joined)


def even(views: Views, k: int, sets: Array) -> Partitions:
    """Cut the rows into k clusters of one size, each time across the long axis: k-means may not."""

    def cut(points: Array, count: int) -> Array:
        labels, lower = np.zeros(len(points), np.int16), count // 2
        if lower and len(points) > 1:
            centred = points - points.mean(axis=0)
            long_axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
            order = np.argsort(centred @ long_axis, kind="stable")
            first, second = np.split(order, [round(len(points) * lower / count)])
            labels[first] = cut(points[first], lower)
            labels[second] = lower + cut(points[second], count - lower)
        return labels

    return Partitions.named(
        "even split", sets, np.array([cut(points, k) for points in views.coordinates[sets]])
    )


def _halves(views: Views, k: int, sets: Array, seed: int, members: Array) -> Array:
    """Cut each of the k - 1 clusters that are marked in (S, k - 1, n) in two, labelled 0 and 1."""
    seeds = np.tile(seeds_for(seed, k, 1000 + np.arange(k - 1)), len(sets))
    each_set, flat = sets.repeat(k - 1), members.reshape(-1, members.shape[2])
    parts = views.workers.map(
        lambda at: views.kmeans(JOINT, 2, seeds[at], each_set[at], _SPLIT_TRIES, flat[at]),
        views.workers.shares(len(flat)),
    )
    return np.vstack(parts).reshape(members.shape)


def _means(views: Views, sets: Array, members: Array) -> tuple[Array, Array]:
    """Return the sizes (S, G) and mean coordinates (S, G, d) of groups marked in (S, G, n)."""
    weights = members * views.weights
    sizes = weights.sum(axis=2) + 1e-12
    return sizes, weights @ views.coordinates[sets] / sizes[..., None]


def _ward(size: Array, mean: Array, other_size: Array, other_mean: Array) -> Array:
    """Return what joining two groups adds to the sum of squares."""
    return size * other_size / (size + other_size) * ((mean - other_mean) ** 2).sum(axis=-1)
