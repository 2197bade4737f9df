"""Partitions to start from: fresh ones from k-means, and splits and merges of other fits."""

import numpy as np

from bgmm.arrays import Array
from bgmm.kernels.sweep import FREE
from bgmm.search.points import seeds_for
from bgmm.search.views import Views

_SPLITS = 3
_MERGES = 2
_SPLIT_TRIES = 2
_GAP, _FEWEST_ROWS = 3.0, 8  # deviations: the two halves of one Gaussian are 2.7 apart
_MAX_TRIES, _TRIED_ROWS = 10, 2000  # restarts cost little on few rows, and matter most there


def fresh(
    views: Views, k: int, seed: int, count: int | None, weights: Array | None
) -> dict[str, Array]:
    """Return k-means partitions, going round the views; by default one of each."""
    kinds = [(f"{name} k-means", points, points.n_axes) for name, points in views.points.items()]
    if views.coordinates.shape[1] > k:
        kinds.insert(1, ("principal components", views.points["joint"], k - 1))
    if views.is_wide:
        kinds.append(("sparse principal components", views.sparse(k - 1), k - 1))
    partitions, tries = {}, int(np.clip(_TRIED_ROWS // len(views.weights), 1, _MAX_TRIES))
    for draw in range(count or max(len(kinds), 3)):
        lap, (name, points, n_axes) = draw // len(kinds), kinds[draw % len(kinds)]
        own, seeds = None if weights is None else points.weights * weights, seeds_for(seed, k, draw)
        (labels,) = points.partition(
            k, seeds, n_axes=n_axes, weights=own, tries=1 if lap else tries, greedy=True
        )
        partitions[f"{name} {lap + 1}" if lap else name] = labels
    return partitions


def whitened(views: Views, k: int, seed: int) -> dict[str, Array]:
    """Return a partition that correlation within the clusters does not lead astray."""
    return {"whitened k-means": views.whitened.partition(k, seeds_for(seed, k, 2000))[0]}


def with_shifts(views: Views, k: int, seed: int) -> dict[str, Array]:
    """Return a partition that sees the rows' shifts, since clusters may differ in them alone."""
    points, seeds = views.points["joint"], seeds_for(seed, k, 3000)
    return {"k-means with shifts": points.partition(k, seeds, tries=_SPLIT_TRIES, greedy=True)[0]}


def splits(views: Views, labels: Array, k: int, seed: int) -> dict[str, Array]:
    """Return partitions into k from one into k - 1, whose noise has the label k - 1."""
    noise_moved = np.where(labels == k - 1, k, labels)
    partitions = {
        f"split {rank + 1}": np.where(half, k - 1, noise_moved)
        for rank, (_, _, half) in enumerate(_halves(views, labels, k - 1, seed)[:_SPLITS])
    }
    if (labels == k - 1).sum() > 1:
        partitions["noise as a cluster"] = labels
    return partitions


def even_split(views: Views, labels: Array, k: int) -> dict[str, Array]:
    """Halve the largest of k - 1 clusters across its long axis: k-means may chip off only a row."""
    members = (labels == np.arange(k - 1)[:, None]) * views.weights
    rows = np.flatnonzero(members[members.sum(axis=1).argmax()])
    points = views.coordinates[rows] - views.coordinates[rows].mean(axis=0)
    along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
    halved = np.where(labels == k - 1, k, labels)
    halved[rows[along > np.median(along)]] = k - 1
    return {"even split": halved}


def spread_splits(views: Views, labels: Array, k: int) -> dict[str, Array]:
    """Part any of k - 1 clusters whose rows lie at two clearly different distances from its centre.

    k-means cannot see that. A mere range of distances is left alone: it is the arrays' quality.
    """
    partitions = {}
    for cluster in range(k - 1):
        rows = np.flatnonzero((labels == cluster) & (views.weights > 0))
        if (
            len(rows) >= 2 * _FEWEST_ROWS
            and (far := _beyond_a_gap(views.log_distances(rows))).any()
        ):
            parted = np.where(labels == k - 1, k, labels)
            parted[rows[far]] = k - 1
            partitions[f"split {cluster + 1} by spread"] = parted
    return partitions


def _beyond_a_gap(values: Array) -> Array:
    """Mark the values (n,) above their best cut, if it parts two clear groups."""
    ordered, below = np.sort(values - values.mean()), np.arange(1, len(values))
    explained = ordered.cumsum()[:-1] ** 2 / (below * below[::-1])
    cut = int(explained.argmax()) + 1
    low, high = ordered[:cut], ordered[cut:]
    clear = high.mean() - low.mean() > _GAP * max(low.std(), high.std())
    return (values - values.mean() > low[-1]) & (clear and min(cut, len(high)) >= _FEWEST_ROWS)


def merges(views: Views, labels: Array, k: int) -> dict[str, Array]:
    """Return partitions into k from one into k + 1, whose noise has the label k + 1."""
    pairs = _pairs(views, labels, k + 1)
    moves = {f"merge {rank + 1}": (gone, into) for rank, (_, into, gone) in enumerate(pairs)}
    moves["drop the smallest"] = (int(np.bincount(labels, minlength=k + 1)[: k + 1].argmin()), FREE)
    return {
        name: np.where(labels == gone, into, labels - (labels > gone))
        for name, (gone, into) in moves.items()
    }


def swaps(views: Views, labels: Array, k: int, seed: int) -> dict[str, Array]:
    """Return partitions into k that merge the closest two clusters to spend one elsewhere."""
    cost, into, gone = _pairs(views, labels, k)[0]
    merged, partitions = np.where(labels == gone, into, labels), {}
    gain, cluster, half = _halves(views, labels, k, seed)[0]
    if gain > cost and cluster not in (into, gone):
        partitions["merge and split"] = np.where(half, gone, merged)
    if (labels == k).sum() > 1:
        partitions["merge, and noise as a cluster"] = np.where(labels == k, gone, merged)
    return partitions


def _halves(views: Views, labels: Array, k: int, seed: int) -> list[tuple[float, int, Array]]:
    """Cut each cluster in two. Return the gain, the cluster and one half's rows, best first."""
    members = (labels == np.arange(k)[:, None]) * views.weights
    seeds = seeds_for(seed, k, 1000 + np.arange(k))
    halves = views.points["joint"].partition(2, seeds, weights=members, tries=_SPLIT_TRIES)
    gains = _ward(*_sums(views, halves == 0), *_sums(views, halves == 1))
    return [(gains[own], own, halves[own] == 1) for own in np.argsort(-gains, kind="stable")]


def _pairs(views: Views, labels: Array, k: int) -> list[tuple[float, int, int]]:
    """Return the cost of joining two clusters, and their numbers, for the closest few pairs."""
    sizes, means = _sums(views, labels == np.arange(k)[:, None])
    first, second = np.triu_indices(k, 1)
    costs = _ward(sizes[first], means[first], sizes[second], means[second])
    return [(costs[at], first[at], second[at]) for at in np.argsort(costs)[:_MERGES]]


def _sums(views: Views, members: Array) -> tuple[Array, Array]:
    """Return the sizes (G,) and mean coordinates (G, d) of groups marked in (G, n)."""
    weights = members * views.weights
    sizes = weights.sum(axis=1) + 1e-12
    return sizes, weights @ views.coordinates / sizes[:, None]


def _ward(size: Array, mean: Array, other_size: Array, other_mean: Array) -> Array:
    """Return what joining two groups adds to the sum of squares."""
    return size * other_size / (size + other_size) * ((mean - other_mean) ** 2).sum(axis=1)
