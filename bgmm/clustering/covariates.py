"""A fit with covariates: search on adjusted cells, regress given the clusters, and repeat."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.clustering.cluster import cluster
from bgmm.clustering.fitted import Fitted
from bgmm.clustering.preparation import Prepared
from bgmm.clustering.regression import Regression
from bgmm.clustering.spreads import Spreads
from bgmm.data.blocks import is_lazy
from bgmm.data.design import Covariate, read_design
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.continuous import ContinuousFamily, continuous_among
from bgmm.families.protocol import BlockSummary
from bgmm.families.regressions import Regressions
from bgmm.methods import resolve
from bgmm.search.options import Options
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.search.split_merge import short_runs
from bgmm.support.arrays import Array
from bgmm.support.pca import leading_axes, principal_scores
from bgmm.support.phrases import first_few, listed
from bgmm.support.workers import Workers
from bgmm.transforms.covariates import Covariates, Effects
from bgmm.transforms.factors import SCORES

_CONFOUNDED = 0.8  # the share of a covariate's variance that lies between clusters
_MAX_ROUNDS = 6
_LARGE_LEVEL = 5  # rows: in a smaller level, each row makes a quarter or more of the effect
_LITTLE_LEVERAGE = 0.1  # up to which adjusted rows are as good as independent
_MOST_LEVERAGE = 2 / 3  # on average. Pairs have a half, and leave room for other covariates
_SETTLED = 0.01  # the largest change of a column's effects, in its deviations
_START_AXES, _START_ROWS, _ROWS_PER_AXIS = 12, 2000, 10
_START_TOLERANCE = 1e-5
_PER_LEVEL = 200  # rows that the regression is sure to have of a rare level
_EXPLAINED = 1e-12  # of a column's variance: what is left is rounding


class _Round(NamedTuple):
    slopes: Array  # (r, P), which were taken off
    found: Fitted
    shares: Array  # (n, K): the responsibilities of the regression's rows


class _Start(NamedTuple):
    shares: Array  # (n, K): the first responsibilities
    fitted: Array  # (n, q): the pooled effects along the leading axes


def cluster_with_covariates(
    prepared: Prepared, covariates: Any, options: Options, workers: Workers, progress: bool | None
) -> tuple[Fitted, list[str]]:
    """Estimate the clusters with the covariates' effects. Also return warnings of confounding."""
    variables, design, is_adjustable = read_design(covariates, prepared.dataset)
    positions = _positions(prepared, design, options)
    positions = positions[is_adjustable[positions]]
    rows = prepared.dataset.table.gather(positions)._replace(kept=prepared.kept)
    regression = Regression(_continuous(prepared), rows, design[positions])
    _refuse_unusable(variables, regression, bool(is_adjustable.all()))
    is_used = _still_varying(regression)
    explained = {name: prepared.kept[name][~used] for name, used in is_used.items()}
    prepared = prepared.without(explained, "a function of the covariates")
    if (leverage := regression.basis.shape[1] / len(positions)) > _LITTLE_LEVERAGE:
        prepared = replace(prepared, leverage=leverage)
    regression, start, trusted = _begin(regression, variables, is_used, options, workers)
    unknown = 1.0 * np.concatenate([(v.means == 0) & bool(v.levels) for v in variables])

    def transform(slopes: Array) -> Covariates:
        effects = regression.effects(slopes).items()
        used = {name: block.take(is_used[name]) for name, block in effects if is_used[name].any()}
        n_free = sum(_n_free(block, len(slopes)) for block in used.values())
        return Covariates(variables, used, unknown if unknown.any() else None, n_free)

    def search(slopes: Array) -> _Round:
        effects = transform(slopes)
        adjusted = prepared.adjusted(effects, effects.effects, design, workers)
        found = cluster(adjusted, adjusted.sample(options), options, workers, progress)
        return _Round(slopes, found, _responsibilities(found, positions))

    regress = functools.partial(regression.slopes, trusted=trusted)
    (slopes, found, shares), is_settled = _alternate(search, regress, start)
    log_jacobian = prepared.log_jacobian_of(transform(slopes), design, workers)
    note = on_covariates(transform(slopes), slopes, is_settled)
    adjusted = replace(
        found.prepared,
        log_jacobian=prepared.log_jacobian + log_jacobian,
        notes=[*prepared.notes, note],
    )
    found = replace(found.counting(log_jacobian, 0), prepared=adjusted, notes=[note, *found.notes])
    return found, confounded(variables, design[positions], shares)


