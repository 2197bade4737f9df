"""Taking a search's leading candidates to all rows and to the user's tolerance."""

from dataclasses import replace

import numpy as np

from bgmm.search.candidate import Candidate, best_of
from bgmm.search.contest import margin, rough_rules
from bgmm.search.problem import Problem
from bgmm.search.running import run


def on_all_rows(problem: Problem, screened: list[Candidate]) -> list[Candidate]:
    """Take a subsample's candidates to all rows, best first.

    Those with the leading K, or one more or fewer, race. The others are only evaluated.
    """
    finalists, rules = list[Candidate](), rough_rules(problem)
    for candidate in sorted((own for own in screened if own.resumable), key=lambda own: own.score):
        leader, k = best_of(finalists or [candidate]), candidate.n_clusters
        racing = leader.collapsed or abs(k - leader.n_clusters) <= 1
        if k != leader.n_clusters and any(own.n_clusters == k for own in finalists):
            continue
        structures = [candidate.structure]
        if problem.options.noise == "auto" and (not finalists or leader.structure.noise):
            structures.append(candidate.structure._replace(noise=True))  # for unseen outliers
        scale, bar = problem.n / candidate.n, leader.score if finalists else np.inf
        starts = [candidate.resumed(own).scaled(scale) for own in dict.fromkeys(structures)]
        finalists += run(problem, starts, rules if racing else replace(rules, max_iter=0), bar)
    reached = {own.n_clusters for own in finalists}
    return finalists + [own for own in screened if own.collapsed and own.n_clusters not in reached]


def polished(problem: Problem, candidates: list[Candidate]) -> list[Candidate]:
    """Finish the leaders, best first, until none of the others can still win."""
    finished: dict[Candidate, Candidate] = {}
    best = np.inf
    for candidate in sorted(candidates, key=lambda own: own.score):
        if candidate.resumable and candidate.score <= best + margin(problem):
            finished[candidate] = _continued(problem, candidate, best)
            best = min(best, finished[candidate].score)
    # If leaders collapsed on the way, a run whose totals are gone must not win unfinished.
    kept = (c for c in candidates if c in finished or c.collapsed or c.score > best)
    return [finished.get(candidate, candidate) for candidate in kept]


def _continued(problem: Problem, rough: Candidate, bar: float) -> Candidate:
    """Run on to the user's tolerance. Where that simply continues the run, so does the trace."""
    rules = problem.options.rules
    (finished,) = run(problem, [rough.resumed()], rules, bar)
    n_iter = rough.n_iter + finished.n_iter
    if rough.trace is not None and finished.trace is not None and n_iter < rules.max_iter:
        trace = np.concatenate([rough.trace, finished.trace])
        if rules.tol and (np.diff(trace) > -rules.tol).all():
            finished.trace, finished.n_iter = trace, n_iter
    return finished
