"""Taking a rough search's leaders to all rows and to the user's tolerance."""

from dataclasses import replace

import numpy as np

from bgmm.em.fits import Status
from bgmm.families.structure import AUTO, Structure
from bgmm.selection.outcome import Candidate, Outcome, best_of_each, runs_of, trace_of
from bgmm.selection.problem import Problem
from bgmm.selection.search import Search, Starts
from bgmm.selection.split_merge import margin


def finish(
    problem: Problem, rough: Search, chosen: int = 0, keep_k: bool = False
) -> tuple[Search, Outcome]:
    """Finish the runs on one of a search's data sets that may still win, best first.

    If `problem` has other rows, every other K is evaluated on those too. With `keep_k`, they only
    repeat the rows that were searched, so they cannot change K.
    """
    runs, final, is_same = runs_of(rough, chosen), Search(problem), rough.problem is problem
    final.candidates, rules = rough.candidates, problem.options.rules
    ranked = sorted(
        (k for k in rough.candidates if np.isfinite(rough.score(k)[chosen])),
        key=lambda k: rough.score(k)[chosen],
    )
    for k in ranked:
        best = min(final.score(other)[0] for other in ranked)
        if np.isinf(best):
            is_close = True
        elif is_same:
            is_close = rough.score(k)[chosen] <= best + margin(problem)
        else:
            is_close = problem.n > rough.problem.n and not keep_k and abs(k - ranked[0]) == 1
        if is_close or not is_same:
            structures = _contenders(problem, rough, runs, k, chosen, is_close)
            starts = _starts(problem, rough, k, chosen, structures)
            final.run(
                k, starts, rules if is_close else replace(rules, max_iter=0), np.array([best])
            )
        if keep_k and final.score(k)[0] < best < np.inf:
            final.reject(k, np.zeros(1, int), Status.REPEATED_ROWS)
    finished = runs_of(final)
    if is_same:  # a rough run must not win where the finished ones have fallen back
        redone = {(run.n_clusters, run.structure) for run in finished}
        best = min((run.score for run in finished), default=np.inf)
        rest = [
            run
            for run in runs
            if (run.n_clusters, run.structure) not in redone
            and (run.is_rejected or run.score > best)
        ]
    else:
        rest = [run for run in runs if run.n_clusters not in ranked and run.is_rejected]
    return final, Outcome(
        best_of_each(finished + rest, rough.candidates), runs, trace_of(final), rough.hit_limit
    )


def _contenders(
    problem: Problem, rough: Search, runs: list[Candidate], k: int, chosen: int, is_close: bool
) -> list[Structure]:
    """Return the leader's structure and, for a K that may win, those of its near rivals."""
    (leader,), _ = rough.leading(k, np.array([chosen]))
    leader = leader._replace(noise=leader.noise or problem.options.noise is True)
    if not is_close:
        return [leader]
    limit = rough.score(k)[chosen] + margin(rough.problem)
    structures = [
        leader,
        *(run.structure for run in runs if run.n_clusters == k and run.score <= limit),
    ]
    if rough.problem is not problem and problem.options.noise is not False:  # for unseen outliers
        with_noise = leader._replace(noise=True)
        structures = [*structures, with_noise] if problem.options.noise == AUTO else [with_noise]
    return list(dict.fromkeys(structures))


def _starts(
    problem: Problem, rough: Search, k: int, chosen: int, structures: list[Structure]
) -> Starts:
    """Start each structure from the leader's statistics, scaled to the problem's rows."""
    stats = np.zeros((k + problem.joint.product.n_spare, rough.leaders[k].stats.shape[2]))
    stats[: rough.leaders[k].stats.shape[1]] = rough.leaders[k].stats[chosen] * (
        problem.n / rough.problem.n
    )
    sets, names = (
        np.zeros(len(structures), int),
        rough.leading(k, np.full(len(structures), chosen))[1],
    )
    return Starts(sets, names, structures, lambda at: np.tile(stats, (len(sets[at]), 1, 1)))
