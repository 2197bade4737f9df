"""The default search: climb in K, each rung starting from fresh partitions and from the last.

Diagonal, shifted and correlated structures climb on separate tracks, since a good partition for one
can be a poor one for another, and they lend each other their winners. Runs race, so most end in a
few passes, and only the leaders are taken to the user's tolerance.
"""

import functools

import numpy as np

from bgmm.arrays import Array
from bgmm.model.structure import UNTIED, Structure
from bgmm.search import moves, space
from bgmm.search.candidate import CLOSE_CALL, Outcome
from bgmm.search.close_calls import tie_break
from bgmm.search.contest import margin
from bgmm.search.faint import Faint, find_faint
from bgmm.search.finish import on_all_rows, polished
from bgmm.search.problem import Problem
from bgmm.search.standings import Standings
from bgmm.search.views import Views


def search(problem: Problem) -> Outcome:
    """Search K and the structure together, on a subsample if the table is large."""
    ladder = Ladder(problem.sample or problem)
    asked = ladder.climb()
    finalists = Outcome.of([run for run in ladder.runs if run.n_clusters in asked]).candidates
    if problem.sample is not None:
        problem.sample.release()
        finalists = on_all_rows(problem, finalists)
    finalists = polished(problem, finalists)
    lean = tie_break(problem, finalists)
    return Outcome(Outcome.of(finalists + lean).candidates, ladder.runs + lean, ladder.notes)


