"""Links: maps from a block's cells to the real line."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.gaussian import Gaussian
from bgmm.families.prior import quantiles_of
from bgmm.families.protocol import BlockFamily
from bgmm.families.stored import Entries
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array
from bgmm.transforms.base import Transform

_PROBED = 500  # columns from which a block's kind of link is chosen
# A column is skewed if its upper decile is this many times its median, and this many times as far
# from it as the lower decile.
_SKEWED, _VERY_SKEWED = 2.0, 4.0
_MANY, _SOME = 0.25, 0.1  # of a block's columns; fewer are skewed in logged tables too
_AT_ENDS, _TIED = 0.001, 0.25  # shares of the cells at each end, and of the others that repeat
_FLOOR_SHARE, _FLOOR_ROWS = 0.05, 5  # the least ties that make a column's minimum a floor
_TINY, _NEARLY_ONE = np.finfo(float).tiny, np.nextafter(1.0, 0.0)


class Link(ABC):
    """A map from a kind of continuous data to the real line, on which its block is Gaussian.

    Pass an instance in place of a family, as ``custom={name: (link, table)}``. The block then takes
    part in the factor model, in covariates and in rescaling. Its parameters are on the link's
    scale, and the likelihood and any draws are in the data's own units.
    """

    kind = "custom"
    source: ClassVar[BlockFamily] = Gaussian()  # reads and checks the cells as they are given

    @property
    def family(self) -> BlockFamily:
        """The family of the values."""
        return Gaussian()

    @abstractmethod
    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Map cells to the real line.

        Parameters
        ----------
        cells : ndarray of shape (n, p)
            NaN where missing. They must not be changed in place.

        Returns
        -------
        values : ndarray of shape (n, p)
        log_slopes : ndarray of shape (n, p), or None if all are 0
            The log of the derivative of each value by its cell.
        """

    @abstractmethod
    def from_line(self, values: Array) -> Array:
        """Return the cells (n, p) that have given values (n, p)."""


class Assay(Link):
    """A link that is fitted to a block and saved with the model. It reads all the block's columns.

    A row that it can make nothing of becomes missing.
    """

    is_rowwise = True  # whether a cell's value depends on the rest of its row

    @abstractmethod
    def fitted(self, cells: Array, weights: Array) -> Self:
        """Return the link of a block, from some of its rows (n, p) and their weights (n,)."""

    @abstractmethod
    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, entries: Entries, width: int) -> Self:
        """Return a checked link from a model file."""

    @abstractmethod
    def in_words(self) -> str:
        """Complete the sentence "The block ..."."""

    def noisiness(self, cells: Array) -> Array | None:
        """Return each row's variance (n,) over that of a typical fitted one, if they differ."""
        return None


def noise_block(name: str) -> str:
    """Return the name under which new rows carry the `Assay.noisiness` of a block."""
    return f"(noisiness of {name})"


