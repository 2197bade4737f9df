"""A table that is ready to be fitted: surveyed, scaled, and packed on demand."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bgmm.arrays import Array, take
from bgmm.data.profile import Columns, Profile
from bgmm.data.repeats import Repeats, find_repeats
from bgmm.data.table import Table
from bgmm.engine.fits import Fits
from bgmm.engine.packing import Chunk
from bgmm.engine.rows import Rows
from bgmm.families.base import Family
from bgmm.model import recipes
from bgmm.model.assembly import Assembly
from bgmm.model.recipes import Recipe
from bgmm.model.structure import Structure, as_fits
from bgmm.options import Options
from bgmm.search import support
from bgmm.search.candidate import Candidate
from bgmm.search.views import small_groups
from bgmm.workers import Workers

SAMPLE_ROWS = 20_000  # starts and the search see at most this many rows,
_SAMPLE_CELLS, _FEWEST_ROWS = 2**26, 1000  # and fewer of very wide ones
SELECT_ABOVE = 20  # columns; with fewer, selecting among them costs accuracy
_PER_KNOWN_CLUSTER = 50  # labelled rows that a sample is sure to hold


@dataclass(eq=False)
class Problem:
    """Rows, how each block is modelled, and the options.

    Attributes
    ----------
    table : Table
    recipes : dict of Recipe
    n : float
        The total weight of the rows.
    options : Options
    workers : Workers
    sample : Problem or None
        The same problem on a random subsample, if the table is large.
    repeats : Repeats or None
        The distinct rows, if the table is small enough to have been surveyed whole.
    on_run : callable
        Called with K after each batch of runs, for a progress bar.
    records : dict of list of Candidate
        The sound runs so far, by K.
    proven : int
        A K whose clusters are known not to be chance, or 0.
    """

    table: Table
    recipes: dict[str, Recipe]
    n: float
    options: Options
    workers: Workers
    sample: "Problem | None" = None
    repeats: Repeats | None = None
    on_run: Callable[[int], object] = lambda n_clusters: None
    records: dict[int, list[Candidate]] = field(default_factory=dict, init=False)
    proven: int = field(default=0, init=False)
    _assemblies: dict[str, Assembly] = field(default_factory=dict, init=False)
    _rows: dict[str, Rows] = field(default_factory=dict, init=False)

    @property
    def widths(self) -> dict[str, int]:
        """The number of modelled columns of each block."""
        return {name: len(recipe.missing) for name, recipe in self.recipes.items()}

    @property
    def has_many_columns(self) -> bool:
        """Whether there are so many columns that the search selects among them unasked."""
        return sum(self.widths.values()) > SELECT_ABOVE

    @property
    def selects_columns(self) -> bool:
        """Whether fits with several clusters select columns."""
        wanted = self.options.select_columns
        return self.has_many_columns if wanted == "auto" else bool(wanted)

    @property
    def n_known(self) -> int:
        """The number of clusters that known labels name."""
        pins = self.table.pins
        return 0 if pins is None else int(pins.max()) + 1

    @property
    def n_matrices(self) -> int:
        """How many covariance matrices the search may estimate unasked."""
        return 0 if self.obstacle else self._room_for_matrices

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Why the search tries no correlated covariance, although there are rows enough."""
        if self.sample is not None or not self._room_for_matrices:
            return self.sample.obstacle if self.sample else None
        return support.obstacle(self.recipes["gaussian"], self.table.whole.cells("gaussian"))

    @property
    def has_shifts(self) -> bool:
        """Whether the search tries shifted rows, as the correlation that any table can afford."""
        # Without selection, clusters that differ in level would have to pay for every column.
        wanted = self.options.covariance == "auto" and self.selects_columns
        if not wanted or self.widths.get("gaussian", 0) < 2 or self.n_matrices:
            return False
        return support.has_shifts(self.recipes["gaussian"], self.n)

    @property
    def _room_for_matrices(self) -> int:
        width = self.widths.get("gaussian", 0)
        wanted = self.options.covariance == "auto" and 1 < width <= support.MAX_CORRELATED
        return int(self.n / support.rows_per_matrix(width)) if wanted else 0

    def assembly(self, shape: str) -> Assembly:
        """Return the model for structures of one shape."""
        if shape not in self._assemblies:
            noise, hard = self.options.noise is not False, self.options.hard
            self._assemblies[shape] = Assembly(self.recipes, shape, noise, hard)
        return self._assemblies[shape]

    def rows(self, shape: str) -> Rows:
        """Return the rows, packed for structures of one shape."""
        if shape not in self._rows:
            if self.sample is not None:  # a large table is packed for one shape at a time
                self.release()
            self._rows[shape] = self.table.rows(self.assembly(shape).product, self.n, self.workers)
        return self._rows[shape]

    def release(self) -> None:
        """Free the packed rows."""
        self._rows.clear()

    def fits(
        self, structures: Sequence[Structure], n_clusters: int, sample: Array | int = 0
    ) -> Fits:
        """Return a batch of fits, each with its collapse rule."""
        has_rival = [n_clusters > 1 or structure.noise for structure in structures]
        sizes = np.where(has_rival, self.options.min_cluster_size, 0.0)
        if self.options.covariance == "auto":
            sizes[[s.covariance == "full" for s in structures]] += self.widths.get("gaussian", 0)
        return as_fits(structures, sizes - 1e-9, sample)  # 3 rows may sum to a hair under 3

    def labels(self, candidate: Candidate) -> Array:
        """Return each row's likeliest cluster (n,) under a candidate; K is the noise."""
        return self.rows(candidate.structure.shape).classify(*self._alone(candidate))[0]

    def responsibilities(self, candidate: Candidate) -> Array:
        """Return each row's responsibilities (n, clusters) under a candidate, the noise last."""
        return self.rows(candidate.structure.shape).responsibilities(*self._alone(candidate))[0]

    def _alone(self, candidate: Candidate) -> tuple[Array, Fits]:
        return candidate.source[None], self.fits([candidate.structure], candidate.n_clusters)


