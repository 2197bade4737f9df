"""The criteria that choose K. Smaller is better."""

import math
from typing import Any, NamedTuple

import numpy as np

CRITERIA = ("AIC", "AIC3", "BIC", "ICL")
EBC = "EBC"

# What a fit that selects columns must gain over one cluster, in 2L: for each parameter, for each
# unit of the log of the number of such choices, and in all. This line lies above pure noise.
_PER_PARAMETER, _PER_CHOICE, _IN_ALL = 3, 1.2, 15


class Evidence(NamedTuple):
    """What the criteria need of some fits; each field is a number or an array."""

    n: float
    n_clusters: int
    log_likelihood: Any
    n_parameters: Any
    entropy: Any
    choice: Any  # minus the log prior of the choice of columns
    noise: Any  # whether there is a noise component


def cost_per_parameter(criterion: str, n: float) -> float:
    """Return what a criterion charges for one parameter, with n rows."""
    return {"AIC": 2.0, "AIC3": 3.0}.get(criterion) or math.log(n)


def classic(criterion: str, fits: Evidence) -> Any:
    """Return AIC, AIC3, BIC or ICL."""
    value = cost_per_parameter(criterion, fits.n) * fits.n_parameters - 2 * fits.log_likelihood
    return value + 2 * fits.entropy if criterion == "ICL" else value


def empirical_bayes(fits: Evidence, single: Evidence) -> Any:
    """Return the empirical Bayes criterion, given the fit of a `single` cluster.

    BIC charges each parameter ln n, as if it could have been anywhere. Here the parameters in
    which the clusters differ have a Gaussian prior whose width is estimated. Each then costs
    1 + ln F, where F is the mean gain in 2L that they would bring if the labels were known.
    """
    n, common = fits.n, single.n_parameters + fits.noise
    added = np.maximum(fits.n_parameters - common - (fits.n_clusters - 1), 1e-9)  # not the weights
    log_ratio = fits.log_likelihood - single.log_likelihood
    gain = log_ratio + n * math.log(fits.n_clusters) - fits.entropy
    cost = 1 + np.log(np.clip(2 * gain / added, 1, n))
    bartlett = gain * (fits.n_clusters + 2) / n  # with few rows, likelihood ratios run high
    return (
        common * math.log(n) + added * cost + bartlett + 2 * fits.choice - 2 * fits.log_likelihood
    )


def is_chance(fits: Evidence, single: Evidence) -> Any:
    """Mark the fits that beat a `single` cluster only by having had many columns to choose from."""
    few_rows = 1 - (fits.n_clusters + 2) / fits.n  # their likelihood ratios run high
    gain = 2 * (fits.log_likelihood - single.log_likelihood) * few_rows
    added = fits.n_parameters - single.n_parameters
    needed = _PER_PARAMETER * added + _PER_CHOICE * fits.choice + _IN_ALL
    return (fits.choice > 0) & (gain < needed)
