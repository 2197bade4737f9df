"""What a model remembers of the cohort that it was fitted to, and how new rows differ from it.

A responsibility compares the clusters with each other, and is near 1 however far away a row is. The
model's density would show that, but not on a common scale once cells are missing. So distances are
measured here in a plain way that serves every model: column by column, on the block's link.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.gaussian import Gaussian
from bgmm.families.stored import Entries
from bgmm.kernels.columns import add_huber_losses
from bgmm.support.arrays import Array, Flags
from bgmm.support.pca import leading_axes, moments
from bgmm.support.workers import Workers
from bgmm.transforms.links import Exact, noise_block
from bgmm.transforms.rescaling import Margins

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

_MAX_COLUMNS = 1000  # evenly spaced; more would not change a mean over columns
_MAX_AXES, _COLUMNS_PER_AXIS = 10, 4
_HUBER = 5.0  # deviations, beyond which a cell counts in proportion and not by its square
_TAIL = 7.0  # a chi-square exceeds `_allowance` with a chance under exp(-7)
_QUANTILE, _MARGIN, _WIDEST = 0.98, 1.5, 3.0
_FEWEST_CELLS = 6
_UNKNOWN = 1e150  # a spread at which no cell counts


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
            values = watched(margins[name].link, cells)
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
            values, allowed = self._watched(chunk, name), _noisiness(chunk, name).clip(1)
            far |= self.reaches[name].is_far(values, guesses, allowed)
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
        has_cells = ~np.isnan(values).all(axis=1)
        values, noisiness = values[has_cells], _noisiness(rows, name)[has_cells, None]
        if len(values) < FEWEST_ROWS or values.shape[1] < _FEWEST_COLUMNS:
            return None
        if _is_z_scored(rows.columns(name, columns), margins):
            return "its columns are z-scores, and the fitted ones were not"
        distances = reach.distances(values) / noisiness.clip(1)
        if (is_near := distances.min(axis=1) <= 1).mean() < 0.5:
            return f"{1 - is_near.mean():.0%} of its rows are far from every cluster"
        residuals = reach.residuals(values[is_near], distances[is_near].argmin(axis=1))
        if (offset := reach.offset(residuals)) > _OFFSET:
            return f"its columns' baselines are off by about {offset:.1f} standard deviations"
        is_tight = reach.is_too_tight(residuals / np.sqrt(noisiness[is_near]))
        if is_tight and (ratio := _spread_ratio(values, margins)) < _NARROW:
            return f"its columns have about {ratio:.0%} of the spread that they had"
        return None

    def _watched(self, chunk: Chunk, name: str) -> Array:
        return watched(self.margins[name].link, chunk.cells(name))


def _noisiness(chunk: Chunk, name: str) -> Array:
    """Return how many times the usual variance each row (n,) should have, as a shallow one does."""
    return chunk.blocks.get(noise_block(name), np.ones((chunk.n_rows, 1)))[:, 0]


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


class Reach(NamedTuple):
    """The fitted rows of one block, in m of its columns.

    Attributes
    ----------
    ends : ndarray of shape (2, m)
        What a cell at either end of its scale counts as: the most extreme other one.
    centres, spreads : ndarray of shape (K, m)
        Means and deviations. None is below the pooled one, or a small cluster would be too tight.
    axes : ndarray of shape (m, q)
        The main directions in which rows vary inside their clusters.
    limit : ndarray of shape ()
        The distance beyond which a row is far.
    tightest : ndarray of shape ()
        The mean squared residual of the rows that lay closest to their clusters.
    chance : ndarray of shape ()
        The squared `offset` that the centres' own errors would give.
    """

    ends: Array
    centres: Array
    spreads: Array
    axes: Array
    limit: Array
    tightest: Array
    chance: Array

    @classmethod
    def of(cls, values: Array, memberships: Array) -> Reach:
        """Measure `watched` values (n, m), given the weights (n, K) that rows give to clusters."""
        finite = np.where(np.isinf(values), np.nan, values)
        ends = np.nan_to_num([np.fmin.reduce(finite, axis=0), np.fmax.reduce(finite, axis=0)])
        ends += np.outer([-1, 1], ends[0] == ends[1])  # a column of 0s and 1s alone
        values = np.clip(values, *ends)
        centres, deviations = _clusters(values, memberships)
        codes = memberships.argmax(axis=1)
        residuals = (values - centres[codes]) / deviations[codes]
        tightest = np.quantile(_mean_squares(residuals), 1 - _QUANTILE)
        axes = _main_axes(np.nan_to_num(residuals))
        distances = _held_out_distances(values, memberships)
        usual = _MARGIN * max(1.0, np.quantile(distances, _QUANTILE))
        limit = np.clip(1.1 * distances.max(), usual, _WIDEST * usual)
        chance = len(centres) / len(values)
        return cls(ends, centres, deviations, axes, *map(np.asarray, (limit, tightest, chance)))

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Reach:
        """Return a checked reach from a model file."""
        shape = entries.length("centres"), len(range(width)[watched_columns(width)])
        return cls(
            entries.finite("ends", 2, shape[1]),
            entries.finite("centres", *shape),
            entries.positive("spreads", *shape),
            entries.finite("axes", shape[1], entries.length("axes", 1)),
            entries.positive("limit"),
            entries.finite("tightest"),
            entries.positive("chance"),
        )

    def distances(self, values: Array) -> Array:
        """Return each row's distance (n, K) from each cluster, on which 1 is the limit."""
        return _distances(self._finite(values), self.centres, self.spreads) / self.limit

    def is_far(self, values: Array, guesses: Array, allowed: Array) -> Flags:
        """Mark the rows (n,) beyond their `allowed` distances. Most are cleared by their guess."""
        residuals = values - self.centres.take(guesses, axis=0, mode="clip")
        residuals /= self.spreads.take(guesses, axis=0, mode="clip")
        squares = np.einsum("nm,nm->n", residuals, residuals)  # no less than `_distances` counts
        far = ~(squares <= self.limit * _allowance(np.array(values.shape[1])))
        if (suspects := np.flatnonzero(far)).size:
            far[suspects] = self.distances(values[suspects]).min(axis=1) > allowed[suspects]
        return far

    def residuals(self, values: Array, codes: Array) -> Array:
        """Return rows (n, m) in deviations from the given clusters (n,)."""
        return (self._finite(values) - self.centres[codes]) / self.spreads[codes]

    def is_too_tight(self, residuals: Array) -> bool:
        """Say whether most rows lie closer to their clusters than almost any fitted row did."""
        return bool(np.median(_mean_squares(residuals)) < self.tightest / _MARGIN)

    def offset(self, residuals: Array) -> float:
        """Return how many deviations a typical column is off, over some rows' residuals (n, m).

        Another make-up is no offset: neither other shares of the clusters, nor a move along `axes`.
        """
        seen = ~np.isnan(residuals)
        residuals = np.where(seen, residuals.clip(-_HUBER, _HUBER), 0.0)
        # The product of two halves' means leaves out the noise that a square would count.
        counts = np.array([seen[half::2].sum(axis=0) for half in (0, 1)])
        if not (used := counts.all(axis=0)).any():
            return 0.0
        sums = np.array([residuals[half::2].sum(axis=0) for half in (0, 1)])
        means = sums[:, used] / counts[:, used]
        axes = np.linalg.qr(self.axes[used, : used.sum() // _COLUMNS_PER_AXIS])[0]
        means -= means @ axes @ axes.T
        error = 3 * np.sqrt(np.mean(1 / counts[:, used].prod(axis=0)) / used.sum())
        return float(np.sqrt(max(np.mean(means[0] * means[1]) - self.chance - error, 0.0)))

    def _finite(self, values: Array) -> Array:
        is_end = np.isinf(values)
        return np.where(is_end, np.clip(values, *self.ends), values) if is_end.any() else values


def watched_columns(width: int) -> slice:
    """Return the columns of a block on which distances are measured."""
    return slice(None, None, -(-width // _MAX_COLUMNS))


def watched(link: Exact, cells: Array) -> Array:
    """Return those columns (n, m) of a block's cells, on its scale."""
    columns = watched_columns(cells.shape[1])
    return link.take(columns).values(np.asarray(cells[:, columns], float))


def _clusters(values: Array, memberships: Array) -> tuple[Array, Array]:
    """Return each cluster's means and deviations (K, m)."""
    moments = Gaussian().moments(values, memberships)
    means, variances = moments.means_and_variances()
    total = np.maximum(moments.counts.sum(axis=0), 1e-300)
    pooled = moments.squares.sum(axis=0) / total
    centre = (moments.counts * means).sum(axis=0) / total
    overall = pooled + (moments.counts * (means - centre) ** 2).sum(axis=0) / total
    n_seen = (~np.isnan(values)).sum(axis=0)
    # One row's worth of the overall variance keeps a column from being tight by chance.
    pooled = (n_seen * pooled + overall) / (np.maximum(n_seen - len(means), 0) + 1)
    # A column seen in a few rows alone shows no spread to judge by.
    is_known = (overall > 1e-24 * centre**2) & (n_seen >= min(len(values), _FEWEST_CELLS))
    return means, np.where(is_known, np.sqrt(np.maximum(variances, pooled)), _UNKNOWN)


def _held_out_distances(values: Array, memberships: Array) -> Array:
    """Measure each half of the rows by the other's clusters, as new rows will be measured."""
    codes, distances = memberships.argmax(axis=1), np.zeros(len(values))
    order = np.argsort(codes, kind="stable")  # so that each half has half of every cluster
    halves = [order[::2], order[1::2]] if len(order) > 1 else []
    for held, rest in itertools.permutations(halves):
        from_each = _distances(values[held], *_clusters(values[rest], memberships[rest]))
        distances[held] = from_each[np.arange(len(held)), codes[held]]
    return distances


def _distances(values: Array, centres: Array, spreads: Array) -> Array:
    """Return the rows' squared residuals (n, K), over what so many cells may reach by chance."""
    columns, centres, spreads = map(np.ascontiguousarray, (values.T, centres, spreads))
    sums = np.zeros((len(centres), len(values)))
    add_huber_losses(columns, centres, spreads, _HUBER, sums)
    return (sums / _allowance(_count_seen(values))).T


def _mean_squares(residuals: Array) -> Array:
    return np.fmax(residuals**2, 0.0).sum(axis=1) / _count_seen(residuals)


def _count_seen(values: Array) -> Array:
    """Return the number of cells (n,) that each row has, or 1 if it has none."""
    missing = np.isnan(values)
    n_missing = missing.sum(axis=1) if missing.any() else np.zeros(len(values))
    return np.maximum(values.shape[1] - n_missing, 1)


def _allowance(counts: Array) -> Array:
    """Return Laurent and Massart's bound on a chi-square with so many degrees of freedom."""
    return counts + 2 * np.sqrt(_TAIL * counts) + 2 * _TAIL


def _main_axes(residuals: Array) -> Array:
    """Return the leading principal axes (m, q) of some residuals (n, m)."""
    count = min(_MAX_AXES, residuals.shape[1] // _COLUMNS_PER_AXIS)
    columns = residuals.clip(-_HUBER, _HUBER).T
    return leading_axes(columns, count, rough=True)[1] if count else np.empty((len(columns), 0))
