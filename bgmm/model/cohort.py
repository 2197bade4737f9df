"""What a model remembers of the cohort that it was fitted to, and how a new one differs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.stored import Entries
from bgmm.model.reach import Reach, watched, watched_columns
from bgmm.model.rescaling import Margins
from bgmm.support.arrays import Array, Flags
from bgmm.support.standardising import moments
from bgmm.support.workers import Workers

FEWEST_ROWS = 10  # that make a cohort
_FEWEST_COLUMNS = 3  # fewer are often asked about on a grid, which is no cohort
_MAX_ROWS, _MAX_CELLS, _ENOUGH_ROWS = 4000, 2**23, 500
_OFFSET = 0.7  # deviations within clusters
_NARROW = 0.5  # of the fitted columns' deviations
_STANDARD, _NOT_STANDARD = 0.1, 0.3  # distances from means of 0 and deviations of 1

CURE = (
    "Prepare it as the fitted data were (the same logs, units and normalisation) or, if its "
    "make-up is similar, pass rescale=True (on the command line, --rescale)"
)


@dataclass(frozen=True, eq=False)
class Cohort:
    """The `Margins` and the `Reach` of each continuous block. They hold no row of data."""

    margins: dict[str, Margins]
    reaches: dict[str, Reach]

    @classmethod
    def of(
        cls,
        families: Mapping[str, ContinuousFamily],
        rows: Chunk,
        responsibilities: Array,
        workers: Workers,
    ) -> Cohort:
        """Measure some fitted rows, given their responsibilities (n, K) for the clusters."""
        margins, reaches, weights = {}, {}, rows.row_weights
        memberships = responsibilities * weights[:, None]
        is_member = (responsibilities.sum(axis=1) > 0.5) & (weights > 0)
        is_member |= not is_member.any()
        for name, family in families.items():
            cells = rows.cells(name) if name in (rows.kept or {}) else rows.blocks[name]
            margins[name] = Margins.of(family, cells, weights, workers)
            values = watched(margins[name].scale, cells)
            has_cells = ~np.isnan(values).all(axis=1)
            counted = is_member & has_cells if (is_member & has_cells).any() else is_member
            reaches[name] = Reach.of(values[counted], memberships[counted])
        return cls(margins, reaches)

    @classmethod
    def from_arrays(cls, entries: Entries, widths: Mapping[str, int]) -> Cohort:
        """Return a checked cohort from a model file."""
        return cls(
            {name: Margins.from_arrays(entries.under(name), p) for name, p in widths.items()},
            {name: Reach.from_arrays(entries.under(name), p) for name, p in widths.items()},
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return {
            f"{name}/{field}": values
            for name, margins in self.margins.items()
            for field, values in (margins.to_arrays() | self.reaches[name]._asdict()).items()
        }

    def is_far(self, chunk: Chunk, guesses: Array) -> Flags:
        """Mark the rows (n,) beyond every cluster in some block, given their likeliest (n,)."""
        far = np.zeros(chunk.n_rows, bool)
        for name in (name for name in self.reaches if name in chunk.blocks):
            far |= self.reaches[name].is_far(self._watched(chunk, name), guesses)
        return far

    def mismatch(self, rows: Chunk) -> str | None:
        """Say how some new rows are off as a whole, if they are."""
        for name in (name for name in self.reaches if name in rows.blocks):
            if fault := self._fault(name, rows):
                return f"{title(name)} is not on the scale of the fitted data: {fault}. {CURE}"
        return None

    def _fault(self, name: str, rows: Chunk) -> str | None:
        values, columns = self._watched(rows, name), watched_columns(rows.width(name))
        reach, margins = self.reaches[name], self.margins[name].take(columns)
        values = values[~np.isnan(values).all(axis=1)]
        if len(values) < FEWEST_ROWS or values.shape[1] < _FEWEST_COLUMNS:
            return None
        if _is_z_scored(rows.columns(name, columns), margins):
            return "its columns are z-scores, and the fitted ones were not"
        distances = reach.distances(values)
        if (is_near := distances.min(axis=1) <= 1).mean() < 0.5:
            return f"{1 - is_near.mean():.0%} of its rows are far from every cluster"
        residuals = reach.residuals(values[is_near], distances[is_near].argmin(axis=1))
        if (offset := reach.offset(residuals)) > _OFFSET:
            return f"its columns' baselines are off by about {offset:.1f} standard deviations"
        if reach.is_too_tight(residuals) and (ratio := _spread_ratio(values, margins)) < _NARROW:
            return f"its columns have about {ratio:.0%} of the spread that they had"
        return None

    def _watched(self, chunk: Chunk, name: str) -> Array:
        return watched(self.margins[name].scale, chunk.cells(name))


def some_positions(table: Table) -> Array:
    """Choose enough rows to describe a cohort, with a fixed seed."""
    size = min(_MAX_ROWS, max(_ENOUGH_ROWS, _MAX_CELLS // max(sum(table.widths.values()), 1)))
    if table.n_rows <= size:
        return np.arange(table.n_rows)
    return np.sort(np.random.default_rng(0).choice(table.n_rows, size, replace=False))


def _spread_ratio(values: Array, fitted: Margins) -> float:
    """Return the median ratio of some columns' deviations to the fitted ones."""
    _, deviations, counts = (
        part[0] for part in moments(np.where(np.isinf(values), np.nan, values))
    )
    used = (counts >= FEWEST_ROWS) & (fitted.deviations > 0)
    return float(np.median(deviations[used] / fitted.deviations[used])) if used.any() else 1.0


def _is_z_scored(cells: Array, fitted: Margins) -> bool:
    """Say whether new cells are z-scores, which may well lie inside a centred fit's reach."""
    means, deviations, counts = (part[0] for part in moments(cells))
    used = (counts >= FEWEST_ROWS) & (fitted.deviations > 0)
    if not used.any() or not _from_standard(means[used], deviations[used]) < _STANDARD:
        return False
    return _from_standard(fitted.means[used], fitted.deviations[used]) > _NOT_STANDARD


def _from_standard(means: Array, deviations: Array) -> float:
    return float(np.sqrt(np.mean((means / deviations) ** 2 + np.log(deviations) ** 2)))
