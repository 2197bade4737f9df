"""The scale on which a block's cells are moved, by a covariate or from one cohort to another.

These are the exact log and logit, so a cell at 0 or 1 stays there. The factor model's links, in
`log_link` and `logit_link`, must instead give every cell a finite value.
"""

from typing import NamedTuple

import numpy as np

from bgmm.families.continuous import ContinuousFamily
from bgmm.families.stored import Entries
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array, Flags

_IDENTITY, _LOG, _LOGIT = range(3)
_FLOOR_SHARE, _FLOOR_ROWS = 0.05, 5  # the least ties that make a column's minimum a floor
_PROBED = 200  # columns from which a block's kind of link is chosen
_TINY, _NEARLY_ONE = np.finfo(float).tiny, np.nextafter(1.0, 0.0)


class Scale(NamedTuple):
    """A link for each column.

    Attributes
    ----------
    links : ndarray of shape (p,)
        0 for none, 1 for the log of raw positive values, and 2 for the logit of proportions.
    floors : ndarray of shape (p,)
        A much repeated lowest value, such as a detection limit, which no covariate moves; or NaN.
    """

    links: Array
    floors: Array

    @classmethod
    def of(cls, family: ContinuousFamily, cells: Array) -> Scale:
        """Choose the scale of a block's cells (n, p)."""
        width = cells.shape[1]
        if family.has_ends:
            return cls(np.full(width, _LOGIT), np.full(width, np.nan))
        links, lowest = np.full(width, _IDENTITY), np.fmin.reduce(cells, axis=0).astype(float)
        probe = _ordered(cells[:, :: -(-width // _PROBED)])
        kind = family.choose_link(probe)
        if family.is_rescaled(family.fit_link(probe, kind)):
            links[family.fit_link(_ordered(cells), kind).any(axis=0)] = _LOG
        is_tied = (cells == lowest).sum(axis=0) >= max(_FLOOR_ROWS, _FLOOR_SHARE * len(cells))
        return cls(links, np.where(is_tied, lowest, np.nan))

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Scale:
        """Return a checked scale from a model file."""
        links = entries.floats("links", width)
        is_known = np.isin(links, (_IDENTITY, _LOG)).all() or (links == _LOGIT).all()
        entries.require("links", is_known, "0 and 1, or all 2")
        return cls(links.astype(int), entries.floats("floors", width))

    def take(self, columns: slice | Array) -> Scale:
        """Return the scale of some columns."""
        return Scale(self.links[columns], self.floors[columns])

    def to_line(self, cells: Array) -> Array:
        """Map cells (n, p) to the real line. Those at a link's ends, or beyond, become infinite."""
        if self._is_logit:
            with np.errstate(divide="ignore"):
                return log(cells / (1 - cells))
        if not (logged := self.links == _LOG).any():
            return cells
        return np.where(logged, log(np.maximum(cells, 0)), cells)

    def from_line(self, values: Array) -> Array:
        """Undo `to_line`. Rounding takes no cell to an end."""
        with np.errstate(over="ignore"):
            if self._is_logit:
                inside = (1 / (1 + np.exp(-values))).clip(_TINY, _NEARLY_ONE)
                return np.where(np.isinf(values), values > 0, inside)
            if not (logged := self.links == _LOG).any():
                return values
            return np.where(logged, np.exp(values), values)

    def movable(self, cells: Array) -> Array:
        """Return `to_line`, with NaN for the cells that are missing, at an end or at a floor."""
        values = self.to_line(cells)
        return np.where(np.isinf(values) | (cells == self.floors), np.nan, values)

    def shifted(self, cells: Array, shifts: Array) -> Array:
        """Add shifts (n, p) to the movable cells."""
        values = self.movable(cells)
        return np.where(np.isnan(values), cells, self.from_line(values + shifts))

    def log_jacobians(self, cells: Array, shifted: Array) -> Array:
        """Return the log Jacobian (n,) of each row's move from `cells` to `shifted`."""
        moved: Flags = (shifted != cells) & ~np.isnan(cells) & (self.links != _IDENTITY)
        if not moved.any():
            return np.zeros(len(cells))
        before, after = (np.where(moved, values, 0.5) for values in (cells, shifted))
        if self._is_logit:
            before, after = before * (1 - before), after * (1 - after)
        return (log(after) - log(before)).sum(axis=1)

    @property
    def _is_logit(self) -> bool:
        return bool((self.links == _LOGIT).any())


def _ordered(cells: Array) -> Array:
    return np.sort(np.array(cells.T, float, order="C"), axis=1)
