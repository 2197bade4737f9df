"""The family of the factor scores: multivariate t with shrunken scatter matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Inference, LatentTerm, Layout, Term, Update, View
from bgmm.families.factor.scaling import Scaled
from bgmm.families.factor.space import FactorSpace, Scores
from bgmm.families.protocol import BlockFamily, BlockSummary, Columns
from bgmm.families.stored import Entries
from bgmm.families.structure import FACTOR
from bgmm.kernels.deconvolution import infer_with_errors, sum_with_errors
from bgmm.kernels.simd import LANES
from bgmm.kernels.student import DEGREES_OF_FREEDOM, fit_students, infer_students, sum_students
from bgmm.support.arrays import Array

FACTORS = "(factors)"  # the name of the block of scores, which no user's block can have
SHRINKAGE = 10.0  # rows for each factor, by which a cluster's scatter is drawn to the pooled one
_N_DENSITIES = 2  # the first cells of a row are its log-densities, as `FactorSpace` gives them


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
class Factor(BlockFamily):
    """Continuous variation inside clusters, across all the blocks of a `FactorSpace`.

    Its own block is derived from theirs. A row of it holds two log-densities, the scores, the
    number of observed directions and, if `has_missing`, the triangle of the scores' errors.

    Attributes
    ----------
    space : FactorSpace
    ranks : ndarray of int
        For each data set. All are stored as wide as `variances`, so that they can share a batch.
    has_missing : bool
    variances : ndarray of shape (width,)
        Of the scores over all rows.
    floor : ndarray of shape (width, width)
        The least scatter: no cluster may shrink onto one level of a coarse column.
    """

    space: FactorSpace
    ranks: Array
    has_missing: bool
    variances: Array
    floor: Array
    kind = FACTOR
    has_coordinates = True

    @classmethod
    def for_prediction(cls, space: FactorSpace, has_missing: bool = True) -> Factor:
        """Return the family of a model that is only evaluated."""
        return cls(
            space, np.array([space.rank]), has_missing, np.ones(space.rank), np.eye(space.rank)
        )

    @property
    def width(self) -> int:
        """The number of stored scores."""
        return len(self.variances)

    @property
    def n_errors(self) -> int:
        """The number of stored entries of a row's error covariance."""
        return self.has_missing * self.width * (self.width + 1) // 2

    def summary(self, position: int, n: float) -> BlockSummary:
        """Describe the block of scores. Only its width counts, for a rough search's margin."""
        columns = Columns(*np.zeros((6, int(np.mean(self.ranks)))))
        return BlockSummary(FACTORS, position, columns, None, n, 0.0)

    def project(self, scaled: Scaled) -> Array:
        """Return the family's cells for rows on the common scale."""
        scores = self.space.score_rows(scaled)
        cells = self.cells_of(scores)
        cells[:, :_N_DENSITIES] = self.space.log_densities(scaled, scores).T
        return cells

    def cells_of(self, scores: Scores) -> Array:
        """Return cells without their log-densities, which no comparison at one rank needs."""
        (n_rows, rank), after = scores.values.shape, _N_DENSITIES + self.width
        cells = np.zeros((n_rows, after + 1 + self.n_errors))
        cells[:, _N_DENSITIES : _N_DENSITIES + rank] = scores.values
        cells[:, after] = scores.dimensions
        if len(scores.incomplete):
            errors = scores.errors[:, *np.tril_indices(rank)]
            cells[scores.incomplete, after + 1 : after + 1 + errors.shape[1]] = errors
        return cells

    def without_padding(self, cells: Array) -> Array:
        """Return cells as `for_prediction` lays them out."""
        plain = Factor.for_prediction(self.space, self.has_missing)
        after = _N_DENSITIES + self.width
        return np.hstack(
            [cells[:, : _N_DENSITIES + plain.width], cells[:, after : after + 1 + plain.n_errors]]
        )

    def unbounded(self, cells: Array) -> Array:
        """Return the expected scores (..., n, width), were all rows one Gaussian cloud."""
        after = _N_DENSITIES + self.width
        scores, triangles = cells[..., _N_DENSITIES:after].copy(), cells[..., after + 1 :]
        if (noisy := triangles.any(axis=-1)).any():
            below, beside = np.tril_indices(self.width)
            total = np.zeros((noisy.sum(), self.width, self.width))
            total[:, below, beside] = total[:, beside, below] = triangles[noisy]
            total += np.diag(self.variances)
            solved = np.linalg.solve(total, scores[noisy][..., None])[..., 0]
            scores[noisy] = self.variances * solved
        return scores

    def choices(self, beta_precision: str) -> dict[str, list[Any]]:
        """List the one structure, which spans a tied and a full covariance."""
        return {"covariance": [FACTOR], "select_columns": [False]}

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the one term."""
        return [FactorTerm(self, block.view, layout)]

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the one term, for cells that `project` has made."""
        has_missing = cells.shape[1] > _N_DENSITIES + self.space.rank + 1
        return [FactorTerm(Factor.for_prediction(self.space, has_missing), view, layout)]

    def background(self, block: BlockSummary | None = None) -> Students:
        """Return no parameters: each row's cells hold its density under the noise."""
        return Students(np.empty((1, 0)), np.empty((1, 0, 0)))

    def draw(
        self, parameters: Students, labels: Array, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Draw every continuous block's cells from each of the given clusters (n,)."""
        return self.space.draw(parameters.draw(labels, rng), rng)

    def correlations(self, parameters: Students) -> dict[str, Array]:
        """Return each block's correlations (K, q, p) with its cluster's independent factors."""
        inflation = DEGREES_OF_FREEDOM / (DEGREES_OF_FREEDOM - 2)
        roots = np.linalg.cholesky(inflation * parameters.scatters)
        shared = roots.swapaxes(1, 2) @ self.space.loadings.T
        variances = np.einsum("kqp,kqp->kp", shared, shared) + self.space.residual_variances
        return self.space.by_block(shared / np.sqrt(variances)[:, None])

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> Students:
        """Return checked parameters."""
        return Students(
            entries.finite("means", n_clusters, width),
            entries.matrices("scatters", n_clusters, width),
        )


def factor_among(families: Mapping[str, BlockFamily]) -> Factor | None:
    """Return the family of the scores, if some blocks' families include it."""
    family = families.get(FACTORS)
    return family if isinstance(family, Factor) else None


class FactorTerm(LatentTerm):
    """The scores' t densities. Each row's hidden scale, and its true scores, are imputed."""

    is_hard = False

    def __init__(self, family: Factor, view: View, layout: Layout) -> None:
        self.family, self.view = family, view
        stored = layout.store(_N_DENSITIES + family.width + 1 + family.n_errors)
        self._in_cluster, self._in_noise = layout.multiply(ONES, stored[:_N_DENSITIES])
        columns = np.append(ONES, stored[_N_DENSITIES:][: family.width]).astype(np.uint32)
        later, earlier = np.tril_indices(len(columns))
        self._pairs = np.column_stack([columns[earlier], columns[later]])
        self._first = int(columns[1])
        self._moments = layout.reserve(len(later))

    def encode(self, chunk: Chunk) -> list[Array]:
        """Return the family's cells, which are projected here unless the chunk has them."""
        if FACTORS in chunk.blocks:
            return [chunk.blocks[FACTORS]]
        return [self.family.project(self.family.space.scale(chunk))]

    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Estimate the means and the shrunken scatters."""
        shape = len(stats), n_clusters, self.family.width
        students = Students(np.zeros(shape), np.zeros((*shape, shape[2])))
        batch = self._start(stats), fits.sample, self._ranks(fits.sample)
        n_saved = np.empty(len(stats))
        fit_students(stats, *batch, self.family.floor[None], SHRINKAGE, *students, n_saved)
        self.write(students, out)
        return Update(students, n_shared=n_saved)

    def write(self, parameters: Students, out: Array) -> None:
        """Add the part of each row's log-density that no parameter changes."""
        is_noise = not parameters.means.shape[2]
        out[:, : parameters.means.shape[1], self._in_noise if is_noise else self._in_cluster] = 1.0

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count each cluster's mean and scatter, before shrinkage."""
        ranks = self._ranks(fits.sample)
        return n_clusters * ranks * (ranks + 3) // 2

    def to_data_units(self, estimate: Students, so_far: Any) -> Students:
        """Leave out the padding."""
        means, scatters = super().to_data_units(estimate, so_far)
        rank = self.family.space.rank
        return Students(means[:, :rank].copy(), scatters[:, :rank, :rank].copy())

    def first_guess(self, samples: Array, n_clusters: int) -> Students:
        """Return one cloud for all clusters."""
        shape = len(samples), n_clusters, self.family.width
        return Students(
            np.zeros(shape), np.tile(np.diag(self.family.variances), (*shape[:2], 1, 1))
        )

    def with_noise(self, parameters: Students, noise: Students) -> _WithNoise:
        """Leave room for the noise, whose density needs no correction."""
        return _WithNoise(*parameters)

    def infer(self, values: Array, samples: Array, parameters: Students) -> Inference:
        """Return the t densities, and keep each row's expected scale."""
        n_components = parameters.means.shape[1] + isinstance(parameters, _WithNoise)
        out = np.zeros((2, len(samples), values.shape[1], n_components, LANES))
        students = tuple(map(np.ascontiguousarray, parameters))
        batch = samples, self._ranks(samples)
        infer_students(values, self._pairs, *batch, *students, out)
        if self.family.has_missing:
            infer_with_errors(values, self._first, *batch, *students, out)
        return Inference(out[0], (*students, out[1]))

    def impute(
        self, values: Array, samples: Array, hidden: Any, shares: Array, stats: Array
    ) -> None:
        """Sum the scores' weighted moments."""
        means, scatters, scales = hidden
        batch, sums = (samples, self._ranks(samples)), (self._start(stats), stats)
        sum_students(values, self._pairs, *batch, scales, shares, means.shape[1], *sums)
        if self.family.has_missing:
            sum_with_errors(values, self._first, *batch, means, scatters, shares, *sums)

    def _start(self, stats: Array) -> int:
        return stats.shape[2] + self._moments.start

    def _ranks(self, samples: Array) -> Array:
        return self.family.ranks.take(samples, mode="clip")


class _WithNoise(Students):
    """Clusters that a noise component follows."""
