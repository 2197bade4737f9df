"""How well the model fits: each feature's distribution, and the correlation that it leaves."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.components import component_parameters, draw_columns, has_formula
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import ClusterMeans, Sample, feature_names
from bgmm.families.descriptions import distribution_function, has_correlations, without_shifts
from bgmm.families.parameters import varies_by_cluster
from bgmm.model.mixture import Mixture
from bgmm.search.criteria import BY_NAME
from bgmm.support.arrays import Array

_POINTS = 41  # quantiles of a column at which the two distributions are compared
_KOLMOGOROV = 1.36  # over the root of n: what a sample from the model exceeds one time in twenty
_NEGLIGIBLE = 0.03  # a distance that is no concern, however many rows there are
_SLAB_CELLS, _DRAWS = 2**19, (1000, 20_000)  # a wide block gets fewer draws

MAX_FEATURES = 200  # of each block: those with the largest effect
_BEYOND_CHANCE = 5  # standard errors
# Clusters are added until the correlation that is left no longer pays for one, so a part of that
# price is sign enough.
_LEFT_OVER = 0.25
_FEWEST_CELLS = 3  # in a cluster's column, for its residuals to count
_COLUMNS = ["first_block", "second_block", "n_pairs", "typical", "strongest"]
_COLUMNS += ["first_feature", "second_feature", "modelled", "may_inflate_k"]


def goodness_of_fit(sample: Sample, blocks: Iterable[str] = ()) -> pd.DataFrame:
    """See `FitResult.goodness_of_fit`."""
    table = pd.concat([_block(sample, name) for name in blocks or sample.blocks], ignore_index=True)
    # Few cells lie far from any distribution, so a distance counts by its limit.
    order = np.argsort(-(table.distance / table.limit).to_numpy(), kind="stable")
    return table.assign(poor=table.distance > table.limit).iloc[order].reset_index(drop=True)


def _block(sample: Sample, name: str) -> pd.DataFrame:
    cells, model = sample.blocks[name], sample.model
    counts, points = sample.weights @ ~np.isnan(cells), _quantiles(cells)
    observed = _empirical(cells, sample.weights, points) / np.where(counts, counts, np.nan)
    variances = 1 / np.maximum(counts, 1)
    if has_formula(model, name):
        chances = [distribution_function(one, points) for one in component_parameters(model, name)]
        fitted = np.tensordot(model.component_weights, chances, axes=1)
    else:
        n_draws = int(np.clip(_SLAB_CELLS // len(counts), *_DRAWS))
        fitted, variances = _simulated(model, name, points, n_draws), variances + 1 / n_draws
    return pd.DataFrame(
        {
            "block": name,
            "feature": feature_names(model, name),
            "n_observed": counts,
            "distance": np.abs(observed - fitted).max(axis=(0, 1)),
            "limit": np.maximum(_KOLMOGOROV * np.sqrt(variances), _NEGLIGIBLE),
        }
    )


def _quantiles(cells: Array) -> Array:
    """Return evenly ranked cells (_POINTS, p) of each column."""
    last = np.maximum((~np.isnan(cells)).sum(axis=0) - 1, 0)
    ranks = np.outer(np.linspace(0, 1, _POINTS), last).round().astype(int)
    return np.take_along_axis(np.sort(cells, axis=0), ranks, axis=0)


def _empirical(cells: Array, weights: Array, points: Array) -> Array:
    """Return the weight (2, points, p) of the cells below each point, and at or below it."""
    sums = np.empty((2, *points.shape))
    for j, (column, marks) in enumerate(zip(cells.T, points.T, strict=True)):
        order = np.argsort(column)  # NaN goes last
        ordered, below = column[order], np.append(0.0, weights[order].cumsum())
        sums[:, :, j] = below[[ordered.searchsorted(marks), ordered.searchsorted(marks, "right")]]
    return sums


def _simulated(model: Mixture, name: str, points: Array, n_draws: int) -> Array:
    """Return the shares of draws, laid out as `_empirical`; NaN if the family has no `sample`."""
    rng, width, weights = np.random.default_rng(0), points.shape[1], np.full(n_draws, 1 / n_draws)
    codes = model.component_weights.cumsum()[:-1].searchsorted(weights.cumsum() - weights / 2)
    shares = np.full((2, *points.shape), np.nan)
    for columns in np.array_split(np.arange(width), -(-width * n_draws // _SLAB_CELLS)):
        try:
            draws = draw_columns(model, {name: columns}, codes, rng)[name]
        except NotImplementedError:
            break
        shares[..., columns] = _empirical(draws, weights, points[:, columns])
    return shares


class Residuals(NamedTuple):
    """Some features of a block, standardised within each row's cluster."""

    block: str
    names: Array
    values: Array  # (n, p), 0 where missing
    seen: Array  # (n, p)


