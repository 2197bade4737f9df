"""How closely the fitted mixture follows each feature's distribution."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bgmm.diagnostics.components import component_weights, components
from bgmm.diagnostics.sample import Sample, feature_names
from bgmm.families.parameters import BetaParameters
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

_POINTS = 41  # quantiles of a column at which the two distributions are compared
_KOLMOGOROV = 1.36  # over the root of n: what a sample from the model exceeds one time in twenty
_NEGLIGIBLE = 0.03  # a distance that is no concern, however many rows there are


def goodness_of_fit(sample: Sample) -> pd.DataFrame:
    """See `FitResult.goodness_of_fit`."""
    tables = [_block(sample, name) for name in sample.blocks]
    table = pd.concat(tables).sort_values("distance", ascending=False, kind="stable")
    return table.assign(poor=table.distance > table.limit).reset_index(drop=True)


def _block(sample: Sample, name: str) -> pd.DataFrame:
    cells = sample.blocks[name]
    counts = sample.weights @ ~np.isnan(cells)
    distances = np.full(len(counts), np.nan)  # a custom family has no distribution function
    if name not in sample.model.families:
        points = _quantiles(cells)
        observed = _empirical(cells, sample.weights, points) / np.where(counts, counts, np.nan)
        distances = np.abs(observed - _fitted(sample.model, name, points)).max(axis=(0, 1))
    return pd.DataFrame(
        {
            "block": name,
            "feature": feature_names(sample.model, name),
            "n_observed": counts,
            "distance": distances,
            "limit": np.maximum(_KOLMOGOROV / np.sqrt(np.maximum(counts, 1)), _NEGLIGIBLE),
        }
    )


def _quantiles(cells: Array) -> Array:
    """Return evenly ranked cells (_POINTS, p) of each column."""
    last = np.maximum((~np.isnan(cells)).sum(axis=0) - 1, 0)
    ranks = np.outer(np.linspace(0, 1, _POINTS), last).round().astype(int)
    return np.take_along_axis(np.sort(cells, axis=0), ranks, axis=0)


def _empirical(cells: Array, weights: Array, points: Array) -> Array:
    """Return the weight (2, points, p) of the cells below each point, and at or below it."""
    sides = np.less, np.less_equal
    return np.array([[weights @ side(cells, row) for row in points] for side in sides])


def _fitted(model: Mixture, name: str, points: Array) -> Array:
    """Return the mixture's probability (2, points, p), laid out as `_empirical`."""
    chances = [_cumulative(one.parameters[name], points) for one in components(model)]
    return np.tensordot(component_weights(model), chances, axes=1)


def _cumulative(component: Any, points: Array) -> Array:
    if isinstance(component, BetaParameters):
        smooth = special.betainc(component.alpha, component.beta, points)
    else:
        smooth = special.ndtr((points - component.means) / np.sqrt(component.variances))
    atoms, (chances,) = component.point_masses()
    passed = np.array([atoms[:, None] < points, atoms[:, None] <= points])
    return (1 - chances.sum(axis=0)) * smooth + (passed * chances[:, None]).sum(axis=1)
