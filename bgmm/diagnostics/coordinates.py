"""Rows as points, for the k-means starts of refits and for the principal-components plot."""

import numpy as np

from bgmm.starts.points import standardised, unbounded
from bgmm.starts.views import principal_axes
from bgmm.support.arrays import Array

_NARROW = 24  # columns; k-means on more of them is led astray by the ones that hold only noise


def scores(blocks: dict[str, Array]) -> Array:
    """Join blocks (..., n, p) as standardised columns, with Beta cells as logits."""
    return np.concatenate([standardised(unbounded(*block)) for block in blocks.items()], axis=-1)


def leading_axes(points: Array, count: int) -> Array:
    """Return centred points (n, p) on `count` principal axes; those that they lack are 0."""
    axes = principal_axes(points)[:, :count]
    return np.pad(axes, [(0, 0), (0, count - axes.shape[1])])


def start_coordinates(blocks: dict[str, Array], n_clusters: int) -> Array:
    """Return the points (sets, n, d) of one data set or a stack, in which to seek clusters."""
    points = scores(blocks)
    points = points.reshape(-1, *points.shape[-2:])
    if points.shape[-1] <= _NARROW:
        return points
    return np.array([leading_axes(own, n_clusters) for own in points])
