"""Consecutive rows of all blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgmm.support.arrays import Array, slabs


class Chunk(NamedTuple):
    """Consecutive rows of all blocks, as they came.

    Attributes
    ----------
    blocks : dict of ndarray of shape (n, p) or (data sets, n, p)
        Of any real dtype, with NaN for a missing cell.
    weights : ndarray of shape (n,) or (weightings, n), optional
    known : ndarray of shape (n,), optional
        Each row's known cluster, or -1.
    offset : int
        The position of the first row in the whole table.
    kept : dict of ndarray, optional
        For a block of which some columns are set aside, the positions of the others.
    """

    blocks: dict[str, Array]
    weights: Array | None = None
    known: Array | None = None
    offset: int = 0
    kept: dict[str, Array] | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return next(iter(self.blocks.values())).shape[-2]

    @property
    def row_weights(self) -> Array:
        """The weights, or ones (n,) where there are none."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def width(self, name: str) -> int:
        """Return the number of a block's kept columns."""
        kept = (self.kept or {}).get(name)
        return self.blocks[name].shape[-1] if kept is None else len(kept)

    def column_slabs(self, name: str) -> Iterator[tuple[slice, Array]]:
        """Yield runs of a block's kept columns: their places and doubles.

        Like `cells`, they may be views of the user's data.
        """
        for run in slabs(self.width(name), self.n_rows):
            yield run, self.columns(name, run)

    def columns(self, name: str, which: slice | Array) -> Array:
        """Return some of a block's kept columns, as doubles."""
        kept = (self.kept or {}).get(name)
        return np.asarray(self.blocks[name][..., which if kept is None else kept[which]], float)

    def cells(self, name: str, rows: slice = slice(None)) -> Array:
        """Return some rows of a block's kept columns, as doubles."""
        cells = self.blocks[name][..., rows, :]
        if self.kept and name in self.kept:
            cells = cells[..., self.kept[name]]
        return np.asarray(cells, dtype=float)

    def take(self, rows: slice | Array) -> Chunk:
        """Return some of the rows."""
        return Chunk(
            {name: block[..., rows, :] for name, block in self.blocks.items()},
            None if self.weights is None else self.weights[..., rows],
            None if self.known is None else self.known[rows],
            self.offset + rows.start if isinstance(rows, slice) else 0,
            self.kept,
        )
