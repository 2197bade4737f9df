"""The table that a result keeps, which must not change when the caller edits their arrays."""

import mmap
from typing import Any

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.support import limits
from bgmm.support.arrays import Array

_COPIED_SHARE = 0.1  # of all memory, at most
_WATCHED_ROWS = 32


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
