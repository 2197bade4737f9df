"""Choosing the model: independent columns where they are adequate, and factors where they are not."""

import numpy as np

from bgmm.families.continuous import ContinuousFamily
from bgmm.families.factor.components import PrincipalComponents
from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import AUTO, FACTOR
from bgmm.selection import adequacy
from bgmm.selection.criteria import EBC
from bgmm.selection.finishing import finish
from bgmm.selection.options import Options
from bgmm.selection.outcome import Outcome, outcome_of
from bgmm.selection.problem import Problem
from bgmm.selection.ranks import RankSearch
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search
from bgmm.selection.split_merge import add_seeded_starts, search_from_default_starts
from bgmm.selection.steps import search_from_given_starts
from bgmm.starts.views import Views

_IN_ORDER = 0.2  # the mean correlation of neighbouring columns
_CENTRED = 0.5  # the variance of the rows' sums, over that of independent columns
_MODULES = (
    "the rows are centred profiles over ordered columns, like genes over a time course, and more "
    "than one cloud. They were cut into modules, which no gap need separate"
)


def factor_blocks(
    families: dict[str, BlockFamily], options: Options
) -> dict[str, ContinuousFamily]:
    """Return the blocks that the factor model would join; none, if the options rule it out."""
    free = {
        name: own
        for name, own in families.items()
        if isinstance(own, ContinuousFamily) and own.is_free
    }
    needs_columns = options.hard or options.select_columns not in (AUTO, False)
    if _is_factor_model_given(families, options):
        if needs_columns or not free:
            raise ValueError(
                "covariance='factor' needs a Gaussian or Beta block, and takes neither hard updates "
                "nor select_columns; leave those out"
            )
        return free
    is_open = options.covariance == AUTO and all(own.is_free for own in families.values())
    return free if is_open and not needs_columns else {}


def choose(problem: Problem, sampled: Sampled) -> tuple[Search, Outcome]:
    """Search K and the structure under the model that the options name, or that the rows call for."""
    joined = factor_blocks(problem.families, problem.options)
    if not joined or (problem.options.covariance == AUTO and not _is_from_scratch(problem.options)):
        return _IndependentSearch(_judged_by(problem, "BIC"), sampled).finish()
    chunk = sampled.evidence()[1]
    components, why = PrincipalComponents(joined, chunk, problem.workers), ""
    if not _is_factor_model_given(problem.families, problem.options):
        why = adequacy.obstacle(components, chunk.row_weights) or ""
        if not why:
            independent = _IndependentSearch(_judged_by(problem, EBC), sampled)
            if not (why := independent.inadequacy(components) or ""):
                return _because(independent.finish(), "they describe the rows adequately")
            del independent
    ranks = RankSearch(_judged_by(problem, "ICL"), sampled, components)
    if why and not ranks.is_one_cloud and _are_time_courses(components):
        return _because(_IndependentSearch(_judged_by(problem, "ICL"), sampled).finish(), _MODULES)
    return _because(ranks.finish(), why)


class _IndependentSearch:
    """A search under the blocks' own families, which is rough where it will be finished later."""

    def __init__(self, problem: Problem, sampled: Sampled) -> None:
        self._problem, self._sampled, options = problem, sampled, problem.options
        self._positions, chunk = sampled.evidence()
        sample = problem if chunk is problem.table.whole else problem.on(chunk)
        chooses_k = options.method == AUTO and len(options.n_components or "many") > 1
        if options.has_default_starts:
            self._views = Views(chunk, sample.families, sample.blocks)
            self._search = search_from_default_starts(sample, self._views)
        elif chooses_k and sampled.repeats.are_copies:
            self._search = search_from_given_starts(sample, sample)
        else:
            self._search = search_from_given_starts(
                problem, problem.on(sampled.chunk) if sampled.is_partial else problem
            )

    def inadequacy(self, components: PrincipalComponents) -> str | None:
        """Say what the best fit gets wrong, if anything."""
        search, chunk, only = self._search, self._sampled.evidence()[1], np.zeros(1, int)
        k = int(search.best_k()[0])
        if np.isinf(search.score(k)[0]):
            return "every fit of the independent model collapsed"
        searched, previous = search.problem, search.leaders[k].previous
        fits = searched.fits(search.leading(k, only)[0], k, only)
        estimate = searched.joint.product.estimate(previous, fits, searched.n)
        rows = searched.rows if searched.table.whole is chunk else searched.on(chunk).rows
        memberships = (
            rows.posterior(estimate.coefficients, only)[0, :, :k] * chunk.row_weights[:, None]
        )
        parameters = searched.joint.parameters(estimate)
        continuous = {name: parameters[name] for name in components.families}
        return adequacy.inadequacy(
            components.scaled, chunk, continuous, memberships, searched.n_known
        )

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


def _is_factor_model_given(families: dict[str, BlockFamily], options: Options) -> bool:
    return options.covariance == FACTOR or any(family.wants_factors for family in families.values())


def _is_from_scratch(options: Options) -> bool:
    """Say whether the fit does not continue from a model of independent columns."""
    return isinstance(options.init, str | np.ndarray)


def _judged_by(problem: Problem, criterion: str) -> Problem:
    """Give a problem its model's own criterion, unless the user has named one."""
    return (
        problem.with_options(criterion=criterion) if problem.options.criterion == AUTO else problem
    )


def _because(found: tuple[Search, Outcome], why: str) -> tuple[Search, Outcome]:
    return found[0], found[1]._replace(why=why)


def _are_time_courses(components: PrincipalComponents) -> bool:
    """Say whether a block's neighbouring columns move together, and yet each row sums to about 0."""
    values, first = components.scaled.values, 0
    for scaling in components.scalings.values():
        block, first = values[first : first + len(scaling.mean)], first + len(scaling.mean)
        total = np.einsum("pn,pn->", block, block)
        is_centred = (block.sum(axis=0) ** 2).sum() < _CENTRED * total
        if is_centred and np.einsum("pn,pn->", block[1:], block[:-1]) > _IN_ORDER * total:
            return True
    return False
