"""The record of finished runs, and the criteria that choose among them. Smaller is better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.support.arrays import Array

# What a fit that selects columns must gain over one cluster, in 2L: for each parameter, for each
# unit of the log of the number of such choices, and in all. This line lies above pure noise.
_PER_PARAMETER, _PER_CHOICE, _IN_ALL = 3, 1.2, 15


class Runs(NamedTuple):
    """How B runs of EM ended. Every field is (B,), or a single value in the record of one run."""

    sample: Any  # the position of the run's data set
    n_clusters: Any
    structure: Any
    start: Any  # its name
    n: Any
    log_likelihood: Any
    n_parameters: Any
    entropy: Any
    choice: Any  # minus the log prior of the choice of columns
    noise: Any  # whether there is a noise component
    score: Any  # by the criterion in use; infinite if the run was rejected
    status: Any
    n_iter: Any


@dataclass(frozen=True)
class Criterion:
    """Minus twice the log-likelihood, plus a charge for each parameter and perhaps the entropy."""

    penalty: float | None = None  # for a parameter; by default ln n
    with_entropy: bool = False

    def cost(self, n: Any) -> Any:
        """Return what one parameter costs, with n rows."""
        return self.penalty or np.log(n)

    def value(self, runs: Runs) -> Array:
        """Return the criterion of some runs."""
        deviance = 2 * (self.with_entropy * runs.entropy - runs.log_likelihood)
        return deviance + self.cost(runs.n) * runs.n_parameters

    def score(self, runs: Runs, single: Callable[[], Runs]) -> Array:
        """Return the same in a search, which can fit a `single` cluster to each run's data."""
        return self.value(runs)

    def is_chance(self, runs: Runs, single: Runs) -> Array:
        """Mark the runs that beat one cluster only by having had many columns to choose from."""
        few_rows = 1 - (runs.n_clusters + 2) / runs.n  # their likelihood ratios run high
        gain = 2 * (runs.log_likelihood - single.log_likelihood) * few_rows
        added = runs.n_parameters - single.n_parameters
        needed = _PER_PARAMETER * added + _PER_CHOICE * runs.choice + _IN_ALL
        return (runs.choice > 0) & (gain < needed)


class EmpiricalBayes(Criterion):
    """BIC with a prior whose width is estimated, on the parameters in which clusters differ.

    BIC charges each parameter ln n, as if it could have been anywhere. Here each costs 1 + ln F,
    where F is the mean gain in 2L that they would bring if the labels were known.
    """

    def score(self, runs: Runs, single: Callable[[], Runs]) -> Array:
        """Return the criterion, which rests on the fit of a `single` cluster."""
        n, k, one = runs.n, runs.n_clusters, single()
        common = one.n_parameters + runs.noise
        added = np.maximum(runs.n_parameters - common - (k - 1), 1e-9)  # not the weights
        gain = runs.log_likelihood - one.log_likelihood + n * np.log(k) - runs.entropy
        cost = 1 + np.log(np.clip(2 * gain / added, 1, n))
        bartlett = gain * (k + 2) / n  # with few rows, likelihood ratios run high
        return (
            common * np.log(n) + added * cost + bartlett + 2 * (runs.choice - runs.log_likelihood)
        )

    def is_chance(self, runs: Runs, single: Runs) -> Array:
        """Mark none, since the score charges for the choice of columns."""
        return np.zeros(len(runs.sample), bool)


CLASSIC = {
    "AIC": Criterion(2.0),
    "AIC3": Criterion(3.0),
    "BIC": Criterion(),
    "ICL": Criterion(with_entropy=True),
}
CRITERIA, EBC = tuple(CLASSIC), "EBC"
BY_NAME = CLASSIC | {EBC: EmpiricalBayes()}
