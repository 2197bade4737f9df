"""Standardised coordinates for the textbook starts, without several copies of a large table."""

from collections.abc import Iterator, Mapping

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.support.arrays import Array
from bgmm.support.pca import standardised

_MANY_CELLS = 2**21  # from which a wide table is worth reducing to its axes
_FEW_ROWS = 1000  # up to which decomposing a matrix of rows x rows takes no time to speak of


def coordinates(chunk: Chunk, families: Mapping[str, BlockFamily], raw: bool) -> list[Array]:
    """Return parts (..., n, d) in which rows lie as far apart as on their standardised columns.

    Unless `raw`, proportions count as logits. A wide table's n rows need only n axes.
    """
    slabs, n_rows = _slabs(chunk, families, raw), chunk.n_rows
    width = sum(chunk.blocks[name].shape[-1] for name in families)
    stacked = any(chunk.blocks[name].ndim == 3 for name in families)
    if stacked or n_rows > _FEW_ROWS or width < max(2 * n_rows, _MANY_CELLS / n_rows):
        return list(slabs)
    variances, axes = np.linalg.eigh(sum(slab @ slab.T for slab in slabs))
    return [axes * np.sqrt(np.maximum(variances, 0))]


def _slabs(chunk: Chunk, families: Mapping[str, BlockFamily], raw: bool) -> Iterator[Array]:
    for name, family in families.items():
        if family.has_coordinates:
            yield family.unbounded(chunk.cells(name))
            continue
        for _, cells in chunk.column_slabs(name):
            yield standardised(cells if raw else family.unbounded(cells))
