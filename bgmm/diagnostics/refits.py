"""A result's model, fitted again by the one search to other weightings of its rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.clustering.levels import checked_level
from bgmm.diagnostics.resampling import batch_size
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.simulation import Cloud
from bgmm.em.chunk import Chunk
from bgmm.em.stopping import StoppingRules
from bgmm.families.continuous import continuous_among
from bgmm.families.structure import AUTO, Structure
from bgmm.methods import search_k
from bgmm.search.adequacy import screened
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.search.split_merge import ends, levels_from, rough_rules
from bgmm.support.arguments import stream, whole_number
from bgmm.support.arrays import Array, slices
from bgmm.transforms.components import PrincipalComponents, ResampledSpace

_TOLERANCE = 0.005  # in log-likelihood: a parameter is then within a tenth of a standard error
_MAX_PASSES = 500
_SEARCHED_ROWS, _PER_CLUSTER = 1500, 50
_LEAST_DRAWN = 0.3  # of the smallest cluster: a resample may hold so little of it, and no collapse
_PASSES = 10  # of a refit. Only cuts of one cloud are still moving by then
_LAST_PASSES = 5  # over all rows, after a search of some
_TWIN_COLUMNS = 500  # of a block


def restated(result: Result, structure: Structure | None = None) -> tuple[Problem, Problem]:
    """Return a result's problem with its structure settled: on the diagnostics' rows, and on all.

    Those rows are weighted to stand for the whole table. The transforms stay as they were fitted.
    """
    sample, options, (whole, _) = result.diagnostic_rows, result.options, result.problem()
    whole = replace(whole, structure=structure or result.model.structure, tries=1).with_options(
        criterion=options.criterion if options.criterion == "ICL" else "BIC",
        init=AUTO,
        algorithm=None,
    )
    rows = sample.scored._replace(weights=sample.weights * (result.n / sample.weights.sum()))
    return whole.on(
        rows._replace(blocks={name: rows.blocks[name] for name in whole.families})
    ), whole


def precise_rules(problem: Problem) -> StoppingRules:
    """Return the rules for runs whose parameters or likelihoods are to be compared."""
    is_soft = not problem.product.is_hard
    return StoppingRules(_TOLERANCE / problem.n, _MAX_PASSES, project=is_soft, accelerate=is_soft)


def continued(problem: Problem, k: int, stats: Array) -> Search:
    """Run EM on each data set from the same statistics (1, clusters, statistics)."""
    search = Search(problem)
    starts = Starts.named("fitted model", problem.sets, stats.repeat(len(problem.sets), axis=0))
    search.run(k, starts, problem.structures(k), precise_rules(problem))
    return search


def cells_per_fit(problem: Problem, k: int) -> int:
    """Return the size of the largest array that one refit needs."""
    return (k + 1) * max(problem.product.n_statistics, problem.table.n_rows)


class _Subset(NamedTuple):
    """The rows to search, and how many of the table's rows each stands for."""

    rows: Array
    factors: Array

    @classmethod
    def stratified(cls, codes: Array, seed: int) -> _Subset:
        """Draw rows at random, but so that a small cluster keeps enough of them to be found."""
        chances = np.maximum(_SEARCHED_ROWS / len(codes), _PER_CLUSTER / np.bincount(codes)[codes])
        rows = np.flatnonzero(stream(seed, "searched rows").random(len(codes)) < chances)
        return cls(rows, 1 / np.minimum(chances[rows], 1))

    def of(self, chunk: Chunk) -> Chunk:
        """Return those rows of a chunk, with the total weight of all."""
        if len(self.rows) == chunk.n_rows:
            return chunk
        weights = chunk.row_weights[..., self.rows] * self.factors
        weights *= chunk.row_weights.sum(axis=-1, keepdims=True) / weights.sum(-1, keepdims=True)
        return chunk.take(self.rows)._replace(weights=weights)


