"""The categorical family: mutations, stage, sex."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bgmm.em.term import Layout, Term, View
from bgmm.families.independent import IndependentTerm
from bgmm.families.inflated import FLOOR, Atoms, Masses
from bgmm.families.parameters import CategoricalParameters, with_atoms
from bgmm.families.protocol import BlockFamily, BlockSummary, Columns
from bgmm.families.stored import Entries
from bgmm.families.structure import Structure
from bgmm.support.arrays import Array
from bgmm.support.phrases import first_few

MAX_LEVELS = 200  # in a block


class Categorical(BlockFamily):
    """Independent columns of levels: text, booleans or numbers. None and NaN are missing.

    Parameters
    ----------
    levels : sequence, optional
        The values that the block may hold. By default, those that it has when it is fitted.
    """

    kind = "categorical"
    has_coordinates = True

    def __init__(self, levels: Sequence[Any] | None = None) -> None:
        self.levels = np.array([] if levels is None else list(levels), dtype=object)
        self.bounds = (0.0, len(self.levels) - 1.0)

    def __repr__(self) -> str:
        return f"Categorical({self.levels.tolist()})"

    def read(self, table: Any) -> tuple[Categorical, Any]:
        """Replace each cell by its level's position; an unknown level's is -1."""
        table = table.compute() if callable(getattr(type(table), "compute", None)) else table
        cells = np.atleast_1d(np.asarray(table, dtype=object))
        # Column by column, since pandas would take one column's True for another's 1.
        columns = list(map(_factorized, cells.reshape(len(cells), -1).T))
        family = self if len(self.levels) else Categorical(_levels_among(columns))
        positions = {level_as_text(level): at for at, level in enumerate(family.levels)}
        numbers = np.empty(cells.shape)
        for column, (codes, found) in zip(numbers.reshape(len(cells), -1).T, columns, strict=True):
            places = [positions.get(level_as_text(value), -1) for value in found]
            column[:] = np.array([*places, np.nan])[codes]  # pandas codes a missing cell as -1
        if isinstance(table, pd.Series):
            return family, pd.Series(numbers, table.index, name=table.name)
        is_frame = isinstance(table, pd.DataFrame)
        return family, pd.DataFrame(numbers, table.index, table.columns) if is_frame else numbers

    def beside_continuous(self) -> Categorical:
        """Keep levels from making clusters: two columns that agree are two perfect ones."""
        family = Categorical(list(self.levels))
        family.only_sharpens = True
        return family

    def present(self, cells: Array) -> Array:
        """Return the levels of drawn codes."""
        return self.levels[cells.astype(int)]

    def explain(self, value: float, columns: Columns, others: Mapping[str, Columns]) -> str:
        """List the levels that are known."""
        levels = first_few(self.levels.tolist(), 10)
        return f"the cell is none of the levels {levels}; correct it or make it NaN"

    def in_words(self, structure: Structure) -> str:
        """Describe the columns."""
        return "independent and categorical"

    def unbounded(self, cells: Array) -> Array:
        """Return a centred indicator for each level of each column, and 0 for a missing cell."""
        indicators = self.features(cells, np.arange(cells.shape[1]))[0]
        return np.nan_to_num(indicators - np.nanmean(indicators, axis=0))

    def features(self, cells: Array, names: Array) -> tuple[Array, Array, Array]:
        """Return an indicator for each level that a column has, named "column = level"."""
        columns, codes = np.nonzero(self._counts(cells).T)
        indicators = np.where(np.isnan(cells[:, columns]), np.nan, cells[:, columns] == codes)
        pairs = zip(names[columns], self.levels[codes], strict=True)
        return indicators, np.array([f"{name} = {level}" for name, level in pairs], object), columns

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the term, whose prior pulls towards the frequencies over all rows."""
        shares = self.background(block).probabilities[0]
        term = _LevelsTerm(self.levels, shares, block.prior_strength, block.view, layout)
        term.always_selects = self.only_sharpens  # or the other columns would blur the clusters
        return [term]

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the term without a prior."""
        return [_LevelsTerm(self.levels, parameters.probabilities.mean(axis=0), 0.0, view, layout)]

    def background(self, block: BlockSummary) -> CategoricalParameters:
        """Return the frequencies over all rows."""
        counts = self._counts(block.cells)
        return CategoricalParameters(
            self.levels, (counts / np.maximum(counts.sum(axis=0), 1))[None]
        )

    def draw(self, parameters: Any, labels: Array, rng: np.random.Generator) -> Array:
        """Draw the codes of a row (n, p) from each of the given clusters (n,)."""
        likeliest = parameters.probabilities.argmax(axis=1)[labels].astype(float)
        codes, chances = parameters.point_masses()
        return with_atoms(likeliest, codes, chances, labels, rng)

    def settings(self) -> dict[str, Any]:
        """Return the levels. Dates and the like become the text by which they are matched."""
        plain = (level.item() if isinstance(level, np.generic) else level for level in self.levels)
        return {"levels": [v if isinstance(v, str | int | float) else str(v) for v in plain]}

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> CategoricalParameters:
        """Return checked parameters."""
        shape = n_clusters, len(self.levels), width
        return CategoricalParameters(self.levels, entries.probabilities("probabilities", *shape))

    def _counts(self, cells: Array) -> Array:
        """Count each level (L, p) in each column."""
        return np.array([(cells == code).sum(axis=0) for code in range(len(self.levels))])


class _LevelsTerm(IndependentTerm):
    """Columns whose every value is an atom. Each stores indicators for its own levels alone."""

    def __init__(
        self, levels: Array, shares: Array, strength: float, view: View, layout: Layout
    ) -> None:
        depth = max(1, (shares > 0).sum(axis=0).max())
        self._levels, self._codes = levels, np.argsort(shares == 0, axis=0, kind="stable")[:depth]
        used = np.take_along_axis(shares, self._codes, axis=0)
        self._is_used = used > 0
        atoms = Atoms(np.where(self._is_used, self._codes, np.nan), used, strength)
        super().__init__(atoms, view, layout)

    def to_data_units(self, estimate: Masses, so_far: Any) -> CategoricalParameters:
        masses = estimate.atoms.reshape(len(self._codes), -1, self._codes.shape[1]).swapaxes(0, 1)
        probabilities = np.zeros((len(masses), len(self._levels), masses.shape[2]))
        np.put_along_axis(probabilities, self._codes[None], masses * self._is_used, axis=1)
        return CategoricalParameters(self._levels, probabilities)

    def from_data_units(self, parameters: CategoricalParameters) -> Masses:
        atoms = np.take_along_axis(parameters.probabilities, self._codes[None], axis=1)
        rest = np.full((1, len(atoms), atoms.shape[2]), FLOOR)  # a level new to a column
        return Masses(np.maximum(atoms, FLOOR).swapaxes(0, 1)[:, None], rest)


def level_as_text(level: Any) -> str:
    """Spell a level so that 2, 2.0 and "2" are one, as they are once written to a file."""
    is_whole = isinstance(level, float | np.floating) and float(level).is_integer()
    return str(int(level) if is_whole else level)


def _factorized(column: Array) -> tuple[Array, Array]:
    try:
        return pd.factorize(column)
    except TypeError:
        raise TypeError(
            "a categorical block holds lists or other collections; give each cell one level"
        ) from None


def _levels_among(columns: list[tuple[Array, Array]]) -> list[Any]:
    levels = {level_as_text(value): value for _, found in columns for value in found}
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"a categorical block has {len(levels):,} different values, such as "
            f"{first_few(list(levels))}, and the limit is {MAX_LEVELS}. Drop any column of ids or "
            "measurements"
        )
    return [levels[text] for text in sorted(levels)]
