"""A result's model as a problem again, to be fitted to other weightings or other cells."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bgmm.data.profile import profile
from bgmm.data.table import Table
from bgmm.diagnostics.fitted import Fitted
from bgmm.em.chunk import Chunk
from bgmm.em.product import Estimate
from bgmm.em.stopping import StoppingRules
from bgmm.families.factor.family import FACTORS, Factor
from bgmm.families.factor.refitting import family_for
from bgmm.families.factor.scaling import Scaled
from bgmm.families.structure import AUTO, Structure
from bgmm.selection.options import MAX_CLUSTERS
from bgmm.selection.problem import Problem, structures_of
from bgmm.selection.runs import Starts
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import Search
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL

_TOLERANCE = 0.005  # in log-likelihood: a parameter is then within a tenth of a standard error
_MAX_PASSES = 500


@dataclass(eq=False)
class Refit(Problem):
    """A problem whose structure is settled."""

    structure: Structure = field(default_factory=Structure)

    def choices(self, n_clusters: int) -> dict[str, list[Any]]:
        """Return the structure's own values. One cluster has no columns to select."""
        select = self.structure.select_columns if n_clusters > 1 else False
        fields = self.structure._replace(select_columns=select)._asdict()
        return {name: [value] for name, value in fields.items()}

    @property
    def sets(self) -> Array:
        """The numbers (S,) of all data sets."""
        return np.arange(self.n_sets)

    def with_options(self, **changes: Any) -> Refit:
        """Return the same problem under other options."""
        return replace(self, options=replace(self.options, **changes))

    def on_sets(self, chunk: Chunk) -> Refit:
        """Return the problem on a stack of weightings or of data sets, of one total weight."""
        weights = np.atleast_2d(chunk.row_weights)
        counts = [len(weights), *(len(cells) for cells in chunk.blocks.values() if cells.ndim == 3)]
        return replace(self, table=Table(chunk), n=float(weights[0].sum()), n_sets=max(counts))

    def rules(self, tolerance: float = _TOLERANCE) -> StoppingRules:
        """Return the rules for runs that end within some log-likelihood of their maximum."""
        is_soft = not self.joint.product.is_hard
        return StoppingRules(tolerance / self.n, _MAX_PASSES, project=is_soft, accelerate=is_soft)

    def stats_of(self, labels: Array, k: int) -> Array:
        """Return each data set's statistics (S, clusters, statistics) under one partition (n,)."""
        return self.rows.sum_by_label(np.tile(labels, (self.n_sets, 1)), k, self.sets)

    def starts(self, stats: Array) -> Starts:
        """Return a start for each data set, from statistics for each or for all."""
        every = np.broadcast_to(stats, (self.n_sets, *stats.shape[1:]))
        structures = structures_of(self.choices(stats.shape[1] - self.joint.product.n_spare))
        names = np.full(self.n_sets, "fitted model", object)
        return Starts(self.sets, names, structures, lambda at: every[at].copy())

    def continued(self, stats: Array, k: int, tolerance: float = _TOLERANCE) -> Search:
        """Run EM on each data set from given statistics."""
        search = Search(self)
        search.run(k, self.starts(stats), self.rules(tolerance))
        return search

    def estimate(self, stats: Array, structure: Structure | None = None) -> Estimate:
        """Do an M-step on statistics (B, clusters, statistics), perhaps under another structure."""
        k, sets = stats.shape[1] - self.joint.product.n_spare, np.zeros(len(stats), int)
        fits = self.fits([structure] if structure else structures_of(self.choices(k)), k, sets)
        return self.joint.product.estimate(stats, fits, self.n)