@dataclass(frozen=True, eq=False)
class FreshSearch:
    """A table that can be clustered from scratch, with the result's model and structure.

    Each weighting gets its own version of any projection. Of a long table only some rows are
    searched, and the best fits are then run on with all. Every K is reached from the `anchor`, as
    `FitResult.at` reaches it.
    """

    problem: Problem
    spaces: list[ResampledSpace]
    searched: _Subset
    anchor: int

    @classmethod
    def of(cls, result: Result) -> FreshSearch:
        """Return the search on a result's own rows."""
        sample, (problem, _) = result.diagnostic_rows, restated(result)
        smallest = sample.model.weights.min() * problem.n * _LEAST_DRAWN
        problem = problem.with_options(
            min_cluster_size=min(problem.options.min_cluster_size, smallest)
        )
        rows = sample.chunk._replace(weights=problem.table.weights)
        spaces = [ResampledSpace.of(space, rows) for space in sample.model.projections]
        return cls(
            problem,
            spaces,
            _Subset.stratified(sample.codes, result.options.seed),
            (result.root or result).n_components,
        )

    @property
    def weights(self) -> Array:
        """The rows' own weights (n,)."""
        return self.problem.table.whole.row_weights

    @property
    def cells_per_search(self) -> int:
        """About the size of the largest array that the search of one weighting needs."""
        sizes = self.problem.product.n_statistics, len(self.weights), 2 * len(self.searched.rows)
        return (self.anchor + 1) * max(sizes)

    def search(self, weights: Array, values_of_k: Sequence[int]) -> Search:
        """Search B weightings (B, n), each as one data set."""
        sets = self.problem.table.whole._replace(weights=weights)
        for space in self.spaces:
            sets = sets.with_blocks(space.blocks(weights))
        some, short = self.searched.of(sets), replace(self.problem.options.rules, max_iter=_PASSES)
        problem = self.problem.with_options(n_components=(self.anchor,), rules=short)
        rough = search_k(problem.on(some), np.arange(len(weights)))
        for last in ends(self.anchor, values_of_k):
            list(levels_from(rough, self.anchor, _labels(rough, self.anchor).clip(0), last))
        if some is sets:
            return rough
        search = Search(problem.on(sets))
        rules = replace(rough_rules(problem), max_iter=_LAST_PASSES)
        for k in values_of_k:
            sound = rough.sound(k)
            search.run(k, rough.from_leaders(k, sound), rough.leading(k, sound).structure, rules)
        return search

    def labels(self, weights: Array, values_of_k: Sequence[int]) -> Array:
        """Label all rows under B weightings: (values of K, B, n). K is noise, and -1 a collapse."""
        parts = slices(len(weights), batch_size(self.cells_per_search))
        searches = (self.search(weights[part], values_of_k) for part in parts)
        return np.hstack([[_labels(search, k) for k in values_of_k] for search in searches])

    def twin(self, rng: np.random.Generator) -> FreshSearch:
        """Return the search on a single cloud with the table's means and covariance."""
        problem = self._cloud.problem.on(Chunk(self._cloud.draw(rng), self.weights))
        return replace(self, problem=problem, spaces=[space.twin(rng) for space in self.spaces])

    @functools.cached_property
    def _cloud(self) -> Cloud:
        """Of a wide table, it has the columns along which a cut would come back."""
        problem, rows = self.problem, self.problem.table.whole
        families = continuous_among(problem.families)
        if any(rows.width(name) > _TWIN_COLUMNS for name in families):
            problem = problem.on_columns(
                screened(PrincipalComponents(families, rows), _TWIN_COLUMNS)
            )
        return Cloud(problem)


def _labels(search: Search, k: int) -> Array:
    labels = np.full((len(search.problem.sets), search.problem.table.n_rows), -1, np.int16)
    if len(sound := search.sound(k)):
        labels[sound] = search.labels(k, sound)
    return labels


def checked_k(result: Result, k: Any) -> int:
    """Check a K to refit with, which must hold any known clusters."""
    return checked_level(
        result, whole_number("n_components", k, max(1, len(result.dataset.known_names)))
    )


def freed(result: Result) -> Structure:
    """Return the structure without selection, equal weights, or a tie that the search chose.

    A criterion lets clusters share what differs only a little, and inference must not take that
    for a fact. A tie that the user asked for stays.
    """
    options = result.options
    structure = result.model.structure.untied(
        options.covariance == AUTO, options.beta_precision == AUTO
    )
    return structure._replace(select_columns=False, equal_weights=False)
