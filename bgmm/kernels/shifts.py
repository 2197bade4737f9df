"""The hidden shift of each row: its posterior before a pass, and its moments after it.

`pairs` lists the p columns' masks and then their cells. `mask_of` (p,) gives each column's mask,
and the first mask is the column of ones. Arrays by row are (B, strips, K or more, LANES).
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import load, store
from bgmm.kernels.special import log
from bgmm.kernels.tiles import TILE, accumulate, new_scratch, place, score
from bgmm.support.arrays import Array


@helper
def _express(means: Array, variances: Array, mask_of: Array, pull: Array, weight: Array) -> None:
    """Write a row's pull on its shift, and the shift's precision, as coefficients of `pairs`."""
    n_masks = weight.shape[1]
    for k in range(len(means)):
        for mask in range(n_masks):
            pull[k, mask] = weight[k, mask] = 0.0
        for j in range(len(mask_of)):
            pull[k, n_masks + j] = precision = 1.0 / variances[k, j]
            pull[k, mask_of[j]] -= precision * means[k, j]
            weight[k, mask_of[j]] += precision


@kernel
def infer_shifts(
    values: Array,
    pairs: Array,
    mask_of: Array,
    samples: Array,
    means: Array,
    variances: Array,
    out: Array,
) -> None:
    """Fill `out` (3, by row): what integrating adds to the log-density, and the shift's moments.

    `means` and `variances` are (B, K, p).
    """
    n_clusters, n_masks = means.shape[1], len(pairs) - len(mask_of)
    pull, weight = np.empty((n_clusters, len(pairs))), np.empty((n_clusters, n_masks))
    scratch = new_scratch(n_clusters), new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        gains, firsts, seconds = out[0, fit], out[1, fit], out[2, fit]
        _express(means[fit], variances[fit], mask_of, pull, weight)
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            for part, table in enumerate((pull, weight)):
                score(tile, pairs[: table.shape[1]], table, scratch[part])
            for strip in range(len(tile)):
                for k in range(n_clusters):
                    here, there = place(scratch[0], strip, k), place(gains, first + strip, k)
                    pulled, variance = load(scratch[0], here), 1.0 / load(scratch[1], here)
                    mean = pulled * variance
                    store(gains, there, 0.5 * (pulled * mean + log(2 * np.pi * variance)))
                    store(firsts, there, mean)
                    store(seconds, there, mean * mean + variance)


@helper
def _take_off(firsts: Array, seconds: Array, mask_of: Array, start: int, stats: Array) -> None:
    """Correct the sums of p cells from `start` on, and of their p squares after those."""
    width, n_masks = len(mask_of), seconds.shape[1]
    for k in range(len(stats)):
        for j in range(width):
            stats[k, start + j] -= firsts[k, mask_of[j]]
            stats[k, start + width + j] += seconds[k, mask_of[j]] - 2.0 * firsts[k, n_masks + j]


@kernel
def impute_shifts(
    values: Array,
    pairs: Array,
    mask_of: Array,
    samples: Array,
    moments: Array,
    shares: Array,
    start: int,
    stats: Array,
) -> None:
    """Take the shifts off `stats` (B, K, statistics), given their moments (2, by row)."""
    n_clusters, n_masks = stats.shape[1], len(pairs) - len(mask_of)
    scratch = new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        sums = np.zeros((n_clusters, len(pairs))), np.zeros((n_clusters, n_masks))
        for first in range(0, len(strips), TILE):
            tile = strips[first : first + TILE]
            for power, moment_sums in enumerate(sums):
                for strip in range(len(tile)):
                    for k in range(n_clusters):
                        share = load(shares[fit], place(shares[fit], first + strip, k))
                        moment = load(moments[power, fit], place(moments[0, 0], first + strip, k))
                        store(scratch, place(scratch, strip, k), share * moment)
                accumulate(tile, pairs, 0, moment_sums.shape[1], scratch, moment_sums)
        _take_off(sums[0], sums[1], mask_of, start, stats[fit])