class Refitter:
    """A result's families, priors and collapse rule, on the rows that diagnostics use.

    Parameters
    ----------
    result : Fitted
    structure : Structure, optional
        In place of the result's.

    Attributes
    ----------
    sample : Sample
    chunk : Chunk
        Its rows, weighted to stand for the whole table. Under the factor model, their scores in
        the fitted space take the place of the continuous blocks.
    problem : Refit
        On those rows.
    """

    def __init__(self, result: Fitted, structure: Structure | None = None) -> None:
        self.sample, self._result = result.diagnostic_rows, result
        model, rows = result.model, result.diagnostic_rows.chunk
        joined = model.factors.space.families if model.factors else {}
        names = [name for name in model.parameters if name not in joined]
        original = _set_up_again(result) if names else None
        families = {name: original.families[name] for name in names} if original else {}
        blocks, cells = (
            dict(original.blocks if original else {}),
            {n: rows.blocks[n] for n in names},
        )
        if self.factor is not None:
            families[FACTORS], cells[FACTORS] = self.factor, self.factor.project(self.scaled)
            blocks[FACTORS] = self.factor.summary(len(blocks), result.n)
        self._whole = original.table if original else None
        weights = self.sample.weights * (result.n / self.sample.weights.sum())
        self.chunk = Chunk(cells, weights, rows.known)
        structure = structure or model.structure
        smallest_known = result.dataset.table.smallest_known_cluster()
        options = replace(
            result.options,
            noise=structure.noise,
            rules=result.options.requested_rules,
            criterion="ICL" if result.options.criterion == "ICL" else "BIC",
            min_cluster_size=min(result.options.min_cluster_size, smallest_known),
        )
        table = Table(self.chunk)
        self.problem = Refit(table, families, blocks, result.n, options, structure=structure)

    @functools.cached_property
    def scaled(self) -> Scaled:
        """The continuous blocks on the factor model's common scale."""
        assert self.sample.model.factors is not None
        return self.sample.model.factors.space.scale(self.sample.chunk)

    @functools.cached_property
    def factor(self) -> Factor | None:
        """The family of the scores, under the factor model."""
        factors = self.sample.model.factors
        if factors is None:
            return None
        return family_for(factors.space, self.scaled, self.sample.weights)

    def fitted_stats(self) -> Array:
        """Return the statistics (1, clusters, statistics) that the fitted model gives the rows."""
        model, problem = self.sample.model, self.problem
        parameters = model.independent_parts()[1]
        coefficients = problem.joint.coefficients(model.weights, model.noise_weight, parameters)
        return problem.rows.expect(coefficients, problem.sets).stats

    def weighted(self, weights: Array) -> Refit:
        """Return the problem on B weightings (B, n) of the rows."""
        return self.problem.on_sets(self.chunk._replace(weights=weights))

    def on_all_rows(self) -> Refit:
        """Return the problem on the whole table, for a model without factors."""
        assert self._whole is not None
        return replace(self.problem, table=self._whole)

    def cells_per_fit(self, n_clusters: int) -> int:
        """Return the size of the largest array that one refit needs."""
        return (n_clusters + 1) * max(self.problem.joint.product.n_statistics, self.chunk.n_rows)


def sound_sets(search: Search, k: int) -> Array:
    """Return the data sets on which some run with K clusters did not collapse."""
    return np.flatnonzero(np.isfinite(search.score(k)))


def checked_k(result: Fitted, k: Any) -> int:
    """Check a K that a user asks about."""
    k = whole_number("n_components", k, max(1, len(result.dataset.known_names)))
    if k > (most := min(len(result.diagnostic_rows.weights), MAX_CLUSTERS)):
        raise ValueError(f"n_components={k} is more than these rows allow; give at most {most}")
    return k


def freed(result: Fitted) -> Structure:
    """Return the structure without selection, equal weights, or a tie that the search chose.

    A criterion lets clusters share what differs only a little, and inference must not take that
    for a fact. A tie that the user asked for stays.
    """
    options = result.options
    structure = result.model.structure.untied(
        options.covariance == AUTO, options.beta_precision == AUTO
    )
    return structure._replace(select_columns=False, equal_weights=False)


def _set_up_again(result: Fitted) -> Problem:
    """Survey the table as the fit did, so that the terms and their priors are the same."""
    table, families = result.dataset.table, result.dataset.families
    facts = profile(table, families, SERIAL)
    sampled = Sampled.of(table, result.model.kept, skip_empty=facts.n_empty > 0)
    return sampled.problem(families, facts, result.options, SERIAL)
