"""Rows in pieces that Dask reads, one for each task of a pass, as the sibling of `Table`."""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from bgmm.data.blocks import is_lazy, matrix
from bgmm.data.distributed.rows import DaskRows
from bgmm.data.distributed.scheduling import call, capacity, combined, fetch, shared
from bgmm.data.table import Table, weights_of_filled
from bgmm.em.chunk import Chunk
from bgmm.em.product import Product
from bgmm.support import limits
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers

SMALLEST = 2**24  # bytes as doubles: a smaller piece spends most of its time being scheduled
LARGEST = 2**27  # and a worker of 1 GB must hold a few at once
# The largest chunk that may wait for its pieces to be cut, as a share of a thread's memory
_SHARED_READ = 0.15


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
        edges = edges_for(lazy, sum(self.widths.values()))
        self.spans = list(itertools.starmap(slice, itertools.pairwise(edges)))
        self._matrices = {name: cut(block, edges) for name, block in lazy.items()}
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


def edges_for(lazy: Mapping[str, Any], width: int) -> list[int]:
    """Return the rows at which pieces start, and the end.

    They follow the widest block's chunks, joining the small ones and splitting the large.
    """
    lengths = max(lazy.values(), key=lambda block: block.shape[1]).chunks[0]
    edges, ends, row_bytes = [0], list(itertools.accumulate(lengths)), 8 * width
    for end in ends:
        size = (end - edges[-1]) * row_bytes
        if size >= SMALLEST or end == ends[-1]:
            n_parts = 1 if size <= LARGEST else math.ceil(2 * size / LARGEST)
            edges += np.linspace(edges[-1], end, n_parts + 1).round().astype(int).tolist()[1:]
    return sorted(set(edges))


def cut(block: Any, edges: list[int]) -> list[Delayed]:
    """Return a block's matrix for each piece."""
    if _is_unwieldy(block):
        # Optimised alone, a piece reads only its own rows of a store such as Zarr or HDF5. From any
        # other source it reads the whole chunk again, but lets go of it within the same task.
        rows = (block[start:stop] for start, stop in itertools.pairwise(edges))
        return [piece.rechunk(-1, method="tasks").to_delayed()[0, 0] for piece in rows]
    lengths = tuple(np.diff(edges).tolist())
    # Dask's other method, p2p, would copy the whole block to the workers' disks on every pass.
    return list(block.rechunk((lengths, -1), method="tasks").to_delayed()[:, 0])


def _is_unwieldy(block: Any) -> bool:
    size = math.prod(block.chunksize) * block.dtype.itemsize
    if size <= LARGEST:
        return False
    memory, threads = capacity()
    return size > _SHARED_READ * memory / threads
