"""The EM loop. Every fit, start, simulation replicate and bootstrap refit runs through it."""

import logging
from typing import NamedTuple

import numpy as np

from bgmm.em import stopping
from bgmm.em.fits import Fits, Status, Step
from bgmm.em.rows import Rows
from bgmm.em.stopping import ShortRuns, StoppingRules
from bgmm.support.arrays import Array, concatenate, take

logger = logging.getLogger("bgmm")

FIRST_MAX_STEP = 4.0
_GROWTH = 4.0


class Endings(NamedTuple):
    """How each fit of a batch ended."""

    last: Step
    status: Array
    n_iter: Array
    history: list[tuple[Array, Array]]  # the fits that accepted each step, and their objectives

    def trace(self, fit: int) -> Array:
        """Return one fit's objective after each accepted step."""
        steps = self.history[: self.n_iter[fit]]
        return np.concatenate([[], *(objectives[ids == fit] for ids, objectives in steps)])


def run_em(
    rows: Rows, fits: Fits, start: Step, rules: StoppingRules, short_runs: ShortRuns | None = None
) -> Endings:
    """Iterate a batch of fits from their first pass until each has stopped.

    A fit leaves the batch when it stops. Without `short_runs`, fits cannot affect one another.
    """
    batch = _Batch(rows, fits, start, rules)
    batch.retire(start.rejection)
    while len(batch.ids) and batch.iteration < rules.max_iter:
        batch.advance()
        status = batch.judge()
        if short_runs is not None and batch.iteration > 1:
            short_runs.drop(status, batch.ids, batch.fits.sample, batch.step, batch.recent)
        batch.retire(status)
    batch.retire(np.full(len(batch.ids), Status.MAX_ITER))
    return batch.runs()


class _Batch:
    """The fits that are still running, and a record of those that have stopped."""

    def __init__(self, rows: Rows, fits: Fits, start: Step, rules: StoppingRules) -> None:
        self.rows, self.rules, self.iteration = rows, rules, 0
        self.ids, self.fits, self.step = np.arange(len(fits.sample)), fits, start
        self.recent = np.full((16 if rows.product.is_hard else 4, len(self.ids)), np.nan)
        self.recent[0] = start.objective  # the last few objectives, newest first
        self._before = start.previous  # the statistics from two steps back
        self._max_step = np.full(len(self.ids), FIRST_MAX_STEP)
        self._status, self._n_iter = np.zeros((2, len(self.ids)), int)
        self._history: list[tuple[Array, Array]] = []
        self._ended: list[tuple[Array, Step]] = []

    @property
    def _is_squarem_step(self) -> bool:
        return self.rules.accelerate and self.iteration % 3 == 0

    def advance(self) -> None:
        """Do one M-step and one pass."""
        self.iteration += 1
        rows, fits, step = self.rows, self.fits, self.step
        if self._is_squarem_step:
            self.step, self._max_step = extrapolate(rows, fits, self._before, step, self._max_step)
        else:
            self._before = step.previous
            self.step = rows.step(step.stats, fits)
        self.recent = np.concatenate([self.step.objective[None], self.recent[:-1]])
        accepted = self.step.objective != step.objective if self._is_squarem_step else slice(None)
        self._history.append((self.ids[accepted], self.step.objective[accepted]))
        if logger.isEnabledFor(logging.DEBUG):
            message = "iteration %d: log-likelihood %.10g (best of %d running)"
            logger.debug(message, self.iteration, self.step.log_likelihood.max(), len(self.ids))

    def judge(self) -> Array:
        """Return why each fit stops, if it does. A later rule overrides an earlier one."""
        rows, rules, status = self.rows, self.rules, np.zeros(len(self.ids), int)
        if self._is_squarem_step:  # a rejected SQUAREM step looks like convergence
            return status
        if rules.tol and rows.product.is_hard:
            status[stopping.cycling(self.recent, rows.n)] = Status.CYCLE
        if rules.responsibility_tol:
            drift = rows.drift(self._before, self.step.previous, self.fits)
            status[drift < rules.responsibility_tol] = Status.RESPONSIBILITIES
        if rules.tol:
            plain = not rules.accelerate or self.iteration % 3 == 2
            status[stopping.settled(self.recent, rules, rows.n, plain)] = Status.TOLERANCE
        return np.maximum(status, self.step.rejection)

    def retire(self, status: Array) -> None:
        """Record the fits that have stopped, and keep the others."""
        if not len(done := status.nonzero()[0]):
            return
        ended, (going,) = self.ids[done], (status == 0).nonzero()
        self._status[ended], self._n_iter[ended] = status[done], self.iteration
        if not len(going):
            self._ended.append((ended, self.step))
            self.ids = going
            return
        self._ended.append((ended, take(self.step, done)))
        self.ids, self.recent = self.ids[going], self.recent.take(going, axis=1)
        self.fits, self.step = take(self.fits, going), take(self.step, going)
        if self.rules.accelerate:
            self._before, self._max_step = self._before[going], self._max_step[going]

    def runs(self) -> Endings:
        """Return the record, in the batch's first order."""
        ids, steps = zip(*self._ended, strict=True)
        last = take(concatenate(list(steps)), np.concatenate(ids).argsort())
        return Endings(last, self._status, self._n_iter, self._history)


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
