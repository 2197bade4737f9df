"""The two matrix products of a pass, for a term that needs them apart from the fused sweep.

Arrays by row have the shape (B, strips, K + SPARE, LANES); the other arguments are as in `sweep`.
"""

from bgmm.arrays import Array
from bgmm.kernels.compiler import kernel
from bgmm.kernels.tiles import TILE, accumulate, score


@kernel
def combine(values: Array, pairs: Array, samples: Array, coefficients: Array, out: Array) -> None:
    """Fill `out` with each cluster's linear combination of each row's statistics."""
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        for first in range(0, len(strips), TILE):
            tile = slice(first, first + TILE)
            score(strips[tile], pairs, coefficients[fit], out[fit][tile])


@kernel
def weigh(values: Array, pairs: Array, samples: Array, weights: Array, sums: Array) -> None:
    """Add the rows' statistics, weighted for each cluster, to sums (B, K, statistics)."""
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        for first in range(0, len(strips), TILE):
            tile = slice(first, first + TILE)
            accumulate(strips[tile], pairs, 0, len(pairs), weights[fit][tile], sums[fit])
