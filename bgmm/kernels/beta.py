"""Beta shapes from weighted means of log y and log(1 - y), `LANES` problems at a time.

A problem is one column of a group of clusters that share the precision alpha + beta: all clusters
when it is tied, each cluster alone when it is free. The objective is concave in the alphas and the
precision, and its Hessian is an arrow, which Newton's step solves by elimination.
"""

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.simd import LANES, Vector, load, splat, store, total, where
from bgmm.kernels.special import exp, log_gamma, maximum, minimum, polygammas
from bgmm.kernels.tiles import place
from bgmm.support.arrays import Array

_MAX_STEPS = 100
_SETTLED = 1e-4  # convergence is quadratic, so a relative step this small leaves about its square
_SHRINK = 0.75  # the most that one step may take off a shape, as a share of it

# What the work array (K, FIELDS, LANES) holds for each cluster of a group
_COUNT, _LOG_Y, _LOG_REST, _ALPHA, _BETA, _STEP, _PULL, _PRIOR, _CAP, FIELDS = range(10)


@helper
def _get(work: Array, k: int, field: int) -> Vector:
    return load(work, place(work, k, field))


@helper
def _put(work: Array, k: int, field: int, value: Vector) -> None:
    store(work, place(work, k, field), value)


@helper
def _start(work: Array, group: int, strength: float) -> Vector:
    """Match the geometric moments, taking digamma(x) for log(x - 1/2); return the precision."""
    size, slack = splat(strength), strength * _get(work, 0, _PRIOR)
    for k in range(group):
        low = exp(maximum(_get(work, k, _LOG_Y), splat(-700.0)))
        high = exp(maximum(_get(work, k, _LOG_REST), splat(-700.0)))
        _put(work, k, _ALPHA, low)
        _put(work, k, _BETA, high)
        size += _get(work, k, _COUNT)
        slack += 2.0 * _get(work, k, _COUNT) * (1.0 - low - high)
    precision = minimum(0.5 + size / maximum(slack, splat(1e-100)), _get(work, 0, _CAP))
    for k in range(group):
        alpha = 0.5 + _get(work, k, _ALPHA) * (precision - 0.5)
        beta = 0.5 + _get(work, k, _BETA) * (precision - 0.5)
        rescale = precision / (alpha + beta)
        _put(work, k, _ALPHA, alpha * rescale)
        _put(work, k, _BETA, beta * rescale)
    return precision


@helper
def _precision_step(work: Array, group: int, strength: float, precision: Vector) -> Vector:
    """Return Newton's step in the precision. Alpha's step is then _STEP + _PULL times it."""
    digamma, trigamma = polygammas(precision)
    inverse = 1.0 / precision
    slope = 0.5 * strength * (inverse - _get(work, 0, _PRIOR))
    curvature = 0.5 * strength * inverse * inverse
    for k in range(group):
        digamma_a, trigamma_a = polygammas(_get(work, k, _ALPHA))
        digamma_b, trigamma_b = polygammas(_get(work, k, _BETA))
        miss_a = _get(work, k, _LOG_Y) - digamma_a + digamma
        miss_b = _get(work, k, _LOG_REST) - digamma_b + digamma
        give = 1.0 / (trigamma_a + trigamma_b)
        _put(work, k, _STEP, (miss_a - miss_b) * give)
        _put(work, k, _PULL, trigamma_b * give)
        slope += _get(work, k, _COUNT) * (miss_a * trigamma_b + miss_b * trigamma_a) * give
        curvature += _get(work, k, _COUNT) * (trigamma_a * trigamma_b * give - trigamma)
    return minimum(slope / maximum(curvature, splat(1e-100)), _get(work, 0, _CAP) - precision)


@helper
def _solve(work: Array, group: int, strength: float) -> None:
    """Run damped Newton steps. A settled lane stands still, so its neighbours cannot affect it."""
    precision, moving = _start(work, group, strength), splat(1.0)
    for _ in range(_MAX_STEPS):
        step = _precision_step(work, group, strength, precision)
        fall = rise = splat(0.0)
        for k in range(group):
            step_a = _get(work, k, _STEP) + _get(work, k, _PULL) * step
            _put(work, k, _STEP, step_a)
            share_a, share_b = (
                step_a / _get(work, k, _ALPHA),
                (step - step_a) / _get(work, k, _BETA),
            )
            fall = maximum(fall, 0.0 - minimum(share_a, share_b))
            rise = maximum(rise, maximum(share_a, share_b))
        length = moving * _SHRINK / maximum(fall, splat(_SHRINK))
        precision += length * step
        for k in range(group):
            _put(work, k, _ALPHA, _get(work, k, _ALPHA) + length * _get(work, k, _STEP))
            _put(work, k, _BETA, _get(work, k, _BETA) + length * (step - _get(work, k, _STEP)))
        moving = where(maximum(fall, rise) > _SETTLED, moving, splat(0.0))
        if total(moving) == 0:
            break


@helper
def _list_problems(tied: Array, wanted: bool, n_clusters: int, width: int, heads: Array) -> int:
    """Write each problem's first flat index, column and fit to `heads`; return their number."""
    n_problems = 0
    for fit in range(len(tied)):
        if tied[fit] == wanted:
            for k in range(1 if wanted else n_clusters):
                for j in range(width):
                    heads[n_problems, 0] = (fit * n_clusters + k) * width + j
                    heads[n_problems, 1], heads[n_problems, 2] = j, fit
                    n_problems += 1
    return n_problems


@kernel
def fit_shapes(
    counts: Array,
    means: Array,
    tied: Array,
    strength: float,
    prior: Array,
    floor: Array,
    heads: Array,
    work: Array,
    shapes: Array,
) -> None:
    """Fill shapes (2, B * K * p) from counts (B * K * p,) and means (2, B * K * p).

    `prior` (B or 1, p) is the prior's 1 / precision and `floor` the least such value. `heads`
    (B * K * p, 3) and `work` (K, FIELDS, LANES) are scratch.
    """
    width = prior.shape[1]
    for share in (False, True):
        group = len(work) if share else 1
        n_problems = _list_problems(tied, share, len(work), width, heads)
        for first in range(0, n_problems, LANES):
            for lane in range(LANES):
                problem = np.uint64(min(first + lane, n_problems - 1))
                fit = min(heads[problem, 2], np.uint64(len(prior) - 1))
                work[0, _PRIOR, lane] = prior[fit, heads[problem, 1]]
                work[0, _CAP, lane] = 1 / floor[fit, heads[problem, 1]]
                for k in range(group):
                    at = np.uint64(heads[problem, 0] + np.uint64(k * width))
                    work[k, _COUNT, lane] = counts[at]
                    work[k, _LOG_Y, lane], work[k, _LOG_REST, lane] = means[0, at], means[1, at]
            _solve(work, group, strength)
            for lane in range(min(LANES, n_problems - first)):
                for k in range(group):
                    at = np.uint64(heads[np.uint64(first + lane), 0] + np.uint64(k * width))
                    shapes[0, at], shapes[1, at] = work[k, _ALPHA, lane], work[k, _BETA, lane]


@kernel
def log_beta(shapes: Array, out: Array) -> None:
    """Fill out (N,) with the log Beta function of shapes (2, N); N is a multiple of `LANES`."""
    for at in range(0, len(out), LANES):
        alpha, beta = load(shapes, at), load(shapes, len(out) + at)
        store(out, at, log_gamma(alpha) + log_gamma(beta) - log_gamma(alpha + beta))
