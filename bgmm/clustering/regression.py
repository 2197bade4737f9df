"""Least squares for the effects of covariates, with a mean for each cluster."""

from collections.abc import Mapping

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.prior import quantiles_of
from bgmm.support.arrays import Array, slabs
from bgmm.support.pca import moments
from bgmm.transforms.covariates import Effects
from bgmm.transforms.links import Exact

_POOLED = 1e-8  # the weight of a fit without clusters, which decides what they leave open
_RIDGE = 1e-12


class Regression:
    """Some rows' continuous blocks, regressed on their design.

    Attributes
    ----------
    values : ndarray of shape (n, P)
        All the blocks' columns on their scales, standardised. A cell that cannot move is NaN.
    basis : ndarray of shape (n, r)
        Uncorrelated columns of unit variance that span the design. Slopes (r, P) are on these.
    weights : ndarray of shape (n,)
    """

    def __init__(
        self, families: Mapping[str, ContinuousFamily], rows: Chunk, design: Array
    ) -> None:
        self._links = {name: Exact.of(f, rows.cells(name)) for name, f in families.items()}
        self.weights = rows.row_weights / rows.row_weights.mean()
        self._to_basis = _whitening(design, self.weights)
        self.basis = design @ self._to_basis
        self.values = np.hstack([s.movable(rows.cells(name)) for name, s in self._links.items()])
        self._deviations = np.concatenate(
            [_standardise(self.values[:, at]) for at in self._slabs()]
        )

    def slopes(self, responsibilities: Array) -> Array:
        """Return the slopes (r, P) within the clusters of some responsibilities (n, K)."""
        pooled = np.full((len(self.basis), 1), _POOLED)
        memberships = np.hstack([responsibilities, pooled]) * self.weights[:, None]
        parts = [_slopes(self.values[:, at], self.basis, memberships) for at in self._slabs()]
        return np.hstack(parts)

    def effects(self, slopes: Array) -> dict[str, Effects]:
        """Return slopes as each block's effects, in the units of its cells and of the design."""
        parts = self.by_block(self._to_basis @ slopes * self._deviations)
        return {name: Effects(link, parts[name]) for name, link in self._links.items()}

    def by_block(self, values: Array) -> dict[str, Array]:
        """Cut an array (..., P) into those of the blocks."""
        edges = np.cumsum([len(link.floors) for link in self._links.values()])[:-1]
        return dict(zip(self._links, np.split(values, edges, axis=-1), strict=True))

    def residuals(self, slopes: Array) -> Array:
        """Return the values (n, P) less their effects, with 0 for NaN."""
        residuals = self.basis @ slopes
        np.subtract(self.values, residuals, out=residuals)
        residuals[np.isnan(residuals)] = 0.0
        return residuals

    def _slabs(self) -> list[slice]:
        n_rows, width = self.values.shape
        return slabs(width, max(n_rows, self.basis.shape[1] ** 2))


def _whitening(design: Array, weights: Array) -> Array:
    """Return the map (d, r) to a basis. Covariates that repeat each other share their effect."""
    spreads = np.ptp(design, axis=0)
    units = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
    scaled = design * units
    variances, axes = np.linalg.eigh(scaled.T * weights @ scaled / len(design))
    kept = variances > 1e-10 * variances[-1]
    return units[:, None] * axes[:, kept] / np.sqrt(variances[kept])


def _standardise(values: Array) -> Array:
    """Standardise columns (n, p) in place, once stray cells are clipped; return the deviations."""
    ordered, counts = np.sort(values.T, axis=1), (~np.isnan(values)).sum(axis=0)
    share = np.clip(1.5 / len(values), 0.01, 0.2)
    low, high = quantiles_of(ordered, counts, np.array([share, 1 - share])).T
    margin = np.where(high > low, high - low, np.inf)
    np.clip(values, np.nan_to_num(low) - margin, np.nan_to_num(high) + margin, out=values)
    means, deviations, _ = moments(values)
    values -= means
    values /= deviations
    return deviations[0]


def _slopes(values: Array, basis: Array, memberships: Array) -> Array:
    """Solve each column's normal equations, from which the clusters' means are eliminated."""
    missing, weights, rank = np.isnan(values), memberships.sum(axis=1), basis.shape[1]
    seen = (~missing).astype(float) if missing.any() else np.ones((len(values), 1))
    values = np.where(missing, 0.0, values)
    counts = np.maximum(seen.T @ memberships, 1e-300)  # (p or 1, K)
    sums = np.stack([seen.T @ (memberships * column[:, None]) for column in basis.T], axis=1)
    gram = np.stack([seen.T @ (basis * (weights * column)[:, None]) for column in basis.T], axis=1)
    means = sums / counts[:, None]  # (p or 1, r, K)
    gram += _RIDGE * len(values) * np.eye(rank) - means @ sums.swapaxes(1, 2)
    cross = values.T @ (basis * weights[:, None])
    cross -= (means @ (values.T @ memberships)[..., None])[..., 0]
    if len(gram) == 1:
        return np.linalg.solve(gram[0], cross.T)
    return np.linalg.solve(gram, cross[..., None])[..., 0].T
