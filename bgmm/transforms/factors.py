"""The low-rank space that all continuous blocks share, and each row's scores in it.

On the common scale a row is x = V u + e. The loadings V are orthonormal, the scores u depend on the
cluster, and the residual e is independent Gaussian noise held to V'e = 0. So the likelihood is that
of the scores times a factor that no cluster changes. A row with missing cells has least-squares
scores, with an error covariance.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.families.stored import Entries
from bgmm.families.student import StudentT
from bgmm.kernels.student import DEGREES_OF_FREEDOM
from bgmm.support.arrays import Array, slices
from bgmm.transforms.base import Transform
from bgmm.transforms.links import finite_link
from bgmm.transforms.scaling import Scaled, Scaling, apply_scalings, undo_scalings

SCORES = "(scores)"  # the name of the block that the space makes, which no user's block can have
_WELL_COVERED = 0.7  # of an axis's weight on a row's observed cells, as a geometric mean
_UNSEEN, _SURELY_SEEN = 1e-6, 0.25  # of a direction's weight, on a row's observed cells
_UNKNOWN = 1e6  # the error variance there; the scores' own are about 1 or less
_BACKGROUND = 5.0  # the noise component's deviation, in those of a column
_UNSTATED_KNEE = 1.5  # in a model file
_SLAB_CELLS = 2**17  # not `slabs`: a matrix product needs longer runs


class Scores(NamedTuple):
    """Rows in the space."""

    values: Array  # (n, q)
    dimensions: Array  # (n,): the number of directions in which each was observed
    errors: Array  # (m, q, q): for the rows that have missing cells
    incomplete: Array  # (m,): which those are
    unseen: Array  # (m, q, q): the projection on their other directions
    log_coverage: Array  # (m,): the log-determinant of V'V over their observed cells and directions

    def triangles(self, rough: bool) -> Array | None:
        """Return every row's errors (n, q (q + 1) / 2), if any has some.

        With `rough`, a few scattered missing cells give none, which makes a search much faster.
        """
        (n_rows, rank), rows = self.values.shape, self.incomplete
        if not len(rows):
            return None
        found = np.zeros((n_rows, rank * (rank + 1) // 2))
        found[rows] = self.errors[:, *np.tril_indices(rank)]
        if rough:
            is_covered = self.log_coverage >= rank * np.log(_WELL_COVERED)
            found[rows[is_covered & (self.dimensions[rows] == rank)]] = 0.0
        return found


@dataclass(frozen=True, eq=False)
class FactorSpace(Transform):
    """A fixed projection of the continuous blocks, which have P columns in all, to scores.

    Attributes
    ----------
    scalings : dict of Scaling
    loadings : ndarray of shape (P, q)
    residual_variances : ndarray of shape (P,)
    family : StudentT
        Of the scores.
    chance : ndarray of shape (q,)
        For each unit of residual variance, the weight that an axis may have on unrelated cells.
    """

    scalings: Mapping[str, Scaling]
    loadings: Array
    residual_variances: Array
    family: StudentT
    chance: Array

    keeps_columns = False

    @classmethod
    def from_arrays(
        cls, entries: Entries, families: Mapping[str, BlockFamily], widths: Mapping[str, int]
    ) -> FactorSpace:
        """Return a checked space from a model file."""
        scalings, width = {}, sum(widths[name] for name in families)
        for name, family in families.items():
            block, size = entries.under(name), widths[name]
            knee = block.positive("knee", size) if "knee" in block.names else _UNSTATED_KNEE
            scalings[name] = Scaling(
                link=finite_link(family)(block.floats("link", 2, size)),
                centre=block.finite("centre", size),
                scale=block.positive("scale", size),
                mean=block.finite("mean", size),
                weight=block.positive("weight", size),
                low=block.finite("low", size),
                high=block.finite("high", size),
                knee=np.full(size, knee),
            )
        rank = entries.length("loadings", 1)
        noise = entries.positive("residual_variances", width)
        chance = entries.finite("chance", rank) if "chance" in entries.names else np.zeros(rank)
        loadings = entries.finite("loadings", width, rank)
        return cls(scalings, loadings, noise, StudentT.of_rank(rank), chance)

    def to_arrays(self) -> dict[str, Array]:
        """Return the space's arrays by their names in a model file."""
        arrays = {"loadings": self.loadings, "residual_variances": self.residual_variances}
        arrays |= {"chance": self.chance} if self.chance.any() else {}
        for name, scaling in self.scalings.items():
            fields = scaling._asdict() | {"link": scaling.link.table}
            if (scaling.knee == _UNSTATED_KNEE).all():
                del fields["knee"]
            arrays |= {f"{name}/{field}": values for field, values in fields.items()}
        return arrays

    @property
    def rank(self) -> int:
        """The number of factors, q."""
        return self.loadings.shape[1]

    def families_after(self, families: dict[str, BlockFamily]) -> dict[str, BlockFamily]:
        """Put the scores' family in place of those of the blocks in the space."""
        others = {name: family for name, family in families.items() if name not in self.scalings}
        return others | {SCORES: self.family}

    def apply(self, chunk: Chunk) -> Chunk:
        """Add the block of scores, unless the rows have it already."""
        if SCORES in chunk.blocks:
            return chunk
        return self.project(chunk, apply_scalings(self.scalings, chunk))

    def project(self, chunk: Chunk, scaled: Scaled, rough: bool = False) -> Chunk:
        """Add the block of scores to rows that are on the common scale already."""
        coverage = observed_products(scaled, self.loadings)
        scores = self.scores(scaled, scaled.values.T @ self.loadings, coverage)
        family = replace(self.family, has_errors=self.family.has_errors or len(coverage) > 0)
        cells = family.cells(scores.values, scores.dimensions, scores.triangles(rough))
        log_jacobians, in_noise = self._log_densities(scaled, scores)
        cells[:, 0] = in_noise - log_jacobians
        return chunk.with_blocks({SCORES: cells}, log_jacobians)

    def undo(self, blocks: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Replace drawn scores by cells of the continuous blocks."""
        every = {name: np.arange(len(own.mean)) for name, own in self.scalings.items()}
        others = {name: cells for name, cells in blocks.items() if name != SCORES}
        return others | self.draw(blocks, every, rng)

    def draw(
        self,
        blocks: dict[str, Array],
        columns: Mapping[str, Array],
        rng: np.random.Generator,
        margin: float = 0.0,
    ) -> dict[str, Array]:
        """Draw some blocks' given columns (n, m), at a cost that the others do not add to.

        Cells are folded back into the fitted range, widened on each side by `margin` times itself.
        """
        places = self.by_block(np.arange(len(self.loadings)))
        chosen = np.concatenate([places[name][at] for name, at in columns.items()])
        scores = self.family.unbounded(blocks[SCORES])
        values = self.loadings[chosen] @ scores.T + self._residuals(chosen, len(scores), rng)
        scalings = {name: self.scalings[name].take(at) for name, at in columns.items()}
        for name, own in scalings.items():
            slack = margin * (own.high - own.low)
            scalings[name] = own._replace(low=own.low - slack, high=own.high + slack)
        return undo_scalings(scalings, values)

    def correlations(self, latent: Mapping[str, Any]) -> dict[str, Array]:
        """Return each block's correlations (K, q, p) with its cluster's independent factors."""
        inflation = DEGREES_OF_FREEDOM / (DEGREES_OF_FREEDOM - 2)
        shared = np.linalg.cholesky(inflation * latent[SCORES].scatters).mT @ self.loadings.T
        variances = np.einsum("kqp,kqp->kp", shared, shared) + self.residual_variances
        return self.by_block(shared / np.sqrt(variances)[:, None])

    def by_block(self, values: Array) -> dict[str, Array]:
        """Cut an array (..., P) into those of the blocks."""
        edges = np.cumsum([len(scaling.mean) for scaling in self.scalings.values()])[:-1]
        return dict(zip(self.scalings, np.split(values, edges, axis=-1), strict=True))

    def scores(self, scaled: Scaled, projections: Array, coverage: Array) -> Scores:
        """Return the scores of rows, given V'x (n, q) and `observed_products` of the loadings."""
        incomplete, dimensions = _incomplete_rows(scaled), np.full(len(projections), self.rank)
        shares, axes = np.linalg.eigh(coverage)
        noise, total = self._noise(scaled, incomplete)
        # Loadings are estimates, so some of every axis lies on cells that say nothing of it.
        seen = shares > (total[:, None] * (self.chance @ axes**2)).clip(_UNSEEN, _SURELY_SEEN)
        inverses = seen / np.where(seen, shares, 1.0)
        values, turned = projections.copy(), np.einsum("mij,mi->mj", axes, projections[incomplete])
        values[incomplete] = np.einsum("mij,mj->mi", axes, inverses * turned)
        dimensions[incomplete] = seen.sum(axis=1)
        variances = np.where(seen, noise[:, None] * np.maximum(inverses - 1, 0), _UNKNOWN)
        errors, unseen = ((axes * d[:, None]) @ axes.swapaxes(1, 2) for d in (variances, ~seen))
        log_coverage = np.log(np.where(seen, shares, 1.0)).sum(axis=1)
        return Scores(values, dimensions, errors, incomplete, unseen, log_coverage)

    def _log_densities(self, scaled: Scaled, scores: Scores) -> Array:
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

    def _residuals(self, chosen: Array, n: int, rng: np.random.Generator) -> Array:
        """Draw noise (m, n) held to V'e = 0, to which the other columns add one Gaussian vector."""
        deviations = np.sqrt(self.residual_variances)[:, None]
        every = self.loadings * deviations
        some, total = every[chosen], every.T @ every
        variances, axes = np.linalg.eigh(total - some.T @ some)
        noise = rng.standard_normal((len(chosen), n))
        others = axes * np.sqrt(variances.clip(0)) @ rng.standard_normal((self.rank, n))
        noise -= some @ np.linalg.solve(total, some.T @ noise + others)
        return deviations[chosen] * noise

    def _background_variances(self) -> Array:
        weights = np.concatenate([scaling.weight for scaling in self.scalings.values()])
        return (_BACKGROUND * weights) ** 2

    def _noise(self, scaled: Scaled, rows: Array) -> tuple[Array, Array]:
        """Return the residual variance (m,) that some rows' scores rest on, and its total."""
        if scaled.missing is None:
            return np.empty(0), np.empty(0)
        leverages = np.einsum("pq,pq->p", self.loadings, self.loadings)
        weights = np.array(
            [leverages * self.residual_variances, leverages, self.residual_variances]
        )
        sums: Any = sum(
            weights[:, slab] @ ~scaled.missing[slab][:, rows] for slab in _slabs(scaled)
        )
        return sums[0] / np.maximum(sums[1], 1e-300), sums[2]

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


def _incomplete_rows(scaled: Scaled) -> Array:
    """Return the positions of the rows that have missing cells."""
    if scaled.missing is None:
        return np.empty(0, int)
    return np.flatnonzero(scaled.missing.any(axis=0))


def observed_products(scaled: Scaled, matrix: Array) -> Array:
    """Return M'M (m, q, q) for a matrix M (P, q), over each incomplete row's observed cells."""
    rows, rank = _incomplete_rows(scaled), matrix.shape[1]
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
