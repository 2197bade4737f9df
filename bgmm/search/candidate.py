"""The records of a search: a start, a finished run, and the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.stopping import Reason
from bgmm.model.structure import Structure

CLOSE_CALL = "close call"  # the start of a lean fit, for a K that BIC would otherwise pass over


class Start(NamedTuple):
    """Where a run begins: totals (clusters, statistics), and a name for the table of starts."""

    name: str
    structure: Structure
    totals: Array

    def scaled(self, factor: float) -> "Start":
        """Return the same start for a table with `factor` times the rows."""
        return self._replace(totals=self.totals * factor)


@dataclass(eq=False)
class Candidate:
    """A fitted model. `source` and `totals` are as in `Step`, until `forget` frees them."""

    n_clusters: int
    structure: Structure
    start: str
    n: float
    log_likelihood: float
    n_parameters: int
    criteria: dict[str, float]
    score: float  # by the criterion in use; infinite if collapsed
    reason: Reason
    n_iter: int
    source: Array = field(repr=False)
    totals: Array = field(repr=False)
    trace: Array | None = field(default=None, repr=False)

    @property
    def collapsed(self) -> bool:
        """Whether the run cannot be chosen."""
        return self.reason == Reason.COLLAPSED

    @property
    def converged(self) -> bool:
        """Whether the run met a tolerance."""
        return self.reason in (Reason.TOLERANCE, Reason.RESPONSIBILITIES)

    @property
    def sizes(self) -> Array:
        """The clusters' expected sizes (K,)."""
        return self.totals[: self.n_clusters, 0]

    @property
    def resumable(self) -> bool:
        """Whether EM can go on from here."""
        return not self.collapsed and self.totals.size > 0

    def resumed(self, structure: Structure | None = None) -> Start:
        """Return a start from where this run ended."""
        return Start(self.start, structure or self.structure, self.totals)

    def as_collapsed(self) -> "Candidate":
        """Return the run as one that cannot be chosen."""
        return replace(self, reason=Reason.COLLAPSED, score=np.inf)

    def forget(self) -> None:
        """Free the totals of a candidate that has lost: for wide data they are large."""
        self.source = self.totals = np.empty((0, 0))


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    """Return the first candidate with the lowest score."""
    return min(candidates, key=lambda candidate: candidate.score)


class Outcome(NamedTuple):
    """What a search found."""

    candidates: list[Candidate]  # the best run of each K and structure
    runs: list[Candidate]  # every run, for the table of starts
    notes: list[str]

    @classmethod
    def of(cls, runs: list[Candidate], notes: Sequence[str] = ()) -> "Outcome":
        """Keep the best run of each K and structure, in order of K."""
        kept: dict[tuple[int, Structure], Candidate] = {}
        for run in runs:
            key = run.n_clusters, run.structure
            kept[key] = best_of([kept.get(key, run), run])
        return cls(sorted(kept.values(), key=lambda run: run.n_clusters), runs, list(notes))
