"""Rows in pieces that Dask reads, as the sibling of `Table`."""

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from bgmm.data.blocks import is_lazy, matrix
from bgmm.data.distributed import pieces
from bgmm.data.distributed.rows import DaskRows
from bgmm.data.distributed.scheduling import call, combined, fetch, shared
from bgmm.data.table import Table, weights_of_filled
from bgmm.em.chunk import Chunk
from bgmm.em.product import Product
from bgmm.support import limits
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers


class DaskTable(Table):
    """A table of which some blocks are Dask arrays. A task treats its piece as a `Table`.

    Attributes
    ----------
    spans : list of slice
        Each piece's rows.
    held : list of Delayed
        Each piece's share of what the caller holds in memory: other blocks, weights and labels.
    """

    is_lazy = True

    def __init__(self, whole: Chunk) -> None:
        self._describe(whole)
        lazy = {name: block for name, block in whole.blocks.items() if is_lazy(block)}
        edges = pieces.edges_for(lazy, sum(self.widths.values()))
        self.spans = list(itertools.starmap(slice, itertools.pairwise(edges)))
        self._matrices = {name: pieces.cut(block, edges) for name, block in lazy.items()}
        rest = whole._replace(blocks={n: b for n, b in whole.blocks.items() if n not in lazy})
        self.held = [shared(rest.take(span)._replace(kept=None)) for span in self.spans]
        self._reader = shared(functools.partial(_read, list(self.widths), whole.kept, False))

    def task(self, piece: int, function: Callable[..., Any], *args: Any) -> Delayed:
        """Return the task `function(chunk, *args)` for one piece."""
        matrices = {name: by_piece[piece] for name, by_piece in self._matrices.items()}
        return call(_apply, function, self._reader, self.held[piece], matrices, *args)

    def reduce(
        self, function: Callable[[Chunk], Any], combine: Callable[..., Any], workers: Workers
    ) -> Any:
        """Apply a function to every chunk, and combine the answers in order."""
        parts = [self.task(at, _reduce, function, combine) for at in range(len(self.spans))]
        return combined(parts, combine, workers.count)

    def gather(self, positions: Array) -> Chunk:
        """Fetch the rows at ascending positions."""
        return _stacked(fetch(self._takes(positions)))

    def gather_later(self, positions: Array) -> Delayed:
        """Return the task that fetches those rows."""
        return call(_stacked, self._takes(positions))

    def _takes(self, positions: Array) -> list[Delayed]:
        limits.require_rows(len(positions), sum(self.widths.values()))
        groups = np.split(positions, np.searchsorted(positions, [s.stop for s in self.spans[:-1]]))
        return [self.task(at, _take, shared(rows)) for at, rows in enumerate(groups) if len(rows)]

    def restricted(self, kept: dict[str, Array], skip_empty: bool) -> DaskTable:
        """Return the table with only some columns and, if asked, no weight on rows without data."""
        table, fewer = copy.copy(self), self._fewer(kept)
        table._reader = shared(functools.partial(_read, list(self.widths), fewer, skip_empty))
        return table

    def rows(self, product: Product, n: float, workers: Workers) -> DaskRows:
        """Prepare for passes of a product."""
        table = copy.copy(self)
        table._reader, *table.held = dask.persist(self._reader, *self.held)  # to be sent only once
        return DaskRows(product, table, n, workers.count)


def _read(
    names: list[str],
    kept: dict[str, Array] | None,
    skip_empty: bool,
    held: Chunk,
    matrices: dict[str, Any],
) -> Chunk:
    blocks = {n: matrix(n, matrices[n]) if n in matrices else held.blocks[n] for n in names}
    chunk = held._replace(blocks=blocks, kept=kept)
    if not skip_empty:
        return chunk
    return chunk._replace(weights=np.concatenate(list(map(weights_of_filled, Table(chunk).chunks))))


def _apply(
    function: Callable[..., Any], read: Callable[..., Chunk], held: Chunk, matrices: Any, *args: Any
) -> Any:
    return function(read(held, matrices), *args)


def _reduce(chunk: Chunk, function: Callable[[Chunk], Any], combine: Callable[..., Any]) -> Any:
    return Table(chunk).reduce(function, combine, SERIAL)


def _take(chunk: Chunk, positions: Array) -> Chunk:
    return chunk.take(positions - chunk.offset)


def _stacked(chunks: Sequence[Chunk]) -> Chunk:
    def joined(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    return chunks[0]._replace(
        blocks={
            name: joined([chunk.blocks[name] for chunk in chunks]) for name in chunks[0].blocks
        },
        weights=joined([chunk.weights for chunk in chunks]),
        known=joined([chunk.known for chunk in chunks]),
    )
