"""What a family is told of its block before a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.term import View
from bgmm.support.arrays import Array, Flags

LARGEST = 1e60  # beyond it, the square of a standardised value could overflow

# From rows, a block and loadings by which to take its shifts off, to small groups (n,) of rows
type Grouper = Callable[[Chunk, str, Array], Array]


class Columns(NamedTuple):
    """One block's columns; fields are (p,) unless noted. Ranges skip rows of weight 0."""

    low: Array
    high: Array
    observed: Array  # total weight of the cells that are not missing
    missing: Array  # whether any cell is
    at_ends: Array  # (p, 2): total weight of the cells at the two bounds of a bounded family
    touches_ends: Array  # (p, 2): whether there are any

    @classmethod
    def of_unit_range(cls, sets: Array) -> Columns:
        """Describe data sets (R, n, p) that are in standard units, by their missing cells alone."""
        missing, width = np.isnan(sets), sets.shape[2]
        has_missing: Flags = missing.any(axis=(0, 1)) if missing.any() else np.zeros(width, bool)
        ends = np.zeros((width, 2))
        return cls(np.zeros(width), np.ones(width), np.ones(width), has_missing, ends, ends > 0)

    @property
    def varies(self) -> Array:
        """Which columns are neither empty nor constant."""
        return self.high > self.low + 1 / LARGEST


@dataclass(eq=False)
class BlockSummary:
    """Summary statistics of a block's modelled columns.

    Attributes
    ----------
    name : str
    position : int
        Among the blocks of the model.
    columns : Columns
    sample : Chunk or None
        Distinct rows that stand for `n` rows. None for cells that are standardised already.
    n, prior_strength : float
    grouper : callable, optional
    """

    name: str
    position: int
    columns: Columns
    sample: Chunk | None
    n: float
    prior_strength: float
    grouper: Grouper | None = None
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns.low)

    @property
    def view(self) -> View:
        """The whole block, for a term."""
        return View(self.name, self.position, self.columns.missing)

    @property
    def cells(self) -> Array:
        """The sample's cells (n, p)."""
        assert self.sample is not None
        return self.sample.cells(self.name)

    def once[Answer](self, function: Callable[[BlockSummary], Answer]) -> Answer:
        """Return a function of this summary, computing it only the first time."""
        if function not in self._answers:
            self._answers[function] = function(self)
        return self._answers[function]
