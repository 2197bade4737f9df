"""One round of the default search: the best fit of one shape with K clusters."""

import dataclasses
from typing import Any

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.stopping import Rules
from bgmm.model.structure import Structure
from bgmm.search import space
from bgmm.search.candidate import Candidate, best_of
from bgmm.search.known import honour
from bgmm.search.problem import Problem
from bgmm.search.running import race_partitions, run, share_totals

_ROUGH_PASSES = 60
Choices = dict[str, list[Any]]


def slack(problem: Problem) -> float:
    """Return the log-likelihood within which a search's runs may stop: a sliver of a penalty."""
    return 0.025 * np.sqrt(sum(problem.widths.values())) * np.log(problem.n)


def margin(problem: Problem) -> float:
    """Return how far behind on the criterion a roughly converged run may be and yet win."""
    return 20 * slack(problem)


def rough_rules(problem: Problem) -> Rules:
    """Return the rules for runs that only rank candidates."""
    rules = problem.options.rules
    tol, max_iter = max(rules.tol, slack(problem) / problem.n), min(rules.max_iter, _ROUGH_PASSES)
    return dataclasses.replace(rules, tol=tol, max_iter=max_iter, responsibility_tol=0.0)


def contest(
    problem: Problem,
    shape: str,
    k: int,
    partitions: dict[str, Array],
    hint: Structure | None,
    only: Choices,
    bar: float,
) -> list[Candidate]:
    """Race partitions under the likeliest structure, then the other structures from the winner.

    `hint` is a structure that did well nearby; `only` overrides some choices. `bar` is
    the score of the shape's best so far. Returns every run.
    """
    allowed = space.choices(problem, k) | only
    allowed["covariance"] = [c for c in allowed["covariance"] if Structure(c).shape == shape]
    distinct = _distinct(partitions, k).items()
    partitions = {name: honour(own, problem.table.pins, k) for name, own in distinct}
    runs: list[Candidate] = []
    for choices, structure in _attempts(problem, allowed, hint):
        if runs and not (partitions := _large_enough(problem, partitions, k)):
            break
        runs += race_partitions(problem, partitions, structure, k, rough_rules(problem), bar)
        if not (leader := best_of(runs)).collapsed:
            if leader.score > bar + margin(problem):  # it lost with the likeliest structure
                return runs
            return share_totals(runs + _race_structures(problem, choices, leader))
    return runs


def _distinct(partitions: dict[str, Array], k: int) -> dict[str, Array]:
    """Keep the first of the partitions that differ only in how their clusters are numbered."""
    kept: dict[bytes, str] = {}
    for name, labels in partitions.items():
        first_rows = (labels == np.arange(k)[:, None]).argmax(axis=1)
        kept.setdefault(np.r_[first_rows, -1, -2][labels.clip(-1, k)].tobytes(), name)
    return {name: partitions[name] for name in kept.values()}


def _large_enough(problem: Problem, partitions: dict[str, Array], k: int) -> dict[str, Array]:
    """Leave out the partitions with a cluster too small for any structure."""
    weights, least = problem.table.whole.row_weights, problem.options.min_cluster_size
    return {
        name: labels
        for name, labels in partitions.items()
        if k == 1 or ((labels == np.arange(k)[:, None]) @ weights).min() >= least
    }


def _attempts(
    problem: Problem, allowed: Choices, hint: Structure | None
) -> list[tuple[Choices, Structure]]:
    """List what to start with, and what to fall back on while every run collapses."""
    safe = space.combinations(allowed)[0]
    hinted = {
        name: getattr(hint, name)
        for name in ("covariance", "beta_precision")
        if getattr(hint, name, None) in allowed[name] and hint
    }
    attempts = {safe._replace(**hinted): allowed, safe: allowed}
    if problem.options.noise == "auto":
        allowed = allowed | {"noise": [False]}
        attempts.setdefault(space.combinations(allowed)[0], allowed)
    if problem.options.select_columns == "auto":
        # Only the start drops selection. Free spreads without it would win by their luck.
        attempts.setdefault(space.combinations(allowed)[0]._replace(select_columns=False), allowed)
    return [(choices, structure) for structure, choices in attempts.items()]


def _race_structures(problem: Problem, allowed: Choices, leader: Candidate) -> list[Candidate]:
    if len(allowed["noise"]) > 1 and leader.totals[-1, 0] < 0.5:  # its noise has emptied
        allowed = allowed | {"noise": [False]}
    starts = [leader.resumed(own) for own in space.combinations(allowed) if own != leader.structure]
    return run(problem, starts, rough_rules(problem), leader.score, final=False) if starts else []
