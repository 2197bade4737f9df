"""Multivariate t clusters with shrunken scatter matrices, for scores that may have errors."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Inference, LatentTerm, Layout, Term, Update, View
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.families.stored import Entries
from bgmm.families.structure import FACTOR
from bgmm.kernels.deconvolution import infer_with_errors, sum_with_errors
from bgmm.kernels.simd import LANES
from bgmm.kernels.student import DEGREES_OF_FREEDOM, fit_students, infer_students, sum_students
from bgmm.support.arrays import Array, by_set

SHRINKAGE = 10.0  # rows for each factor, by which a cluster's scatter is drawn to the pooled one
_DISCOUNT = 4  # a power: rows that show half of the variance count for a sixteenth


class Students(NamedTuple):
    """Each cluster's multivariate t. In a term, both have a leading axis of fits."""

    means: Array  # (K, q)
    scatters: Array  # (K, q, q)

    def draw(self, labels: Array, rng: np.random.Generator) -> Array:
        """Draw scores (n, q) from each of the given clusters (n,)."""
        scores = rng.standard_normal((len(labels), self.means.shape[1]))
        for k, root in enumerate(np.linalg.cholesky(self.scatters)):
            scores[labels == k] = scores[labels == k] @ root.T
        scores /= np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, (len(labels), 1)) / DEGREES_OF_FREEDOM)
        return scores + self.means[labels]


