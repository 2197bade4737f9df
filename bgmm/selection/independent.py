"""The search under the blocks' own families, in which blocks are independent given the cluster."""

import numpy as np

from bgmm.families.factor.components import PrincipalComponents
from bgmm.families.structure import AUTO
from bgmm.selection.adequacy import Residuals
from bgmm.selection.finishing import finish
from bgmm.selection.outcome import Outcome, outcome_of
from bgmm.selection.problem import Problem
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search
from bgmm.selection.split_merge import add_seeded_starts, search_from_default_starts
from bgmm.selection.steps import search_from_given_starts
from bgmm.starts.views import Views

_SEVERAL = 4  # clusters, from which a search may be seen to be cutting a continuum


class IndependentSearch:
    """A search that is rough where it will be finished later.

    Given the rows' principal `components`, it can say whether its model is adequate, and it gives
    up once that is plainly not so.
    """

    def __init__(
        self, problem: Problem, sampled: Sampled, components: PrincipalComponents | None = None
    ) -> None:
        self._problem, self._sampled, self._components = problem, sampled, components
        self._chunk, options = sampled.evidence()[1], problem.options
        sample = problem if self._chunk is problem.table.whole else problem.on(self._chunk)
        self._chooses_k = options.n_components is None or len(options.n_components) > 1
        if options.has_default_starts:
            self._views = Views(self._chunk, sample.families, sample.blocks, sample.workers)
            self._search = search_from_default_starts(sample, self._views, self._is_hopeless)
        elif options.method == AUTO and self._chooses_k and sampled.repeats.are_copies:
            self._search = search_from_given_starts(sample, sample)
        else:
            for_starts = problem.on(sampled.chunk) if sampled.is_partial else problem
            self._search = search_from_given_starts(problem, for_starts)

    def inadequacy(self) -> str | None:
        """Say what the best fit gets wrong, if anything."""
        k = int(self._search.best_k()[0])
        if np.isinf(self._search.score(k)[0]):
            return "every fit of the independent model collapsed"
        (structure,), _ = self._search.leading(k, np.zeros(1, int))
        selects_for_given_k = structure.select_columns and not self._chooses_k
        if selects_for_given_k and not self._search.beats_one_cluster(k):
            return "no few columns tell so many clusters apart"
        return self._residuals(self._search, k).inadequacy(self._chooses_k)

    def finish(self) -> tuple[Search, Outcome]:
        """Take the best fits to all rows and to the user's tolerance."""
        problem, search = self._problem, self._search
        if problem.options.has_default_starts:
            add_seeded_starts(search, self._views, 0)
        elif search.problem is problem:
            return search, outcome_of(search)
        if search.problem is not problem:
            search.problem.release()
        return finish(problem, search, keep_k=self._sampled.repeats.are_copies)

    def _is_hopeless(self, search: Search, k: int) -> bool:
        is_open = self._components is not None and self._chooses_k and k >= _SEVERAL
        is_best = is_open and search.best_k()[0] == k and np.isfinite(search.score(k)[0])
        return bool(is_best and self._residuals(search, k).is_plainly_a_continuum())

    def _residuals(self, search: Search, k: int) -> Residuals:
        assert self._components is not None
        problem, chunk, only = search.problem, self._chunk, np.zeros(1, int)
        estimate = search.estimate(k)
        rows = problem.rows if problem.table.whole is chunk else problem.on(chunk).rows
        responsibilities = rows.posterior(estimate.coefficients, only)[0, :, :k]
        memberships = responsibilities * chunk.row_weights[:, None]
        parameters = problem.joint.parameters(estimate)
        continuous = {name: parameters[name] for name in self._components.families}
        return Residuals(self._components.scaled, chunk, continuous, memberships, problem.n_known)
