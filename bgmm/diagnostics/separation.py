"""Whether gaps separate the clusters, or they are cuts of a continuum."""

import numpy as np
import pandas as pd

from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.points import points_of
from bgmm.diagnostics.sample import cluster_names
from bgmm.selection.gaps import GAP, valleys
from bgmm.support.arrays import Array

_FEW_AXES, _ROWS_PER_AXIS = 24, 5  # with more axes, a line that parts any two groups can be found


def gaps(result: Fitted) -> pd.DataFrame:
    """See `FitResult.gaps`."""
    sample, names = result.diagnostic_rows, cluster_names(result.model)
    (first, second), found = np.triu_indices(len(names), 1), np.zeros((1, 1))
    if len(first):
        points, memberships = points_of(sample), sample.memberships
        few = max(result.model.n_factors, len(names), min(_FEW_AXES, len(points) / _ROWS_PER_AXIS))
        if points.shape[1] > few:
            points = _along_means(points, memberships)
        found = valleys(points, memberships) if points.any() else np.ones((len(names),) * 2)
    table = {"first": names[first], "second": names[second], "valley": found[first, second]}
    return pd.DataFrame(table | {"gap": found[first, second] <= GAP})


def continua(result: Fitted) -> list[list[int]]:
    """Group the clusters, by position, that are joined through pairs without a gap."""
    groups = np.arange(result.n_components)
    pairs = np.transpose(np.triu_indices(result.n_components, 1))
    for first, second in pairs[~gaps(result).gap.to_numpy()]:
        groups[groups == groups[second]] = groups[first]
    return [np.flatnonzero(groups == group).tolist() for group in pd.unique(groups)]


def _along_means(points: Array, memberships: Array) -> Array:
    """Return the points (n, K - 1) on the axes through the clusters' means.

    A row's own noise is left out of those means: among many columns it would pull the row home.
    """
    shares = memberships / (memberships.sum(axis=0) + 1e-9)
    means = points.T @ shares
    axes = np.linalg.qr(means[:, 1:] - means[:, :1])[0]
    noise = np.einsum("np,np->n", points, points) - ((points @ axes) ** 2).sum(axis=1)
    products = points @ means - shares * noise[:, None]
    return products[:, 1:] - products[:, :1]
