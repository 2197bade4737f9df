"""What every step of EM does for each fit of a batch, whatever its families.

On small tables NumPy's dozens of calls for this would take longer than the pass itself.
"""

import math

import numpy as np

from bgmm.kernels.compiler import kernel
from bgmm.support.arrays import Array

_NEVER = -1e300  # the log of a weight of 0, kept finite so that differences stay numbers


@kernel
def fit_weights(stats: Array, n_clusters: int, noise: Array, equal: Array, weights: Array) -> None:
    """Fill `weights` (B, clusters) from the sizes in `stats` (B, clusters, statistics).

    A component after the first `n_clusters` is the noise, which only the fits with `noise` have.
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
            weights[fit, k] = size / (in_clusters + in_noise)


@kernel
def add_log_weights(weights: Array, table: Array) -> None:
    """Add the logs of `weights` (B, clusters) to the constant terms of a table of coefficients."""
    for fit in range(len(weights)):
        for k in range(weights.shape[1]):
            table[fit, k, 0] += math.log(weights[fit, k]) if weights[fit, k] > 0 else _NEVER


@kernel
def check_sizes(
    stats: Array, n_clusters: int, min_size: Array, max_noise: float, objective: Array, out: Array
) -> None:
    """Fill `out` (B,) with 0 for a sound fit, 1 for a collapsed one and 2 for too much noise."""
    for fit in range(len(stats)):
        out[fit] = 0
        for k in range(stats.shape[1]):
            if k < n_clusters and not stats[fit, k, 0] >= min_size[fit]:
                out[fit] = 1
            if k >= n_clusters and stats[fit, k, 0] > max_noise:
                out[fit] = 2
        if not math.isfinite(objective[fit]):
            out[fit] = 1


@kernel
def stop_outpaced(
    scores: Array,
    recent: Array,
    horizon: float,
    samples: Array,
    best: Array,
    code: int,
    status: Array,
) -> None:
    """Give the status `code` to the running fits (B,) that cannot catch their data set's best.

    A fit may gain `horizon` times its rise over its `recent` objectives (steps, B), newest first.
    `best` (data sets,) holds the scores of finished fits alone: a running one may yet collapse.
    """
    leading = best.copy()
    for fit in range(len(scores)):
        leading[samples[fit]] = np.maximum(leading[samples[fit]], scores[fit])
    for fit in range(len(scores)):
        lowest = recent[0, fit]
        for step in range(1, len(recent)):
            lowest = np.fmin(lowest, recent[step, fit])
        reachable = scores[fit] + horizon * (recent[0, fit] - lowest)
        if status[fit] == 0 and reachable < leading[samples[fit]]:
            status[fit] = code
        if status[fit] > 0:
            best[samples[fit]] = np.maximum(best[samples[fit]], scores[fit])
