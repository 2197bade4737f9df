"""Consecutive rows of all blocks."""

from collections.abc import Iterator, Mapping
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
    log_jacobians : ndarray of shape (n,), optional
        What transforms have added to each row's log-density.
    """

    blocks: dict[str, Array]
    weights: Array | None = None
    known: Array | None = None
    offset: int = 0
    kept: dict[str, Array] | None = None
    log_jacobians: Array | None = None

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
            None if self.log_jacobians is None else self.log_jacobians[rows],
        )

    def of_set(self, at: int) -> Chunk:
        """Return one of a stack of data sets or weightings."""
        blocks = {name: b[at] if b.ndim == 3 else b for name, b in self.blocks.items()}
        is_stacked = self.row_weights.ndim == 2
        return self._replace(
            blocks=blocks, weights=self.row_weights[at] if is_stacked else self.weights
        )

    def with_columns(self, columns: Mapping[str, Array]) -> Chunk:
        """Return the rows with only some of each block's kept columns."""
        kept = self.kept or {}
        return self._replace(
            kept=kept | {n: kept[n][at] if n in kept else at for n, at in columns.items()}
        )

    def with_blocks(self, blocks: dict[str, Array], log_jacobians: Array | float = 0.0) -> Chunk:
        """Return the rows with new or changed blocks, which hold only kept columns."""
        so_far = np.zeros(self.n_rows) if self.log_jacobians is None else self.log_jacobians
        kept = {name: at for name, at in (self.kept or {}).items() if name not in blocks}
        return self._replace(
            blocks=self.blocks | blocks, kept=kept, log_jacobians=so_far + log_jacobians
        )
