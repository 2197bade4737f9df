"""What the diagnostics ask of any block's parameters."""

from typing import Any

import numpy as np

from bgmm.families.parameters import named_parameters, point_masses
from bgmm.support.arrays import Array

_NOTHING = 1e-6  # of a column's probability


def has_correlations(parameters: Any) -> bool:
    """Say whether the parameters hold a whole covariance matrix."""
    return getattr(parameters, "matrices", None) is not None or hasattr(parameters, "scatters")


def has_distribution_function(parameters: Any) -> bool:
    """Say whether `distribution_function` applies. A user's family can only be drawn from."""
    return hasattr(parameters, "smooth_cdf")


def distribution_function(cluster: Any, points: Array) -> Array:
    """Return one cluster's probability (2, m, p) below each point (m, p), and at or below it."""
    atoms, (chances,) = cluster.point_masses()
    passed = np.array([atoms[:, None] < points, atoms[:, None] <= points])
    smooth = (1 - chances.sum(axis=0)) * cluster.smooth_cdf(points)
    return smooth + (passed * chances[:, None]).sum(axis=1)


def only_point_masses(parameters: Any) -> Array:
    """Mark the columns (p,) that have no density, such as a Beta column of only 0 and 1."""
    return (point_masses(parameters)[1].sum(axis=1) > 1 - _NOTHING).all(axis=0)


def reported_parameters(parameters: Any) -> dict[str, Array]:
    """Return `named_parameters`, without the placeholders of a density that has no probability.

    The mean of such a column is that of its point masses.
    """
    named, (atoms, chances) = named_parameters(parameters), point_masses(parameters)
    placeholders = {name: np.nan for name in named if not name.startswith("p_")}
    stand_ins = placeholders | {"mean": (np.nan_to_num(atoms) * chances).sum(axis=1)}
    has_none = only_point_masses(parameters)
    return {
        name: np.where(has_none, stand_ins.get(name, values), values)
        for name, values in named.items()
    }


def without_shifts(parameters: Any, cells: Array, codes: Array) -> Array:
    """Take a draw of any shift of each row off its cells. A best guess would correlate the rest."""
    if getattr(parameters, "shift_variances", None) is None:
        return cells
    loadings = np.sqrt(parameters.shift_variances)[codes]
    pulls = np.where(np.isnan(cells), 0.0, loadings / parameters.unshifted().variances[codes])
    precisions = 1 + (pulls * loadings).sum(axis=1)
    shifts = np.nansum(pulls * (cells - parameters.means[codes]), axis=1) / precisions
    shifts += np.random.default_rng(1).standard_normal(len(cells)) / np.sqrt(precisions)
    return cells - shifts[:, None] * loadings
