"""The factor model's ranks: which to try, all of them as one problem, and the vote among them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bgmm.data.table import Table
from bgmm.em.fits import Status
from bgmm.families.student import StudentT
from bgmm.search import moves
from bgmm.search.problem import Problem
from bgmm.search.search import Search
from bgmm.support.agreement import adjusted_rand_index
from bgmm.support.arrays import Array
from bgmm.transforms.components import MAX_RANK, PrincipalComponents
from bgmm.transforms.factors import SCORES

RANKS = (2, 3, 4, 5, 6, 8, 11, 16)
_ROWS_PER_FACTOR = 5
_ALIKE = 0.95  # the adjusted Rand index of two partitions that differ in a detail
_VERY_STRONG = 10  # evidence, on the usual scale for BIC


class Choice(NamedTuple):
    """The model that was chosen for one data set, and the search that holds its clusters."""

    search: Search
    at: int  # the search's data set
    rank: int = 0  # of the factor space, if there is one
    why: str = ""  # this model was used, where the default had a choice

    @property
    def n_clusters(self) -> int:
        """The chosen K."""
        return int(self.search.best_k()[self.at])


class RankedScores:
    """Some data sets' scores at every rank that their rows allow, as the data sets of one problem.

    Attributes
    ----------
    problem : Problem
    origins, ranks : ndarray
        For each of its data sets, the position of the original one, and the rank.
    """

    def __init__(self, problem: Problem, tables: Mapping[int, PrincipalComponents]) -> None:
        votes = {at: _ranks(table, problem.options.n_factors) for at, table in tables.items()}
        self._tables, every = tables, {at: sorted(counts) for at, counts in votes.items()}
        self._votes = np.array([votes[at][rank] for at in every for rank in every[at]])
        self.origins = np.repeat(list(every), [len(ranks) for ranks in every.values()])
        self.ranks = np.concatenate(list(every.values()))
        spreads = {at: table.spreads(self.ranks.max()) for at, table in tables.items()}
        variances, floors = map(np.array, zip(*map(spreads.get, self.origins), strict=True))
        scores = [one for at, table in tables.items() for one in table.scores(every[at])]
        has_errors = any(errors is not None and errors.any() for *_, errors in scores)
        family = StudentT(self.ranks, variances, floors, has_errors)
        cells = np.array([family.cells(v, d, e if has_errors else None) for v, d, e in scores])
        self.problem = self._stacked(problem, family, cells)

    def without_wide_noise(self, search: Search) -> None:
        """Rule out clusters where the axes are those of noise, on which rows clump by chance."""
        is_alone = len(self.problem.families) == 1 and not self.problem.n_known
        noise = [at for at, t in self._tables.items() if t.shape[1] > t.shape[0] and not t.n_signal]
        if is_alone and noise:
            sets = np.flatnonzero(np.isin(self.origins, noise))
            search.reject(search.candidates[1:], sets, Status.NO_AXIS_ABOVE_NOISE)

    def vote(self, search: Search, origin: int) -> Choice:
        """Choose the rank whose partition agrees best with the others that have several clusters.

        Likelihoods at two ranks are of different scores, so no criterion can compare them. Of ranks
        whose partitions are alike, the highest sees most.
        """
        best_k, best, sets = (
            search.best_k(),
            search.best_score(),
            np.flatnonzero(self.origins == origin),
        )
        sound = sets[best[sets] < np.inf]
        several, single = sound[best_k[sound] > 1], sound[best_k[sound] == 1]
        if len(single):  # among so many tries, one cloud of few rows will give some weak clusters
            several = several[search.score(1)[several] - best[several] > _VERY_STRONG]
        chosen = max(several, default=max(single, default=sets[0]))
        if len(several) > 1:
            chosen = _most_typical(
                search, several, self._votes[several], self._tables[origin].weights > 0
            )
            # The whole table can show a gap that its leading axes hide.
            is_whole = _is_narrow(self._tables[origin]) and several[-1] == sets[-1]
            chosen = sets[-1] if is_whole and best_k[sets[-1]] > best_k[chosen] else chosen
        return Choice(search, int(chosen), int(self.ranks[chosen]))

    def _stacked(self, problem: Problem, family: StudentT, cells: Array) -> Problem:
        rows, joined = problem.table.whole, next(iter(self._tables.values())).scalings
        families = {name: own for name, own in problem.families.items() if name not in joined}
        blocks = {name: rows.blocks[name] for name in families}
        blocks = {name: b[self.origins] if b.ndim == 3 else b for name, b in blocks.items()}
        weights = rows.row_weights[self.origins] if rows.row_weights.ndim == 2 else rows.weights
        init = problem.options.init
        if isinstance(init, np.ndarray):  # there is no noise yet to start in
            init = np.where(init < max(problem.options.n_components or ()), init, -1)
        stacked = problem.with_families(families | {SCORES: family})
        return replace(
            stacked.with_options(noise=False, init=init),
            table=Table(rows._replace(blocks=blocks | {SCORES: cells}, weights=weights)),
            seeds=problem.seeds[self.origins],
            needs_gaps=True,
            tries=moves.tries_for(rows.n_rows * len(RANKS) // 3),
        )


def _ranks(components: PrincipalComponents, given: int | None) -> Counter[int]:
    """Return the ranks to try, from 2 to the number of axes above noise, with their votes.

    A rank that is cut down keeps its vote, or ranks too low to show the clusters would win.
    """
    (n_rows, width), available = components.shape, len(components.variances)
    if given:
        if given > available:
            raise ValueError(
                f"n_factors={given} is more than these rows allow; give at most {available}"
            )
        return Counter([given])
    highest = min(components.n_signal, n_rows // _ROWS_PER_FACTOR, width // 2)
    ranks = Counter(min(max(2, min(rank, highest)), available) for rank in RANKS)
    return ranks | Counter([available] * _is_narrow(components))


def _is_narrow(components: PrincipalComponents) -> bool:
    """Say whether the rows can afford a factor for every column."""
    n_rows, width = components.shape
    return width <= min(MAX_RANK, n_rows / _ROWS_PER_FACTOR)


def _most_typical(search: Search, sets: Array, votes: Array, counted: Array) -> int:
    """Return the last of the data sets whose partitions agree best with the others'."""
    best_k, labels = search.best_k()[sets], np.zeros((len(sets), counted.sum()), int)
    for k in np.unique(best_k).tolist():
        labels[best_k == k] = search.labels(k, sets[best_k == k])[:, counted]
    agreement = adjusted_rand_index(labels[:, None], labels)
    totals = agreement @ votes
    typical = np.flatnonzero(totals > totals.max() - 1e-9)[-1]
    return sets[np.flatnonzero(agreement[typical] >= _ALIKE)[-1]]
