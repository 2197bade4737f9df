"""SQUAREM (Varadhan and Roland, 2008) on the sufficient statistics, so that it suits any family."""

import numpy as np

from bgmm.em.fits import Fits, Step
from bgmm.em.rows import Rows
from bgmm.support.arrays import Array

FIRST_MAX_STEP = 4.0
_GROWTH = 4.0


def extrapolate(
    rows: Rows, fits: Fits, anchor: Array, step: Step, max_step: Array
) -> tuple[Step, Array]:
    """Extrapolate two EM steps, from `anchor` through `step.previous` to `step.stats`.

    A fit whose step does not ascend stays where it was. Returns the new state and each fit's new
    `max_step` (B,), the longest step allowed, which grows with success and shrinks with failure.
    """
    first = step.previous - anchor
    curvature = step.stats - step.previous - first
    squares = np.einsum("bks,bks->b", first, first), np.einsum("bks,bks->b", curvature, curvature)
    length = np.clip(np.sqrt(squares[0] / (squares[1] + 1e-300)), 1.0, max_step)
    stride = length[:, None, None]
    target = anchor + stride * (2 * first + stride * curvature)
    del first, curvature  # for a wide table they are large, and the step below is a fit's peak
    lowest = 0.1 * step.stats[:, :, 0]
    if rows.product.n_spare:  # of the noise only the size matters, and it often tends to 0
        target[:, -1, 0] = np.maximum(target[:, -1, 0], lowest[:, -1])
    overshot = (target[:, :, 0] < lowest).any(axis=1)
    target[overshot] = step.stats[overshot]
    with np.errstate(all="ignore"):  # the target need not be the statistics of any data
        trial = rows.step(target, fits)
    failed = (trial.rejection > 0) | (trial.objective < step.objective)
    if failed.any():
        for new, old in zip(trial, step, strict=True):
            new[failed] = old[failed]
    grown = np.where(length == max_step, max_step * _GROWTH, max_step)
    return trial, np.where(failed, np.maximum(length / _GROWTH, 2.0), grown)
