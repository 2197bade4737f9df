"""From a search's winner to a `Mixture` and each row's cluster."""

import functools
import itertools
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from bgmm.clustering.preparation import Prepared
from bgmm.clustering.sampling import Sampled
from bgmm.data.dataset import Dataset
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ClusterMoments
from bgmm.model import prediction
from bgmm.model.answers import LABELS, RESPONSIBILITIES
from bgmm.model.cohort import Cohort, some_positions
from bgmm.model.mixture import Mixture
from bgmm.model.schema import Schema
from bgmm.search.problem import Problem
from bgmm.search.search import Search
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers


def best_model(search: Search, prepared: Prepared) -> tuple[Mixture, float]:
    """Return the winner, with the known clusters first and the others by falling weight.

    Also return the log Jacobian of the problem's own transforms, over all rows.
    """
    problem, dataset, k = search.problem, prepared.dataset, int(search.best_k()[0])
    structure, estimate = search.leading(k, 0).structure, search.estimate(k)
    weights, parameters = estimate.weights[0], problem.product.parameters(estimate)
    model = Mixture(
        weights=weights[:k],
        noise_weight=float(weights[k:].sum()),
        parameters={name: block for name, block in parameters.items() if name in prepared.kept},
        cluster_names=tuple(range(k)),
        structure=structure,
        schemas={
            name: Schema(dataset.names(name), dataset.columns[name] is not None, kept)
            for name, kept in prepared.kept.items()
        },
        families={name: family.fitted(structure) for name, family in dataset.families.items()},
        background=problem.background() if structure.noise else None,
        transforms=(*prepared.adjustments, *problem.transforms),
        latent={name: block for name, block in parameters.items() if name not in prepared.kept},
    )
    model, log_jacobian = _described(model, problem) if problem.transforms else (model, 0.0)
    return _in_order(
        model, search.leaders[k].stats[0, :k], dataset.known_names, problem
    ), log_jacobian


def assign_rows(model: Mixture, problem: Problem, dataset: Dataset) -> list[Any]:
    """Return the fitted rows' labels and responsibilities, by id or by row number."""
    # A small Dask table has been fitted in memory, but its answers are lazy all the same.
    table = dataset.table.restricted(model.kept, False) if dataset.table.is_lazy else problem.table
    named = replace(dataset, table=table, ids=dataset.index if dataset.ids is None else dataset.ids)
    return prediction.evaluate(model, named, [LABELS, RESPONSIBILITIES], problem.workers.count)


def cohort_of(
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


def _in_order(model: Mixture, stats: Array, known: list[Any], problem: Problem) -> Mixture:
    k, keys = model.n_components, [-stats[:, 0], -model.weights]
    if problem.options.has_default_starts:  # neither rounding nor the rows' order may break a tie
        keys = [np.vecdot(stats, stats), keys[0].round(3), keys[1].round(9)]
    order = np.lexsort((*keys, np.minimum(np.arange(k), len(known))))
    numbers = (number for number in itertools.count() if number not in known)
    names = (*known, *itertools.islice(numbers, k - len(known)))
    falling = np.r_[model.weights[: len(known)], -np.sort(-model.weights[len(known) :])]
    return replace(model.take(order), weights=falling, cluster_names=names)


def _described(model: Mixture, problem: Problem) -> tuple[Mixture, float]:
    """Give the blocks that a projection stands for the moments of each cluster's columns."""
    on_chunk = functools.partial(_moments, model)
    moments, log_jacobian = problem.table.reduce(on_chunk, _merge, problem.workers)
    parameters, background = dict(model.parameters), dict(model.background or {})
    for space in model.projections:
        for name, correlations in space.correlations(model.latent).items():
            family: Any = model.families[name]
            clusters = moments[name].of_clusters(slice(model.n_components))
            parameters[name] = family.from_moments(clusters, correlations)
            background[name] = family.from_moments(moments[name].of_clusters(slice(-1, None)), None)
    names = [name for name in model.schemas if name in parameters]
    return replace(
        model,
        parameters={name: parameters[name] for name in names},
        background={name: background[name] for name in names} if model.structure.noise else None,
    ), log_jacobian


def _moments(model: Mixture, chunk: Chunk) -> tuple[dict[str, ClusterMoments], float]:
    chunk, moments = model.projected(chunk), {}
    memberships = model.posterior(chunk)[:, :-1] * chunk.row_weights[:, None]
    if model.structure.noise:  # its few rows alone would not show how broad it is
        memberships[:, -1] += chunk.row_weights / len(memberships)
    for name in (name for space in model.projections for name in space.scalings):
        family: Any = model.families[name]
        parts = [family.moments(cells, memberships) for _, cells in chunk.column_slabs(name)]
        moments[name] = ClusterMoments.side_by_side(parts)
    return moments, float(chunk.row_weights @ cast(Array, chunk.log_jacobians))


def _merge(first: Any, second: Any) -> tuple[dict[str, ClusterMoments], float]:
    merged = {name: moments.merge(second[0][name]) for name, moments in first[0].items()}
    return merged, first[1] + second[1]
