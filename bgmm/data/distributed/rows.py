"""Passes over rows that Dask holds or reads. Only parameters go out, and only sums come back."""

import operator
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from bgmm.data.distributed.scheduling import call, capacity, combined, shared
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.em.product import Product
from bgmm.em.rows import Rows
from bgmm.kernels.simd import LANES
from bgmm.support.arrays import Array

KEPT_SHARE = 0.25  # of the workers' memory; Dask starts to spill to disk at 0.6

type Job = Callable[[Rows], Any]


class DaskRows(Rows):
    """Rows whose passes are tasks, one for each piece of a `DaskTable`.

    Pieces stay packed on the workers as far as memory allows, and the rest are read from their
    source on each pass. Dask knows how each was made, and makes it again if its worker dies.
    """

    def __init__(self, product: Product, table: Any, n: float, n_threads: int) -> None:
        super().__init__(product, [], n)
        self.n_rows, self._table, self._n_threads = table.n_rows, table, n_threads
        (self._product,) = dask.persist(shared(product))
        room = KEPT_SHARE * capacity().memory / (8 * product.n_stored)
        fitting = [at for at, span in enumerate(table.spans) if span.stop <= room]
        packed = [table.task(at, _Piece, self._product, True) for at in fitting]
        self._kept = dask.persist(*packed, num_workers=n_threads)

    def reduce(
        self,
        task: Callable[..., Any],
        combine: Callable[..., Any],
        *args: Any,
        threads: bool = True,
    ) -> Any:
        """Run `task(packed, product, *args)` on every chunk and combine the answers in order."""
        job = shared(operator.methodcaller("reduce", task, combine, *args))
        return self._run([job] * len(self._table.spans), combine)

    def sum_by_label(self, labels: Array, n_clusters: int, samples: Array) -> Array:
        """Sum the statistics by labels (B, rows), sending each piece its own labels only."""
        parts = (labels[:, span].astype(np.int16) for span in self._table.spans)
        jobs = [
            shared(operator.methodcaller("sum_by_label", part, n_clusters, samples))
            for part in parts
        ]
        return self._run(jobs, np.add)

    def _run(self, jobs: list[Delayed], combine: Callable[..., Any]) -> Any:
        parts = [
            call(_on_packed, self._kept[at], job)
            if at < len(self._kept)
            else self._table.task(at, _on_fresh, self._product, job)
            for at, job in enumerate(jobs)
        ]
        return combined(parts, combine, self._n_threads)


class _Piece(Rows):
    """One piece's rows, on its worker."""

    def __init__(self, chunk: Chunk, product: Product, keep: bool) -> None:
        chunks = Table(chunk._replace(offset=0)).chunks
        super().__init__(product, chunks, np.nan, budget=np.inf if keep else 0)
        self.lanes = LANES

    def __sizeof__(self) -> int:  # what Dask goes by when it places, moves and spills
        return 8 * self.n_rows * (self.product.n_stored + 1)


def _on_packed(piece: _Piece, job: Job) -> Any:
    if piece.lanes != LANES:
        raise ValueError(
            "rows were moved between workers whose processors differ in vector width; "
            "use workers of one kind, either all with AVX-512 or all without"
        )
    return job(piece)


def _on_fresh(chunk: Chunk, product: Product, job: Job) -> Any:
    return job(_Piece(chunk, product, keep=False))
