"""The runs of one search so far, and which of them lead."""

from typing import Any

import numpy as np

from bgmm.arrays import Array
from bgmm.model.structure import Structure
from bgmm.search.candidate import Candidate, best_of
from bgmm.search.contest import contest, margin
from bgmm.search.problem import Problem


class Standings:
    """Holds contests, and keeps their results.

    Attributes
    ----------
    runs : list of Candidate
    winners : dict of dict of Candidate
        By K and shape; none has collapsed. Every K that has had a contest is a key.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.runs: list[Candidate] = []
        self.winners: dict[int, dict[str, Candidate]] = {}
        self._labels: dict[Candidate, Array] = {}

    def hold(
        self,
        shape: str,
        k: int,
        partitions: dict[str, Array],
        hint: Structure | None,
        **only: list[Any],
    ) -> None:
        """Run a `contest`, and free the totals of the runs that can no longer win."""
        holders = self.winners.setdefault(k, {})
        bar = holders[shape].score if shape in holders and hint else np.inf
        found = contest(self.problem, shape, k, partitions, hint, only, bar)
        self.runs += found
        found = [holders[shape], *found] if shape in holders else found
        if not (winner := best_of(found)).collapsed:
            holders[shape] = winner
        for candidate in found:
            if not candidate.score <= winner.score + margin(self.problem) < np.inf:
                candidate.forget()

    def winner(self, k: int, shape: str) -> Candidate | None:
        """Return the best run of one shape with K clusters."""
        return self.winners.get(k, {}).get(shape)

    def leader(self, k: int) -> Candidate | None:
        """Return the best run of any shape with K clusters."""
        holders = list(self.winners.get(k, {}).values())
        return best_of(holders) if holders else None

    def score(self, k: int) -> float:
        """Return the leader's score, or infinity if there is none."""
        leader = self.leader(k)
        return leader.score if leader else np.inf

    def labels(self, candidate: Candidate) -> Array:
        """Return a winner's labels (n,), computed once."""
        if candidate not in self._labels:
            self._labels[candidate] = self.problem.labels(candidate)
        return self._labels[candidate]