def pose(
    table: Table,
    profile: Profile,
    kept: Mapping[str, Array],
    families: Mapping[str, Family],
    options: Options,
    workers: Workers,
) -> Problem:
    """Survey the kept columns of a profiled table, and scale the families to them."""
    table = table.restricted(dict(kept), skip_empty=profile.n_empty > 0)
    sample = table.gather(_sample_positions(table))
    repeats = find_repeats(sample)
    rows, n = repeats.to_survey(), float(repeats.copies.sum())
    surveyed = sample if np.array_equal(rows, np.arange(sample.n_rows)) else sample.take(rows)
    own = {
        name: _recipe(name, take(profile.columns[name], positions), families, surveyed, n, options)
        for name, positions in kept.items()
        if len(positions)
    }
    if sample.n_rows == table.n_rows:
        table = Table(sample) if table.is_lazy else table
        return Problem(table, own, profile.n, options, workers, repeats=repeats)
    small = Problem(Table(sample), own, n, options, workers, repeats=repeats)
    return Problem(table, own, profile.n, options, workers, sample=small)


def _sample_positions(table: Table) -> Array:
    """Choose rows by position with a fixed seed, so that storage and chunking cannot matter."""
    size = min(SAMPLE_ROWS, max(_FEWEST_ROWS, _SAMPLE_CELLS // sum(table.widths.values())))
    if table.n_rows <= size:
        return np.arange(table.n_rows)
    positions = [np.random.default_rng(0).choice(table.n_rows, size, replace=False, shuffle=False)]
    if (pins := table.pins) is not None:
        positions += [np.flatnonzero(pins == k)[:_PER_KNOWN_CLUSTER] for k in range(pins.max() + 1)]
    return np.unique(np.concatenate(positions))


def _recipe(
    name: str,
    columns: Columns,
    families: Mapping[str, Family],
    sample: Chunk,
    n: float,
    options: Options,
) -> Recipe:
    if name in families:
        return recipes.for_custom(name, families[name], columns, sample)
    if name == "gaussian":
        return recipes.for_gaussian(columns, sample, n, options.prior_strength, small_groups)
    return recipes.for_beta(columns, sample, n, options.prior_strength)
