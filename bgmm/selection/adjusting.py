"""A fit with covariates: search on adjusted cells, regress given the clusters, and repeat."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.data.blocks import is_lazy
from bgmm.data.dataset import Dataset
from bgmm.data.design import Covariate, read_design
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ContinuousFamily, continuous_among
from bgmm.model.adjusted import adjusted
from bgmm.model.covariates import Covariates
from bgmm.selection.clustering import Clustering
from bgmm.selection.covariate_notes import confounded, describe
from bgmm.selection.criteria import cost_per_parameter
from bgmm.selection.outcome import Candidate
from bgmm.selection.regression import Regression
from bgmm.selection.sampling import Sampled
from bgmm.starts.regressions import partition_with_covariates
from bgmm.support.arrays import Array
from bgmm.support.pca import leading_axes
from bgmm.support.phrases import listed
from bgmm.support.workers import Workers

_MAX_ROUNDS = 6
_SETTLED = 0.01  # the largest change of a column's effects, in its deviations
_START_AXES, _START_ROWS, _ROWS_PER_AXIS = 12, 2000, 10
_PER_LEVEL = 200  # rows that the regression is sure to have of a rare level
_EXPLAINED = 1e-12  # of a column's variance: what is left is rounding

type Kept = dict[str, Array]


class _Round(NamedTuple):
    slopes: Array  # (r, P), which were taken off
    found: Clustering
    shares: Array  # (n, K): the responsibilities of the regression's rows


def cluster_with_covariates(
    dataset: Dataset,
    covariates: Any,
    kept: Kept,
    cluster: Callable[[Dataset, Kept], Clustering],
    workers: Workers,
) -> Clustering:
    """Estimate the clusters with the covariates' effects. The answer holds the adjusted data."""
    variables, design = read_design(covariates, dataset)
    positions = _positions(dataset.table, kept, design)
    rows = dataset.table.gather(positions)._replace(kept=kept)
    regression = Regression(_continuous(dataset, kept), rows, design[positions])
    _refuse_unusable(variables, regression)
    shares, searched = _start(regression, kept)

    def search(slopes: Array) -> _Round:
        found = cluster(adjusted(dataset, regression.effects(slopes), kept, design), searched)
        return _Round(slopes, found, _responsibilities(found, positions))

    (slopes, found, shares), is_settled = _alternate(search, regression, shares)
    effects = regression.effects(slopes)
    found = _with_effects(found, Covariates(variables, effects), kept)
    found = _in_data_units(found, dataset.table, design, regression.basis.shape[1], workers)
    return found._replace(
        advice=found.advice + confounded(variables, design[positions], shares),
        notes=[describe(variables, slopes, is_settled), *found.notes],
    )


def _alternate(
    search: Callable[[Array], _Round], regression: Regression, start: Array
) -> tuple[_Round, bool]:
    """Search and regress in turn. Return the round to keep, and whether it had settled.

    A search may merge groups of the start that have no gap. Regressing within the merged cluster
    would take a part of their difference for an effect, and so merge more in the next round.
    """

    def has_merged(latest: _Round) -> bool:
        tried = {candidate.n_clusters for candidate in latest.found.outcome.candidates}
        return len(tried) > 1 and latest.shares.shape[1] < start.shape[1]

    current = search(regression.slopes(start))
    if has_merged(current):
        return current, True
    for _ in range(_MAX_ROUNDS - 1):
        slopes = regression.slopes(current.shares)
        if np.linalg.norm(slopes - current.slopes, axis=0).max() < _SETTLED:
            return current, True
        if has_merged(following := search(slopes)):
            return current, True
        current = following
    return current, False


def _continuous(dataset: Dataset, kept: Kept) -> dict[str, ContinuousFamily]:
    continuous = continuous_among(dataset.families)
    families = {name: family for name, family in continuous.items() if len(kept[name])}
    if not families:
        raise ValueError("covariates act on Gaussian and Beta blocks, and there is none to model")
    return families


def _positions(table: Table, kept: Kept, design: Array) -> Array:
    """Choose the rows of the regression: those of the search, and some of every level."""
    rare = [np.flatnonzero(column == column.max())[:_PER_LEVEL] for column in design.T]
    positions = np.unique(np.concatenate([Sampled.of(table, kept, False).positions, *rare]))
    return positions if table.weights is None else positions[table.weights[positions] > 0]


