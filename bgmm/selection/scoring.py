"""From the state of EM to what the criteria compare."""

import numpy as np

from bgmm.em.fits import Fits, Step
from bgmm.em.stopping import ShortRuns
from bgmm.selection.criteria import Evidence, cost_per_parameter
from bgmm.selection.problem import Problem, structures_of
from bgmm.support.arrays import Array


def evidence_of(problem: Problem, k: int, step: Step, fits: Fits, counts: Array) -> Evidence:
    """Describe fits that have `counts` (B,) parameters before column selection."""
    free = counts - step.n_shared
    return Evidence(problem.n, k, step.log_likelihood, free, step.entropy, step.choice, fits.noise)


def single_cluster(problem: Problem) -> Evidence:
    """Fit one cluster without noise to the first data set, whatever labels are known."""
    rows, only = problem.rows, np.zeros(1, np.int64)
    structure = structures_of(problem.choices(1))[0]._replace(noise=False, select_columns=False)
    fits = problem.fits([structure], 1, only)
    stats = rows.sum_by_label(np.zeros((1, rows.n_rows), np.int16), 1, only)
    coefficients = rows.product.estimate(stats, fits, rows.n).coefficients
    likelihood = rows.unlabelled_likelihood(coefficients, only)
    return Evidence(problem.n, 1, likelihood, rows.product.n_parameters(1, fits), 0.0, 0.0, False)


def short_run_rule(problem: Problem, first: Step, score: Array, to_beat: Array) -> ShortRuns:
    """Return the rule that drops the runs that cannot reach the scores `to_beat` (S,).

    Each run's penalty comes from the `score` (B,) of its `first` pass, less the part that changes
    with every pass.
    """
    criterion = problem.options.criterion
    cost, with_entropy = cost_per_parameter(criterion, problem.n) / 2, criterion == "ICL"
    changing = cost * first.n_shared - with_entropy * first.entropy
    return ShortRuns(score / 2 + first.log_likelihood + changing, cost, with_entropy, -to_beat / 2)
