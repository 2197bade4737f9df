"""The fused pass over the data: E-step and sufficient statistics, for a batch of fits."""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total, where
from bgmm.kernels.special import log
from bgmm.kernels.tiles import (
    TILE,
    accumulate,
    harden,
    new_scratch,
    normalise,
    place,
    score,
)
from bgmm.support.arrays import Array

UNKNOWN, ABSENT = -1, -2  # labels for a row that may join any cluster, and for one that joins none


@helper
def _is_weighted(weights: Array, start: int) -> bool:
    """Say whether the weighting at `start` has any weight other than 0 and 1."""
    others = splat(0.0)
    for at in range(start, start + weights.shape[1], LANES):
        weight = load(weights, at)
        others += where(weight == 1.0, splat(0.0), weight)
    return total(others) > 0


@helper
def _shift(scratch: Array, strip: int, offsets: Array, start: int, n_clusters: int) -> None:
    for k in range(n_clusters):
        at = place(scratch, strip, k)
        store(scratch, at, load(scratch, at) + load(offsets, start + k * LANES))


@helper
def _hold_known(scratch: Array, strip: int, known: Vector, n_clusters: int) -> None:
    """Rule out all other clusters for the rows that are known to be in one."""
    for k in range(n_clusters):
        at = place(scratch, strip, k)
        density = load(scratch, at)
        if_known = where(known == splat(k), density, splat(-np.inf))
        store(scratch, at, where(known < 0.0, density, if_known))


@helper
def _report(scratch: Array, strip: int, density: Vector, posterior: Array, start: int) -> None:
    n_clusters = posterior.shape[2] - 1
    for k in range(n_clusters):
        store(posterior, start + k * LANES, load(scratch, place(scratch, strip, k)))
    store(posterior, start + n_clusters * LANES, density)


@kernel
def sweep(
    values: Array,
    weights: Array,
    known: Array,
    offsets: Array,
    pairs: Array,
    n_soft: int,
    samples: Array,
    coefficients: Array,
    scores: Array,
    stats: Array,
    posterior: Array,
    labels: Array,
) -> None:
    """Pass over the rows once for each of B fits. An empty optional array is skipped.

    Parameters
    ----------
    values : (data sets, strips, columns, LANES)
    weights : (weightings, rows)
    known : (B or 1, rows), optional
        The cluster that each row must join, `UNKNOWN` or `ABSENT`.
    offsets : (B, strips, K, LANES), optional
        Added to the log-densities.
    pairs : (statistics, 2)
    n_soft : int
        Statistics from here on are summed with each row in its likeliest cluster alone.
    samples : (B,)
        Which data set and weighting each fit reads, where there are several.
    coefficients : (B, K, statistics or fewer)
    scores : (2, B), output
        Log-likelihood and entropy.
    stats : (B, K, statistics), optional output, added to
    posterior : (B, strips, K + 1, LANES), optional output
        Weighted responsibilities, then the log-density.
    labels : (B, rows), optional output
    """
    n_strips, n_clusters, n_rows = values.shape[1], coefficients.shape[1], weights.shape[1]
    scratch = new_scratch(n_clusters)
    for fit in range(len(samples)):
        strips = values[min(samples[fit], len(values) - 1)]
        weight_start = min(samples[fit], len(weights) - 1) * n_rows
        tops = tilts = log_masses = splat(0.0)
        is_weighted = _is_weighted(weights, weight_start)
        for first in range(0, n_strips, TILE):
            tile = strips[first : first + TILE]
            score(tile, pairs[: coefficients.shape[2]], coefficients[fit], scratch)
            masses = splat(1.0)  # under weights of 0 and 1, their product needs one logarithm
            for strip in range(len(tile)):
                row, overall = (first + strip) * LANES, fit * n_strips + first + strip
                weight = load(weights, weight_start + row)
                if len(offsets):
                    _shift(scratch, strip, offsets, overall * n_clusters * LANES, n_clusters)
                if len(known):
                    given = load(known, min(fit, len(known) - 1) * n_rows + row)
                    weight = where(given == splat(ABSENT), splat(0.0), weight)
                    _hold_known(scratch, strip, given, n_clusters)
                store(scratch, place(scratch, strip, n_clusters), weight)  # kept in the spare slot
                top, mass, tilt = normalise(scratch, strip, n_clusters, weight)
                tops, tilts = tops + weight * top, tilts + weight * tilt
                if is_weighted:
                    log_masses += weight * log(mass)
                else:
                    masses *= where(weight > 0.0, mass, splat(1.0))
                if len(posterior):
                    at = overall * (n_clusters + 1) * LANES
                    _report(scratch, strip, top + log(mass), posterior, at)
            log_masses += log(masses)
            for hard, start, stop in ((0, 0, n_soft), (1, n_soft, len(pairs))):
                if hard and (start < stop or len(labels)):
                    for strip in range(len(tile)):
                        weight = load(scratch, place(scratch, strip, n_clusters))
                        label = harden(scratch, strip, n_clusters, weight)
                        if len(labels):
                            store(labels, fit * n_rows + (first + strip) * LANES, label)
                if len(stats):
                    accumulate(tile, pairs, start, stop, scratch, stats[fit])
        scores[0, fit], scores[1, fit] = total(tops + log_masses), total(log_masses - tilts)
