"""The factor family of a finished fit, for fitting its clusters again."""

import numpy as np

from bgmm.families.factor.components import LEAST_VARIANCE
from bgmm.families.factor.family import Factor
from bgmm.families.factor.scaling import Scaled, level_steps
from bgmm.families.factor.space import FactorSpace, Scores
from bgmm.support.arrays import Array

_LEAST_OBSERVED = 0.05  # of the rows


def family_for(space: FactorSpace, scaled: Scaled, weights: Array) -> Factor:
    """Return the family that fits rows in a given space. A model keeps only what predicts."""
    values, missing, _ = scaled
    cells = values if missing is None else np.where(missing, np.nan, values)
    steps = space.loadings * (level_steps(np.sort(cells, axis=1), cells)[:, None] / 2)
    floor = steps.T @ steps + LEAST_VARIANCE * np.eye(space.rank)
    variances = np.average((values.T @ space.loadings) ** 2, axis=0, weights=weights)
    if missing is not None:
        variances /= np.maximum((1 - missing.mean(axis=1)) @ space.loadings**2, _LEAST_OBSERVED)
    variances += LEAST_VARIANCE
    return Factor(space, np.array([space.rank]), missing is not None, variances, floor)


def completed(family: Factor, scaled: Scaled, cells: Array) -> Array:
    """Return the values (P, n), with what the family's cells predict in place of missing ones."""
    if scaled.missing is None:
        return scaled.values
    expected = family.space.loadings @ family.unbounded(cells).T
    return np.where(scaled.missing, expected, scaled.values)


def cells_of_scores(family: Factor, scores: Array) -> Array:
    """Return the cells (..., n, columns) of complete rows with given scores (..., n, q)."""
    rows, none = scores.reshape(-1, scores.shape[-1]), np.empty(0)
    complete = Scores(rows, np.full(len(rows), family.space.rank), none, none, none, none)
    return family.cells_of(complete).reshape(*scores.shape[:-1], -1)