@dataclass(frozen=True, eq=False)
class StudentT(BlockFamily):
    """The family of a block of scores, in S data sets that may differ in rank.

    A row of the block holds its log-density under the noise, its scores, the number of directions
    in which it was observed and, if `has_errors`, the lower triangle of the scores' errors.

    Attributes
    ----------
    ranks : ndarray of shape (S,)
        All data sets are stored as wide as the highest, so that they can share a batch.
    variances : ndarray of shape (S, width)
        Of the scores over all rows.
    floors : ndarray of shape (S, width, width)
        The least scatter: no cluster may shrink onto one level of a coarse column.
    has_errors : bool
    """

    ranks: Array
    variances: Array
    floors: Array = field()
    has_errors: bool = False

    kind = FACTOR
    has_coordinates = is_principal = True
    ascends = False  # because of the shrinkage

    @classmethod
    def of_rank(cls, rank: int) -> StudentT:
        """Return the family of a model that is only evaluated."""
        return cls(np.array([rank]), np.ones((1, rank)), np.eye(rank)[None])

    @property
    def width(self) -> int:
        """The number of stored scores."""
        return self.variances.shape[1]

    @property
    def n_columns(self) -> int:
        """The length of a row of the block."""
        return 2 + self.width + self.has_errors * self.width * (self.width + 1) // 2

    def cells(self, scores: Array, dimensions: Array | int, errors: Array | None = None) -> Array:
        """Lay out scores (..., n, q), their dimensions and the triangles of their errors."""
        cells = np.zeros((*scores.shape[:-1], self.n_columns))
        cells[..., 1 : 1 + scores.shape[-1]], cells[..., 1 + self.width] = scores, dimensions
        if errors is not None:
            cells[..., 2 + self.width :][..., : errors.shape[-1]] = errors
        return cells

    def parts(self, cells: Array) -> tuple[Array, Array, Array]:
        """Return views of the scores, dimensions and errors in some cells."""
        return (
            cells[..., 1 : 1 + self.width],
            cells[..., 1 + self.width],
            cells[..., 2 + self.width :],
        )

    def unbounded(self, cells: Array) -> Array:
        """Return the expected scores (..., n, width), were all rows one Gaussian cloud."""
        scores, _, triangles = self.parts(cells)
        if not (noisy := triangles.any(axis=-1)).any():
            return scores
        scores, (variances, totals) = scores.copy(), self._spreads(triangles, noisy)
        scores[noisy] = variances * np.linalg.solve(totals, scores[noisy][..., None])[..., 0]
        return scores

    def reliabilities(self, cells: Array) -> Array | float:
        """Discount the rows that show little of the variance, whose expected scores fill gaps."""
        triangles, shown = self.parts(cells)[2], np.ones(cells.shape[:-1])
        if not (noisy := triangles.any(axis=-1)).any():
            return 1.0
        variances, totals = self._spreads(triangles, noisy)
        unshown = variances - variances**2 * np.einsum("mjj->mj", np.linalg.inv(totals))
        ranks = np.broadcast_to(self.ranks[:, None] if cells.ndim == 3 else self.ranks, noisy.shape)
        in_use = np.arange(self.width) < ranks[noisy][:, None]
        shown[noisy] = 1 - unshown.sum(axis=1) / np.vecdot(variances, in_use)
        return (shown / shown.max(axis=-1, keepdims=True)) ** _DISCOUNT

    def completed(self, cells: Array) -> Array:
        """Take the expected scores as exact."""
        return self.cells(self.unbounded(cells), self.width)

    def choices(self, beta_precision: str) -> dict[str, list[Any]]:
        """List the one structure, which spans a tied and a full covariance."""
        return {"covariance": [FACTOR], "select_columns": [False]}

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the one term."""
        return [StudentTerm(self, block.view, layout)]

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the one term, with errors if the cells have them."""
        family = replace(self, has_errors=cells.shape[1] > 2 + self.width)
        return [StudentTerm(family, view, layout)]

    def background(self, block: BlockSummary | None = None) -> Students:
        """Return no parameters: each row holds its own density under the noise."""
        return Students(np.empty((1, 0)), np.empty((1, 0, 0)))

    def draw(self, parameters: Students, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row from each of the given clusters (n,)."""
        return self.cells(parameters.draw(labels, rng), self.width)

    def draw_like(
        self, parameters: Any, labels: Array, rng: np.random.Generator, real: tuple[Array, Array]
    ) -> Array:
        """Draw from each cluster's scatter, with the tails of the real rows and not of a t."""
        (cells, homes), roots = real, np.linalg.cholesky(parameters.scatters)
        residuals = self.unbounded(cells) - parameters.means[homes]
        radii = np.linalg.norm(np.matvec(np.linalg.inv(roots)[homes], residuals), axis=1)
        drawn = rng.standard_normal((len(labels), self.width))
        if self.width > 1:  # on a line the radii alone would bring back any two clusters
            drawn *= (rng.choice(radii, len(labels)) / np.linalg.norm(drawn, axis=1))[:, None]
        for k, (mean, root) in enumerate(zip(parameters.means, roots, strict=True)):
            drawn[labels == k] = mean + drawn[labels == k] @ root.T
        return self.cells(drawn, self.width)

    def _spreads(self, triangles: Array, noisy: Array) -> tuple[Array, Array]:
        """Return some rows' true variances (m, width), and their covariances with the errors."""
        variances = self.variances[:, None] if noisy.ndim == 2 else self.variances
        variances = np.broadcast_to(variances, (*noisy.shape, self.width))[noisy]
        below, beside = np.tril_indices(self.width)
        totals = variances[..., None] * np.eye(self.width)
        totals[:, below, beside] += triangles[noisy]
        totals[:, beside, below] = totals[:, below, beside]
        return variances, totals

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> Students:
        """Return checked parameters."""
        return Students(
            entries.finite("means", n_clusters, width),
            entries.matrices("scatters", n_clusters, width),
        )


class StudentTerm(LatentTerm):
    """The scores' t densities. Each row's hidden scale, and its true scores, are imputed."""

    is_hard = False

    def __init__(self, family: StudentT, view: View, layout: Layout) -> None:
        self.family, self.view = family, view
        stored = layout.store(family.n_columns)
        (self._in_noise,) = layout.multiply(ONES, stored[:1])
        columns = np.append(ONES, stored[1 : 1 + family.width]).astype(np.uint32)
        later, earlier = np.tril_indices(len(columns))
        self._pairs = np.column_stack([columns[earlier], columns[later]])
        self._first = int(columns[1])
        self._moments = layout.reserve(len(later))

    def encode(self, chunk: Chunk) -> list[Array]:
        """Return the block as it is."""
        return [chunk.blocks[self.view.block]]

    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Estimate the means and the shrunken scatters."""
        shape = len(stats), n_clusters, self.family.width
        students = Students(np.empty(shape), np.empty((*shape, shape[2])))
        batch = self._start(stats), fits.sample, self.family.ranks
        n_saved = np.empty(len(stats))
        fit_students(stats, *batch, self.family.floors, SHRINKAGE, *students, n_saved)
        return Update(students, n_shared=n_saved)

    def write(self, parameters: Students, out: Array) -> None:
        """Give the noise each row's own density. The clusters' come from `infer`."""
        if not parameters.means.shape[2]:
            out[:, 0, self._in_noise] = 1.0

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count each cluster's mean and scatter, before shrinkage."""
        ranks = by_set(self.family.ranks, fits.sample)
        return n_clusters * ranks * (ranks + 3) // 2

    def first_guess(self, samples: Array, n_clusters: int) -> Students:
        """Return one cloud for all clusters."""
        shape = len(samples), n_clusters, self.family.width
        scatters = np.zeros((*shape, shape[2]))
        np.einsum("bkjj->bkj", scatters)[:] = by_set(self.family.variances, samples)[:, None]
        return Students(np.zeros(shape), scatters)

    def with_noise(self, parameters: Students, noise: Students) -> _WithNoise:
        """Leave room for the noise, whose density needs no correction."""
        return _WithNoise(*parameters)

    def infer(self, values: Array, samples: Array, parameters: Students) -> Inference:
        """Return the t densities, and keep each row's expected scale."""
        has_noise = isinstance(parameters, _WithNoise)
        shape = 2, len(samples), values.shape[1], parameters.means.shape[1] + has_noise, LANES
        out = np.zeros(shape) if has_noise else np.empty(shape)
        students = tuple(map(np.ascontiguousarray, parameters))
        batch = samples, self.family.ranks
        infer_students(values, self._pairs, *batch, *students, out)
        if self.family.has_errors:
            infer_with_errors(values, self._first, *batch, *students, out)
        return Inference(out[0], (*students, out[1]))

    def impute(
        self, values: Array, samples: Array, hidden: Any, shares: Array, stats: Array
    ) -> None:
        """Sum the scores' weighted moments."""
        means, scatters, scales = hidden
        batch, sums = (samples, self.family.ranks), (self._start(stats), stats)
        sum_students(values, self._pairs, *batch, scales, shares, means.shape[1], *sums)
        if self.family.has_errors:
            sum_with_errors(values, self._first, *batch, means, scatters, shares, *sums)

    def _start(self, stats: Array) -> int:
        return stats.shape[2] + self._moments.start


class _WithNoise(Students):
    """Clusters that a noise component follows."""
