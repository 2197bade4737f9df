"""One search of a prepared data set, from its rows to its model and each row's cluster."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bgmm.clustering import notes
from bgmm.clustering.fitted import Fitted
from bgmm.clustering.guidance import factor_blocks, guided, is_factor_model_given, with_roles
from bgmm.clustering.preparation import Prepared
from bgmm.clustering.sampling import Sampled
from bgmm.clustering.winner import assign_rows, best_model, cohort_of
from bgmm.data.table import Table
from bgmm.em.fits import Status
from bgmm.families.structure import AUTO
from bgmm.methods import default, factor_model, search_k
from bgmm.search.finishing import finish
from bgmm.search.options import GivenModel, Options
from bgmm.search.problem import Problem
from bgmm.search.ranks import Choice
from bgmm.search.search import Search
from bgmm.search.split_merge import carried_over
from bgmm.search.steps import from_given_starts
from bgmm.support.workers import Workers, progress_bar
from bgmm.transforms.components import PrincipalComponents

logger = logging.getLogger("bgmm")


class AllRejectedError(ValueError):
    """No candidate survived the search."""


def cluster(
    prepared: Prepared, sampled: Sampled, options: Options, workers: Workers, progress: bool | None
) -> Fitted:
    """Search K and the structure, under the model that the options name or the rows call for."""
    prepared, whole = posed(prepared, sampled, options, workers)
    with progress_bar(progress, desc="Fitting", unit=" rounds") as bar:

        def report(n_clusters: int) -> None:
            logger.info("finished a round of runs with K = %d", n_clusters)
            bar.set_postfix_str(f"K = {n_clusters}", refresh=False)
            bar.update()

        choice, chosen = choose(replace(whole, on_run=report), sampled)
        return conclude(choice, chosen, prepared, sampled, whole.options)


def posed(
    prepared: Prepared, sampled: Sampled, options: Options, workers: Workers
) -> tuple[Prepared, Problem]:
    """Fit the options and the families to the data, and return the problem on all rows."""
    options = guided(options, prepared.dataset, prepared.kept, prepared.profile.n)
    prepared = replace(prepared, dataset=with_roles(prepared.dataset, prepared.kept, options))
    return prepared, sampled.problem(prepared.dataset.families, prepared.profile, options, workers)


def choose(whole: Problem, sampled: Sampled) -> tuple[Choice, Problem]:
    """Search some of the rows. Return what was chosen, and its problem on all of them."""
    options, joined = whole.options, factor_blocks(whole.families, whole.options)
    if not joined or isinstance(options.init, GivenModel):
        whole = whole.judged_by("BIC")
        return Choice(_search_named_model(whole, sampled), 0), whole
    problem = on_evidence(whole, sampled)
    components = PrincipalComponents(joined, problem.table.whole, whole.workers)
    (choice,) = choose_models(problem, [components])
    whole = on_all_rows(whole, choice, components)
    return choice if whole.deciding == whole.families else _sharpened(choice, whole, sampled), whole


def choose_models(problem: Problem, tables: Sequence[PrincipalComponents]) -> list[Choice]:
    """Run the default or the factor model on each data set, with the blocks that decide K."""
    if problem.deciding != problem.families:
        problem = problem.with_families(problem.deciding)
    if is_factor_model_given(problem.families, problem.options):
        return list(factor_model(problem, dict(enumerate(tables))).values())
    return default(problem, tables)


def conclude(
    choice: Choice, whole: Problem, prepared: Prepared, sampled: Sampled, asked: Options
) -> Fitted:
    """Finish the chosen fit on all rows, and describe it."""
    rough, options = choice.search, replace(whole.options, rules=whole.rules)
    if rough.problem is not whole:
        rough.problem.release()
    search, candidates = finish(rough, choice.at, whole, keep_k=sampled.is_redundant)
    whole.release()
    if np.isinf(candidates.score).all():
        raise AllRejectedError(notes.why_all_rejected(options, candidates))
    model, log_jacobian = best_model(search, prepared)
    labels, responsibilities = assign_rows(model, whole, prepared.dataset)
    model = replace(model, cohort=cohort_of(model, sampled, responsibilities, whole.workers))
    remarks = notes.on_data(prepared, model) + notes.on_search(options, sampled, candidates)
    runs, trace = rough.runs(np.array([choice.at])), search.trace(model.n_components, 0)
    fitted = Fitted(
        model,
        labels,
        responsibilities,
        remarks,
        prepared,
        options,
        asked,
        candidates,
        runs,
        trace,
        choice.why,
    )
    n_effects = sum(transform.n_parameters for transform in prepared.adjustments)
    return fitted.counting(log_jacobian + prepared.log_jacobian, n_effects)


def on_evidence(whole: Problem, sampled: Sampled) -> Problem:
    """Return the problem on the rows that count in choosing K."""
    (positions, chunk), init = sampled.evidence(), whole.options.init
    if chunk is sampled.table.whole:
        return whole
    problem = whole.on(chunk)
    return problem.with_options(init=init[positions]) if isinstance(init, np.ndarray) else problem


def _search_named_model(whole: Problem, sampled: Sampled) -> Search:
    """Search a model that the options name, as each of the paper's methods does."""
    options = whole.options
    counts_copies = options.method != AUTO or not options.chooses_k or not sampled.is_redundant
    if options.has_default_starts or not counts_copies:
        return search_k(on_evidence(whole, sampled), whole.sets)
    return from_given_starts(
        whole, whole.sets, whole.on(sampled.chunk) if sampled.is_partial else None
    )


def on_all_rows(whole: Problem, choice: Choice, components: PrincipalComponents) -> Problem:
    """Return the problem of a chosen model, on all of one data set's rows."""
    is_all = components.chunk is whole.table.whole
    if (
        not choice.rank
        and is_all
        and whole.deciding == whole.families
        and not choice.search.problem.parts
    ):
        return choice.search.problem
    whole = whole.judged_by(choice.search.problem.options.criterion)
    if not choice.rank:
        return whole
    has_missing = any(whole.blocks[name].columns.missing.any() for name in components.scalings)
    space = components.space(choice.rank, has_missing)
    if is_all:  # the rows are on the common scale already
        whole = replace(whole, table=Table(space.project(components.chunk, components.scaled)))
    return whole.under(space)


def _sharpened(choice: Choice, whole: Problem, sampled: Sampled) -> Choice:
    """Add the blocks that have no say in K to the fits of the others."""
    problem = replace(on_evidence(whole, sampled), needs_gaps=choice.search.problem.needs_gaps)
    search, k = carried_over(choice.search, problem, np.array([choice.at])), choice.n_clusters
    better = [at for at in search.candidates if search.score(at)[0] < search.score(k)[0] < np.inf]
    search.reject(better, problem.sets, Status.LEVELS_ALONE)
    return choice._replace(search=search, at=0)
