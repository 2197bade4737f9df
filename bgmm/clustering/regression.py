"""Least squares for the effects of covariates, with a mean for each cluster."""

import copy
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.linalg import orth

from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.prior import quantiles_of
from bgmm.support.arrays import Array, slabs
from bgmm.support.pca import moments
from bgmm.transforms.covariates import Effects
from bgmm.transforms.links import Exact, probed

_REFINEMENTS = 3  # of a ridge of one row: they leave 1e-6 of its bias where 100 rows inform a slope


class Regression:
    """Some rows' continuous blocks, regressed on their design.

    Attributes
    ----------
    values : ndarray of shape (n, P)
        All the blocks' columns on their scales, standardised. A cell that cannot move is NaN.
    design : ndarray of shape (n, d)
    basis : ndarray of shape (n, r)
        Uncorrelated columns of unit variance that span the design. Slopes (r, P) are on these.
    weights : ndarray of shape (n,)
    pooled : ndarray of shape (r, P)
        The slopes without clusters.
    """

    def __init__(
        self, families: Mapping[str, ContinuousFamily], rows: Chunk, design: Array
    ) -> None:
        self._links = {name: Exact.of(f, rows.cells(name)) for name, f in families.items()}
        self.weights = rows.row_weights / rows.row_weights.mean()
        self._to_basis = _whitening(design, self.weights)
        self.design, self.basis = design, design @ self._to_basis
        self.values = np.hstack([s.movable(rows.cells(name)) for name, s in self._links.items()])
        self._centres, self._deviations = np.hstack(
            [_standardise(self.values[:, at]) for at in self._slabs()]
        )
        self._log_scales = np.zeros((design.shape[1], self.values.shape[1]))
        self.pooled = self._within(np.ones((len(design), 1)))

    def scaled(self, log_scales: Array) -> Self:
        """Return the regression once effects (d, P) on the log of the spread are taken off too."""
        other = copy.copy(self)
        other.values = self.values * np.exp(-self.design @ log_scales)
        other._log_scales = self._log_scales + log_scales
        other.pooled = other._within(np.ones((len(self.basis), 1)))
        return other

    def probe(self) -> Self:
        """Return the regression of a few evenly spaced columns of each block."""
        other, every = copy.copy(self), self.by_block(np.arange(self.values.shape[1]))
        other._links = {n: link.take(probed(len(every[n]))) for n, link in self._links.items()}
        at = np.concatenate([columns[probed(len(columns))] for columns in every.values()])
        for field in "values", "pooled", "_centres", "_deviations", "_log_scales":
            setattr(other, field, getattr(self, field)[..., at])
        return other

    def slopes(self, responsibilities: Array, trusted: Array | None = None) -> Array:
        """Return the slopes (r, P) within the clusters of some responsibilities (n, K).

        They differ from the pooled ones by each level's make-up. That of a small level is its rows'
        own labels, which would come back in the adjusted cells as clusters, true or not. So the
        make-up is replaced by its regression on any `trusted` columns (n, m).
        """
        if (responsibilities == 1).all():
            return self.pooled
        change = self._within(responsibilities, self.pooled) - self.pooled
        if trusted is not None:
            span = self.span(trusted)
            change = span @ (span.T @ change)
        return self.pooled + change

    def span(self, columns: Array) -> Array:
        """Return orthonormal slopes (r, m) that span some combinations (n, m) of the design."""
        return orth(self.basis.T * self.weights @ (columns * _units(columns)), 1e-8)

    def effects(self, slopes: Array) -> dict[str, Effects]:
        """Return slopes as each block's effects, in the units of its cells and of the design."""
        parts = self.by_block(self._to_basis @ slopes * self._deviations)
        scales, centres = self.by_block(self._log_scales), self.by_block(self._centres)
        return {
            name: Effects(
                link, parts[name], *(scales[name], centres[name]) if scales[name].any() else ()
            )
            for name, link in self._links.items()
        }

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

    def _within(self, responsibilities: Array, prior: Array | None = None) -> Array:
        memberships = responsibilities * self.weights[:, None]
        slopes = np.zeros((self.basis.shape[1], self.values.shape[1])) if prior is None else prior
        return np.hstack(
            [
                _slopes(self.values[:, at], self.basis, memberships, slopes[:, at])
                for at in self._slabs()
            ]
        )

    def _slabs(self) -> list[slice]:
        n_rows, width = self.values.shape
        return slabs(width, max(n_rows, self.basis.shape[1] ** 2))


def _units(columns: Array) -> Array:
    spreads = np.ptp(columns, axis=0)
    return np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)


def _whitening(design: Array, weights: Array) -> Array:
    """Return the map (d, r) to a basis. Covariates that repeat each other share their effect."""
    units = _units(design)
    scaled = design * units
    variances, axes = np.linalg.eigh(scaled.T * weights @ scaled / len(design))
    kept = variances > 1e-10 * variances[-1]
    return units[:, None] * axes[:, kept] / np.sqrt(variances[kept])


def _standardise(values: Array) -> Array:
    """Standardise columns (n, p) in place, once stray cells are clipped; return the moments."""
    ordered, counts = np.sort(values.T, axis=1), (~np.isnan(values)).sum(axis=0)
    share = np.clip(1.5 / len(values), 0.01, 0.2)
    low, high = quantiles_of(ordered, counts, np.array([share, 1 - share])).T
    margin = np.where(high > low, high - low, np.inf)
    np.clip(values, np.nan_to_num(low) - margin, np.nan_to_num(high) + margin, out=values)
    means, deviations, _ = moments(values)
    values -= means
    values /= deviations
    return np.vstack([means, deviations])


def _slopes(values: Array, basis: Array, memberships: Array, prior: Array) -> Array:
    """Solve each column's normal equations, from which the clusters' means are eliminated.

    What less than a row's worth of cells decides, as in a column that is nearly all 0, stays near
    the prior slopes (r, p). This is iterated Tikhonov regularisation.
    """
    if not len(prior):
        return prior
    missing, weights, rank = np.isnan(values), memberships.sum(axis=1), basis.shape[1]
    seen = (~missing).astype(float) if missing.any() else np.ones((len(values), 1))
    values = np.where(missing, 0.0, values)
    counts = np.maximum(seen.T @ memberships, 1e-300)  # (p or 1, K)
    sums = np.stack([seen.T @ (memberships * column[:, None]) for column in basis.T], axis=1)
    gram = np.stack([seen.T @ (basis * (weights * column)[:, None]) for column in basis.T], axis=1)
    means = sums / counts[:, None]  # (p or 1, r, K)
    gram += np.eye(rank) - means @ sums.swapaxes(1, 2)
    cross = values.T @ (basis * weights[:, None])
    cross -= (means @ (values.T @ memberships)[..., None])[..., 0]
    inverse, slopes = np.linalg.inv(gram), prior.T
    for _ in range(_REFINEMENTS):
        sides = cross + slopes
        slopes = sides @ inverse[0] if len(gram) == 1 else np.matvec(inverse, sides)
    return slopes.T
