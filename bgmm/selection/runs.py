"""A search's records: where runs begin, how they ended, and which is best.

`sample` holds the position of each run's data set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.em.fits import Step, is_rejected
from bgmm.families.structure import Structure
from bgmm.selection.criteria import Evidence
from bgmm.support.arrays import Array


class Starts(NamedTuple):
    """Where B runs begin. `stats` makes their sufficient statistics, a batch at a time."""

    sample: Array
    name: Array
    structures: Sequence[Structure]  # one for all, or one each
    stats: Callable[[slice], Array]
    rejection: Array | None = None  # of an earlier stage, as in `Step`


class Batch(NamedTuple):
    """How B runs with one K ended."""

    sample: Array
    name: Array
    structures: Sequence[Structure]
    evidence: Evidence
    score: Array  # by the criterion in use
    status: Array
    n_iter: Array
    trace: Callable[[int], Array]

    def structure(self, run: int) -> Structure:
        """Return one run's structure."""
        return self.structures[min(run, len(self.structures) - 1)]


@dataclass
class Leaders:
    """The best run with one K on each of S data sets. Without one, the score is infinite."""

    score: Array
    batch: Array  # which of the search's batches holds the run,
    run: Array  # and where
    previous: Array  # (S, clusters, statistics), as in `Step`
    stats: Array

    @classmethod
    def none(cls, n_sets: int, shape: tuple[int, ...]) -> Leaders:
        """Return a record without runs, for statistics of a given shape."""
        places, stats = np.zeros((2, n_sets), int), np.zeros((2, n_sets, *shape))
        return cls(np.full(n_sets, np.inf), *places, *stats)

    def places(self, sets: Array) -> list[tuple[int, int]]:
        """Return the batch and the run of some data sets' leaders."""
        return list(zip(self.batch[sets].tolist(), self.run[sets].tolist(), strict=True))

    def promote(self, position: int, batch: Batch, last: Step) -> None:
        """Let a batch's best run on each data set lead, if it beats the leader."""
        sample, score = batch.sample, np.where(is_rejected(batch.status), np.inf, batch.score)
        order = np.lexsort((score, sample))
        best = order[np.append(True, sample[order[1:]] != sample[order[:-1]])]
        best = best[score[best] < self.score[sample[best]]]
        sets = sample[best]
        self.score[sets], self.batch[sets], self.run[sets] = score[best], position, best
        self.previous[sets], self.stats[sets] = last.previous[best], last.stats[best]