class Ladder(Standings):
    """Decides which contests one search on rows in memory holds."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.seed = problem.options.seed
        self.notes: list[str] = []
        self._views: dict[str, Views] = {}

    def climb(self) -> list[int]:
        """Go up in K, then mend the best by merges and swaps. Return the K that are candidates."""
        scores: dict[int, float] = {}
        faint = find_faint(self.problem, self._view("diagonal"))
        self.problem.proven = faint.n_clusters if faint else 0
        for k in space.climb(self.problem, scores, self.notes):
            self._rung(k)
            if faint and k == faint.n_clusters:
                self.hold("diagonal", k, {"message passing": faint.labels}, None)
            if self.leader(k) is None and k - 1 not in self.winners:
                self._climb_to(k)
            scores[k] = self.score(k)
        for k in sorted(scores, reverse=True):
            if min(scores, key=self.score) in (k, k + 1):
                self._merge_into(k)
        for k in scores:
            if k - 1 not in scores or k == min(scores, key=self.score):
                self._swap(k)
                self._lend_back(k)
        if faint:
            self._economise(faint)
        return list(scores)

    def _economise(self, faint: Faint) -> None:
        """Where BIC can barely afford faint clusters' means, or not at all, try two a column."""
        k = faint.n_clusters
        fewer = min((self.score(own) for own in self.winners if own < k), default=np.inf)
        if k > 2 and self.score(k) > fewer - margin(self.problem):
            self.hold("diagonal", k, {CLOSE_CALL: faint.labels}, None, select_columns=["two_level"])

    def _climb_to(self, k: int) -> None:
        """Reach a K at which all fresh starts collapse, by splits from one where some do not."""
        foot = k
        while self.leader(foot) is None and foot > max(1, self.problem.n_known):
            foot = max(1, self.problem.n_known, foot * 2 // 3)
            if foot not in self.winners:
                self._rung(foot)
        for rung in range(foot + 1, k + 1):
            if below := self.leader(rung - 1):
                self._rung(rung)
                if not self.leader(rung):
                    shape, labels = below.structure.shape, self.labels(below)
                    halved = moves.even_split(self._view(shape), labels, rung)
                    self.hold(shape, rung, halved, below.structure)

    def _lend_back(self, k: int) -> None:
        """Let a simpler shape try the partition with which a richer one leads."""
        leader, shape = self.leader(k), self._shapes(k)[0]
        if k > 1 and leader and leader.structure.shape != shape:
            self.hold(shape, k, {leader.start: self.labels(leader)}, leader.structure)

    def _swap(self, k: int) -> None:
        """Move clusters from where two share a group to where one holds two, while that helps."""
        before = np.inf
        while k > 2 and (leader := self.leader(k)) and leader.score < before:
            before = leader.score - margin(self.problem)
            shape, labels = leader.structure.shape, self.labels(leader)
            if partitions := moves.swaps(self._view(shape), labels, k, self.seed):
                self.hold(shape, k, partitions, leader.structure)

    def _rung(self, k: int) -> None:
        fresh = functools.cache(functools.partial(self._fresh, k))
        for shape in self._tracks(k):
            lender = self.leader(k)
            partitions = {lender.start: self.labels(lender)} if lender else {}
            if not lender or self._has_led(shape, k - 1):
                partitions = fresh(self._view(shape)) | self._own_starts(shape, k) | partitions
            elif not self._has_led(shape, k - 2) and not self._has_led(shape, k - 3):
                continue
            below = self.winner(k - 1, shape)
            self.hold(shape, k, partitions, below.structure if below else None)
        self._split_by_spread(k)

    def _split_by_spread(self, k: int) -> None:
        """Try clusters that differ in spread alone. On few columns EM finds them unaided."""
        below = self.leader(k - 1)
        if not below or not self.problem.has_many_columns:
            return
        shape, covariance = below.structure.shape, below.structure.covariance or ""
        partitions = moves.spread_splits(self._view(shape), self.labels(below), k)
        if partitions and shape != "correlated":
            free = Structure(UNTIED.get(covariance, covariance), "free")
            self.hold(shape, k, partitions, free)

    def _tracks(self, k: int) -> list[str]:
        """Let shifted rows climb alone while they lead: they all but include the diagonal shape."""
        below = [leader for own in sorted(self.winners) if own < k and (leader := self.leader(own))]
        return ["shifted"] if below and below[-1].structure.shape == "shifted" else self._shapes(k)

    def _has_led(self, shape: str, k: int) -> bool:
        """Say whether a track led at a rung. One cluster, or a rung not climbed, shows nothing."""
        leader = self.leader(k)
        return k <= 1 or leader is None or leader.structure.shape == shape

    def _fresh(self, k: int, views: Views) -> dict[str, Array]:
        if k == 1:
            return {"all rows": np.zeros(self.problem.table.n_rows, np.int16)}
        below, n_init = self.leader(k - 1), self.problem.options.n_init
        inliers = self.labels(below) < k - 1 if below else None
        count = None if n_init == "auto" else int(n_init)
        partitions = moves.fresh(views, k, self.seed, count, inliers)
        if (pins := self.problem.table.pins) is not None and k == self.problem.n_known:
            partitions["known labels"] = pins
        return partitions

    def _own_starts(self, shape: str, k: int) -> dict[str, Array]:
        below, views = self.winner(k - 1, shape), self._view(shape)
        partitions = moves.splits(views, self.labels(below), k, self.seed) if below else {}
        if shape == "correlated" and k > 1:
            partitions |= moves.whitened(views, k, self.seed)
        if shape == "shifted" and k > 1:
            partitions |= moves.with_shifts(self._view("diagonal"), k, self.seed)
        return partitions

    def _merge_into(self, k: int) -> None:
        above = self.leader(k + 1)
        if k > 1 and above and above.structure.shape in self._shapes(k):
            shape, labels = above.structure.shape, self.labels(above)
            partitions = moves.merges(self._view(shape), labels, k)
            if shape == "shifted":  # clusters that differ in level alone look alike without it
                plain = moves.merges(self._view("diagonal"), labels, k)
                partitions |= {f"{name}, with shifts": own for name, own in plain.items()}
            self.hold(shape, k, partitions, above.structure)

    def _shapes(self, k: int) -> list[str]:
        covariances = space.choices(self.problem, k)["covariance"]
        return list(dict.fromkeys(Structure(covariance).shape for covariance in covariances))

    def _view(self, shape: str) -> Views:
        """Return the rows as a shape sees them: a shifted one, without their shifts."""
        key, recipes = "shifted" if shape == "shifted" else "diagonal", self.problem.recipes
        if key not in self._views:
            shifts = recipes["gaussian"].shifts if key == "shifted" else None
            loadings = shifts.loadings.relative if shifts else None
            self._views[key] = Views(self.problem.table.whole, list(recipes), loadings)
        return self._views[key]
