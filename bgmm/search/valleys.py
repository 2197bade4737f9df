"""How low the density falls between two clusters."""

import numpy as np

from bgmm.families.student import SHRINKAGE
from bgmm.kernels.student import VOLUME_ROWS
from bgmm.kernels.valleys import find_valleys
from bgmm.support.arrays import Array

# Two clusters have a gap if the density between them falls to this share of the lower peak.
GAP = 0.7


def valleys(
    points: Array, memberships: Array, n_known: int = 0, blur: Array | None = None
) -> Array:
    """Return each pair's valley over its lower peak (K, K), above the diagonal.

    Parameters
    ----------
    points : ndarray of shape (n, d)
    memberships : ndarray of shape (n, K)
        Weighted responsibilities.
    n_known : int
        The first so many clusters are known to be distinct, and get 0.
    blur : ndarray of shape (d, d), optional
        The scatter within which coarse columns leave every point uncertain.
    """
    used = points.any(axis=0)
    points, size = np.ascontiguousarray(points[:, used]), used.sum()
    blur = np.zeros((size, size)) if blur is None else np.ascontiguousarray(blur[used][:, used])
    memberships = np.ascontiguousarray(memberships)
    sizes, means, scatters = _clusters(points, memberships)
    out = np.zeros((len(sizes), len(sizes)))
    find_valleys(points, memberships, sizes, means, scatters, blur, out)
    out[:n_known, :n_known] = 0.0
    return out


def discriminants(points: Array, memberships: Array) -> Array:
    """Return Fisher's lines (K, K, d) from each cluster to each other, in standard deviations."""
    sizes, means, scatters = _clusters(points, memberships)
    weighted, steps = sizes[:, None, None] * scatters, means - means[:, None]
    pooled = (weighted + weighted[:, None]) / (sizes + sizes[:, None])[..., None, None]
    lines = np.linalg.solve(pooled, steps[..., None])[..., 0]
    return lines / np.sqrt(np.vecdot(lines, steps) + 1e-300)[..., None]


def _clusters(points: Array, memberships: Array) -> tuple[Array, Array, Array]:
    """Return the clusters' sizes, means, and scatters that are shrunk towards the pooled one."""
    sizes, width = memberships.sum(axis=0) + 1e-9, points.shape[1]
    means = memberships.T @ points / sizes[:, None]
    squares = (memberships.T[:, None] * points.T) @ points
    squares -= sizes[:, None, None] * means[:, None] * means[..., None]
    pooled = squares.sum(axis=0) / sizes.sum() + 1e-9 * np.diag(points.var(axis=0) + 1e-200)
    traces = np.einsum("ij,kij->k", np.linalg.inv(pooled), squares)
    volumes, rows = (traces / width + VOLUME_ROWS) / (sizes + VOLUME_ROWS), SHRINKAGE * width
    shrunk = squares + rows * volumes[:, None, None] * pooled
    return sizes, means, shrunk / (sizes + rows)[:, None, None]
