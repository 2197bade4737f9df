"""The runs of a search on one data set, as users read them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.fits import Status
from bgmm.families.structure import Structure
from bgmm.selection import criteria
from bgmm.selection.criteria import Evidence
from bgmm.selection.search import Search
from bgmm.support.arrays import Array


class Candidate(NamedTuple):
    """One finished run."""

    structure: Structure
    start: str
    evidence: Evidence
    score: float  # by the criterion in use; infinite if rejected
    status: Status
    n_iter: int

    @property
    def n_clusters(self) -> int:
        """K."""
        return self.evidence.n_clusters

    @property
    def is_rejected(self) -> bool:
        """Whether the run cannot be chosen."""
        return self.status >= Status.COLLAPSED

    @property
    def converged(self) -> bool:
        """Whether the run met a tolerance."""
        return self.status in (Status.TOLERANCE, Status.RESPONSIBILITIES)

    def as_row(self, criterion: str) -> dict[str, Any]:
        """Return a row of the table of criteria, with NaN for those of a rejected run."""
        scores = {name: criteria.classic(name, self.evidence) for name in criteria.CRITERIA}
        scores = {"log_likelihood": self.evidence.log_likelihood, **scores, criterion: self.score}
        scores = dict.fromkeys(scores, np.nan) if self.is_rejected else scores
        status = self.status.name.lower().replace("_", " " if self.is_rejected else "_")
        return {
            "n_components": self.n_clusters,
            **self.structure._asdict(),
            "log_likelihood": scores.pop("log_likelihood"),
            "n_parameters": round(self.evidence.n_parameters),
            **scores,
            "status": "converged" if self.converged else status,
            "start": self.start,
            "n_iter": self.n_iter,
            "n_rows": self.evidence.n,
        }


class Outcome(NamedTuple):
    """What a search found."""

    candidates: list[Candidate]  # the best run of each K and structure
    runs: list[Candidate]  # every run, for the table of starts
    trace: Array  # of the winner
    hit_limit: bool
    why: str = ""  # this model was used, where the default had a choice

    @property
    def winner(self) -> Candidate:
        """The first candidate with the lowest score."""
        return min(self.candidates, key=lambda candidate: candidate.score)


def runs_of(search: Search, sample: int = 0) -> list[Candidate]:
    """List a search's runs on one data set."""
    runs = []
    for batch in search.batches:
        n, k, *fields = batch.evidence
        for at in np.flatnonzero(batch.sample == sample).tolist():
            status = Status(batch.status[at])
            score = np.inf if status >= Status.COLLAPSED else float(batch.score[at])
            evidence = Evidence(n, k, *(field[at].item() for field in fields))
            start, n_iter = batch.name[at], int(batch.n_iter[at])
            runs.append(Candidate(batch.structure(at), start, evidence, score, status, n_iter))
    return runs


def best_of_each(runs: Sequence[Candidate], values_of_k: Sequence[int]) -> list[Candidate]:
    """Keep the best run of each of some K and each structure, in order of K."""
    kept: dict[tuple[int, Structure], Candidate] = {}
    for run in (run for run in runs if run.n_clusters in values_of_k):
        key = run.n_clusters, run.structure
        kept[key] = min(kept.get(key, run), run, key=_preference)
    return sorted(kept.values(), key=lambda run: run.n_clusters)


def _preference(run: Candidate) -> tuple[float, int]:
    """Order runs by score. Of rejected runs, the one that got furthest says most."""
    return run.score, -run.status * run.is_rejected


def trace_of(search: Search) -> Array:
    """Return the objective after each step of the best run on a single data set."""
    k = int(search.best_k()[0])
    if np.isinf(search.score(k)[0]):
        return np.empty(0)
    leaders = search.leaders[k]
    return search.batches[leaders.batch[0]].trace(leaders.run[0])


def outcome_of(search: Search) -> Outcome:
    """Return the outcome of a search whose runs need no finishing."""
    runs = runs_of(search)
    return Outcome(best_of_each(runs, search.candidates), runs, trace_of(search), search.hit_limit)
