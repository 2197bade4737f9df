"""The principal components of a table or of its resamples, from which factor spaces are cut."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.families.student import StudentT
from bgmm.support.arrays import Array
from bgmm.support.pca import count_signal, leading_axes, top_eigenpairs, unevenness
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.factors import SCORES, FactorSpace, observed_products
from bgmm.transforms.scaling import Scaled, apply_scalings, fit_scalings

MAX_RANK = 16
_BASIS = 64  # principal components of all rows, among which a resample finds its own axes
_FAR = 4.0  # times the median squared length: a row further out turns the axes no more
_BY_CHANCE = 3  # times the weight that the errors of its loadings are expected to give an axis
_IMPUTATIONS = 2
_LEAST_RESIDUAL = 1e-4  # of a column's variance
_LEAST_VARIANCE = 1e-7  # of a score


class PrincipalComponents:
    """The leading axes of some rows' continuous blocks, on their common scale.

    Attributes
    ----------
    chunk : Chunk
        The rows.
    scalings : dict of Scaling
    scaled : Scaled
    weights : ndarray of shape (n,)
    shape : pair of int
        The numbers of rows that have weight, and of columns.
    variances : ndarray of shape (q,)
        At most `MAX_RANK`.
    n_signal : int
        How many of them stand out from noise.
    """

    def __init__(
        self, families: Mapping[str, BlockFamily], chunk: Chunk, workers: Workers = SERIAL
    ) -> None:
        self.chunk, self.weights, self._workers = chunk, chunk.row_weights, workers
        self.scalings, self.scaled, self._steps = fit_scalings(families, chunk, workers)
        self.shape = int(np.count_nonzero(self.weights)), len(self.scaled.values)
        self._lengths = np.einsum("pn,pn->n", self.scaled.values, self.scaled.values)
        self._robust = _without_far(self.weights, self._lengths)
        self._decompose()
        for _ in range(0 if self.scaled.missing is None else _IMPUTATIONS):
            self._impute_and_decompose()

    @property
    def n_leading(self) -> int:
        """The number of axes above noise, or else two."""
        return min(max(self.n_signal, 2), len(self.variances))

    def space(self, rank: int, has_errors: bool = False) -> FactorSpace:
        """Return the space of the leading axes."""
        loadings = np.ascontiguousarray(self._axes[:, :rank])
        unexplained = self._column_variances - loadings**2 @ self.variances[:rank]
        free = np.maximum(1 - np.vecdot(loadings, loadings), 0.05) * self._observed
        least = np.maximum(self._column_variances, 1e-3 * self._column_variances.mean())
        noise = np.maximum(unexplained / free, _LEAST_RESIDUAL * least + 1e-300)
        variances, floor = self.spreads(rank)
        family = StudentT(np.array([rank]), variances[None], floor[None], has_errors)
        n_rows = self.shape[0] * (self._observed @ loadings**2)  # that show each axis
        return FactorSpace(
            self.scalings, loadings, noise, family, _BY_CHANCE / (n_rows * variances)
        )

    def spreads(self, width: int) -> tuple[Array, Array]:
        """Return the scores' variances (width,) and their least scatter (width, width)."""
        coarse, padding = np.flatnonzero(self._steps), (0, max(0, width - len(self.variances)))
        axes = np.pad(self._axes[coarse], [(0, 0), padding]) if padding[1] else self._axes[coarse]
        # A column's levels show in the scores only as far as it has an axis to itself.
        steps = axes[:, :width] * (self._steps[coarse] / 2 * np.linalg.norm(axes, axis=1))[:, None]
        variances = np.append(self.variances, np.ones(padding[1]))[:width]
        return variances, steps.T @ steps + _LEAST_VARIANCE * np.eye(width)

    def scores(self, ranks: Sequence[int]) -> list[tuple[Array, Array, Array | None]]:
        """Return the rows' scores, dimensions and rough errors at several ranks, for a search."""
        projections = self._projections
        if self.scaled.missing is None:
            return [(projections[:, :q], np.full(len(projections), q), None) for q in ranks]
        coverage = observed_products(self.scaled, self._axes[:, : max(ranks)])
        every = (
            self.space(q).scores(self.scaled, projections[:, :q], coverage[:, :q, :q])
            for q in ranks
        )
        return [(one.values, one.dimensions, one.triangles(rough=True)) for one in every]

    def expected_scores(self, rank: int) -> Array:
        """Return the rows' scores (n, rank), drawn towards the centre as far as they are unsure."""
        family = self.space(rank, self.scaled.missing is not None).family
        return family.unbounded(family.cells(*self.scores([rank])[0]))

    def reweighted(self, weights: Array) -> list[PrincipalComponents]:
        """Return the components of the same rows under each of B weightings (B, n)."""
        rank = max(self.n_signal, 1)
        basis = Basis.of(
            self.scaled, self._axes[:, :rank], self.expected_scores(rank), self.weights
        )
        at_rank = functools.cache(lambda rank: self.scores([rank])[0])
        return [_Reweighted(self, basis, each, at_rank) for each in weights]

    def _decompose(self) -> None:
        (values, missing, _), shares = self.scaled, self._robust / self._robust.sum()
        self.variances, self._axes = leading_axes(values, MAX_RANK, shares, self._workers)
        self._column_variances = np.einsum("pn,pn,n->p", values, values, shares)
        lost = 0.0 if missing is None else np.einsum("pn,n->p", missing, shares)
        self._observed = np.maximum(np.ones(len(values)) - lost, 0.05)
        self._projections, total = values.T @ self._axes, self._column_variances.sum()
        ratios = self._robust / np.maximum(self.weights, 1e-300)
        lengths = self._lengths if missing is None else np.einsum("pn,pn->n", values, values)
        self._uneven = unevenness(lengths, self._projections, ratios, self.shape[1])
        self.n_signal = count_signal(self.variances, total, *self.shape, self._uneven)

    def _impute_and_decompose(self) -> None:
        """Impute from the axes, or a block that some rows lack would count too little."""
        (values, missing, _), rank = self.scaled, max(self.n_signal, 1)
        np.copyto(values, self._axes[:, :rank] @ self.expected_scores(rank).T, where=missing)
        self._decompose()
        values[missing] = 0.0
        self._projections = values.T @ self._axes


