"""k-means for starting partitions, on the same tiles as the EM pass."""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total, where
from bgmm.kernels.special import minimum
from bgmm.kernels.tiles import TILE, accumulate, harden, new_scratch, place, score
from bgmm.support.arrays import Array

_STRIDE = np.uint64(0xE7037ED1A0B428DB)  # between the seeds of tries
_WEIGHTS, _DISTANCES, _CHANCES, _LABELS, _FIELDS = range(5)  # what is kept for each row


@helper
def _uniform(seed: int, draw: int) -> float:
    """Return draw number `draw` of a seed's SplitMix64 stream, so that no fit needs a generator."""
    bits = np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@helper
def _gather(
    points: Array, width: int, weights: Array, order: Array, strips: Array, own: Array
) -> int:
    """Put the rows that have weight in strips, in an order, after a column of ones; count them.

    `own` gets their weights. Rows of weight 0 fill the last strip.
    """
    count = 0
    for row in order:
        if weights[row] > 0:
            own[count], strips[count // LANES, 0, count % LANES] = weights[row], 1.0
            for j in range(width - 1):
                strips[count // LANES, np.uint64(j + 1), count % LANES] = points[row, j]
            count += 1
    for at in range(count, -(-count // LANES) * LANES):
        own[at] = 0.0
        for j in range(width):
            strips[at // LANES, j, at % LANES] = 0.0
    return count


@helper
def _draw_row(chances: Array, uniform: float) -> int:
    """Draw a row in proportion to its chance."""
    masses, chosen = splat(0.0), 0
    for at in range(0, len(chances), LANES):
        masses += load(chances, at)
    mass = total(masses) * uniform
    for row in range(len(chances)):
        if chances[row] > 0:
            chosen, mass = row, mass - chances[row]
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
def _seed(strips: Array, width: int, rows: Array, seed: int, n_draws: int, sums: Array) -> None:
    """Choose rows as centres, and write them to `sums` as clusters of one row.

    A row that is no centre yet is drawn by its squared distance or, with no draws, evenly.
    """
    size = len(strips) * LANES
    weights, distances, chances = rows[_WEIGHTS], rows[_DISTANCES], rows[_CHANCES]
    for at in range(0, size, LANES):
        store(distances, at, splat(np.inf))
        store(chances, at, load(weights, at))
    for k in range(len(sums)):
        centre, least = 0, np.inf
        for draw in range(max(n_draws, 1) if k else 1):
            row, left = _draw_row(chances[:size], _uniform(seed, k + draw * len(sums))), splat(0.0)
            for strip in range(len(strips) if k and n_draws > 1 else 0):
                left += load(weights, strip * LANES) * _nearer(strips, strip, row, width, distances)
            if total(left) < least:
                centre, least = row, total(left)
        for j in range(width):
            sums[k, j] = strips[centre // LANES, j, centre % LANES]
        for strip in range(len(strips)):
            distance = _nearer(strips, strip, centre, width, distances)
            store(distances, strip * LANES, distance)
            if not n_draws:
                distance = where(distance > 0.0, splat(1.0), distance)
            store(chances, strip * LANES, load(weights, strip * LANES) * distance)


@helper
def _recentre(sums: Array, coefficients: Array, width: int) -> None:
    """Turn sums into scores that are highest for the nearest centre. An empty cluster stays put."""
    for k in range(len(sums)):
        if sums[k, 0] > 0:
            coefficients[k, 0], share = 0.0, 1 / sums[k, 0]
            for j in range(1, width):
                coefficients[k, j] = sums[k, j] * share
                coefficients[k, 0] -= 0.5 * coefficients[k, j] ** 2
        for j in range(width):
            sums[k, j] = 0.0


@helper
def _move(
    strips: Array, pairs: Array, rows: Array, max_moves: int, centres: Array, scratch: Array
) -> float:
    """Take Lloyd's steps until no row moves; return a constant less half the sum of squares."""
    sums, coefficients, weights, labels = centres[0], centres[1], rows[_WEIGHTS], rows[_LABELS]
    for move in range(max_moves + 1):
        _recentre(sums, coefficients, len(pairs))
        moved = splat(0.0)
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            score(tile, pairs, coefficients, scratch)
            for strip in range(len(tile)):
                row = (first + strip) * LANES
                weight = load(weights, row)
                label = harden(scratch, strip, len(sums), weight)
                moved += where(label == load(labels, row), splat(0.0), weight)
                store(labels, row, label)
            accumulate(tile, pairs, 0, len(pairs), scratch, sums)
        if move and total(moved) == 0:
            break
    merit = 0.0
    for k in range(len(sums)):
        for j in range(len(pairs)):
            merit += sums[k, j] * coefficients[k, j]
    return merit


@kernel
def kmeans(
    points: Array,
    widths: Array,
    orders: Array,
    weights: Array,
    pairs: Array,
    samples: Array,
    seeds: Array,
    effort: tuple[int, int, int],
    n_clusters: int,
    labels: Array,
) -> None:
    """Write the tightest of some k-means partitions to `labels`, for the rows that have weight.

    Parameters
    ----------
    points : (data sets, n, d)
    widths, orders : (data sets,) and (data sets or 1, n)
        How many axes to use, and the order in which draws meet the rows.
    weights, labels : (B, n)
    pairs : (1 + d, 2)
        The ones and the axes, as statistics.
    samples, seeds : (B,)
    effort
        The tries, the draws for each centre, and the most moves. Each centre is the best of its
        draws, as in greedy k-means++; with none it is any row.
    n_clusters : int
    """
    (tries, n_draws, max_moves), n_strips = effort, -(-points.shape[1] // LANES)
    buffer, rows = np.empty((n_strips, len(pairs), LANES)), np.empty((_FIELDS, n_strips * LANES))
    centres, scratch = np.empty((2, n_clusters, len(pairs))), new_scratch(n_clusters)
    for fit in range(len(seeds)):
        of_set = min(samples[fit], len(points) - 1)
        order, width, best = orders[min(samples[fit], len(orders) - 1)], widths[of_set] + 1, 0.0
        count = _gather(points[of_set], width, weights[fit], order, buffer, rows[_WEIGHTS])
        strips = buffer[: -(-count // LANES)]
        for attempt in range(tries if count else 0):
            seed = seeds[fit] + np.uint64(attempt) * _STRIDE
            _seed(strips, width, rows, seed, n_draws, centres[0])
            merit = _move(strips, pairs[:width], rows, max_moves, centres, scratch)
            # Rounding must not choose between two tries that only number their clusters otherwise.
            if not attempt or merit > best + 1e-9 * abs(best):
                best, at = merit, 0
                for row in order:
                    if weights[fit, row] > 0:
                        labels[fit, row], at = rows[_LABELS, at], at + 1
