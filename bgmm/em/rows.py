"""Passes over all chunks. The loop sees only this class, whether rows are in memory or not."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bgmm.em import passes
from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits, Status, Step
from bgmm.em.passes import Packed, pack
from bgmm.em.product import Coefficients, Product
from bgmm.kernels.batches import check_sizes
from bgmm.support.arrays import Array, concatenate, map_fields, take
from bgmm.support.workers import SERIAL, Workers

_STRIPES = 32  # partial sums: a fixed number, so that the result does not depend on the threads
_WORTH_A_THREAD = 3e6  # multiplications in a pass
_WORTH_A_SPLIT = 1e7  # the same, to split a batch: the M-steps' Python cannot run at once
_M_STEP_ROWS = 400  # an M-step costs about as much as a pass over this many rows
_FIRST_NOISE = 0.01  # the weight of a noise component that starts with no rows
_MAX_NOISE = 0.5  # the background may not hold most of the rows
_FAULTS = Status.COLLAPSED.value, Status.MOSTLY_NOISE.value


class Rows:
    """A product and the rows that it is fitted to.

    Parameters
    ----------
    product : Product
    chunks : sequence of Chunk
    n : float
        The rows' total weight.
    workers : Workers
    budget : float
        Bytes of packed statistics to keep. Chunks beyond it are encoded again on every pass.
    """

    def __init__(
        self,
        product: Product,
        chunks: Sequence[Chunk],
        n: float,
        workers: Workers = SERIAL,
        budget: float = np.inf,
    ) -> None:
        self.product, self.n, self.workers = product, n, workers
        lengths = np.cumsum([0, *(chunk.n_rows for chunk in chunks)])
        self.n_rows = int(lengths[-1])
        n_kept = int((lengths[1:] * product.n_stored * 8 <= budget).sum())
        kept = workers.map(functools.partial(pack, product), chunks[:n_kept])
        pieces, size = [*kept, *chunks[n_kept:]], max(1, -(-len(chunks) // _STRIPES))
        self._stripes = [pieces[first : first + size] for first in range(0, len(pieces), size)]
        self._only = kept[0] if len(kept) == len(chunks) == 1 else None

    def reduce(
        self,
        task: Callable[..., Any],
        combine: Callable[..., Any],
        *args: Any,
        threads: bool = True,
    ) -> Any:
        """Run `task(packed, product, *args)` on every chunk and combine the answers in order."""
        if self._only is not None:  # on a small table, sharing out would take as long as the task
            return task(self._only, self.product, *args)

        def run(piece: Any) -> Any:
            packed = piece if isinstance(piece, Packed) else pack(self.product, piece)
            return task(packed, self.product, *args)

        def run_stripe(stripe: list[Any]) -> Any:
            return functools.reduce(combine, map(run, stripe))

        workers = self.workers if threads else SERIAL
        return functools.reduce(combine, workers.map(run_stripe, self._stripes))

    def step(self, previous: Array, fits: Fits) -> Step:
        """Do an M-step from the `previous` statistics (B, clusters, statistics), then an E-step."""
        work = previous.size * (self.n_rows + _M_STEP_ROWS)
        n_parts = min(self.workers.count, len(previous))
        if work < _WORTH_A_SPLIT or n_parts == 1 or len(self._stripes) >= 2 * self.workers.count:
            return self._step(previous, fits, work > _WORTH_A_THREAD)
        parts = self.workers.shares(len(previous))
        steps = self.workers.map(lambda p: self._step(previous[p], take(fits, p), False), parts)
        return concatenate(steps)

    def first_step(self, stats: Array, fits: Fits) -> Step:
        """Do the same from a start, in which the noise may have no rows yet."""
        if self.product.n_spare:
            stats = stats.copy()
            stats[stats[:, -1, 0] < 0.5, -1, 0] = _FIRST_NOISE * self.n
        return self.step(stats, fits)

    def expect(
        self, coefficients: Coefficients, samples: Array, threads: bool = True
    ) -> passes.Sums:
        """Do the E-step of given models."""
        return self.reduce(passes.expect, _add, coefficients, samples, threads=threads)

    def unlabelled_likelihood(self, coefficients: Coefficients, samples: Array) -> Array:
        """Return given models' log-likelihoods (B,), were no label known."""
        return self.reduce(passes.unlabelled_likelihood, np.add, coefficients, samples)

    def sum_by_label(self, labels: Array, n_clusters: int, samples: Array) -> Array:
        """Sum the statistics by labels (B, rows). K is the noise; a negative label, no cluster."""
        n_clusters += self.product.n_spare
        return self.reduce(passes.sum_by_label, _add, labels, n_clusters, samples).stats

    def classify(self, previous: Array, fits: Fits) -> Array:
        """Return the labels (B, rows) under the parameters that some statistics give."""
        return self.reduce(passes.classify, _join, self._coefficients(previous, fits), fits.sample)

    def responsibilities(self, previous: Array, fits: Fits) -> Array:
        """Return the responsibilities (B, rows, clusters) under those parameters."""
        return self.posterior(self._coefficients(previous, fits), fits.sample)[..., :-1]

    def posterior(self, coefficients: Coefficients, samples: Array) -> Array:
        """Return given models' responsibilities (B, rows, clusters + 1), the log-density last."""
        return self.reduce(passes.posterior, _join, coefficients, samples)

    def drift(self, old: Array, new: Array, fits: Fits) -> Array:
        """Return the largest change (B,) in a responsibility from old statistics to new."""
        models = self._coefficients(old, fits), self._coefficients(new, fits)
        return self.reduce(passes.drift, np.maximum, *models, fits.sample)

    def _coefficients(self, previous: Array, fits: Fits) -> Coefficients:
        return self.product.estimate(previous, fits, self.n).coefficients

    def _step(self, previous: Array, fits: Fits, threads: bool) -> Step:
        coefficients, _, updates = self.product.estimate(previous, fits, self.n)
        scores, stats = self.expect(coefficients, fits.sample, threads)
        _, log_priors, shared, choices, informative = zip(*updates, strict=True)
        zeros, rejection = np.zeros(len(stats)), np.empty(len(stats), int)
        objective, n_clusters = scores[0] + sum(log_priors), stats.shape[1] - self.product.n_spare
        limits = fits.min_size, _MAX_NOISE * self.n
        check_sizes(stats, n_clusters, *limits, objective, _FAULTS, rejection)
        if not any(own is True for own in informative):
            is_blank = ~np.any(informative, axis=0) & (rejection == 0)
            rejection[is_blank] = Status.NO_COLUMN_SELECTED.value
        selection = zeros + sum(shared), zeros + sum(choices)
        return Step(previous, stats, scores[0], scores[1], objective, *selection, rejection)


def _add(first: passes.Sums, second: passes.Sums) -> passes.Sums:
    return map_fields(np.add, first, second)


def _join(first: Array, second: Array) -> Array:
    return np.concatenate([first, second], axis=1)
