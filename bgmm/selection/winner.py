"""From a search's winner to a `Mixture` and each row's cluster."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from bgmm.data.dataset import Dataset
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ClusterMoments
from bgmm.families.factor.family import FACTORS, Factor, factor_among
from bgmm.model import answers, prediction
from bgmm.model.density import Factors
from bgmm.model.mixture import Mixture
from bgmm.model.schema import Schema
from bgmm.selection.problem import Problem
from bgmm.selection.search import Search
from bgmm.support.arrays import Array


def best_model(search: Search, dataset: Dataset, kept: dict[str, Array]) -> Mixture:
    """Return the winner, with the known clusters first and the others by falling weight."""
    problem, k, only = search.problem, int(search.best_k()[0]), np.zeros(1, int)
    (structure,), _ = search.leading(k, only)
    estimate = search.estimate(k)
    weights, parameters = estimate.weights[0], problem.joint.parameters(estimate)
    factor = factor_among(problem.families)
    factors = None if factor is None else Factors(factor.space, parameters.pop(FACTORS))
    model = Mixture(
        weights=weights[:k],
        noise_weight=float(weights[k:].sum()),
        parameters=parameters,
        cluster_names=tuple(range(k)),
        structure=structure,
        schemas={
            n: Schema(dataset.names(n), dataset.columns[n] is not None, kept[n]) for n in kept
        },
        families={name: family.fitted(structure) for name, family in dataset.families.items()},
        background=problem.background() if structure.noise else None,
        factors=factors,
    )
    sizes = search.leaders[k].stats[0, :k, 0]
    return _in_order(_described(model, problem), sizes, dataset.known_names, problem)


def assign_rows(
    model: Mixture, problem: Problem, dataset: Dataset, kept: dict[str, Array]
) -> tuple[Any, Any]:
    """Return the fitted rows' labels and responsibilities, by id or by row number."""
    # A small Dask table has been fitted in memory, but its answers are lazy all the same.
    table = dataset.table.restricted(kept, False) if dataset.table.is_lazy else _rows_of(problem)
    named = dataclasses.replace(
        dataset, table=table, ids=dataset.index if dataset.ids is None else dataset.ids
    )
    wanted = [answers.LABELS, answers.RESPONSIBILITIES]
    labels, responsibilities = prediction.evaluate(model, named, wanted, problem.workers.count)
    return labels, responsibilities


def _rows_of(problem: Problem) -> Table:
    """Return the problem's table, with any scores that it holds as a model reads them."""
    factor, whole = factor_among(problem.families), problem.table.whole
    if factor is None or FACTORS not in whole.blocks:
        return problem.table
    scores = factor.without_padding(whole.blocks[FACTORS])
    return Table(whole._replace(blocks=whole.blocks | {FACTORS: scores}))


def _in_order(model: Mixture, sizes: Array, known: list[Any], problem: Problem) -> Mixture:
    k, weights = model.n_components, model.weights
    if problem.options.has_default_starts:  # their order is fixed, and rounding must not undo that
        weights, sizes = weights.round(12), sizes.round(6)
    order = np.lexsort((-sizes, -weights, np.minimum(np.arange(k), len(known))))
    numbers = (number for number in itertools.count() if number not in known)
    names = (*known, *itertools.islice(numbers, k - len(known)))
    falling = np.r_[model.weights[: len(known)], -np.sort(-model.weights[len(known) :])]
    return dataclasses.replace(model.take(order), weights=falling, cluster_names=names)


def _described(model: Mixture, problem: Problem) -> Mixture:
    """Give the blocks in the factor model's space the parameters of each cluster's columns."""
    if model.factors is None:
        return model
    space, clusters = model.factors
    moments = _rows_of(problem).reduce(functools.partial(_moments, model), _merge, problem.workers)
    correlations, k = Factor.for_prediction(space).correlations(clusters), model.n_components
    parameters, background = dict(model.parameters), dict(model.background or {})
    for name, family in space.families.items():
        parameters[name] = family.from_moments(
            moments[name].of_clusters(slice(k)), correlations[name]
        )
        background[name] = family.from_moments(moments[name].of_clusters(slice(-1, None)), None)
    names = [name for name in model.schemas if name in parameters]
    return dataclasses.replace(
        model,
        parameters={name: parameters[name] for name in names},
        background={name: background[name] for name in names} if model.structure.noise else None,
    )


def _moments(model: Mixture, chunk: Chunk) -> dict[str, ClusterMoments]:
    assert model.factors is not None
    memberships = model.posterior(chunk)[:, :-1] * chunk.row_weights[:, None]
    if model.structure.noise:  # its few rows alone would not show how broad it is
        memberships[:, -1] += chunk.row_weights / len(memberships)
    moments = {}
    for name, family in model.factors.space.families.items():
        slabs = chunk.column_slabs(name)
        parts = [family.moments(cells, memberships) for _, cells in slabs]
        moments[name] = ClusterMoments.side_by_side(parts)
    return moments


def _merge(
    first: dict[str, ClusterMoments], second: dict[str, ClusterMoments]
) -> dict[str, ClusterMoments]:
    return {name: moments.merge(second[name]) for name, moments in first.items()}
