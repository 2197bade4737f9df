"""The search under the factor model: K at each of several ranks, and then the rank."""

import functools
from dataclasses import replace

import numpy as np

from bgmm.data.table import Table
from bgmm.em.fits import Status
from bgmm.families.factor.components import MAX_RANK, PrincipalComponents
from bgmm.families.factor.family import FACTORS, Factor
from bgmm.selection.finishing import finish
from bgmm.selection.gaps import require_gaps, veto_without_gaps
from bgmm.selection.outcome import Outcome
from bgmm.selection.problem import Problem
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search
from bgmm.selection.split_merge import add_seeded_starts, search_from_default_starts
from bgmm.selection.steps import search_from_given_starts
from bgmm.starts.views import Views
from bgmm.support.agreement import adjusted_rand_index

RANKS = (2, 3, 4, 5, 6, 8, 11, 16)
_ROWS_PER_FACTOR = 5
_VERY_STRONG = 10  # evidence, on the usual scale for BIC


class RankSearch:
    """A rough search at every rank that the rows allow, each as one data set of a batch.

    Attributes
    ----------
    is_one_cloud : bool
        Whether the criterion prefers one cluster at every rank, gaps or none.
    """

    def __init__(self, problem: Problem, sampled: Sampled, components: PrincipalComponents) -> None:
        self._problem, self._sampled, self._components = problem, sampled, components
        self._has_missing = any(
            problem.blocks[name].columns.missing.any() for name in components.families
        )
        positions, chunk = sampled.evidence()
        self._ranks = ranks = _ranks(components)
        family = components.family(ranks, self._has_missing)
        cells = np.array([family.cells_of(scores) for scores in components.scores(ranks)])
        others = {
            name: chunk.blocks[name] for name in problem.families if name not in components.families
        }
        stacked = _with_factor(problem, family).on(chunk._replace(blocks=others | {FACTORS: cells}))
        init = problem.options.init
        if not isinstance(init, str):  # there is no noise yet to start in
            init = np.where(init < max(problem.options.n_components or ()), init, -1)[positions]
        stacked = replace(stacked, n_sets=len(ranks)).with_options(noise=False, init=init)
        self._views = Views(stacked.table.whole, stacked.families, stacked.blocks, stacked.workers)
        if problem.options.has_default_starts:
            self._search = search_from_default_starts(stacked, self._views)
        else:
            self._search = search_from_given_starts(stacked, stacked)
        self.is_one_cloud = bool((self._search.best_k() == 1).all())

    def finish(self) -> tuple[Search, Outcome]:
        """Choose the rank, and finish its fits on all rows."""
        search, views, sampled = self._search, self._views, self._sampled
        is_alone = len(search.problem.families) == 1 and not search.problem.n_known
        if is_alone and _is_wide_noise(self._components):
            for k in search.candidates[1:]:
                search.reject(k, np.arange(len(self._ranks)), Status.NO_AXIS_ABOVE_NOISE)
        require_gaps(search, views, np.arange(len(self._ranks)))
        chosen = _most_typical(search, _is_narrow(self._components))
        if self._problem.options.has_default_starts:
            add_seeded_starts(
                search, views, chosen, functools.partial(veto_without_gaps, search, views)
            )
        if sampled.is_partial:  # on all rows another K may win
            require_gaps(search, views, np.array([chosen]), every_k=True)
        family = self._components.family([self._ranks[chosen]], self._has_missing, max(self._ranks))
        problem = _with_factor(self._problem, family)
        if sampled.evidence()[1] is sampled.table.whole:
            whole, cells = sampled.table.whole, family.project(self._components.scaled)
            problem = replace(
                problem, table=Table(whole._replace(blocks=whole.blocks | {FACTORS: cells}))
            )
        return finish(problem, search, chosen, keep_k=sampled.repeats.are_copies)


def _ranks(components: PrincipalComponents) -> list[int]:
    """Return the ranks to try: up to the number of axes above noise, and at least 2."""
    (width, n_rows), available = components.scaled.values.shape, len(components.variances)
    highest = min(components.n_signal, n_rows // _ROWS_PER_FACTOR, width // 2)
    ranks = {min(max(2, min(rank, highest)), available) for rank in RANKS}
    if _is_narrow(components):
        ranks.add(available)
    return sorted(ranks)


def _is_narrow(components: PrincipalComponents) -> bool:
    """Say whether the rows can afford a factor for every column."""
    width, n_rows = components.scaled.values.shape
    return width <= min(MAX_RANK, n_rows / _ROWS_PER_FACTOR)


def _is_wide_noise(components: PrincipalComponents) -> bool:
    """Say whether the leading axes are those of noise, on which a few rows can clump by chance."""
    width, n_rows = components.scaled.values.shape
    return width > n_rows and not components.n_signal


def _with_factor(problem: Problem, family: Factor) -> Problem:
    """Return the problem with the factor family in place of the blocks in its space."""
    others = {name: f for name, f in problem.families.items() if name not in family.space.families}
    scores = family.summary(len(problem.blocks), problem.n)
    # Shrinkage is no exact ascent, on which acceleration and its stopping rule would rest.
    plain = replace(problem.options.rules, project=False, accelerate=False)
    return replace(
        problem.with_options(rules=plain),
        families=others | {FACTORS: family},
        blocks=problem.blocks | {FACTORS: scores},
    )


def _most_typical(search: Search, last_is_whole: bool) -> int:
    """Return the rank whose partition agrees best with the others that have several clusters.

    Likelihoods at two ranks are of different scores, so no criterion can compare them. Of ranks
    that agree equally well, the highest describes the rows best.
    """
    best_k, ranks = search.best_k(), np.arange(search.problem.n_sets)
    sound = ranks[np.isfinite([search.score(k)[at] for at, k in enumerate(best_k)])]
    several, single = sound[best_k[sound] > 1], sound[best_k[sound] == 1]
    if len(single):  # among so many tries, one cloud of few rows will give some weak clusters
        several = several[search.score(1)[several] - search.best_score()[several] > _VERY_STRONG]
    if len(several) < 2:
        return int(max(several, default=max(single, default=0)))
    labels = np.zeros((len(ranks), search.problem.table.n_rows), int)
    for k in np.unique(best_k[several]).tolist():
        labels[several[best_k[several] == k]] = search.labels(k, several[best_k[several] == k])
    agreement = adjusted_rand_index(labels[several, None], labels[several]).sum(axis=1)
    typical = several[np.flatnonzero(agreement > agreement.max() - 1e-9)[-1]]
    # The whole table can show a gap that its leading axes hide.
    is_hidden = last_is_whole and several[-1] == ranks[-1] and best_k[-1] > best_k[typical]
    return int(ranks[-1] if is_hidden else typical)
