"""Taking a rough search's leaders to all rows and to the user's tolerance."""

from dataclasses import replace

import numpy as np

from bgmm.em.fits import Status
from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, Structure
from bgmm.selection.outcome import Candidate, Outcome, best_of_each, runs_of, trace_of
from bgmm.selection.problem import Problem
from bgmm.selection.runs import Starts
from bgmm.selection.search import Search
from bgmm.selection.split_merge import margin
from bgmm.support.arrays import Array

_ONLY = np.zeros(1, int)  # the data sets of a problem that has just one


def finish(
    problem: Problem, rough: Search, chosen: int = 0, keep_k: bool = False
) -> tuple[Search, Outcome]:
    """Finish the runs on one of a search's data sets that may still win.

    If `problem` has other rows, every other K is evaluated on those too. With `keep_k`, they only
    repeat the rows that were searched, so they cannot change K.
    """
    finisher = _Finisher(problem, rough, chosen, keep_k)
    # From the best K down, so that each knows how the one above it fared; then the rest.
    ranked = finisher.ranked
    for k in sorted(ranked, key=lambda k: (k > ranked[0], abs(k - ranked[0]))):
        finisher.finish(k)
    if ranked and np.isinf(finisher.final.best_score()[0]):
        finisher.force(ranked[0])
    return finisher.final, finisher.outcome()


class _Finisher:
    """A second search, whose starts are the leaders of the first."""

    def __init__(self, problem: Problem, rough: Search, chosen: int, keep_k: bool) -> None:
        self._problem, self._rough, self._chosen, self._keep_k = problem, rough, chosen, keep_k
        self._runs, self._is_same_problem = runs_of(rough, chosen), rough.problem is problem
        self._scores = {k: rough.score(k)[chosen] for k in rough.candidates}
        self.ranked = sorted(
            (k for k, score in self._scores.items() if score < np.inf), key=self._scores.__getitem__
        )
        self.final = Search(problem)
        self.final.candidates = rough.candidates

    def finish(self, k: int) -> None:
        """Run one K on if it may win, or else evaluate it if its rough score is not comparable."""
        best, rules = self.final.best_score()[0], self._problem.options.rules
        if self._may_win(k, best):
            self._run(k, self._contenders(k), rules)
        elif not self._is_same_problem:
            self._run(k, [self._leader(k)], replace(rules, max_iter=0))
            if self._problem.n == self._rough.problem.n:  # the rows are the same, so nothing moved
                status = self.final.batches[-1].status
                status[status == Status.MAX_ITER] = self._rough.status(k, _ONLY + self._chosen)
        if self._keep_k and self.final.score(k)[0] < best < np.inf:
            self.final.reject(k, _ONLY, Status.REPEATED_ROWS)

    def force(self, k: int) -> None:
        """Keep more clusters than the data hold: by equal weights, or else by stopping early."""
        leader, options = self._leader(k), self._problem.options
        if options.equal_weights == AUTO:
            self._run(k, [leader._replace(equal_weights=True)], options.rules)
        if np.isinf(self.final.score(k)[0]):
            no_passes = replace(options.rules, max_iter=0)
            self._run(k, [leader], no_passes, self._rough.leaders[k].previous)

    def outcome(self) -> Outcome:
        """Return the finished runs, and the rough ones that still say something."""
        finished, best = runs_of(self.final), self.final.best_score()[0]
        redone = {(run.n_clusters, run.structure) for run in finished}

        def is_kept(run: Candidate) -> bool:
            if not self._is_same_problem:
                return run.is_rejected and run.n_clusters not in self.ranked
            # A rough run must not win where the finished ones have fallen back.
            is_behind = run.is_rejected or run.score > best
            return is_behind and (run.n_clusters, run.structure) not in redone

        candidates = best_of_each([*finished, *filter(is_kept, self._runs)], self._rough.candidates)
        return Outcome(candidates, self._runs, trace_of(self.final), self._rough.hit_limit)

    def _may_win(self, k: int, best: float) -> bool:
        if self._is_same_problem or np.isinf(best):
            return self._scores[k] <= best + margin(self._problem)
        has_more_rows = self._problem.n > self._rough.problem.n and not self._keep_k
        return (has_more_rows and abs(k - self.ranked[0]) == 1) or self._has_lost_a_cluster(k + 1)

    def _has_lost_a_cluster(self, k: int) -> bool:
        """Say whether the noise took over one of K clusters, which then was only stray rows."""
        batches = (batch for batch in self.final.batches if batch.evidence.n_clusters == k)
        return any(
            (batch.status[batch.evidence.noise] == Status.COLLAPSED).any() for batch in batches
        )

    def _leader(self, k: int) -> Structure:
        (structure,), _ = self._rough.leading(k, _ONLY + self._chosen)
        return structure._replace(noise=structure.noise or self._problem.options.noise is True)

    def _contenders(self, k: int) -> list[Structure]:
        """Return the leader's structure and those of its near rivals."""
        leader, noise = self._leader(k), self._problem.options.noise
        limit = self._scores[k] + margin(self._rough.problem)
        rivals = [run.structure for run in self._runs if run.n_clusters == k and run.score <= limit]
        if not self._is_same_problem and noise == AUTO:  # for outliers that the search did not see
            rivals.append(leader._replace(noise=True))
        allowed = [rival for rival in rivals if rival.noise or noise is not True]
        return list(dict.fromkeys([leader, *allowed]))

    def _run(
        self, k: int, structures: list[Structure], rules: StoppingRules, given: Array | None = None
    ) -> None:
        """Start each structure from the given statistics or the leader's, scaled to all rows."""
        problem, rough = self._problem, self._rough
        rough_stats = (rough.leaders[k].stats if given is None else given)[self._chosen]
        stats = np.zeros((k + problem.joint.product.n_spare, rough_stats.shape[1]))
        stats[: len(rough_stats)] = rough_stats * (problem.n / rough.problem.n)
        sets = _ONLY.repeat(len(structures))
        starts = Starts(
            sets,
            rough.leading(k, sets + self._chosen)[1],
            structures,
            lambda at: np.tile(stats, (len(sets[at]), 1, 1)),
        )
        self.final.run(k, starts, rules)
