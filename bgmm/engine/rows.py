"""Who performs a pass. The loop sees only this class, whether rows are in memory or not."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bgmm.arrays import Array, concatenate, map_fields, take
from bgmm.engine import passes
from bgmm.engine.fits import Fits, Step
from bgmm.engine.packing import Chunk, Packed, pack
from bgmm.engine.product import Coefficients, Product
from bgmm.workers import SERIAL, Workers

_STRIPES = 32  # partial sums: a fixed number, so that the result does not depend on the threads
_WORTH_A_THREAD = 3e6  # multiplications in a pass
_WORTH_A_SPLIT = 3e7  # the same, to split a batch: the M-steps' Python cannot run at once
_M_STEP_ROWS = 400  # an M-step costs about as much as a pass over this many rows
_MAX_NOISE = 0.5  # the background may not hold most of the rows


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

    def reduce(
        self,
        task: Callable[..., Any],
        combine: Callable[..., Any],
        *args: Any,
        threads: bool = True,
    ) -> Any:
        """Run `task(packed, product, *args)` on every chunk and combine the answers in order."""

        def run(piece: Any) -> Any:
            packed = piece if isinstance(piece, Packed) else pack(self.product, piece)
            return task(packed, self.product, *args)

        def run_stripe(stripe: list[Any]) -> Any:
            return functools.reduce(combine, map(run, stripe))

        workers = self.workers if threads else SERIAL
        return functools.reduce(combine, workers.map(run_stripe, self._stripes))

    def step(self, source: Array, fits: Fits) -> Step:
        """Do an M-step from totals (B, clusters, statistics) and a pass with its parameters."""
        work = source.size * (self.n_rows + _M_STEP_ROWS)
        n_parts = min(self.workers.count, len(source))
        if work < _WORTH_A_SPLIT or n_parts == 1 or len(self._stripes) >= 2 * self.workers.count:
            return self._step(source, fits, work > _WORTH_A_THREAD)
        edges = np.linspace(0, len(source), n_parts + 1).astype(int)
        parts = list(map(slice, edges, edges[1:]))
        steps = self.workers.map(lambda p: self._step(source[p], take(fits, p), False), parts)
        return concatenate(steps)

    def expect(
        self, coefficients: Coefficients, samples: Array, threads: bool = True
    ) -> passes.Sums:
        """Do the E-step of given models."""
        return self.reduce(passes.expect, _add, coefficients, samples, threads=threads)

    def tally(self, labels: Array, n_clusters: int, samples: Array) -> Array:
        """Return the totals of partitions (B, rows). Label K is the noise; a negative one none."""
        n_clusters += self.product.n_spare
        return self.reduce(passes.tally, _add, labels, n_clusters, samples).totals

    def classify(self, source: Array, fits: Fits) -> Array:
        """Return the labels (B, rows) under the parameters that some totals give."""
        return self.reduce(passes.classify, _join, self._coefficients(source, fits), fits.sample)

    def responsibilities(self, source: Array, fits: Fits) -> Array:
        """Return the responsibilities (B, rows, clusters) under those parameters."""
        model = self._coefficients(source, fits)
        return self.reduce(passes.posterior, _join, model, fits.sample)[..., :-1]

    def drift(self, old: Array, new: Array, fits: Fits) -> Array:
        """Return the largest change (B,) in a responsibility between two sources of parameters."""
        models = self._coefficients(old, fits), self._coefficients(new, fits)
        return self.reduce(passes.drift, np.maximum, *models, fits.sample)

    def _coefficients(self, source: Array, fits: Fits) -> Coefficients:
        return self.product.estimate(source, fits, self.n).coefficients

    def _step(self, source: Array, fits: Fits, threads: bool) -> Step:
        coefficients, _, updates = self.product.estimate(source, fits, self.n)
        (log_likelihood, entropy), totals = self.expect(coefficients, fits.sample, threads)
        objective, (n_shared, choice), informative = (
            log_likelihood,
            np.zeros((2, len(source))),
            False,
        )
        for update in updates:
            objective = objective + update.bonus
            n_shared, choice = n_shared + update.n_shared, choice + update.choice
            informative = informative | update.informative
        sound = self._has_sound_sizes(totals[:, :, 0], fits) & np.isfinite(objective) & informative
        return Step(source, totals, log_likelihood, entropy, objective, n_shared, choice, ~sound)

    def _has_sound_sizes(self, sizes: Array, fits: Fits) -> Array:
        by_cluster = np.ascontiguousarray(sizes.T)  # reducing a short last axis is slow
        if not self.product.n_spare:
            return by_cluster.min(axis=0) >= fits.min_size
        return (by_cluster[:-1].min(axis=0) >= fits.min_size) & (
            by_cluster[-1] <= _MAX_NOISE * self.n
        )


def _add(first: passes.Sums, second: passes.Sums) -> passes.Sums:
    return map_fields(np.add, first, second)


def _join(first: Array, second: Array) -> Array:
    return np.concatenate([first, second], axis=1)
