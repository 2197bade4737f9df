"""How closely the fitted mixture follows each feature's distribution."""

import numpy as np
import pandas as pd

from bgmm.diagnostics.components import component_parameters, draw_columns, has_formula
from bgmm.diagnostics.sample import Sample, feature_names
from bgmm.families.descriptions import distribution_function
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

_POINTS = 41  # quantiles of a column at which the two distributions are compared
_KOLMOGOROV = 1.36  # over the root of n: what a sample from the model exceeds one time in twenty
_NEGLIGIBLE = 0.03  # a distance that is no concern, however many rows there are
_SLAB_CELLS, _DRAWS = 2**19, (1000, 20_000)  # a wide block gets fewer draws


def goodness_of_fit(sample: Sample) -> pd.DataFrame:
    """See `FitResult.goodness_of_fit`."""
    table = pd.concat([_block(sample, name) for name in sample.blocks], ignore_index=True)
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
