"""Rows as points, for the k-means starts of the test of K."""

from collections.abc import Mapping

import numpy as np

from bgmm.families.protocol import BlockFamily
from bgmm.starts.views import principal_axes
from bgmm.support.arrays import Array
from bgmm.support.pca import standardised

_NARROW = 24  # columns; k-means on more of them is led astray by the ones that hold only noise


def _scores(blocks: Mapping[str, Array], families: Mapping[str, BlockFamily]) -> Array:
    """Join blocks (n, p) as standardised columns on the real line."""
    return standardised(np.hstack([families[name].unbounded(blocks[name]) for name in blocks]))


def _leading_axes(points: Array, count: int) -> Array:
    """Return centred points (n, p) on `count` principal axes; those that they lack are 0."""
    return _widened(principal_axes(points)[:, :count], count)


def start_coordinates(
    blocks: Mapping[str, Array], families: Mapping[str, BlockFamily], n_clusters: int
) -> Array:
    """Return the points (sets, n, d) of one data set or a stack, in which to seek clusters."""
    stacks = [cells.reshape(-1, *cells.shape[-2:]) for cells in blocks.values()]
    every = []
    for cells in zip(*stacks, strict=True):
        points = _scores(dict(zip(blocks, cells, strict=True)), families)
        every.append(points if points.shape[1] <= _NARROW else _leading_axes(points, n_clusters))
    width = max(points.shape[1] for points in every)  # a level may be absent from a data set
    return np.array([_widened(points, width) for points in every])


def _widened(points: Array, width: int) -> Array:
    return np.hstack([points, np.zeros((len(points), width - points.shape[1]))])
