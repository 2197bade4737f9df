"""Loops over the columns of independent families: their sums, estimates and distances."""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.support.arrays import Array

_EMPTY = 1e-10  # an expected count below this says nothing about a cluster


@helper
def _pooled_mean(stats: Array, fit: int, n_clusters: int, statistic: int, counter: int) -> float:
    total, count = 0.0, _EMPTY
    for k in range(n_clusters):
        total += stats[fit, k, statistic]
        count += stats[fit, k, counter]
    return total / count


@kernel
def read_moments(stats: Array, first: int, counters: Array, counts: Array, means: Array) -> None:
    """Fill counts (B, K, p) and means (S, B, K, p) from the S * p statistics that start at `first`.

    `counters` (p,) names the statistic that counts each column's observed cells. A cluster that
    has none in a column borrows the mean of all clusters.
    """
    n_statistics, n_fits, n_clusters, width = means.shape
    for fit in range(n_fits):
        for k in range(n_clusters):
            for j in range(width):
                counts[fit, k, j] = max(stats[fit, k, counters[j]], _EMPTY)
            for s in range(n_statistics):
                for j in range(width):
                    at = np.uint64(first + s * width + j)
                    if counts[fit, k, j] > _EMPTY:
                        means[s, fit, k, j] = stats[fit, k, at] / counts[fit, k, j]
                    else:
                        means[s, fit, k, j] = _pooled_mean(stats, fit, n_clusters, at, counters[j])


@kernel
def add_columns(coefficients: Array, places: Array, sign: float, values: Array) -> None:
    """Add sign * values (B, K, p) to the coefficients at `places` (p,), which may repeat."""
    for fit in range(values.shape[0]):
        for k in range(values.shape[1]):
            place, running = places[0], 0.0
            for j in range(values.shape[2]):
                if places[j] != place:
                    coefficients[fit, k, place] += sign * running
                    place, running = places[j], 0.0
                running += values[fit, k, j]
            coefficients[fit, k, place] += sign * running


@kernel
def fit_variances(
    counts: Array,
    means: Array,
    tied: Array,
    strength: float,
    priors: Array,
    floors: Array,
    out: Array,
) -> None:
    """Fill variances (B, K, p) from the means (2, B, K, p) of x and of its square.

    `priors` and `floors` are (B or 1, p).
    """
    n_fits, n_clusters, width = counts.shape
    for fit in range(n_fits):
        prior, floor = priors[min(fit, len(priors) - 1)], floors[min(fit, len(floors) - 1)]
        group = n_clusters if tied[fit] else 1
        for first in range(0, n_clusters // group):
            for j in range(width):
                scatter, size = strength * prior[j], strength
                for k in range(first, first + group):
                    spread = means[1, fit, k, j] - means[0, fit, k, j] ** 2
                    scatter += counts[fit, k, j] * spread
                    size += counts[fit, k, j]
                variance = max(scatter / size, floor[j])
                for k in range(first, first + group):
                    out[fit, k, j] = variance


@kernel
def choose_columns(
    gains: Array, ranked: Array, costs: Array, wanted: Array, chosen: Array
) -> Array:
    """Mark the columns (B, p) with the best total gain after costs (p + 1,) for their number.

    `ranked` is the gains in ascending order. A fit that has not `wanted` selection keeps every
    column. Returns what each fit pays (B,).
    """
    paid, width = np.zeros(len(gains)), gains.shape[1]
    for fit in range(len(gains)):
        total, best, lowest = 0.0, 0.0, np.inf
        for count in range(1, width + 1):
            total += ranked[fit, width - count]
            if wanted[fit] and total - costs[count] > best:
                best, lowest, paid[fit] = (
                    total - costs[count],
                    ranked[fit, width - count],
                    costs[count],
                )
        for j in range(width):
            chosen[fit, j] = gains[fit, j] >= lowest or not wanted[fit]
    return paid


@kernel
def add_huber_losses(
    columns: Array, centres: Array, spreads: Array, knee: float, out: Array
) -> None:
    """Add each row's squared residuals to `out` (K, n). Past the knee they grow in proportion.

    `columns` are (m, n), and `centres` and `spreads` (K, m). A missing cell adds nothing.
    """
    for j in range(len(columns)):
        for k in range(len(centres)):
            centre, inverse = centres[k, j], 1 / spreads[k, j]
            for row in range(columns.shape[1]):
                size = abs(columns[j, row] - centre) * inverse
                loss = knee * (2 * size - knee) if size > knee else size * size
                out[k, row] += loss if loss > 0 else 0.0