def residual_correlation(result: Result) -> pd.DataFrame:
    """See `FitResult.residual_correlation`."""
    sample = result.diagnostic_rows
    members = _draw_members(sample)
    residuals = [_residuals(sample, name, members) for name in sample.blocks]
    sizes = np.maximum(members.sum(axis=0), 2)
    centring = members @ (sizes / (sizes - 1))  # a cluster's mean uses up one of its rows
    rows = [
        _between(sample, first, second, centring, _price_of_a_cluster(result) / result.n)
        for first, second in itertools.combinations_with_replacement(residuals, 2)
        if first is not second or len(first.names) > 1
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _price_of_a_cluster(result: Result) -> float:
    """Return about what the criterion charges for one more cluster."""
    varying = sum(varies_by_cluster(block).sum() for block in result.model.parameters.values())
    return (1 + varying) * BY_NAME[result.options.criterion].cost(result.n)


def _draw_members(sample: Sample) -> Array:
    """Draw each row's cluster (n, K): the likeliest would cut overlapping ones along a slant."""
    lots = np.random.default_rng(0).random((len(sample.weights), 1))
    codes = (sample.responsibilities.cumsum(axis=1)[:, :-1] < lots).sum(axis=1)
    return codes[:, None] == np.arange(sample.model.n_components)


def _residuals(sample: Sample, name: str, members: Array) -> Residuals:
    features, model = sample.features[name], sample.model
    leading = features.best_of_each_column()
    leading = leading[np.argsort(-features.means.evidence[leading], kind="stable")[:MAX_FEATURES]]
    cells = without_shifts(model.parameters[name], features.values, members.argmax(axis=1))
    cells, family = cells[:, leading], model.families[name]
    cells = cells if family.has_coordinates else family.unbounded(cells)
    values, seen = np.zeros(cells.shape), np.zeros(cells.shape)
    for rows in members.T:
        inside, present = cells[rows], ~np.isnan(cells[rows])
        within = ClusterMeans.of(inside, sample.weights[rows, None])
        varies = np.fmax.reduce(inside, initial=-np.inf) > np.fmin.reduce(inside, initial=np.inf)
        seen[rows] = present = present & varies & (present.sum(axis=0) >= _FEWEST_CELLS)
        values[rows] = np.where(present, (inside - within.centre) / within.deviation, 0.0)
    return Residuals(name, features.names[leading], values, seen)


def _is_modelled(model: Mixture, first: str, second: str) -> bool:
    """Say whether the model has the features of two blocks, or of one, vary together."""
    if any({first, second} <= set(space.scalings) for space in model.projections):
        return True
    return first == second and has_correlations(model.parameters[first])


def _between(
    sample: Sample, first: Residuals, second: Residuals, centring: Array, price_per_row: float
) -> tuple[Any, ...]:
    """Summarise the pairs of features that two blocks, or one with itself, have."""
    pairs = np.ones((len(first.names), len(second.names)), bool)
    left, right = np.nonzero(np.triu(pairs, 1) if first is second else pairs)
    found, chance = (a[left, right] for a in _correlations(first, second, sample.weights, centring))
    # To first order, modelling the correlations would add n * excess to twice the log-likelihood.
    excess, top = (found**2 - chance).sum(), np.argmax(found**2 - _BEYOND_CHANCE * chance)
    by_chance = _BEYOND_CHANCE * np.sqrt(2 * chance @ chance)
    matters = excess > max(_LEFT_OVER * price_per_row, by_chance)
    modelled = _is_modelled(sample.model, first.block, second.block)
    return (
        *(first.block, second.block, len(found), np.sqrt(max(excess, 0) / len(found))),
        *(found[top], first.names[left[top]], second.names[right[top]]),
        *(modelled, bool(matters and not modelled and sample.model.n_components > 1)),
    )


def _correlations(
    first: Residuals, second: Residuals, weights: Array, centring: Array
) -> tuple[Array, Array]:
    """Return the correlations (p, q), and the mean square that chance alone would give them."""
    left, right = first.values**2, second.values**2
    scale = ((left.T * weights) @ second.seen) * ((first.seen.T * weights) @ right)
    scale[scale == 0] = np.inf
    products = (first.values.T * weights) @ second.values
    return products / np.sqrt(scale), (left.T * (centring * weights**2)) @ right / scale
