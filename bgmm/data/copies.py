"""Columns that repeat an earlier one, whatever its units or its sign."""

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.support.arrays import Array, slabs
from bgmm.support.standardising import standardised

_FIRST_ROWS = 24  # nearly always enough to tell two columns apart
_ROUNDING = 1e-7


def find_copies(chunk: Chunk, name: str) -> Array:
    """Return the positions, among a block's kept columns, of those that copy an earlier one."""
    spaced = chunk.take(np.arange(0, chunk.n_rows, -(-chunk.n_rows // _FIRST_ROWS)))
    groups = _groups(_keys(spaced, name, np.arange(chunk.width(name))))
    suspects = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(suspects):
        return suspects
    firsts = np.unique(_groups(_keys(chunk, name, suspects)), return_index=True)[1]
    return np.delete(suspects, firsts)


def _keys(chunk: Chunk, name: str, columns: Array) -> Array:
    """Return the sizes (3, m) of random projections of some standardised columns."""
    directions = np.random.default_rng(0).standard_normal((3, chunk.n_rows)) / np.sqrt(chunk.n_rows)
    runs = (columns[run] for run in slabs(len(columns), chunk.n_rows))
    return np.abs(np.hstack([directions @ standardised(chunk.columns(name, at)) for at in runs]))


def _groups(keys: Array) -> Array:
    """Number the columns (m,) so that those whose keys all agree share a number."""
    groups = np.zeros(keys.shape[1], int)
    for key in keys:
        order = np.lexsort((key, groups))
        is_new = (np.diff(key[order]) > _ROUNDING) | (np.diff(groups[order]) > 0)
        groups[order] = np.r_[0, is_new.cumsum()]
    return groups
