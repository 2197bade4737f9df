"""One search of a data set, from its profile to its model and each row's cluster."""

import dataclasses
import logging
from typing import Any, NamedTuple

import pandas as pd

from bgmm.data.dataset import Dataset
from bgmm.data.profile import Profile
from bgmm.data.table import Table
from bgmm.em.stopping import StoppingRules
from bgmm.model.cohort import Cohort, some_positions
from bgmm.model.mixture import Mixture
from bgmm.selection import notes
from bgmm.selection.choosing import choose, factor_blocks
from bgmm.selection.guidance import guided
from bgmm.selection.options import Options
from bgmm.selection.outcome import Outcome
from bgmm.selection.problem import Problem
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search
from bgmm.selection.winner import assign_rows, best_model
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers, progress_bar

logger = logging.getLogger("bgmm")


class Clustering(NamedTuple):
    """What a search gives to a result."""

    model: Mixture
    labels: Any
    responsibilities: Any
    dataset: Dataset
    outcome: Outcome
    criterion: str
    rules: StoppingRules
    advice: list[str]  # to be given as warnings too
    notes: list[str]


def cluster(
    dataset: Dataset,
    facts: Profile,
    kept: dict[str, Array],
    options: Options,
    workers: Workers,
    progress: bool | None,
) -> Clustering:
    """Search on some columns of each block, given by position."""
    sampled = _sample(under(dataset, options), facts, kept, options)
    options = guided(options, dataset, sampled.kept, facts.n)
    dataset = under(dataset, options)
    problem = sampled.problem(dataset.families, facts, options, workers)
    search, outcome = _search(problem, sampled, progress)
    model = best_model(search, dataset, sampled.kept)
    labels, responsibilities = assign_rows(model, search.problem, dataset, sampled.kept)
    options = search.problem.options
    return Clustering(
        dataclasses.replace(model, cohort=_cohort(model, sampled, responsibilities, workers)),
        labels,
        responsibilities,
        dataset,
        outcome,
        options.criterion,
        options.rules,
        notes.advice(model, sampled),
        notes.on_search(options, sampled, outcome),
    )


def under(dataset: Dataset, options: Options) -> Dataset:
    """Give the fit's covariance to the blocks that have none of their own."""
    families = {name: family.under(options.covariance) for name, family in dataset.families.items()}
    return dataclasses.replace(dataset, families=families)


def _sample(dataset: Dataset, facts: Profile, kept: dict[str, Array], options: Options) -> Sampled:
    """Set copied columns aside, and choose the rows on which to search."""
    sampled, start = Sampled.of(dataset.table, kept, skip_empty=facts.n_empty > 0), options.init
    modelled = {name: family for name, family in dataset.families.items() if len(kept[name])}
    names = list(factor_blocks(modelled, options))
    if isinstance(start, Mixture):  # copies are set aside if they were then
        names = [name for name in names if len(start.columns.get(name, ())) < len(kept[name])]
    return sampled.without_copies(names)


def _search(problem: Problem, sampled: Sampled, progress: bool | None) -> tuple[Search, Outcome]:
    with progress_bar(progress, desc="Fitting", unit=" rounds") as bar:

        def report(n_clusters: int) -> None:
            logger.info("finished a round of runs with K = %d", n_clusters)
            bar.set_postfix_str(f"K = {n_clusters}", refresh=False)
            bar.update()

        search, outcome = choose(dataclasses.replace(problem, on_run=report), sampled)
    search.problem.release()
    if outcome.winner.is_rejected:
        raise ValueError(notes.why_all_rejected(problem.options, outcome))
    return search, outcome


def _cohort(
    model: Mixture, sampled: Sampled, responsibilities: Any, workers: Workers
) -> Cohort | None:
    """Measure some of the fitted rows, for `predict` to compare new ones with."""
    if not model.continuous_families:
        return None
    table = Table(sampled.chunk)
    chosen = some_positions(table)
    rows = table.gather(chosen)
    if isinstance(responsibilities, pd.DataFrame):
        shares = responsibilities.to_numpy()[sampled.positions[chosen]]
    else:  # they are lazy
        shares = model.posterior(rows)
    return Cohort.of(model.continuous_families, rows, shares[:, : model.n_components], workers)
