"""The low-rank space that all continuous blocks share, and each row's scores in it.

On the common scale a row is x = V u + e. The loadings V are orthonormal, the scores u depend on the
cluster, and the residual e is independent Gaussian noise held to V'e = 0. So the likelihood is that
of the scores times a factor that no cluster changes. A row with missing cells has least-squares
scores, with an error covariance.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.factor.scaling import Families, Scaled, Scaling, apply_scalings, undo_scalings
from bgmm.families.stored import Entries
from bgmm.kernels.student import DEGREES_OF_FREEDOM
from bgmm.support.arrays import Array, slices

_UNSEEN = 1e-6  # a direction with less of its weight on a row's observed cells
_UNKNOWN = 1e6  # the error variance there; the scores' own are about 1 or less
_BACKGROUND = 5.0  # the noise component's deviation, in those of a column
_SLAB_CELLS = 2**17  # not `slabs`: a matrix product needs longer runs


class Scores(NamedTuple):
    """Rows in the space."""

    values: Array  # (n, q)
    dimensions: Array  # (n,): the number of directions in which each was observed
    errors: Array  # (m, q, q): for the rows that have missing cells
    incomplete: Array  # (m,): which those are
    unseen: Array  # (m, q, q): the projection on their other directions
    log_coverage: Array  # (m,): the log-determinant of V'V over their observed cells and directions


@dataclass(frozen=True, eq=False)
class FactorSpace:
    """A fixed map from cells to scores.

    Attributes
    ----------
    families, scalings : dict
        Of the continuous blocks, which have P columns in all.
    loadings : ndarray of shape (P, q)
    residual_variances : ndarray of shape (P,)
    """

    families: Families
    scalings: Mapping[str, Scaling]
    loadings: Array
    residual_variances: Array

    @classmethod
    def from_arrays(
        cls, entries: Entries, families: Families, widths: Mapping[str, int]
    ) -> FactorSpace:
        """Return a checked space from a model file."""
        scalings, width = {}, sum(widths[name] for name in families)
        for name in families:
            block, size = entries.under(name), widths[name]
            scalings[name] = Scaling(
                link=block.floats("link", 2, size),
                centre=block.finite("centre", size),
                scale=block.positive("scale", size),
                mean=block.finite("mean", size),
                weight=block.positive("weight", size),
                low=block.finite("low", size),
                high=block.finite("high", size),
            )
        loadings = entries.finite("loadings", width, entries.length("loadings", 1))
        return cls(families, scalings, loadings, entries.positive("residual_variances", width))

    def to_arrays(self) -> dict[str, Array]:
        """Return the space's arrays by their names in a model file."""
        arrays = {"loadings": self.loadings, "residual_variances": self.residual_variances}
        for name, scaling in self.scalings.items():
            arrays |= {f"{name}/{field}": values for field, values in scaling._asdict().items()}
        return arrays

    @property
    def rank(self) -> int:
        """The number of factors, q."""
        return self.loadings.shape[1]

    def scale(self, chunk: Chunk) -> Scaled:
        """Put rows on the common scale."""
        return apply_scalings(self.families, self.scalings, chunk)

    def by_block(self, values: Array) -> dict[str, Array]:
        """Cut an array (..., P) into those of the blocks."""
        edges = np.cumsum([len(self.scalings[name].mean) for name in self.families])[:-1]
        return dict(zip(self.families, np.split(values, edges, axis=-1), strict=True))

    def scores(self, scaled: Scaled, projections: Array, coverage: Array) -> Scores:
        """Return the scores of rows, given V'x (n, q) and `observed_products` of the loadings."""
        incomplete, dimensions = incomplete_rows(scaled), np.full(len(projections), self.rank)
        shares, axes = np.linalg.eigh(coverage)
        seen = shares > _UNSEEN
        inverses = seen / np.where(seen, shares, 1.0)
        values, turned = projections.copy(), np.einsum("mij,mi->mj", axes, projections[incomplete])
        values[incomplete] = np.einsum("mij,mj->mi", axes, inverses * turned)
        dimensions[incomplete] = seen.sum(axis=1)
        noise = self._noise(scaled, incomplete)[:, None]
        variances = np.where(seen, noise * np.maximum(inverses - 1, 0), _UNKNOWN)
        errors, unseen = ((axes * d[:, None]) @ axes.swapaxes(1, 2) for d in (variances, ~seen))
        log_coverage = np.log(np.where(seen, shares, 1.0)).sum(axis=1)
        return Scores(values, dimensions, errors, incomplete, unseen, log_coverage)

    def score_rows(self, scaled: Scaled) -> Scores:
        """Return the scores of rows."""
        return self.scores(
            scaled, scaled.values.T @ self.loadings, observed_products(scaled, self.loadings)
        )

    def log_densities(self, scaled: Scaled, scores: Scores) -> Array:
        """Return each row's log-density (2, n): less its cluster's part, and under the noise."""
        variances = np.array([self.residual_variances, self._background_variances()])
        sums = np.zeros((2, len(scores.values)))
        for slab in _slabs(scaled):
            values, logs = scaled.values[slab], np.log(math.tau * variances[:, slab])
            residuals = values - self.loadings[slab] @ scores.values.T
            sums += logs.sum(axis=1, keepdims=True)
            if scaled.missing is not None:
                residuals[scaled.missing[slab]] = 0.0
                sums -= logs @ scaled.missing[slab]
            sums[0] += 1 / variances[0, slab] @ np.square(residuals, out=residuals)
            sums[1] += 1 / variances[1, slab] @ np.square(values, out=residuals)
        densities = scaled.log_slopes - sums / 2
        densities[0] += self._log_normalisers(scaled, scores)
        return densities

    def draw(self, scores: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Draw each block's cells for rows with given scores (n, q)."""
        loadings, variances = self.loadings, self.residual_variances[:, None]
        noise = rng.standard_normal((len(loadings), len(scores))) * np.sqrt(variances)
        weighted = variances * loadings  # conditioning on V'e = 0
        noise -= weighted @ np.linalg.solve(loadings.T @ weighted, loadings.T @ noise)
        return undo_scalings(self.families, self.scalings, loadings @ scores.T + noise)

    def _background_variances(self) -> Array:
        weights = np.concatenate([scaling.weight for scaling in self.scalings.values()])
        return (_BACKGROUND * weights) ** 2

    def _noise(self, scaled: Scaled, rows: Array) -> Array:
        """Return the residual variance (m,) of the cells that some rows' scores rest on."""
        if scaled.missing is None:
            return np.empty(0)
        leverages = np.einsum("pq,pq->p", self.loadings, self.loadings)
        weights = np.array([leverages * self.residual_variances, leverages])
        sums: Any = sum(
            weights[:, slab] @ ~scaled.missing[slab][:, rows] for slab in _slabs(scaled)
        )
        return sums[0] / np.maximum(sums[1], 1e-300)

    def _log_normalisers(self, scaled: Scaled, scores: Scores) -> Array:
        """Return the constants (n,) of the scores' t density and of the constraint V'e = 0."""
        nu, ranks = DEGREES_OF_FREEDOM, range(self.rank + 1)
        by_dimension = [
            math.lgamma((nu + d) / 2)
            - math.lgamma(nu / 2)
            + d / 2 * math.log(2 / nu)
            + (self.rank - d) / 2 * math.log(_UNKNOWN)
            for d in ranks
        ]
        noise = self.loadings * np.sqrt(self.residual_variances)[:, None]
        volumes = np.full(len(scores.values), np.linalg.slogdet(noise.T @ noise)[1] / 2)
        partial = np.linalg.slogdet(observed_products(scaled, noise) + scores.unseen)[1] / 2
        volumes[scores.incomplete] = partial - scores.log_coverage
        return np.array(by_dimension)[scores.dimensions] + volumes


def incomplete_rows(scaled: Scaled) -> Array:
    """Return the positions of the rows that have missing cells."""
    if scaled.missing is None:
        return np.empty(0, int)
    return np.flatnonzero(scaled.missing.any(axis=0))


def observed_products(scaled: Scaled, matrix: Array) -> Array:
    """Return M'M (m, q, q) for a matrix M (P, q), over each incomplete row's observed cells."""
    rows, rank = incomplete_rows(scaled), matrix.shape[1]
    sums = np.zeros((len(rows), rank * rank))
    if scaled.missing is not None:
        for slab in _slabs(scaled):
            products = matrix[slab, :, None] * matrix[slab, None, :]
            sums += ~scaled.missing[slab][:, rows].T @ products.reshape(-1, rank * rank)
    return sums.reshape(-1, rank, rank)


def _slabs(scaled: Scaled) -> list[slice]:
    width, n_rows = scaled.values.shape
    step = max(32, _SLAB_CELLS // max(n_rows, 256))
    return slices(width, step)
