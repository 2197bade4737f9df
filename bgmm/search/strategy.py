"""Choosing between the two searches, and searching again where the first try was misled."""

import dataclasses
from typing import Any

import numpy as np

from bgmm.search import grid, ladder
from bgmm.search.candidate import Outcome, best_of
from bgmm.search.points import weights_with
from bgmm.search.problem import Problem


def search(problem: Problem) -> Outcome:
    """Climb the ladder, unless the user has chosen how to start."""
    options = problem.options
    climbing = isinstance(options.init, str) and options.init == "auto"
    outcome = (ladder if climbing else grid).search(problem)
    if options.equal_weights == "auto" and all(own.collapsed for own in outcome.candidates):
        # Asked for more clusters than the data hold, free weights let one dwindle away.
        return _again(problem, options=dataclasses.replace(options, equal_weights=True))
    if problem.has_shifts and _shifts_are_clusters(problem, outcome):
        unshifted = problem.recipes["gaussian"]._replace(shifts=None)
        return _again(problem, recipes=problem.recipes | {"gaussian": unshifted})
    return outcome


def _again(problem: Problem, **changes: Any) -> Outcome:
    sample = problem.sample and dataclasses.replace(problem.sample, **changes)
    problem.release()
    return search(dataclasses.replace(problem, sample=sample, **changes))


def _shifts_are_clusters(problem: Problem, outcome: Outcome) -> bool:
    """Say whether the rows' means differ only between groups, which shifts would blur or merge."""
    best, small = best_of(outcome.candidates), problem.sample or problem
    survey = problem.recipes["gaussian"].shifts
    if best.collapsed or survey is None or problem.options.n_components == (best.n_clusters,):
        return False
    if best.structure.shape != "shifted":
        return True
    labels, chunk = small.labels(best), small.table.whole
    rows = np.flatnonzero((labels < best.n_clusters) & (weights_with(chunk, ["gaussian"]) > 0))
    return dataclasses.replace(survey, sample=chunk.take(rows)).falls_in_steps(labels[rows])