class _Reweighted(PrincipalComponents):
    """The components of one resample. The columns' scales stay those of all rows."""

    def __init__(
        self,
        whole: PrincipalComponents,
        basis: Basis,
        weights: Array,
        at_rank: Callable[[int], tuple[Array, Array, Array | None]],
    ) -> None:
        vars(self).update(vars(whole), weights=weights)
        self.shape, self._at_rank = (int(np.count_nonzero(weights)), whole.shape[1]), at_rank
        variances, self._own = basis.scores(weights, len(whole.variances))
        self.n_signal = count_signal(
            variances,
            np.average(self._lengths, weights=np.minimum(weights, self._robust)),
            *self.shape,
            self._uneven,
        )

    def scores(self, ranks: Sequence[int]) -> list[tuple[Array, Array, Array | None]]:
        return [(aligned(self._own, v, e), d, e) for v, d, e in map(self._at_rank, ranks)]


class Basis(NamedTuple):
    """Rows (n, d) on many principal axes, among which each resample finds its own few."""

    points: Array
    weights: Array

    @classmethod
    def of(cls, scaled: Scaled, loadings: Array, scores: Array, weights: Array) -> Basis:
        """Reduce rows, once their expected scores (n, q) have filled in the missing cells."""
        values, missing, _ = scaled
        values = values if missing is None else np.where(missing, loadings @ scores.T, values)
        weights = _without_far(weights, np.einsum("pn,pn->n", values, values))
        points = values.T @ leading_axes(values, _BASIS, weights)[1]
        return cls(np.pad(points, [(0, 0), (0, max(0, MAX_RANK - points.shape[1]))]), weights)

    def scores(self, weights: Array, rank: int) -> tuple[Array, Array]:
        """Return the variances (rank,) of a weighting's own axes, and all rows' scores on them."""
        once = np.minimum(weights, self.weights)  # in a wide table a copy makes an axis of its own
        drawn = np.flatnonzero(once)
        shares, points = once[drawn] / once.sum(), self.points[drawn]
        points = (points - shares @ points) * np.sqrt(shares)[:, None]
        variances, axes = top_eigenpairs(points.T @ points, rank)
        scores, left_out = self.points @ axes, (weights == 0) & (self.weights > 0)
        if left_out.any():  # each row pulls the axes towards itself, so any other falls short
            inside, outside = (np.square(scores[rows]).mean(axis=0) for rows in (drawn, left_out))
            scores[left_out] *= np.sqrt(np.maximum(inside / np.where(outside, outside, np.inf), 1))
        return variances, scores

    def twin(self, rng: np.random.Generator) -> Basis:
        """Return one Gaussian cloud with the same variances."""
        deviations = np.sqrt(np.average(self.points**2, axis=0, weights=self.weights))
        return self._replace(points=rng.standard_normal(self.points.shape) * deviations)


class ResampledSpace(NamedTuple):
    """A fitted factor space as each resample of its rows would have found it."""

    family: StudentT
    cells: Array  # the rows' block of scores in the fitted space
    basis: Basis

    @classmethod
    def of(cls, space: FactorSpace, chunk: Chunk) -> ResampledSpace:
        """Prepare for resamples of some rows."""
        scaled = apply_scalings(space.scalings, chunk)
        cells = space.project(chunk, scaled, rough=True).blocks[SCORES]
        basis = Basis.of(scaled, space.loadings, space.family.unbounded(cells), chunk.row_weights)
        return cls(space.family, cells, basis)

    def blocks(self, weights: Array) -> dict[str, Array]:
        """Return the scores (B, n, columns) under B weightings (B, n)."""
        cells = np.tile(self.cells, (len(weights), 1, 1))
        fitted, _, errors = self.family.parts(self.cells)
        for scores, each in zip(self.family.parts(cells)[0], weights, strict=True):
            scores[:] = aligned(self.basis.scores(each, self.family.width)[1], fitted, errors)
        return {SCORES: cells}

    def twin(self, rng: np.random.Generator) -> ResampledSpace:
        """Return the same for a single cloud with the rows' covariance."""
        cells = self.family.completed(self.cells)
        cells[:, 0] = self.cells[:, 0]
        return ResampledSpace(self.family, cells, self.basis.twin(rng))


def aligned(scores: Array, fitted: Array, errors: Array | None) -> Array:
    """Turn the leading scores to lie along fitted ones (n, q). Rows with errors keep those."""
    is_exact = np.ones((len(fitted), 1), bool) if errors is None else ~errors.any(1, keepdims=True)
    scores = scores[:, : fitted.shape[1]]
    left, _, right = np.linalg.svd(scores.T @ (fitted * is_exact))
    return np.where(is_exact, scores @ (left @ right), fitted)


def _without_far(weights: Array, squared_lengths: Array) -> Array:
    """Lower the weights (n,) of far rows, or each gross outlier would take an axis for itself."""
    typical = np.median(squared_lengths)
    return weights / np.maximum(squared_lengths / (_FAR * typical), 1.0) if typical else weights
