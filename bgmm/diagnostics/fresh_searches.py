"""The search of `bgmm.fit` on many weightings of a table at once, knowing nothing of its result."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bgmm.diagnostics.refits import Refit, Refitter, sound_sets
from bgmm.diagnostics.simulation import Cloud
from bgmm.em.chunk import Chunk
from bgmm.families.factor.components import downweight_far
from bgmm.families.factor.family import FACTORS, Factor
from bgmm.families.factor.refitting import cells_of_scores, completed
from bgmm.selection.search import Search
from bgmm.selection.split_merge import rough_rules, search_from_default_starts
from bgmm.starts.views import View, Views
from bgmm.support.arrays import Array
from bgmm.support.pca import leading_axes

_BASIS = 64  # principal components of all rows, among which a resample finds its own axes
_SEARCHED_ROWS, _PER_CLUSTER = 1500, 50
_LEAST_DRAWN = 0.3  # of the smallest cluster: a resample may hold so little of it, and no collapse
_LAST_PASSES = 5  # over all rows, after a search of some
_RUNS = 3  # of one weighting, that share a batch


class _Subset(NamedTuple):
    """The rows to search, and how many of the table's rows each stands for."""

    rows: Array
    factors: Array

    @classmethod
    def stratified(cls, codes: Array) -> _Subset:
        """Draw rows at random, but so that a small cluster keeps enough of them to be found."""
        chances = np.maximum(_SEARCHED_ROWS / len(codes), _PER_CLUSTER / np.bincount(codes)[codes])
        rows = np.flatnonzero(np.random.default_rng(0).random(len(codes)) < chances)
        return cls(rows, 1 / np.minimum(chances[rows], 1))

    def of(self, chunk: Chunk) -> Chunk:
        """Return those rows of a chunk, with the total weight of all."""
        if len(self.rows) == chunk.n_rows:
            return chunk
        weights = chunk.row_weights[..., self.rows] * self.factors
        weights *= chunk.row_weights.sum(axis=-1, keepdims=True) / weights.sum(-1, keepdims=True)
        return chunk.take(self.rows)._replace(weights=weights)


class FreshSearch(ABC):
    """A table that can be clustered from scratch, with the result's model and structure.

    Of a long table only some rows are searched, and the best fits are then run on with all.

    Attributes
    ----------
    weights : ndarray of shape (n,)
        0 for a row that takes no part.
    """

    def __init__(self, problem: Refit, chunk: Chunk, searched: _Subset) -> None:
        self._problem, self._chunk, self._searched = problem, chunk, searched
        self.weights = chunk.row_weights

    @staticmethod
    def of(refitter: Refitter) -> FreshSearch:
        """Return the search on a result's own rows."""
        problem, chunk, sample = refitter.problem, refitter.chunk, refitter.sample
        searched = _Subset.stratified(sample.codes)
        smallest = sample.model.weights.min() * problem.n * _LEAST_DRAWN
        problem = problem.with_options(
            min_cluster_size=min(problem.options.min_cluster_size, smallest)
        )
        if refitter.factor is None:
            return _OnColumns(problem, chunk, searched)
        values = completed(refitter.factor, refitter.scaled, chunk.blocks[FACTORS])
        # As in a fit, the scores are searched without a noise component.
        weights = chunk.row_weights * (sample.codes < sample.model.n_components)
        basis = values.T @ leading_axes(values, _BASIS, _robust_weights(values.T, weights))[1]
        # Each space is turned to lie along the fitted one, whose axes may have other signs.
        floor = np.diag(np.diag(refitter.factor.floor))
        factor = replace(refitter.factor, has_missing=False, floor=floor)
        problem = replace(
            problem.with_options(noise=False),
            families=problem.families | {FACTORS: factor},
            structure=problem.structure._replace(noise=False),
        )
        basis = np.pad(basis, [(0, 0), (0, max(0, factor.width - basis.shape[1]))])
        return _OnScores(problem, chunk._replace(weights=weights), searched, factor, basis)

    def cells_per_search(self, k: int) -> int:
        """Return the size of the largest array that the search of one weighting needs."""
        per_run = max(self._problem.joint.product.n_statistics, len(self._searched.rows))
        return (k + 1) * max(_RUNS * per_run, len(self.weights))

    def search(self, weights: Array, values_of_k: Sequence[int]) -> Search:
        """Search B weightings (B, n), each as one data set."""
        sets = self._sets(weights)
        some = self._searched.of(sets)
        problem = self._problem.with_options(n_components=tuple(values_of_k))
        search = search_from_default_starts(problem.on_sets(some), self._views(some))
        return search if some is sets else _run_on(search, problem.on_sets(sets))

    def labels(self, weights: Array, values_of_k: Sequence[int]) -> Array:
        """Search B weightings (B, n), and label all rows: (values of K, B, n), with K for noise.

        Where every start collapses, all rows get the label -1.
        """
        search = self.search(weights, values_of_k)
        labels = np.full((len(values_of_k), *weights.shape), -1, np.int16)
        for found, k in zip(labels, values_of_k, strict=True):
            if len(sound := sound_sets(search, k)):
                found[sound] = np.where(self.weights > 0, search.labels(k, sound), k)
        return labels

    @abstractmethod
    def twin(self, rng: np.random.Generator) -> FreshSearch:
        """Return the search on a single cloud with the table's means and covariance."""

    @abstractmethod
    def _sets(self, weights: Array) -> Chunk:
        """Return the data sets of some weightings (B, n)."""

    @abstractmethod
    def _views(self, sets: Chunk) -> Views:
        """Return the views for the starts on those data sets' searched rows."""

    @functools.cached_property
    def _cloud(self) -> Cloud:
        return Cloud(self._problem, self._chunk)


