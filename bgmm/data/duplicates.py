"""Rows and columns that repeat an earlier one.

A row of weight 3 counts like three copies of it, and a column is a copy in any units or sign.
"""

from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.support.arrays import Array, slabs, slices
from bgmm.support.pca import standardised

# One row with this share of the weight, among this many distinct ones, is a group.
_COMMON, _FEWEST_DISTINCT = 0.1, 12
_SURVEYED = 20_000  # rows, at most, that copies expand to
_COLUMNS_SEEN = 20

_FIRST_ROWS = 24  # nearly always enough to tell two columns apart
_ROUNDING = 1e-7
_LINKED = 0.5**0.5  # a correlation: one column then explains half of the other
_AT_ONCE = 512  # columns that are compared with each other


class Repeats(NamedTuple):
    """A table's distinct rows.

    Attributes
    ----------
    firsts : ndarray of shape (m,)
        The position of the first copy of each, ascending. Rows of weight 0 are left out.
    copies : ndarray of shape (m,)
        Each one's total weight.
    are_copies : bool
        Whether rows repeat in continuous columns, where independent rows never would.
    """

    firsts: Array
    copies: Array
    are_copies: bool

    @property
    def has_common_row(self) -> bool:
        """Whether one row, such as all zeros, is so common as to be a group and no accident."""
        return (
            len(self.copies) >= _FEWEST_DISTINCT
            and self.copies.max() >= _COMMON * self.copies.sum()
        )

    def to_survey(self) -> Array:
        """Return the rows to survey: each once, but a common one in full, to show as spikes."""
        if not self.has_common_row:
            return self.firsts
        copies = self.copies * min(1, _SURVEYED / self.copies.sum())
        return self.firsts.repeat(np.ceil(copies).astype(int))


def find_repeats(chunk: Chunk) -> Repeats:
    """Group the identical rows of a chunk."""
    weights = chunk.row_weights
    counted = np.flatnonzero(weights)
    if not len(counted):
        raise ValueError("almost every row is empty or has weight 0; leave those rows out")
    keys = _keys(chunk, slice(_COLUMNS_SEEN))[counted]  # mostly enough to tell all rows apart
    if len(np.unique(keys)) < len(keys):
        keys = _keys(chunk, slice(None))[counted]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()
    found = Repeats(counted[firsts[order]], np.bincount(groups, weights[counted])[order], False)
    if found.copies.max() <= 1 or found.has_common_row:
        return found
    return found._replace(are_copies=_is_continuous(chunk.take(found.firsts)))


def _keys(chunk: Chunk, columns: slice) -> Array:
    """Return a hash of each row's cells in some columns of every block."""
    width = sum(len(range(chunk.width(name))[columns]) for name in chunk.blocks)
    mixers = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) * 2 + 1
    keys = np.zeros(chunk.n_rows, np.uint64)
    for rows in slabs(chunk.n_rows, width):
        cells = np.hstack([chunk.take(rows).columns(name, columns) for name in chunk.blocks])
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)  # one NaN, one zero
        bits = (bits ^ (bits >> 32)) * mixers[: cells.shape[1]]
        keys[rows] = (bits ^ (bits >> 29)).sum(axis=1, dtype=np.uint64)
    return keys


def _is_continuous(distinct: Chunk) -> bool:
    """Say whether there are far more possible rows than rows, so that none repeats by chance."""
    cells = np.hstack([distinct.columns(name, slice(_COLUMNS_SEEN)) for name in distinct.blocks])
    ordered = np.sort(cells, axis=0)
    levels = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    return bool(np.log(levels).sum() > 2.5 * np.log(distinct.n_rows))


def find_copies(chunk: Chunk, name: str) -> Array:
    """Return the positions, among a block's kept columns, of those that copy an earlier one."""
    spaced = chunk.take(np.arange(0, chunk.n_rows, -(-chunk.n_rows // _FIRST_ROWS)))
    groups = _groups(_column_keys(spaced, name, np.arange(chunk.width(name))))
    suspects = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(suspects):
        return suspects
    firsts = np.unique(_groups(_column_keys(chunk, name, suspects)), return_index=True)[1]
    return np.delete(suspects, firsts)


def _column_keys(chunk: Chunk, name: str, columns: Array) -> Array:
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


def find_linked(cells: Array) -> Array:
    """Return the positions of the columns of levels (n, p) that mostly repeat an earlier one.

    Neighbouring genes share their copy number, and would count one event many times over.
    """
    scores = (standardised(cells) / np.sqrt(len(cells))).astype(np.float32)
    is_linked = np.zeros(cells.shape[1], bool)
    for run in slices(len(is_linked), _AT_ONCE):
        earlier = scores[:, : run.start][:, ~is_linked[: run.start]]
        is_linked[run] = (np.abs(scores[:, run].T @ earlier) > _LINKED).any(axis=1)
        within = np.triu(np.abs(scores[:, run].T @ scores[:, run]) > _LINKED, 1)
        for at in np.flatnonzero(within.any(axis=1)):
            is_linked[run] |= within[at] & ~is_linked[run][at]
    return np.flatnonzero(is_linked)
