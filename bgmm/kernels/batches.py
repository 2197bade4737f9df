"""What every step of EM does for each fit of a batch, whatever its families.

On small tables NumPy's dozens of calls for this would take longer than the pass itself.
"""

import math

import numpy as np

from bgmm.kernels.compiler import kernel
from bgmm.support.arrays import Array

NEVER = -1e300  # the log of a weight of 0, kept finite so that differences stay numbers


@kernel
def fit_weights(
    stats: Array, n_clusters: int, noise: Array, equal: Array, weights: Array, table: Array
) -> None:
    """Fill `weights` (B, clusters) from the sizes in `stats` (B, clusters, statistics).

    A component after the first `n_clusters` is the noise, which only the fits with `noise` have.
    The weights' logs are added to the constant terms of a `table` of coefficients.
    """
    for fit in range(len(stats)):
        in_clusters = in_noise = 0.0
        for k in range(stats.shape[1]):
            weights[fit, k] = size = 0.0 if stats[fit, k, 0] < 0 else stats[fit, k, 0]
            if k < n_clusters:
                in_clusters += size
            else:
                weights[fit, k] = in_noise = size * noise[fit]
        for k in range(stats.shape[1]):
            size = in_clusters / n_clusters if equal[fit] and k < n_clusters else weights[fit, k]
            weights[fit, k] = weight = size / (in_clusters + in_noise)
            table[fit, k, 0] += math.log(weight) if weight > 0 else NEVER


@kernel
def check_sizes(
    stats: Array,
    n_clusters: int,
    min_size: Array,
    max_noise: float,
    objective: Array,
    codes: tuple[int, int],
    out: Array,
) -> None:
    """Fill `out` (B,) with 0 for a sound fit, or the code of a collapse or of too much noise."""
    for fit in range(len(stats)):
        out[fit] = 0
        for k in range(stats.shape[1]):
            if k < n_clusters and not stats[fit, k, 0] >= min_size[fit]:
                out[fit] = codes[0]
            if k >= n_clusters and stats[fit, k, 0] > max_noise:
                out[fit] = codes[1]
        if not math.isfinite(objective[fit]):
            out[fit] = codes[0]


@kernel
def stop_outpaced(
    scores: Array,
    recent: Array,
    horizon: float,
    samples: Array,
    best: Array,
    codes: tuple[int, int],
    status: Array,
) -> None:
    """Stop the running fits (B,) that cannot catch their data set's best.

    A fit may gain `horizon` times its rise over its `recent` objectives (steps, B), newest first.
    `best` (data sets,) holds the scores of finished fits alone: a running one may yet collapse.
    `codes` are the `status` that such fits get, and the lowest that rules a fit out.
    """
    leading = np.empty(len(best))
    for at in samples:
        leading[at] = best[at]
    for fit in range(len(scores)):
        if status[fit] < codes[1] and scores[fit] > leading[samples[fit]]:
            leading[samples[fit]] = scores[fit]
    for fit in range(len(scores)):
        lowest, at = recent[0, fit], samples[fit]
        for step in range(1, len(recent)):
            lowest = recent[step, fit] if recent[step, fit] < lowest else lowest
        if status[fit] == 0 and scores[fit] + horizon * (recent[0, fit] - lowest) < leading[at]:
            status[fit] = codes[0]
        if 0 < status[fit] < codes[1] and scores[fit] > best[at]:
            best[at] = scores[fit]