class _OnColumns(FreshSearch):
    """The search under a model of the blocks' own columns."""

    def __init__(self, problem: Refit, chunk: Chunk, searched: _Subset) -> None:
        super().__init__(problem, chunk, searched)
        self._common = Views(searched.of(chunk), problem.families, problem.blocks)

    def twin(self, rng: np.random.Generator) -> FreshSearch:
        return _OnColumns(self._problem, Chunk(self._cloud.draw(rng), self.weights), self._searched)

    def _sets(self, weights: Array) -> Chunk:
        return self._chunk._replace(weights=weights)

    def _views(self, sets: Chunk) -> Views:
        joint = self._common.coordinates[0]
        once = np.minimum(sets.row_weights, self._common.weights)
        leading = joint @ _principal_axes(joint, once, joint.shape[1])
        return _WeightedViews(self._common, sets.row_weights, leading)


class _OnScores(FreshSearch):
    """The search under the factor model, in which each weighting has a space of its own."""

    def __init__(
        self, problem: Refit, chunk: Chunk, searched: _Subset, factor: Factor, basis: Array
    ) -> None:
        super().__init__(problem, chunk, searched)
        self._factor, self._basis = factor, basis

    def twin(self, rng: np.random.Generator) -> FreshSearch:
        deviations = np.sqrt(np.average(self._basis**2, axis=0, weights=self.weights))
        basis = rng.standard_normal(self._basis.shape) * deviations
        chunk = Chunk(self._cloud.draw(rng), self.weights)
        return _OnScores(self._problem, chunk, self._searched, self._factor, basis)

    def _sets(self, weights: Array) -> Chunk:
        rank = self._factor.width
        # In a wide table a row that is drawn twice would make an axis of its own.
        once = _robust_weights(self._basis, np.minimum(weights, self.weights))
        axes = _principal_axes(self._basis, once, rank)
        left, _, right = np.linalg.svd(axes[:, :rank])
        scores = _unshrunk(self._basis @ axes, weights > 0, (weights == 0) & (self.weights > 0))
        scores = scores @ (left @ right).swapaxes(1, 2)
        blocks = self._chunk.blocks | {FACTORS: cells_of_scores(self._factor, scores)}
        return Chunk(blocks, weights, self._chunk.known)

    def _views(self, sets: Chunk) -> Views:
        views = Views(sets._replace(weights=None), self._problem.families, self._problem.blocks)
        return _WeightedViews(views, sets.row_weights)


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


def _run_on(rough: Search, problem: Refit) -> Search:
    """Take a search's leaders to all rows."""
    search, rules = Search(problem), replace(rough_rules(problem), max_iter=_LAST_PASSES)
    for k in rough.candidates:
        if len(sound := sound_sets(rough, k)):
            search.run(k, rough.from_leaders(k, sound, rough.leading(k, sound)[0]), rules)
    return search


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


def _unshrunk(scores: Array, drawn: Array, left_out: Array) -> Array:
    """Give the scores (B, n, q) of the rows that were left out (B, n) the spread of those drawn.

    In a wide table each row pulls the axes towards itself, so any other row falls short on them.
    """
    if not left_out.any():
        return scores
    inside, outside = (np.square(scores[rows]).mean(axis=0) for rows in (drawn, left_out))
    scores[left_out] *= np.sqrt(np.maximum(inside / np.where(outside > 0, outside, np.inf), 1))
    return scores


def _robust_weights(points: Array, weights: Array) -> Array:
    """Lower the weights (..., n) of far points (n, d), as a fit does."""
    return downweight_far(weights, np.einsum("nd,nd->n", points, points))
