"""The search of `bgmm.fit` on many weightings of a table at once, knowing nothing of its result."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bgmm.diagnostics.refits import Refit, Refitter, sound_sets
from bgmm.diagnostics.simulation import Cloud
from bgmm.em.chunk import Chunk
from bgmm.families.factor.family import FACTORS, Factor
from bgmm.families.factor.refitting import cells_of_scores, completed
from bgmm.selection.split_merge import search_from_default_starts
from bgmm.starts.views import View, Views
from bgmm.support.arrays import Array
from bgmm.support.eigen import leading_axes

_BASIS = 64  # principal components of all rows, among which a resample finds its own axes
_FAR = 4.0  # times the median squared length: a row further out turns the axes no more


class FreshSearch(ABC):
    """A table that can be clustered from scratch, with the result's model and structure.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        0 for a row that takes no part.
    """

    def __init__(self, problem: Refit, chunk: Chunk) -> None:
        self._problem, self._chunk, self.weights = problem, chunk, chunk.row_weights

    @staticmethod
    def of(refitter: Refitter) -> "FreshSearch":
        """Return the search on a result's own rows."""
        problem, chunk, sample = refitter.problem, refitter.chunk, refitter.sample
        if refitter.factor is None:
            return _OnColumns(problem, chunk)
        values = completed(refitter.factor, refitter.scaled, chunk.blocks[FACTORS])
        # As in a fit, the scores are searched without a noise component.
        weights = chunk.row_weights * (sample.codes < sample.model.n_components)
        basis = values.T @ leading_axes(values, _BASIS, _tamed(values.T, weights))[1]
        quiet = replace(problem, structure=problem.structure._replace(noise=False))
        return _OnScores(
            quiet.with_options(noise=False), chunk._replace(weights=weights), refitter.factor, basis
        )

    def labels(self, weights: Array, values_of_k: Sequence[int]) -> Array:
        """Search B weightings (B, n), and label all rows: (values of K, B, n), with K for noise.

        Where every start collapses, all rows get the label -1.
        """
        problem, views = self._pose(weights)
        problem = problem.with_options(n_components=tuple(values_of_k))
        search = search_from_default_starts(problem, views)
        labels = np.full((len(values_of_k), *weights.shape), -1)
        for found, k in zip(labels, values_of_k, strict=True):
            if len(sound := sound_sets(search, k)):
                found[sound] = np.where(self.weights > 0, search.labels(k, sound), k)
        return labels

    @abstractmethod
    def twin(self, rng: np.random.Generator) -> "FreshSearch":
        """Return the search on a single cloud with the table's means and covariance."""

    @abstractmethod
    def _pose(self, weights: Array) -> tuple[Refit, Views]:
        """Return the problem on some weightings (B, n), and the views for its starts."""

    @functools.cached_property
    def _cloud(self) -> Cloud:
        return Cloud(self._problem, self._chunk)


class _OnColumns(FreshSearch):
    """The search under a model of the blocks' own columns."""

    def __init__(self, problem: Refit, chunk: Chunk) -> None:
        super().__init__(problem, chunk)
        self._views = Views(chunk, problem.families, problem.blocks)

    def twin(self, rng: np.random.Generator) -> FreshSearch:
        return _OnColumns(self._problem, Chunk(self._cloud.draw(rng), self.weights))

    def _pose(self, weights: Array) -> tuple[Refit, Views]:
        joint = self._views.coordinates[0]
        axes = _principal_axes(joint, np.minimum(weights, self.weights), joint.shape[1])
        problem = self._problem.on_sets(self._chunk._replace(weights=weights))
        return problem, _WeightedViews(self._views, weights, joint @ axes)


class _OnScores(FreshSearch):
    """The search under the factor model, in which each weighting has a space of its own."""

    def __init__(self, problem: Refit, chunk: Chunk, factor: Factor, basis: Array) -> None:
        # Each space is turned to lie along the fitted one, whose axes may have other signs.
        self._factor = replace(factor, has_missing=False, floor=np.diag(np.diag(factor.floor)))
        super().__init__(
            replace(problem, families=problem.families | {FACTORS: self._factor}), chunk
        )
        self._basis = np.pad(basis, [(0, 0), (0, max(0, factor.width - basis.shape[1]))])

    def twin(self, rng: np.random.Generator) -> FreshSearch:
        deviations = np.sqrt(np.average(self._basis**2, axis=0, weights=self.weights))
        basis = rng.standard_normal(self._basis.shape) * deviations
        basis = basis @ _principal_axes(basis, self.weights[None], basis.shape[1])[0]
        chunk = Chunk(self._cloud.draw(rng), self.weights)
        return _OnScores(self._problem, chunk, self._factor, basis)

    def _pose(self, weights: Array) -> tuple[Refit, Views]:
        rank = self._factor.width
        # In a wide table a row that is drawn twice would make an axis of its own.
        once = _tamed(self._basis, np.minimum(weights, self.weights))
        axes = _principal_axes(self._basis, once, rank)
        left, _, right = np.linalg.svd(axes[:, :rank])
        scores = self._basis @ (axes @ (left @ right).swapaxes(1, 2))
        blocks = self._chunk.blocks | {FACTORS: cells_of_scores(self._factor, scores)}
        chunk = Chunk(blocks, self.weights, self._chunk.known)
        views = Views(chunk, self._problem.families, self._problem.blocks)
        return self._problem.on_sets(chunk._replace(weights=weights)), _WeightedViews(
            views, weights
        )


class _WeightedViews(Views):
    """Views in which each data set has its own weights (B, n), and perhaps its own leading axes."""

    def __init__(self, views: Views, weights: Array, leading: Array | None = None) -> None:
        vars(self).update(vars(views), named=copy.copy(views.named))
        self._each = weights / np.where(views.weights > 0, views.weights, 1.0)
        shape = len(weights), *views.coordinates.shape[1:]
        self.coordinates = np.broadcast_to(views.coordinates, shape)
        for name, view in views.named.items():
            if view.leading_only and leading is not None:
                self._add(name, leading[:, self._order], self.weights)
                self.named[name] = View(self.named[name].points, leading_only=True)

    def kmeans(
        self, view: str, k: int, seeds: Array, sets: Array, tries: int, weights: Array | None = None
    ) -> Array:
        weights = self._each[sets] * (1.0 if weights is None else weights)
        return super().kmeans(view, k, seeds, sets, tries, weights)


def _principal_axes(points: Array, weights: Array, count: int) -> Array:
    """Return the leading axes (B, d, count) of points (n, d) under each of B weightings."""
    scatters = []
    for row_weights in weights:
        rows = np.flatnonzero(row_weights)
        drawn, shares = points[rows], row_weights[rows]
        drawn -= shares @ drawn / max(shares.sum(), 1e-300)
        drawn *= np.sqrt(shares)[:, None]
        scatters.append(drawn.T @ drawn)
    return np.linalg.eigh(scatters)[1][:, :, ::-1][:, :, :count]


def _tamed(points: Array, weights: Array) -> Array:
    """Lower the weights (..., n) of far points (n, d), as a fit does."""
    lengths = np.einsum("nd,nd->n", points, points)
    typical = np.median(lengths)
    return weights / np.maximum(lengths / (_FAR * typical), 1.0) if typical else weights
