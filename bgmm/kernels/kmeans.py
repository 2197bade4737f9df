"""k-means for starting partitions, on the same tiles as the EM pass."""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total, where
from bgmm.kernels.special import minimum
from bgmm.kernels.tiles import TILE, accumulate, harden, new_scratch, place, score
from bgmm.support.arrays import Array


@helper
def _uniform(seed: int, draw: int) -> float:
    """Return draw number `draw` of a seed's SplitMix64 stream, so that no fit needs a generator."""
    bits = np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@helper
def _draw_row(weights: Array, order: Array, distances: Array, spread: bool, uniform: float) -> int:
    """Draw a row that is no centre yet: by squared distance if `spread`, otherwise evenly."""
    mass, chosen = 0.0, 0
    for row in range(len(weights)):
        mass += weights[row] * (distances[row] if spread else distances[row] > 0)
    mass *= uniform
    for row in order:
        chance = weights[row] * (distances[row] if spread else distances[row] > 0)
        if chance > 0:
            chosen, mass = row, mass - chance
            if mass < 0:
                break
    return chosen


@helper
def _nearer(strips: Array, strip: int, centre: int, width: int, distances: Array) -> Vector:
    """Return a strip's squared distances to the nearest centre, once row `centre` is one."""
    distance = splat(0.0)
    for j in range(width):
        delta = load(strips, place(strips, strip, j)) - strips[centre // LANES, j, centre % LANES]
        distance += delta * delta
    return minimum(distance, load(distances, strip * LANES))


@helper
def _seed(
    strips: Array,
    weights: Array,
    order: Array,
    seed: int,
    n_draws: int,
    distances: Array,
    sums: Array,
) -> None:
    """Choose rows as centres, and write them to `sums` as clusters of one row."""
    width = sums.shape[1]
    for row in range(len(distances)):
        distances[row] = np.inf
    for k in range(len(sums)):
        centre, least = 0, np.inf
        for draw in range(max(n_draws, 1) if k else 1):
            row = _draw_row(
                weights, order, distances, n_draws * k > 0, _uniform(seed, k + draw * len(sums))
            )
            left = splat(0.0)
            for strip in range(len(strips) if n_draws > 1 else 0):
                left += load(weights, strip * LANES) * _nearer(strips, strip, row, width, distances)
            if total(left) < least:
                centre, least = row, total(left)
        for j in range(width):
            sums[k, j] = strips[centre // LANES, j, centre % LANES]
        for strip in range(len(strips)):
            store(distances, strip * LANES, _nearer(strips, strip, centre, width, distances))


@helper
def _recentre(sums: Array, coefficients: Array) -> None:
    """Turn sums into scores that are highest for the nearest centre. An empty cluster stays put."""
    for k in range(len(sums)):
        if sums[k, 0] > 0:
            coefficients[k, 0], share = 0.0, 1 / sums[k, 0]
            for j in range(1, sums.shape[1]):
                coefficients[k, j] = sums[k, j] * share
                coefficients[k, 0] -= 0.5 * coefficients[k, j] ** 2
        for j in range(sums.shape[1]):
            sums[k, j] = 0.0


@kernel
def kmeans(
    values: Array,
    weights: Array,
    orders: Array,
    pairs: Array,
    samples: Array,
    weightings: Array,
    seeds: Array,
    n_draws: int,
    max_moves: int,
    n_clusters: int,
    labels: Array,
    merits: Array,
) -> None:
    """Seed centres, assign rows, and move the centres until no row changes cluster.

    `values`, `weights` and `samples` are as in `sweep`, but `weightings` picks the weights.
    `pairs` lists the ones and the leading columns to use, and `labels` (B, rows) gets the result.
    Draws meet the rows in the `orders` (data sets or 1, rows).
    Each centre is the best of `n_draws` rows drawn as in k-means++; with 0 it is any row.
    `merits` (B,) gets a constant less half the sum of squares.
    """
    sums, coefficients = np.empty((n_clusters, len(pairs))), np.empty((n_clusters, len(pairs)))
    scratch = new_scratch(n_clusters)
    for fit in range(len(seeds)):
        strips = values[min(samples[fit], len(values) - 1)]
        row_weights, row_labels = weights[min(weightings[fit], len(weights) - 1)], labels[fit]
        order = orders[min(samples[fit], len(orders) - 1)]
        _seed(strips, row_weights, order, seeds[fit], n_draws, row_labels, sums)
        for move in range(max_moves + 1):
            _recentre(sums, coefficients)
            moved = splat(0.0)
            for first in range(0, len(strips), TILE):
                tile = strips[first : first + TILE]
                score(tile, pairs, coefficients, scratch)
                for strip in range(len(tile)):
                    row = (first + strip) * LANES
                    weight = load(row_weights, row)
                    label = harden(scratch, strip, len(sums), weight)
                    moved += where(label == load(row_labels, row), splat(0.0), weight)
                    store(row_labels, row, label)
                accumulate(tile, pairs, 0, len(pairs), scratch, sums)
            if move and total(moved) == 0:
                break
        merits[fit] = 0.0
        for k in range(len(sums)):
            for j in range(len(pairs)):
                merits[fit] += sums[k, j] * coefficients[k, j]