def _alternate(
    search: Callable[[Array], _Round], regress: Callable[[Array], Array], start: Array
) -> tuple[_Round, bool]:
    """Search and regress in turn. Return the round to keep, and whether it had settled.

    A search may merge groups of the start that have no gap. Regressing within the merged cluster
    would take a part of their difference for an effect, and so merge more in the next round.
    """

    def has_merged(latest: _Round) -> bool:
        return latest.found.options.chooses_k and latest.shares.shape[1] < start.shape[1]

    current = search(regress(start))
    if has_merged(current):
        return current, True
    for _ in range(_MAX_ROUNDS - 1):
        slopes = regress(current.shares)
        if np.linalg.norm(slopes - current.slopes, axis=0).max() < _SETTLED:
            return current, True
        if has_merged(following := search(slopes)):
            return current, True
        current = following
    return current, False


def _continuous(prepared: Prepared) -> dict[str, ContinuousFamily]:
    continuous, kept = continuous_among(prepared.dataset.families), prepared.kept
    families = {name: family for name, family in continuous.items() if len(kept[name])}
    if not families:
        raise ValueError("covariates act on Gaussian and Beta blocks, and there is none to model")
    return families


def _positions(prepared: Prepared, design: Array, options: Options) -> Array:
    """Choose the rows of the regression: those of the search, and some of every level."""
    rare = [np.flatnonzero(column == column.max())[:_PER_LEVEL] for column in design.T]
    return np.unique(np.concatenate([prepared.sample(options).positions, *rare]))


def _refuse_unusable(
    variables: tuple[Covariate, ...], regression: Regression, is_whole: bool
) -> None:
    (n_rows, rank), names = regression.basis.shape, listed(v.describe() for v in variables)
    if not rank and is_whole:
        raise ValueError(f"no covariate varies among the rows: {names}. Leave covariates out")
    if rank > _MOST_LEVERAGE * n_rows:
        raise ValueError(
            f"the covariates {names} have {rank} effects on each column, too many to estimate "
            f"from {n_rows} rows. Keep the few that matter"
        )


def _still_varying(regression: Regression) -> dict[str, Array]:
    """Mark each block's columns that the covariates do not explain."""
    variances = regression.residuals(regression.pooled).var(axis=0)
    is_used = (variances > _EXPLAINED) | np.isnan(regression.values).any(axis=0)
    if not is_used.any():
        raise ValueError(
            "the covariates explain every column exactly; leave out those that are data"
        )
    return regression.by_block(is_used)


def _n_free(effects: Effects, rank: int) -> int:
    n_scales = 0 if effects.log_scales is None else effects.log_scales.any(axis=1).sum() - 1
    return int(rank + n_scales) * effects.coefficients.shape[1]


def _begin(
    regression: Regression,
    variables: tuple[Covariate, ...],
    is_used: dict[str, Array],
    options: Options,
    workers: Workers,
) -> tuple[Regression, Array, Array]:
    """Return the regression on one spread, first responsibilities, and what `slopes` may trust."""
    is_level = np.concatenate([np.full(len(v.means), bool(v.levels)) for v in variables])
    is_small = is_level & ((regression.design > 0).sum(axis=0) < _LARGE_LEVEL)
    large = regression.design[:, ~is_small]
    begin = functools.partial(
        _start, large=large, is_used=is_used, options=options, workers=workers
    )
    start = begin(regression)
    if spreads := Spreads.found(regression, start.shares, variables):
        regression = regression.scaled(spreads.estimate(regression, start.shares, by_signal=False))
        start = begin(regression)
        regression = regression.scaled(spreads.estimate(regression, start.shares, by_signal=True))
    return regression, start.shares, np.hstack([large, start.fitted])


