"""Fitting a result's model again and again, in batches, through the one EM loop."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bgmm.data.profile import profile
from bgmm.data.table import Table
from bgmm.diagnostics.fitted import Fitted
from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits, Step
from bgmm.em.loop import run_em
from bgmm.em.rows import Rows
from bgmm.em.stopping import Status, StoppingRules
from bgmm.families.structure import UNTIED, Structure
from bgmm.search.running import first_step
from bgmm.selection.guidance import guided
from bgmm.selection.problem import Problem, pose
from bgmm.starts.known import align_labels
from bgmm.support.arrays import Array, take
from bgmm.support.workers import SERIAL

_TOLERANCE = 0.005  # in log-likelihood: a parameter is then within a tenth of a standard error
_MAX_PASSES = 500


class Refits(NamedTuple):
    """How a batch of B refits ended."""

    source: Array  # as in `Step`
    stats: Array
    log_likelihood: Array
    objective: Array
    collapsed: Array
    unfinished: Array


class Refitter:
    """A result's families, priors and collapse rule, ready for other weights or other cells.

    Parameters
    ----------
    result : Fitted
    structure : Structure, optional
        In place of the result's, and of the same shape. The weights are always free.
    """

    def __init__(self, result: Fitted, structure: Structure | None = None) -> None:
        self.sample, model = result.diagnostic_rows, result.model
        self.structure = (structure or model.structure)._replace(equal_weights=False)
        self._problem = _pose_again(result)
        self.assembly, self.n = self._problem.assembly(self.structure.shape), self._problem.n
        self.own_rows = self.rows(self.sample.chunk._replace(weights=self.weights))
        fitted = self.assembly.coefficients(model.weights, model.noise_weight, model.parameters)
        self._fitted_stats = self.own_rows.expect(fitted, np.zeros(1, np.int64)).stats

    @property
    def weights(self) -> Array:
        """The sample's weights (n,), scaled to stand for the whole table."""
        return self.sample.weights * (self.n / self.sample.weights.sum())

    def cells_per_fit(self, n_clusters: int) -> int:
        """Return the size of the largest array that one refit needs."""
        return (n_clusters + 1) * max(len(self.assembly.product.pairs), len(self.sample.weights))

    def rows(self, chunk: Chunk, n: float | None = None) -> Rows:
        """Pack a chunk of weightings or of data sets, each with a total weight of n."""
        return Table(chunk).rows(self.assembly.product, n or self.n, SERIAL)

    def all_rows(self) -> Rows:
        """Pack the whole table, of which the sample may be only a part."""
        return self._problem.rows(self.structure.shape)

    def fits(self, n_clusters: int, samples: Array, structure: Structure | None = None) -> Fits:
        """Return one fit for each of the given weightings or data sets."""
        return self._problem.fits([structure or self.structure], n_clusters, samples)

    def start(self, count: int) -> Array:
        """Return `count` copies of the stats that the fitted model gives on the real rows."""
        return self._fitted_stats.repeat(count, axis=0)

    def stats_of(self, rows: Rows, labels: Array, n_clusters: int, known: Array | None) -> Array:
        """Return the stats of one partition (B, n) of each weighting or data set."""
        if known is not None:
            labels = np.array([align_labels(own, known, n_clusters) for own in labels])
        return rows.sum_by_label(labels, n_clusters, np.arange(len(labels)))

    def run(self, rows: Rows, starts: list[Array]) -> Refits:
        """Run EM from several starts (B, clusters, statistics) on B sets, and keep each's best."""
        count, n_clusters = len(starts[0]), starts[0].shape[1] - rows.product.n_spare
        fits = self.fits(n_clusters, np.tile(np.arange(count), len(starts)))
        soft = not rows.product.is_hard
        rules = StoppingRules(_TOLERANCE / rows.n, _MAX_PASSES, project=soft, accelerate=soft)
        runs = run_em(rows, fits, first_step(rows, np.concatenate(starts), fits), rules)
        return _best(runs.last, runs.reasons, count)

    def parameters(
        self, stats: Array, n: float, structure: Structure | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Return the weights (B, components) and B * K clusters that stats of n rows give."""
        product = self.assembly.product
        fits = self.fits(stats.shape[1] - product.n_spare, np.arange(len(stats)), structure)
        estimate = product.estimate(stats, fits, n)
        return estimate.weights, self.assembly.publish(estimate)

    def labels(self, rows: Rows, refits: Refits) -> Array:
        """Return each row's cluster (B, n) under each refit; K is the noise."""
        n_clusters = refits.previous.shape[1] - rows.product.n_spare
        return rows.classify(
            refits.previous, self.fits(n_clusters, np.arange(len(refits.previous)))
        )


def freed(result: Fitted) -> Structure:
    """Return the structure without selection, equal weights, or a tie that the search chose.

    A criterion lets clusters share what differs only a little, and inference must not take that
    for a fact. A tie that the user asked for stays.
    """
    structure, options = result.model.structure, result.options
    if options.covariance == "auto" and structure.covariance in UNTIED:
        structure = structure._replace(covariance=UNTIED[structure.covariance])
    if options.beta_precision == "auto" and structure.beta_precision:
        structure = structure._replace(beta_precision="free")
    return structure._replace(select_columns=False, equal_weights=False)


def _pose_again(result: Fitted) -> Problem:
    """Survey the table as the fit did, with room for noise only if the model has it."""
    dataset, model = result.dataset, result.model
    kept = {name: schema.kept for name, schema in model.schemas.items()}
    facts = profile(dataset.table, SERIAL)
    options = guided(result.options, dataset, kept, facts.n)
    options = dataclasses.replace(options, noise=model.structure.noise)
    return pose(dataset.table, facts, kept, model.families, options, SERIAL)


def _best(last: Step, reasons: Array, count: int) -> Refits:
    """Pick the highest objective of each set's starts, a collapsed one only if all did."""
    collapsed = reasons == Status.COLLAPSED
    ends = last.previous, last.stats, last.log_likelihood, last.objective
    refits = Refits(*ends, collapsed, reasons == Status.MAX_ITER)
    keys = -last.objective.reshape(-1, count), collapsed.reshape(-1, count)
    return take(refits, np.lexsort(keys, axis=0)[0] * count + np.arange(count))
