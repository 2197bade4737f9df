"""The one protocol through which the package meets any block, and what a family is told of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.term import Layout, Term, View
from bgmm.families.stored import Entries
from bgmm.families.structure import Structure
from bgmm.support.arrays import Array, Flags, take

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

    @classmethod
    def standard(cls, name: str, position: int, cells: Array) -> BlockSummary:
        """Describe cells (..., n, p) that are in standard units, and need no survey."""
        columns = Columns.of_unit_range(cells if cells.ndim == 3 else cells[None])
        return cls(name, position, columns, None, cells.shape[-2], 0.0)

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

    def take(self, columns: Array) -> BlockSummary:
        """Return the summary of some columns."""
        sample = self.sample and self.sample.with_columns({self.name: columns})
        return replace(self, columns=take(self.columns, columns), sample=sample)

    def once[Answer](self, function: Callable[[BlockSummary], Answer]) -> Answer:
        """Return a function of this summary, computing it only the first time."""
        if function not in self._answers:
            self._answers[function] = function(self)
        return self._answers[function]


class BlockFamily(ABC):
    """The distribution of one block's cells within a cluster.

    A family holds no data and no estimates. For a fit it builds terms, which do the M-step, and
    those return the parameters in the data's units. `Family` is the base for independent columns.

    Attributes
    ----------
    kind : str
        The family's name in a model file and in the option `hard`.
    bounds : pair of float
        The range of a cell.
    has_ends : bool
        Whether cells at those bounds are point masses.
    starts_first : bool
        Whether the block is fitted alone in the first stage of BGMMn.
    is_continuous : bool
        Whether this is a `ContinuousFamily`, whose block can join the factor model.
    has_coordinates : bool
        Whether `unbounded` gives finished coordinates. If not, it gives one for each column, which
        the starts then standardise.
    is_principal : bool
        Whether those coordinates are principal axes already.
    floors : ndarray or None
        The least scatter of such coordinates.
    only_sharpens : bool
        Whether the block has no say in K, and joins clusters that the other blocks have found.
    knee : float
        In deviations: beyond it, the factor model draws a continuous cell in, by asinh.
    ascends : bool
        Whether every step of EM raises the objective, on which acceleration rests.
    """

    kind = "custom"
    bounds = (-LARGEST, LARGEST)
    has_ends = False
    starts_first = False
    is_continuous = False
    has_coordinates = False
    is_principal = False
    floors: Any = None
    only_sharpens = False
    knee = 1.5
    ascends = True

    # Reading and checking cells

    def read(self, table: Any) -> tuple[Self, Any]:
        """Return the family as it is for this table, and the table in numbers."""
        return self, table

    def present(self, cells: Array) -> Array:
        """Undo `read` for drawn cells (n, p)."""
        return cells

    def explain(self, value: float, columns: Columns, others: Mapping[str, Columns]) -> str:
        """Say what is wrong with a finite cell outside the bounds, and the likely cure."""
        cure = "rescale the column or take logs"
        return f"{value:.12g} is too large to model (the limit is {LARGEST:g}); {cure}"

    def advice(self, cells: Array) -> str | None:
        """Return a warning on cells (n, p) that can be fitted as they are, but should not be."""
        return None

    def remark(self, columns: Columns) -> str | None:
        """Return what follows the block's name in a note, if it may be of the wrong family."""
        return None

    # Structures

    @property
    def is_free(self) -> bool:
        """Whether the user has left it open how the block's columns depend on one another."""
        return True

    @property
    def wants_factors(self) -> bool:
        """Whether the block asks for the factor model."""
        return False

    def under(self, covariance: str) -> Self:
        """Return the family under a fit's `covariance`, unless it has its own."""
        return self

    def beside_continuous(self) -> Self:
        """Return the family as the default uses it, where there are continuous blocks too."""
        return self

    def choices(self, beta_precision: str) -> dict[str, list[Any]]:
        """List the values that the family allows in its fields of a `Structure`, tied first."""
        return {}

    def is_tied(self, structure: Structure) -> bool:
        """Say whether the clusters share their spread."""
        return False

    def fitted(self, structure: Structure) -> Self:
        """Return the family with the structure that a search has chosen."""
        return self

    def in_words(self, structure: Structure) -> str | None:
        """Complete the sentence "Its features were ..." of a methods paragraph."""
        return None

    # Coordinates

    def unbounded(self, cells: Array) -> Array:
        """Return coordinates (..., n, d) on the real line, in which rows can be compared."""
        return cells

    def reliabilities(self, cells: Array) -> Array | float:
        """Return how much each row (..., n) counts where its coordinates are taken as exact."""
        return 1.0

    def completed(self, cells: Array) -> Array:
        """Return cells (n, p) like those that `draw_like` gives."""
        return cells

    def features(self, cells: Array, names: Array) -> tuple[Array, Array, Array]:
        """Return numbers (n, m) whose means describe a cluster, their names and their columns."""
        return cells, names, np.arange(len(names))

    def row_loadings(self, block: BlockSummary) -> Array | None:
        """Return how standardised columns (p,) move with their row's shift, if it has one."""
        return None

    def standardise_sets(self, cells: Array) -> tuple[Array, Array | float]:
        """Put data sets (R, n, p) in common units; return them and their log Jacobians (R,)."""
        return cells, 0.0

    # Fitting

    @abstractmethod
    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the terms that fit a block."""

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the terms that evaluate given parameters on new cells (n, p)."""
        raise NotImplementedError

    def background(self, block: BlockSummary) -> Any:
        """Return the noise component's parameters, as one cluster."""
        raise NotImplementedError

    def require_memory(self, width: int, n_clusters: int) -> None:
        """Refuse a model that needs more memory than its columns times its clusters suggest."""
        return

    # Fitted parameters

    def draw(self, parameters: Any, labels: Array, rng: np.random.Generator) -> Any:
        """Draw a row from each of the given clusters (n,)."""
        raise NotImplementedError

    def draw_like(
        self, parameters: Any, labels: Array, rng: np.random.Generator, real: tuple[Array, Array]
    ) -> Array:
        """Draw rows that are to stand in for `real` cells (m, p), which have labels (m,)."""
        return self.draw(parameters, labels, rng)

    def settings(self) -> dict[str, Any]:
        """Return the arguments, as JSON, from which a built-in family is built again."""
        return {}

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> Any:
        """Return checked parameters from a model file."""
        raise NotImplementedError
