"""Fits that score well for the wrong reason. They count as collapsed."""

import numpy as np

from bgmm.data.repeats import Repeats
from bgmm.model.structure import UNTIED
from bgmm.search.candidate import Candidate, best_of
from bgmm.search.criteria import cost_per_parameter
from bgmm.search.problem import Problem

_PER_PARAMETER = 3  # AIC3's charge, about what a mixture's parameter gains from noise
# In theory a choice of columns is worth twice its log. On pure noise, from 20 x 500 to 500 x 3,000,
# large choices gain less than that and small ones more; this line lies above them.
_PER_CHOICE, _LUCK = 1.2, 15
_AUDIBLE = 1.1  # a few repeated rows change nothing


def is_spurious(problem: Problem, candidate: Candidate, choice: float) -> bool:
    """Apply every rule. `choice` is what the prior charged for the fit's choice of columns."""
    if candidate.n_clusters != problem.proven and _is_chance(problem, candidate, choice):
        return True
    repeats = problem.repeats
    if repeats is None or repeats.copies.max() <= 1 or problem.options.method != "auto":
        return False
    return _is_echo(problem, candidate, repeats.echo) or _rests_on_copies(
        problem, candidate, repeats
    )


def _is_chance(problem: Problem, candidate: Candidate, choice: float) -> bool:
    """Say whether a fit beats one cluster only by having had many columns to choose from.

    No criterion charges for that choice, whose log-probability is -`choice`. Without this rule a
    few chance columns give pure noise two clusters more often than not.
    """
    nulls = problem.records.get(1)
    if not nulls or not choice or not candidate.score < (null := best_of(nulls)).score:
        return False
    few_rows = 1 - (candidate.n_clusters + 2) / problem.n  # their likelihood ratios run high
    gain = 2 * (candidate.log_likelihood - null.log_likelihood) * few_rows
    return (
        gain
        < _PER_PARAMETER * (candidate.n_parameters - null.n_parameters)
        + _PER_CHOICE * choice
        + _LUCK
    )


def _is_echo(problem: Problem, candidate: Candidate, echo: float) -> bool:
    """Say whether a fit beats one with fewer clusters only because rows are repeated."""
    if echo < _AUDIBLE:
        return False
    cost = cost_per_parameter(problem.options.criterion, max(problem.n / echo, 2))

    def told_once(fit: Candidate) -> float:
        return cost * fit.n_parameters - 2 * fit.log_likelihood / echo

    earlier = (fits for k, fits in problem.records.items() if k < candidate.n_clusters)
    fewer = [fit for fits in earlier for fit in fits]
    if not fewer or not candidate.score < best_of(fewer).score:
        return False
    return told_once(candidate) > min(map(told_once, fewer))


def _rests_on_copies(problem: Problem, candidate: Candidate, repeats: Repeats) -> bool:
    """Say whether a cluster with its own spread has shrunk onto copies of a row or two.

    The prior keeps such a cluster's likelihood finite, but high enough to win.
    """
    structure, k, least = (
        candidate.structure,
        candidate.n_clusters,
        problem.options.min_cluster_size,
    )
    own_spread = structure.covariance not in (None, *UNTIED)
    if k == 1 or not (own_spread or structure.beta_precision == "free"):
        return False
    if repeats.has_crowd or len(repeats.firsts) < 10 * least:  # such rows are the groups
        return False
    counts = np.bincount(problem.labels(candidate)[repeats.firsts], minlength=k)[:k]
    return bool(((counts > 0) & (counts < least)).any())
