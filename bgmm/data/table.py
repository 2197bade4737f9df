"""Rows in chunks, held in memory or in a memory map, and safe from the caller's later edits."""

import functools
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.product import Product
from bgmm.em.rows import Rows
from bgmm.kernels.simd import LANES
from bgmm.support import limits
from bgmm.support.arrays import Array, slices
from bgmm.support.workers import Workers

_CHUNK_CELLS, _MAX_CHUNK_CELLS = 2**19, 2**24
_MIN_BUDGET = 2**28  # bytes of packed statistics that may always be kept
_BUDGET_PER_BYTE = 2.2  # of input in memory: enough for the two logarithms of every Beta cell
_MAX_SHARE = 0.3  # of all memory, which also covers a memory map inside a DataFrame
_AT_ONCE = 32  # chunks whose answers are held before they are combined

_COPIED_SHARE = 0.1  # of all memory, at most
_WATCHED_ROWS = 32


class Table:
    """All rows of all blocks. Chunks depend on the shape alone, so sums have a fixed order."""

    is_lazy = False

    def __init__(self, whole: Chunk) -> None:
        self._describe(whole)
        length = _chunk_length(self.n_rows, sum(self.widths.values()))
        self.chunks = [whole.take(rows) for rows in slices(self.n_rows, length)]

    def map[Answer](self, function: Callable[[Chunk], Answer], workers: Workers) -> list[Answer]:
        """Apply a function to every chunk, in order. Not for a lazy table."""
        return workers.map(function, self.chunks)

    def reduce[Answer](
        self,
        function: Callable[[Chunk], Answer],
        combine: Callable[[Answer, Answer], Answer],
        workers: Workers,
    ) -> Answer:
        """Apply a function to every chunk, and combine the answers in order."""
        groups = (self.chunks[at : at + _AT_ONCE] for at in range(0, len(self.chunks), _AT_ONCE))
        answers = (answer for group in groups for answer in workers.map(function, group))
        return functools.reduce(combine, answers)

    def gather(self, positions: Array) -> Chunk:
        """Return the rows at ascending positions."""
        if len(positions) == self.n_rows:
            return self.whole
        limits.require_rows(len(positions), sum(self.widths.values()))
        return self.whole.take(positions)

    def restricted(self, kept: dict[str, Array], skip_empty: bool) -> Table:
        """Return the table with only some columns and, if asked, no weight on rows without data."""
        table = Table(self.whole._replace(kept=self._fewer(kept)))
        if not skip_empty:
            return table
        weights = np.concatenate([weights_of_filled(chunk) for chunk in table.chunks])
        return Table(table.whole._replace(weights=weights))

    def rows(self, product: Product, n: float, workers: Workers) -> Rows:
        """Prepare for passes of a product."""
        held = sum(b.nbytes for b in self.whole.blocks.values() if not isinstance(b, np.memmap))
        budget = min(max(_MIN_BUDGET, _BUDGET_PER_BYTE * held), _MAX_SHARE * limits.memory_limit())
        return Rows(product, self.chunks, n, workers, budget)

    def smallest_known_cluster(self) -> float:
        """Return the weight of the smallest known cluster, or infinity if none is known."""
        if self.known is None or (self.known < 0).all():
            return np.inf
        rows = self.known >= 0
        weights = None if self.weights is None else self.weights[rows]
        return float(np.bincount(self.known[rows], weights).min())

    def _fewer(self, kept: dict[str, Array]) -> dict[str, Array]:
        """Leave out the blocks that keep every column, since choosing columns copies them."""
        return {name: at for name, at in kept.items() if len(at) < self.widths[name]}

    def _describe(self, whole: Chunk) -> None:
        self.whole, self.n_rows = whole, whole.n_rows
        self.weights, self.known = whole.weights, whole.known
        self.widths = {name: block.shape[-1] for name, block in whole.blocks.items()}


def weights_of_filled(chunk: Chunk) -> Array:
    """Return a chunk's row weights, with 0 for a row that has no cell at all."""
    empty = np.logical_and.reduce([np.isnan(chunk.cells(b)).all(axis=1) for b in chunk.blocks])
    return np.where(empty, 0.0, 1.0 if chunk.weights is None else chunk.weights)


def _chunk_length(n_rows: int, width: int) -> int:
    # Each chunk returns its own sums, so wide ones still need many rows to be worth that.
    width = max(width, 1)
    length = max(_CHUNK_CELLS // width, min(max(256, n_rows // 8), 4096))
    n_chunks = -(-n_rows // max(1, min(length, _MAX_CHUNK_CELLS // width)))
    n_chunks += n_chunks % 2 if n_chunks > 1 else 0  # an even number divides among threads
    return max(1, -(-n_rows // (max(n_chunks, 1) * LANES))) * LANES


def detached(table: Table) -> Table:
    """Return a copy or, of a table that is on disk or too large, one that notices a change."""
    if table.is_lazy:
        return table
    whole = table.whole._replace(weights=None if table.weights is None else table.weights.copy())
    size = sum(block.nbytes for block in whole.blocks.values())
    if size > _COPIED_SHARE * limits.memory_limit() or any(map(is_mapped, whole.blocks.values())):
        return WatchedTable(whole)
    return Table(whole._replace(blocks={name: b.copy("K") for name, b in whole.blocks.items()}))


def is_mapped(block: Any) -> bool:
    """Say whether an array is a view of a memory map, as that of a DataFrame can be."""
    while isinstance(block, np.ndarray):
        block = block.base
    return isinstance(block, mmap.mmap)


class WatchedTable(Table):
    """The caller's own arrays, with a copy of some evenly spaced rows to compare them with."""

    def __init__(self, whole: Chunk) -> None:
        super().__init__(whole)
        self._watched = np.linspace(0, self.n_rows - 1, _WATCHED_ROWS).astype(int)
        self._seen = whole.take(self._watched).blocks

    def gather(self, positions: Array) -> Chunk:
        """Return the rows at ascending positions, unless the table has been edited."""
        now = self.whole.take(self._watched).blocks
        if not all(np.array_equal(now[n], seen, equal_nan=True) for n, seen in self._seen.items()):
            raise ValueError(
                "the data have been edited since the fit. A result keeps no copy of a memory map "
                "or of a very large array, so fit again, and make any edits in a copy"
            )
        return super().gather(positions)
