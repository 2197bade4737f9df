"""How low the density falls between two clusters."""

import math

import numpy as np
from scipy.special import ndtr

from bgmm.families.student import SHRINKAGE
from bgmm.kernels.student import VOLUME_ROWS
from bgmm.kernels.valleys import find_valleys
from bgmm.support.arrays import Array

# Two clusters have a gap if the density between them falls to this share of the lower peak.
GAP = 0.7
_EMPTY = 0.1  # a valley that no gradient has by chance
_EDGES = np.array([[0.15], [0.3], [0.6]])  # a gradient's noise, in deviations of its two halves
_STRAY = 1e-3  # a density that keeps one far row from deciding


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


def without_gradients(found: Array, points: Array, memberships: Array) -> Array:
    """Fill in those of some `valleys` (K, K) that are chance dips in an even gradient.

    On few rows a flat stretch, such as purity gives, has such dips, and BIC cuts it there.
    """
    if found.max() <= GAP and len(pairs := np.argwhere(found > _EMPTY)):
        points = points[:, points.any(axis=0)]
        lines = discriminants(points, memberships)
        for pair in pairs:
            if _is_gradient(points @ lines[*pair], memberships[:, pair]):
                found[*pair] = 1.0
    return found


def _is_gradient(places: Array, memberships: Array) -> bool:
    """Say whether AIC prefers a blurred uniform to two Gaussians, for two clusters on a line."""
    sizes, weights = memberships.sum(axis=0), memberships.sum(axis=1)
    squares = (places[:, None] - places @ memberships / sizes) ** 2
    scatters = np.vecdot(squares.T, memberships.T)
    pooled = scatters.sum() / sizes.sum()
    variances = (scatters + VOLUME_ROWS * pooled) / (sizes + VOLUME_ROWS)
    two = np.exp(-squares / (2 * variances)) @ (sizes / sizes.sum() / np.sqrt(math.tau * variances))
    places, noise = places - weights @ places / sizes.sum(), _EDGES * np.sqrt(pooled) + 1e-12
    half = np.sqrt(3 * np.abs(weights @ places**2 / sizes.sum() - noise**2))
    even = (ndtr((places + half) / noise) - ndtr((places - half) / noise)) / (2 * half)
    gains = np.log((even + _STRAY) / (two + _STRAY)) @ weights
    return bool(gains.max() > -2)  # the uniform has two parameters fewer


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
    shares, columns = np.ascontiguousarray(memberships.T), np.ascontiguousarray(points.T)
    squares = (shares[:, None] * columns) @ points
    squares -= sizes[:, None, None] * means[:, None] * means[..., None]
    pooled = squares.sum(axis=0) / sizes.sum() + 1e-9 * np.diag(points.var(axis=0) + 1e-200)
    traces = np.einsum("ij,kij->k", np.linalg.inv(pooled), squares)
    volumes, rows = (traces / width + VOLUME_ROWS) / (sizes + VOLUME_ROWS), SHRINKAGE * width
    shrunk = squares + rows * volumes[:, None, None] * pooled
    return sizes, means, shrunk / (sizes + rows)[:, None, None]
