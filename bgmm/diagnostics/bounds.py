"""The arithmetic of confidence limits."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bgmm.support.arrays import Array, slices

_SLAB = 4096  # parameters whose draws are sorted at a time
_TINY = 1e-6  # the least ratio of two spreads that single precision can tell from 0


def bias_corrected(draws: Sequence[Array], counts: Array, level: float) -> Array:
    """Return Efron's bias-corrected percentile limits and the standard errors, (3, P).

    Parameters
    ----------
    draws : sequence of ndarray of shape (B, P)
        Batches of bootstrap values, less the estimates. The limits are measured from those too.
    counts : ndarray of shape (P,)
        The rows behind each estimate. Percentiles of few rows lie too close together, so they are
        moved out as Student's t moves the normal ones.
    level : float
    """
    counts, positions = np.unique(np.maximum(counts, 2), return_inverse=True)
    critical = special.stdtrit(counts - 1, (1 + level) / 2) * np.sqrt(counts / (counts - 1))
    slabs = slices(len(positions), _SLAB)
    return np.hstack(
        [
            _limits(np.hstack([batch[:, at].T for batch in draws]), critical[positions[at]])
            for at in slabs
        ]
    )


def on_log_scale(ratios: Array, counts: Array, level: float) -> Array:
    """Return the limits (2, P) of spreads, as factors of their estimates.

    A spread's bootstrap error rests on the rows' kurtosis, which few rows understate, and most of
    all where they understate the spread. So it is never taken to be below that of Gaussian rows.

    Parameters
    ----------
    ratios : ndarray of shape (B, P)
        Bootstrap values over the estimates.
    counts : ndarray of shape (P,)
        The rows behind each estimate.
    level : float
    """
    logs, freedom = np.log(np.maximum(ratios, _TINY)), np.maximum(counts, 2) - 1
    errors = np.maximum(logs.std(axis=0, ddof=1), np.sqrt(special.polygamma(1, freedom / 2)))
    return np.exp(np.outer([-1, 1], special.ndtri((1 + level) / 2) * errors) - logs.mean(axis=0))


def jeffreys(shares: Array, counts: Array, level: float) -> tuple[Array, Array]:
    """Return the Jeffreys limits of proportions, out to 0 or 1 where next to no row says not."""
    hits, misses, tail = shares * counts, (1 - shares) * counts, (1 - level) / 2
    low, high = (special.betaincinv(hits + 0.5, misses + 0.5, end) for end in (tail, 1 - tail))
    return np.where(hits < 0.5, 0.0, low), np.where(misses < 0.5, 1.0, high)


def _limits(draws: Array, critical: Array) -> Array:
    """Return the limits and errors of draws (P, B), given critical values (P,) of Student's t."""
    ordered, count = np.sort(draws, axis=1).astype(float), draws.shape[1]
    below = ((ordered < 0).sum(axis=1) + (ordered <= 0).sum(axis=1)) / 2
    bias = special.ndtri((below + 0.5) / (count + 1))
    ranks = special.ndtr(2 * bias + np.array([-critical, critical])) * (count + 1) - 1
    ranks, each = ranks.clip(0, count - 1), np.arange(len(ordered))
    lower, upper = (ordered[each, side(ranks).astype(int)] for side in (np.floor, np.ceil))
    return np.vstack([lower + ranks % 1 * (upper - lower), ordered.std(axis=1, ddof=1)])
