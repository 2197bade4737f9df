"""When a fit stops, and why."""

from dataclasses import dataclass

import numpy as np

from bgmm.em.fits import Status, Step
from bgmm.kernels.batches import stop_outpaced
from bgmm.support.arrays import Array

_SLOWEST = 1000  # the most future steps of the present size that a projection assumes
_CYCLE = 1e-11  # per row: an objective this close to an earlier one is the same state again
_HORIZON = 4  # a run is assumed to gain at most this many times its last three steps
_CODES = Status.OUTPACED.value, Status.COLLAPSED.value


@dataclass(frozen=True)
class StoppingRules:
    """How a stage of EM proceeds and stops.

    Attributes
    ----------
    tol : float
        In objective per row. 0 never stops.
    max_iter : int
    project : bool
        Compare `tol` with the estimated remaining gain, not with the last step.
    accelerate : bool
        Extrapolate every third pass.
    responsibility_tol : float
        Also stop once no responsibility changes by this much. 0 never stops.
    """

    tol: float
    max_iter: int
    project: bool = False
    accelerate: bool = False
    responsibility_tol: float = 0.0


def settled(recent: Array, rules: StoppingRules, n: float, plain: bool) -> Array:
    """Say which fits have converged, given their last objectives (window, B), newest first.

    `plain` says that the last two steps were both ordinary EM, so their ratio is its rate.
    """
    gain = np.abs(recent[0] - recent[1])
    if not rules.project:
        return gain < rules.tol * n
    remaining = _SLOWEST * gain
    if plain:
        slowing = np.maximum(np.abs(recent[1] - recent[2]) - gain, gain / _SLOWEST + 1e-300)
        # Just after a SQUAREM step the fast modes hide the slow one, so its gain counts too.
        lately = recent[0] - recent[3] if rules.accelerate else gain
        remaining = np.fmin(remaining, np.maximum(gain * gain / slowing, lately))
    return remaining < rules.tol * n


def cycling(recent: Array, n: float) -> Array:
    """Say which fits are back at an objective that they had before the last step."""
    return (np.abs(recent[2:] - recent[0]) < _CYCLE * n).any(axis=0)


@dataclass
class ShortRuns:
    """Short-run EM: among the fits to each data set, drop those that cannot catch the best.

    Attributes
    ----------
    penalties : ndarray of shape (B,)
        Each fit's penalty before column selection, in log-likelihood.
    per_parameter : float
        What one parameter costs.
    with_entropy : bool
        Whether the criterion charges for uncertain rows too.
    best : ndarray of shape (data sets,)
        The best penalised log-likelihood so far, earlier batches included.
    """

    penalties: Array
    per_parameter: float
    with_entropy: bool
    best: Array

    def drop(self, status: Array, ids: Array, samples: Array, step: Step, recent: Array) -> None:
        """Stop the fits that cannot catch the best one at their present pace."""
        scores = step.log_likelihood - self.penalties[ids] + self.per_parameter * step.n_shared
        if self.with_entropy:
            scores -= step.entropy
        stop_outpaced(scores, recent[:4], _HORIZON, samples, self.best, _CODES, status)
