"""Missing cells under a correlated Gaussian, as a correction to a pass that took them for zeros.

With precision matrix P, missing cells M and slope g = (P (x - mean))[M], the missing cells have
covariance C = inverse(P[M, M]) and mean -C g given the rest, and marginalising them adds
(g' C g + log det (2 pi C)) / 2 to the log-density. The cost grows with M, not with the columns.
"""

import math

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.inverses import invert
from bgmm.kernels.simd import LANES, load, splat, total
from bgmm.support.arrays import Array

_NEGLIGIBLE = 1e-16  # a responsibility that cannot change a sum


@helper
def _dot(first: Array, second: Array) -> float:
    whole, running = len(first) // LANES * LANES, splat(0.0)
    for j in range(0, whole, LANES):
        running += load(first, j) * load(second, j)
    value = total(running)
    for j in range(np.uint64(whole), np.uint64(len(first))):
        value += first[j] * second[j]
    return value


@helper
def _read_row(strip: Array, lane: int, first: int, masks: Array, x: Array, missing: Array) -> int:
    """Copy a row, list its missing cells and count them. A row without the block has none."""
    n_missing = 0
    for j in range(len(x)):
        x[j] = strip[first + j, lane]
        if strip[masks[j], lane] == 0:
            missing[n_missing] = j
            n_missing += 1
    return n_missing if n_missing < len(x) else 0


@helper
def _condition(
    x: Array, missing: Array, precision: Array, covariance: Array, pulls: Array
) -> float:
    """Fill in C and (P x)[M], which tied clusters share; return log det (2 pi C)."""
    for a in range(len(missing)):
        pulls[a] = _dot(precision[missing[a]], x)
        for b in range(len(missing)):
            covariance[a, b] = precision[missing[a], missing[b]]
    return len(missing) * math.log(math.tau) - invert(covariance, len(missing))


@helper
def _centre(missing: Array, covariance: Array, pulls: Array, linear: Array, mean: Array) -> float:
    """Fill in the missing cells' conditional mean; return g' C g."""
    form = 0.0
    for a in range(len(missing)):
        mean[a] = 0.0
        for b in range(len(missing)):
            mean[a] += covariance[a, b] * (linear[missing[b]] - pulls[b])
        form += mean[a] * (linear[missing[a]] - pulls[a])
    return form


@helper
def _impute(
    x: Array, missing: Array, mean: Array, covariance: Array, weight: float, sums: Array
) -> None:
    """Add what missing cells bring to the sums of x (last row) and to half of those of x x'."""
    for a in range(len(missing)):
        sums[len(x), missing[a]] += weight * mean[a]
        for j in range(len(x)):
            sums[missing[a], j] += weight * mean[a] * x[j]
        for b in range(len(missing)):
            sums[missing[a], missing[b]] += 0.5 * weight * (mean[a] * mean[b] + covariance[a, b])


@kernel
def condition_on_observed(
    values: Array,
    first: int,
    masks: Array,
    samples: Array,
    precisions: Array,
    matrices: Array,
    linear: Array,
    log_scales: Array,
    rows: Array,
    sums: Array,
) -> None:
    """Correct the log-densities before a pass or, if `sums` is not empty, the sums after it.

    Parameters
    ----------
    values, samples
        As in `sweep`. The block's p columns start at `first`; `masks` (p,) names their masks.
    precisions : (M, p, p)
    matrices : (B, K)
        Which of them each cluster has.
    linear : (B, K, p)
        Precision times mean.
    log_scales : (p,)
        Of the columns' standardisation, which a missing cell does not pay for.
    rows : (B, strips, K or more, LANES)
        Gets the offsets before the pass; holds the weighted responsibilities after it.
    sums : (B, K, p + 1, p)
    """
    width = len(masks)
    x, pulls, mean = np.empty(width), np.empty(width), np.empty(width)
    covariance, places = np.empty((width, width)), np.empty(width, np.uint64)
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        for row in range(len(strips) * LANES):
            strip, lane = row // LANES, row % LANES
            missing = places[: _read_row(strips[strip], lane, first, masks, x, places)]
            refund, volume, current = 0.0, 0.0, -1
            for j in missing:
                refund += log_scales[j]
            for k in range(linear.shape[1] if len(missing) else 0):
                weight = rows[fit, strip, k, lane]
                if len(sums) and weight < _NEGLIGIBLE:
                    continue
                if matrices[fit, k] != current:
                    current = matrices[fit, k]
                    volume = _condition(x, missing, precisions[current], covariance, pulls)
                form = _centre(missing, covariance, pulls, linear[fit, k], mean)
                if len(sums):
                    _impute(x, missing, mean, covariance, weight, sums[fit, k])
                else:
                    rows[fit, strip, k, lane] = (form + volume) / 2 + refund
