"""Partitions to start from: fresh ones from k-means, and splits and merges of other fits."""

import numpy as np

from bgmm.search.kmeans import seeds_for
from bgmm.search.search import Search, Starts
from bgmm.search.views import JOINT
from bgmm.support.arrays import Array, by_set, concatenate, take
from bgmm.support.pca import principal_scores

_MOVES = 2  # splits of the most promising clusters, or merges of the closest pairs
SPLIT_TRIES = 2
_MOST_FRESH_TRIES = 4
_FAR_ROWS = 8  # that are tried as the seed of a small cluster
MAX_TRIES, _TRIED_ROWS = 10, 1200  # restarts cost little on few rows, and matter most there


def distinct(k: int, starts: Starts) -> Starts:
    """Keep the first of the partitions that differ only in how their clusters are numbered."""
    names = np.empty((len(starts.sample), k + 2), np.int32)
    names[:, :k], names[:, k:] = _members(starts.state, k).argmax(axis=2), (-1, -2)
    canonical = names[np.arange(len(names))[:, None], np.maximum(starts.state, -1)]
    keys = zip(starts.sample.tolist(), map(bytes, canonical), strict=True)
    kept = {key: at for at, key in reversed(list(enumerate(keys)))}
    return starts if len(kept) == len(names) else take(starts, np.sort(list(kept.values())))


def fresh(search: Search, k: int, sets: Array, inliers: Array | float = 1.0) -> Starts:
    """Return a k-means partition of each view of each data set, or of some of its rows."""
    problem, n_rows = search.problem, search.problem.table.n_rows
    if k == 1:
        return Starts.named("all rows", sets, np.zeros((len(sets), n_rows), np.int16))
    views, tries = search.views, problem.tries or tries_for(n_rows)

    def partition(numbered: tuple[int, str]) -> Starts:
        draw, view = numbered
        labels = views.kmeans(
            view, k, seeds_for(problem.seeds[sets], k, draw), sets, tries, inliers
        )
        return Starts.named(f"{view} k-means", sets, labels)

    return concatenate(views.workers.map(partition, list(enumerate(views.named))))