def _refuse_unusable(variables: tuple[Covariate, ...], regression: Regression) -> None:
    (n_rows, rank), names = regression.basis.shape, listed(v.describe() for v in variables)
    if not rank:
        raise ValueError(f"no covariate varies among the rows: {names}. Leave covariates out")
    if rank > n_rows / 2:
        raise ValueError(
            f"the covariates {names} have {rank} effects on each column, too many to estimate "
            f"from {n_rows} rows. Keep the few that matter"
        )


def _start(regression: Regression, kept: Kept) -> tuple[Array, Kept]:
    """Return first responsibilities (n, K), and the columns that are more than their effects."""
    n_rows = len(regression.basis)
    pooled = regression.slopes(np.ones((n_rows, 1)))
    residuals = regression.residuals(pooled)
    variances = residuals.var(axis=0)
    is_used = (variances > _EXPLAINED) | np.isnan(regression.values).any(axis=0)
    if not is_used.any():
        raise ValueError(
            "the covariates explain every column exactly; leave out those that are data"
        )
    parts = regression.by_block(is_used)
    units = np.concatenate([np.full(len(part), len(part) ** -0.5) for part in parts.values()])
    units *= is_used / np.sqrt(np.maximum(variances, 0.01))
    residuals *= units  # so that every block has the same total variance
    count = np.clip(n_rows // _ROWS_PER_AXIS, 2, _START_AXES)
    axes = leading_axes(residuals.T, count, regression.weights)[1]
    scores = residuals @ axes + regression.basis @ (pooled * units @ axes)
    some = np.random.default_rng(0).permutation(n_rows)[:_START_ROWS]
    weights = regression.weights[some] / regression.weights[some].mean()
    found = partition_with_covariates(scores[some], regression.basis[some], weights)
    shares = np.zeros((n_rows, found.shape[1]))
    shares[some] = found
    return shares, kept | {name: kept[name][part] for name, part in parts.items()}


def _responsibilities(found: Clustering, positions: Array) -> Array:
    """Return those (n, K) of some rows. The noise has no say in the effects."""
    model = found.model
    if not is_lazy(found.responsibilities):
        return found.responsibilities.to_numpy()[positions, : model.n_components]
    rows = found.dataset.table.gather(positions)._replace(kept=model.kept)
    return model.posterior(rows)[:, : model.n_components]


def _with_effects(found: Clustering, covariates: Covariates, kept: Kept) -> Clustering:
    """Give the model the effects on the columns that it has."""
    effects = {
        name: covariates.effects[name].take(
            np.searchsorted(kept[name], found.model.schemas[name].kept)
        )
        for name in found.model.continuous_families
    }
    return found._replace(
        model=replace(found.model, covariates=replace(covariates, effects=effects))
    )


def _in_data_units(
    found: Clustering, table: Table, design: Array, rank: int, workers: Workers
) -> Clustering:
    """Count the Jacobian in every run's likelihood, and the effects among its parameters."""
    model, outcome = found.model, found.outcome
    assert model.covariates is not None
    table = table.restricted(model.kept, False)
    on_chunk = functools.partial(_log_jacobian, model.covariates, design)
    per_row = table.reduce(on_chunk, operator.add, workers) / outcome.winner.evidence.n
    n_effects = rank * sum(len(model.columns[name]) for name in model.continuous_families)

    def counted(run: Candidate) -> Candidate:
        n = run.evidence.n
        evidence = run.evidence._replace(
            log_likelihood=run.evidence.log_likelihood + n * per_row,
            n_parameters=run.evidence.n_parameters + n_effects,
        )
        charge = cost_per_parameter(found.criterion, n) * n_effects - 2 * n * per_row
        return run._replace(evidence=evidence, score=run.score + charge)

    outcome = outcome._replace(
        candidates=list(map(counted, outcome.candidates)),
        runs=list(map(counted, outcome.runs)),
        trace=outcome.trace + outcome.winner.evidence.n * per_row,
    )
    return found._replace(outcome=outcome)


def _log_jacobian(covariates: Covariates, design: Array, chunk: Chunk) -> float:
    rows = slice(chunk.offset, chunk.offset + chunk.n_rows)
    return float(chunk.row_weights @ covariates.adjust(chunk, design[rows])[1])