def _start(
    regression: Regression,
    large: Array,
    is_used: dict[str, Array],
    options: Options,
    workers: Workers,
) -> _Start:
    """Cluster the rows on the leading axes of what the covariates leave.

    Only the `large` columns (n, m) of the design get slopes. Small levels count as noise: taking
    a pair's mean off would leave two mirror images, and nothing of a cluster that both are in.
    """
    n_rows, rank = regression.basis.shape
    if not rank:
        return _Start(np.ones((n_rows, 1)), regression.basis)
    residuals = regression.residuals(regression.pooled)
    units = np.concatenate([used / np.sqrt(len(used)) for used in is_used.values()])
    units /= np.sqrt(np.maximum(residuals.var(axis=0), 0.01))
    residuals *= units  # so that every block has the same total variance
    count = np.clip(n_rows // _ROWS_PER_AXIS, 2, _START_AXES)
    axes = leading_axes(residuals.T, count, regression.weights)[1]
    slopes = regression.pooled * units @ axes
    fitted = regression.basis @ slopes
    some = np.sort(np.random.default_rng(options.seed).permutation(n_rows)[:_START_ROWS])
    weights = regression.weights[some] / regression.weights[some].mean()
    span = regression.span(large)
    sloped = regression.basis[some] @ span @ (span.T @ slopes)
    found = _regression_mixture(
        (residuals @ axes + fitted)[some], sloped, weights, options, workers
    )
    shares = np.zeros((n_rows, found.shape[1]))
    shares[some] = found
    return _Start(shares, fitted)


def _regression_mixture(
    scores: Array,
    fitted: Array,
    weights: Array,
    options: Options,
    workers: Workers,
) -> Array:
    """Cluster scores (n, q), with shared slopes on the part of the design that moves them."""
    design = principal_scores(fitted, min(fitted.shape), weights)
    cells = np.hstack(
        [scores - np.average(scores, axis=0, weights=weights), design[:, design.any(axis=0)]]
    )
    family = Regressions(scores.shape[1], cells.T * weights @ cells)
    rows = Chunk({SCORES: cells}, weights)
    plain = resolve(criterion="BIC", noise=False, select_columns=False)
    blocks, seeds = (
        {SCORES: BlockSummary.standard(SCORES, 0, cells)},
        np.array([options.seed], np.uint64),
    )
    problem = Problem(Table(rows), {SCORES: family}, blocks, len(cells), plain, seeds, workers)
    search = _by_cuts(problem, np.hstack([scores, family.unbounded(cells)]))
    k = int(search.best_k()[0])
    search.resume(k, problem.sets, replace(problem.rules, tol=_START_TOLERANCE))
    is_sound = len(search.sound(k)) > 0
    return search.responsibilities(k, problem.sets)[0] if is_sound else np.ones((len(cells), 1))


def _responsibilities(found: Fitted, positions: Array) -> Array:
    """Return those (n, K) of some rows. The noise has no say in the effects."""
    model = found.model
    if not is_lazy(found.responsibilities):
        return found.responsibilities.to_numpy()[positions, : model.n_components]
    rows = found.dataset.table.gather(positions)._replace(kept=model.kept)
    return model.posterior(rows)[:, : model.n_components]


def _by_cuts(problem: Problem, axes: Array) -> Search:
    """Go up in K, each time cutting any cluster at its mean along any of some axes (n, d).

    Fresh starts would do harm. Under a strong imbalance the likeliest fit takes the clusters'
    difference for an effect, and makes a cluster of each batch's minority.
    """
    search, labels = Search(problem), np.zeros((1, len(axes)), int)
    for k, sets in search.climb(problem.sets):
        if k > 1:
            if not len(search.sound(k - 1)):
                break
            (labels,), cuts = search.labels(k - 1, sets), []
            for members in (labels == label for label in np.unique(labels)):
                beyond = members & (axes > axes[members].mean(axis=0)).T
                cuts.append(np.where(beyond, k - 1, labels))
            labels = np.vstack(cuts)
        short_runs(search, k, Starts.named("cut", sets.repeat(len(labels)), labels))
    return search


def on_covariates(covariates: Covariates, slopes: Array, is_settled: bool) -> str:
    """Say what was adjusted for, given the slopes (r, P) of a `Regression`."""
    share, terms = np.minimum((slopes**2).sum(axis=0), 1).mean(), np.array(covariates.terms)
    note = (
        f"Cells were adjusted for {listed(v.describe() for v in covariates.variables)}, whose "
        f"effects make up {share:.0%} of a column's variance on average. A difference that "
        "coincides with a covariate counts as its effect."
    )
    for name, block in covariates.effects.items():
        if block.log_scales is not None:
            levels = first_few(terms[block.log_scales.any(axis=1)].tolist())
            note += f" In {title(name)}, {levels} were also brought to one spread."
    if covariates.unknown is not None:
        lone = terms[covariates.unknown > 0].tolist()
        note += (
            " A row that is alone in its level cannot be told from that level's effect, so its "
            f"continuous cells count as missing: {first_few(lone)}. To label such rows, merge each "
            "into a similar level."
        )
    return note + ("" if is_settled else " The clusters were still changing when the rounds ended.")


def confounded(variables: tuple[Covariate, ...], design: Array, shares: Array) -> list[str]:
    """Warn of each covariate that the clusters all but determine."""
    edges, advice = np.cumsum([len(variable.means) for variable in variables])[:-1], []
    centred = design - design.mean(axis=0)
    sizes = np.maximum(shares.sum(axis=0), 1e-9)[:, None]
    between = ((shares.T @ centred) ** 2 / sizes).sum(axis=0)
    ratios = between / np.maximum((centred**2).sum(axis=0), 1e-300) * (np.ptp(design, axis=0) > 0)
    for variable, part in zip(variables, np.split(ratios, edges), strict=True):
        if part.max() > _CONFOUNDED:
            level = f" = {variable.levels[part.argmax()]}" if variable.levels else ""
            advice.append(
                f"The covariate {variable.name}{level} is confounded with the clusters, which "
                f"explain {part.max():.0%} of it, so its effect cannot be told from their "
                "differences. Compare with a fit that leaves it out."
            )
    return advice