def tries_for(n_rows: int) -> int:
    """Return how often k-means is tried on so many rows."""
    return min(max(_TRIED_ROWS // n_rows, 1), _MOST_FRESH_TRIES)


def further(search: Search, k: int, sets: Array, draw: int) -> Starts:
    """Return one more k-means partition of each data set, going round the views."""
    names, seeds = list(search.views.named), seeds_for(search.problem.seeds[sets], k, 100 + draw)
    view = names[draw % len(names)]
    labels = search.views.kmeans(view, k, seeds, sets, 1, 1.0)
    return Starts.named(f"{view} k-means {draw + 1}", sets, labels)


def splits(search: Search, k: int, sets: Array, labels: Array, tries: int = SPLIT_TRIES) -> Starts:
    """Split partitions (S, n) into k - 1: at a cluster, the best first, or at the noise."""
    halves, means = _halves(search, k, sets, _members(labels, k - 1), tries), search.views.means
    gains = _ward(*means(sets, halves == 0), *means(sets, halves == 1))
    noise_moved, each, parts = np.where(labels == k - 1, k, labels), np.arange(len(sets)), []
    for rank, clusters in enumerate(np.argsort(-gains, axis=1, kind="stable").T[:_MOVES], 1):
        divided = np.where(halves[each, clusters] == 1, k - 1, noise_moved)
        parts.append(Starts.named(f"split {rank}", sets, divided))
    has_noise = (labels == k - 1).sum(axis=1) > 1
    parts.append(Starts.named("noise as a cluster", sets[has_noise], labels[has_noise]))
    return concatenate(parts)


def outliers(search: Search, k: int, sets: Array, labels: Array) -> Starts:
    """Return partitions into k from those (S, n) into k - 1, by gathering rows round a far one.

    k-means would rather halve a large cluster than set a few distant rows apart.
    """
    views, each, is_noise = search.views, np.arange(len(sets))[:, None], labels == k - 1
    points, weights = by_set(views.coordinates, sets), by_set(views.weights, sets) * ~is_noise
    residuals = points - views.means(sets, _members(labels, k))[1][each, labels]
    squares = np.square(residuals, out=residuals)
    precisions = 1 / (weights[:, None] @ squares + 1e-300)
    distances = (squares @ precisions.mT)[..., 0] * (weights > 0)
    seeds = points[each, np.argsort(distances, axis=1)[:, -_FAR_ROWS:]]
    gains = (2 * seeds * precisions) @ points.mT - seeds**2 @ precisions.mT
    gains += distances[:, None] - precisions @ np.square(points, out=squares).mT
    # Without its own row, or a lone outlier would be the best seed.
    savings = gains.clip(0) * weights[:, None]
    joins = gains[each[:, 0], (savings.sum(axis=2) - savings.max(axis=2)).argmax(axis=1)] > 0
    found = np.where(is_noise, k, np.where(joins, k - 1, labels))
    is_enough = (joins * weights).sum(axis=1) >= search.problem.options.min_cluster_size
    return Starts.named("far rows", sets[is_enough], found[is_enough])


def merges(search: Search, k: int, sets: Array, labels: Array) -> Starts:
    """Return partitions into k from those (S, n) into k + 1, by joining the closest pairs."""
    sizes, means = search.views.means(sets, _members(labels, k + 1))
    first, second = np.triu_indices(k + 1, 1)
    costs = _ward(sizes[:, first], means[:, first], sizes[:, second], means[:, second])
    ranked = enumerate(np.argsort(costs, axis=1, kind="stable").T[:_MOVES], 1)
    return concatenate(
        [merged(f"merge {rank}", sets, labels, first[at], second[at]) for rank, at in ranked]
    )


def merged(name: str, sets: Array, labels: Array, lower: Array, higher: Array) -> Starts:
    """Join one pair of clusters (S,) in each partition (S, n)."""
    joined = np.where(
        labels == higher[:, None], lower[:, None], labels - (labels > higher[:, None])
    )
    return Starts.named(name, sets, joined)


def even(search: Search, k: int, sets: Array) -> Starts:
    """Cut the rows into k clusters of one size, each time across the long axis: k-means may not."""

    def cut(points: Array, count: int) -> Array:
        labels, lower = np.zeros(len(points), np.int16), count // 2
        if lower and len(points) > 1:
            order = np.argsort(principal_scores(points, 1)[:, 0], kind="stable")
            first, second = np.split(order, [round(len(points) * lower / count)])
            labels[first] = cut(points[first], lower)
            labels[second] = lower + cut(points[second], count - lower)
        return labels

    return Starts.named(
        "even split",
        sets,
        np.array([cut(points, k) for points in by_set(search.views.coordinates, sets)]),
    )


def _members(labels: Array, k: int) -> Array:
    return labels[:, None] == np.arange(k, dtype=labels.dtype)[:, None]


def _halves(search: Search, k: int, sets: Array, members: Array, tries: int) -> Array:
    """Cut each of the k - 1 clusters that are marked in (S, k - 1, n) in two, labelled 0 and 1."""
    views, each_set, flat = search.views, sets.repeat(k - 1), members.reshape(-1, members.shape[2])
    seeds = seeds_for(search.problem.seeds[each_set], k, 1000 + np.arange(len(flat)) % (k - 1))
    parts = views.workers.map(
        lambda at: views.kmeans(JOINT, 2, seeds[at], each_set[at], tries, flat[at]),
        views.workers.shares(len(flat)),
    )
    return np.vstack(parts).reshape(members.shape)


def _ward(size: Array, mean: Array, other_size: Array, other_mean: Array) -> Array:
    """Return what joining two groups adds to the sum of squares."""
    return size * other_size / (size + other_size) * ((mean - other_mean) ** 2).sum(axis=-1)
