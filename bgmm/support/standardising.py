"""Centring and scaling columns that may have missing cells."""

import numpy as np

from bgmm.support.arrays import Array


def moments(cells: Array) -> tuple[Array, Array, Array]:
    """Return the means, deviations (1 where 0) and counts (..., 1, p) of columns (..., n, p)."""
    columns = np.array(cells.swapaxes(-1, -2), order="C")  # sums run fastest along the last axis
    missing = np.isnan(columns)
    counts = np.maximum(columns.shape[-1] - missing.sum(axis=-1, keepdims=True), 1)
    columns[missing] = 0.0
    means = columns.sum(axis=-1, keepdims=True) / counts
    columns -= means
    columns[missing] = 0.0
    deviations = np.sqrt(np.einsum("...n,...n->...", columns, columns)[..., None] / counts)
    deviations[deviations == 0] = 1.0
    return means.swapaxes(-1, -2), deviations.swapaxes(-1, -2), counts.swapaxes(-1, -2)


def standardised(cells: Array) -> Array:
    """Centre and scale columns (..., n, p); a missing cell goes to the centre."""
    means, deviations, _ = moments(cells)
    scores = (cells - means) / deviations
    scores[np.isnan(scores)] = 0.0
    return scores