@dataclass(frozen=True, eq=False)
class Linked(Transform):
    """The transform that puts some blocks, by name, through their links.

    Attributes
    ----------
    links : dict of Link
    modelled : dict of ndarray of bool
        In a finished model, the columns that each assay passes on, among all that it reads.
    """

    links: Mapping[str, Link]
    modelled: Mapping[str, Array] = field(default_factory=dict)

    def apply(self, chunk: Chunk) -> Chunk:
        """Return the rows on the links' scales, or name a cell that has no value there."""
        for name in filter(chunk.blocks.__contains__, self.links):
            cells, link, columns = chunk.cells(name), self.links[name], self._columns(name)
            with np.errstate(all="ignore"):
                values, slopes = link.to_line(cells)
            if not isinstance(link, Assay):
                _refuse_unmapped(name, link, cells[~np.isfinite(values) & ~np.isnan(cells)])
            elif name in self.modelled and (ratios := link.noisiness(cells)) is not None:
                chunk = chunk.with_blocks({noise_block(name): ratios[:, None]})
            values, counted = values[:, columns], np.zeros(len(cells))
            if slopes is not None:
                # Where a slope is infinite, as at the end of a square root, a density says nothing.
                slopes = slopes[:, columns]
                counted = np.sum(slopes, axis=1, where=np.isfinite(slopes + values))
            chunk = chunk.with_blocks({name: values}, counted)
        return chunk

    def undo(self, blocks: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Return drawn blocks in the data's own units."""
        blocks = dict(blocks)
        for name in filter(blocks.__contains__, self.links):
            values = blocks[name]
            if name in self.modelled:
                values = np.full((len(values), len(self.modelled[name])), np.nan)
                values[:, self.modelled[name]] = blocks[name]
            blocks[name] = self.links[name].from_line(values)[:, self._columns(name)]
        return blocks

    def narrowed(self, kept: Mapping[str, Array], widths: Mapping[str, int]) -> Linked:
        """Have the assays pass on only the columns at some ascending positions."""
        assays = [name for name, link in self.links.items() if isinstance(link, Assay)]
        return Linked(self.links, {n: np.isin(np.arange(widths[n]), kept[n]) for n in assays})

    def _columns(self, name: str) -> slice | Array:
        return self.modelled.get(name, slice(None))


def _refuse_unmapped(name: str, link: Link, cells: Array) -> None:
    if len(cells):
        raise ValueError(
            f"{title(name)} holds {cells[0]:g}, which {type(link).__name__} "
            "does not map to a finite value; correct it or make it NaN"
        )


@dataclass(frozen=True, eq=False)
class ColumnLink(Link):
    """A link that is fitted to each column, and keeps two numbers (2, p) for it."""

    table: Array

    def take(self, columns: slice | Array) -> Self:
        """Return the link of some columns."""
        return type(self)(self.table[:, columns])


class Asinh(ColumnLink):
    """asinh(x / knee), for strongly skewed positive columns such as TPM.

    It is a logarithm above the knee, and is defined at 0 and below. The table's first row holds
    the knees, with 0 for a column that is left as it is.
    """

    @staticmethod
    def choose(ordered: Array) -> float:
        """Say from some sorted columns (m, n) how skewed a column must be to get a knee."""
        deciles = _positive_deciles(ordered)
        if _is_skewed(deciles, _SKEWED).mean() >= _MANY:
            return 0.0
        return _VERY_SKEWED if _is_skewed(deciles, _VERY_SKEWED).mean() >= _SOME else np.inf

    @classmethod
    def of(cls, ordered: Array, choice: float) -> Self:
        """Fit sorted columns (p, n). One with a negative cell gets no knee."""
        table = np.zeros((2, len(ordered)))
        if choice < np.inf:
            deciles = _positive_deciles(ordered)
            table[0] = deciles[:, 0] / 2 * (not choice or _is_skewed(deciles, choice))
        return cls(table)

    @property
    def n_logged(self) -> int:
        """The number of columns that are on a log scale."""
        return int(np.count_nonzero(self.table[0]))

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the values and the log slopes."""
        if not (logged := self.table[0] > 0).any():
            return cells, None
        values, slopes, knees = cells.copy("K"), np.zeros_like(cells), self.table[0, logged]
        ratios = cells[:, logged] / knees
        values[:, logged] = np.arcsinh(ratios)
        slopes[:, logged] = -0.5 * np.log1p(ratios**2) - np.log(knees)
        return values, slopes

    def from_line(self, values: Array) -> Array:
        """Undo `to_line`."""
        logged, cells = self.table[0] > 0, values.copy("K")
        cells[:, logged] = np.maximum(self.table[0, logged] * np.sinh(values[:, logged]), 0.0)
        return cells

    def remark(self) -> str | None:
        """Return what follows the block's name in a note, if any column is logged."""
        if not self.n_logged:
            return None
        return (
            f"is positive and strongly skewed, so {self.n_logged:,} of its {self.table.shape[1]:,} "
            "columns are modelled on a log scale (asinh). Give new data unlogged too."
        )

    def in_words(self) -> str:
        """Complete the sentence "Its features were taken ..."."""
        count = self.n_logged
        return f"on a log scale (asinh), in {count:,} skewed columns" if count else "as given"


class Logit(ColumnLink):
    """The logit of proportions. The table holds what each column's 0 and 1 count as.

    It is NaN for ratios of small counts, as in shallow sequencing, which stay as they are. Such a
    ratio is unbiased at any depth. Its logit is not, and would sort the rows by depth.
    """

    n_logged = 0

    @staticmethod
    def choose(ordered: Array) -> float:
        """Say whether sorted columns (m, n) are ratios of small counts."""
        inside = (ordered > 0) & (ordered < 1)
        tied = (ordered[:, 1:] == ordered[:, :-1]) & inside[:, 1:]
        at_ends = min((ordered == 0).mean(), (ordered == 1).mean())
        return float(at_ends > _AT_ENDS and tied.sum() >= _TIED * inside.sum())

    @classmethod
    def of(cls, ordered: Array, choice: float) -> Self:
        """Put 0 and 1 halfway to the nearest other values of sorted columns (p, n)."""
        if choice:
            return cls(np.full((2, len(ordered)), np.nan))
        each, last = np.arange(len(ordered)), ordered.shape[1] - 1
        lowest = ordered[each, np.minimum((ordered == 0).sum(axis=1), last)]
        highest = ordered[each, np.maximum((ordered < 1).sum(axis=1) - 1, 0)]
        low, high = np.fmin(lowest, 0.5) / 2, (1 + np.fmax(highest, 0.5)) / 2
        return cls(np.array([low.clip(_TINY), high.clip(max=_NEARLY_ONE)]))

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the values and the log slopes."""
        if self._is_none:
            return cells, None
        inside = np.minimum(np.maximum(cells, self.table[0]), self.table[1])
        logs, complements = log(inside), log(1 - inside)
        logits = np.subtract(logs, complements, out=inside)
        logs += complements
        return logits, np.negative(logs, out=logs)

    def from_line(self, values: Array) -> Array:
        """Undo `to_line`."""
        return values.clip(0, 1) if self._is_none else _expit(values)

    def remark(self) -> str | None:
        """Return what follows the block's name in a note, if no logits are taken."""
        text = "holds ratios of few reads, so it is modelled as proportions and not as logits."
        return text if self._is_none else None

    def in_words(self) -> str:
        """Complete the sentence "Its features were taken ..."."""
        return "as proportions" if self._is_none else "as logits"

    @property
    def _is_none(self) -> bool:
        return bool(np.isnan(self.table[0, 0]))


class Exact(ColumnLink):
    """The plain log or logit, on which cells are moved: by a covariate, or between cohorts.

    A cell at 0 or 1 goes to infinity, and so stays where it is. The table's rows are the `kinds`
    and the `floors`.
    """

    NONE, LOG, LOGIT = range(3)

    @classmethod
    def of(cls, family: BlockFamily, cells: Array) -> Exact:
        """Choose the link of a block's cells (n, p)."""
        if family.has_ends:
            return cls(np.tile([[cls.LOGIT], [np.nan]], cells.shape[1]))
        kinds, lowest = np.zeros(cells.shape[1]), np.fmin.reduce(cells, axis=0).astype(float)
        if (choice := Asinh.choose(sorted_columns(cells[:, probed(len(kinds))]))) < np.inf:
            kinds[Asinh.of(sorted_columns(cells), choice).table[0] > 0] = cls.LOG
        is_tied = (cells == lowest).sum(axis=0) >= max(_FLOOR_ROWS, _FLOOR_SHARE * len(cells))
        return cls(np.array([kinds, np.where(is_tied, lowest, np.nan)]))

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Exact:
        """Return a checked link from a model file."""
        kinds = entries.floats("links", width)
        is_known = np.isin(kinds, (cls.NONE, cls.LOG)).all() or (kinds == cls.LOGIT).all()
        entries.require("links", is_known, "0 and 1, or all 2")
        return cls(np.array([kinds, entries.floats("floors", width)]))

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return {"links": self.table[0], "floors": self.floors}

    @property
    def floors(self) -> Array:
        """Each column's much repeated lowest value, such as a detection limit; or NaN."""
        return self.table[1]

    def values(self, cells: Array) -> Array:
        """Return the values of `to_line` alone."""
        if self._is_logit:
            with np.errstate(divide="ignore"):
                return log(cells / (1 - cells))
        logged = self.table[0] == self.LOG
        return np.where(logged, log(np.maximum(cells, 0)), cells) if logged.any() else cells

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the values and the log slopes."""
        return self.values(cells), self.log_slopes(cells)

    def log_slopes(self, cells: Array) -> Array | None:
        """Return the log slopes of `to_line` alone."""
        if not self.table[0].any():
            return None
        return np.where(self.table[0], -log(cells * (1 - cells) if self._is_logit else cells), 0.0)

    def from_line(self, values: Array) -> Array:
        """Undo `to_line`. Rounding takes no cell to an end."""
        if self._is_logit:
            return np.where(np.isinf(values), values > 0, _expit(values))
        logged = self.table[0] == self.LOG
        with np.errstate(over="ignore"):
            return np.where(logged, np.exp(values), values) if logged.any() else values

    def movable(self, cells: Array) -> Array:
        """Return the values, with NaN for the cells that are missing, at an end or at a floor."""
        values = self.values(cells)
        return np.where(np.isinf(values) | (cells == self.floors), np.nan, values)

    @property
    def _is_logit(self) -> bool:
        return bool(self.table[0, 0] == self.LOGIT)


def finite_link(family: BlockFamily) -> type[Asinh | Logit]:
    """Return the kind of link that gives every cell of a continuous family a finite value."""
    return Logit if family.has_ends else Asinh


def probed(width: int) -> slice:
    """Return the evenly spaced columns from which a block's kind of link is chosen."""
    return slice(None, None, -(-width // _PROBED))


def sorted_columns(cells: Array) -> Array:
    """Return the columns (p, n) of cells (n, p), each sorted with NaN last."""
    columns = np.array(cells.T, float, order="C")
    columns.sort(axis=1)
    return columns


def _expit(values: Array) -> Array:
    return (1 / (1 + np.exp(-values.clip(-700)))).clip(_TINY, _NEARLY_ONE)


def _positive_deciles(ordered: Array) -> Array:
    """Return three quantiles (p, 3) of the positive cells; 0 where any cell is negative."""
    counts = (ordered > 0).sum(axis=1) * (ordered[:, 0] >= 0)
    zeros = (ordered == 0).sum(axis=1) if (ordered[:, 0] == 0).any() else 0
    return quantiles_of(ordered, counts, np.array([0.1, 0.5, 0.9]), zeros) * (counts > 0)[:, None]


def _is_skewed(deciles: Array, fold: float) -> Array:
    low, median, high = deciles.T
    return (high - median > fold * (median - low)) & (high > fold * median) & (median > low)
