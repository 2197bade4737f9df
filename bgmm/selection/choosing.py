"""Choosing the model: independent columns where they are adequate, and otherwise factors."""

import numpy as np

from bgmm.families.continuous import ContinuousFamily, continuous_among
from bgmm.families.factor.components import PrincipalComponents
from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import AUTO, is_factor_model
from bgmm.selection import adequacy
from bgmm.selection.criteria import EBC
from bgmm.selection.independent import IndependentSearch
from bgmm.selection.options import Options
from bgmm.selection.outcome import Outcome
from bgmm.selection.problem import Problem
from bgmm.selection.ranks import RankSearch
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search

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
    free = {name: family for name, family in continuous_among(families).items() if family.is_free}
    needs_columns = options.hard or options.select_columns not in (AUTO, False)
    if _is_factor_model_given(families, options):
        if needs_columns or not free:
            raise ValueError(
                "covariance='factor' needs a Gaussian or Beta block, and takes neither hard "
                "updates nor select_columns; leave those out"
            )
        return free
    is_open = options.covariance == AUTO and all(family.is_free for family in families.values())
    return free if is_open and not needs_columns else {}


def choose(problem: Problem, sampled: Sampled) -> tuple[Search, Outcome]:
    """Search K and the structure under the model that the options name or the rows call for."""
    options, joined = problem.options, factor_blocks(problem.families, problem.options)
    if not joined or (options.covariance == AUTO and not _is_from_scratch(options)):
        return IndependentSearch(_judged_by(problem, "BIC"), sampled).finish()
    chunk = sampled.evidence()[1]
    components = PrincipalComponents(joined, chunk, problem.workers)
    if _is_factor_model_given(problem.families, options):
        return RankSearch(_judged_by(problem, "ICL"), sampled, components).finish()
    why = adequacy.obstacle(components, chunk.row_weights, min(options.n_components or [1]))
    if why is None:
        independent = IndependentSearch(_judged_by(problem, EBC), sampled, components)
        why = independent.inadequacy()
        if why is None:
            return _because(independent.finish(), "they describe the rows adequately")
        del independent  # to free its packed rows
    ranks = RankSearch(_judged_by(problem, "ICL"), sampled, components)
    if not ranks.is_one_cloud and _are_time_courses(components):
        return _because(IndependentSearch(_judged_by(problem, "ICL"), sampled).finish(), _MODULES)
    return _because(ranks.finish(), why)


def _is_factor_model_given(families: dict[str, BlockFamily], options: Options) -> bool:
    by_a_block = any(family.wants_factors for family in families.values())
    return by_a_block or is_factor_model(options.covariance)


def _is_from_scratch(options: Options) -> bool:
    """Say whether the fit does not continue from a model of independent columns."""
    return isinstance(options.init, str | np.ndarray)


def _judged_by(problem: Problem, criterion: str) -> Problem:
    """Give a problem its model's own criterion, unless the user has named one."""
    is_named = problem.options.criterion != AUTO
    return problem if is_named else problem.with_options(criterion=criterion)


def _because(found: tuple[Search, Outcome], why: str) -> tuple[Search, Outcome]:
    return found[0], found[1]._replace(why=why)


def _are_time_courses(components: PrincipalComponents) -> bool:
    """Say whether a block's neighbouring columns move together, yet each row sums to about 0."""
    values, first = components.scaled.values, 0
    for scaling in components.scalings.values():
        block, first = values[first : first + len(scaling.mean)], first + len(scaling.mean)
        total = np.einsum("pn,pn->", block, block)
        is_centred = (block.sum(axis=0) ** 2).sum() < _CENTRED * total
        if is_centred and np.einsum("pn,pn->", block[1:], block[:-1]) > _IN_ORDER * total:
            return True
    return False
