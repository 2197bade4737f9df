"""Setting a table up for a fit, and the rows on which K is searched."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bgmm.data.duplicates import Repeats, find_copies, find_repeats
from bgmm.data.profile import Profile
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.selection.options import Options
from bgmm.selection.problem import Problem
from bgmm.starts.views import small_groups
from bgmm.support.arrays import Array, take
from bgmm.support.workers import Workers

SAMPLE_ROWS = 20_000  # starts and the search see at most this many rows,
_SAMPLE_CELLS, _FEWEST_ROWS = 2**26, 1000  # and fewer of very wide ones
_PER_KNOWN_CLUSTER = 50  # labelled rows that a sample is sure to hold


@dataclass(frozen=True, eq=False)
class Sampled:
    """A table, and as many of its rows as fit in memory and in a quick search.

    Attributes
    ----------
    table : Table
        Without the columns that are set aside.
    kept : dict of ndarray
        The positions of the others.
    chunk : Chunk
        The rows at `positions`.
    positions : ndarray
    repeats : Repeats
        Among those rows.
    has_empty_rows : bool
    """

    table: Table
    kept: dict[str, Array]
    chunk: Chunk
    positions: Array
    repeats: Repeats
    has_empty_rows: bool

    @classmethod
    def of(cls, table: Table, kept: Mapping[str, Array], skip_empty: bool) -> Sampled:
        """Sample a table's rows, and keep some of its columns."""
        table = table.restricted(dict(kept), skip_empty)
        positions = _sample_positions(table)
        chunk = table.gather(positions)
        table = Table(chunk) if table.is_lazy and chunk.n_rows == table.n_rows else table
        return cls(table, dict(kept), chunk, positions, find_repeats(chunk), skip_empty)

    @property
    def is_partial(self) -> bool:
        """Whether the sample is only a part of the table."""
        return self.chunk.n_rows < self.table.n_rows

    def without_copies(self, names: list[str]) -> Sampled:
        """Set aside the columns of some blocks that repeat an earlier one."""
        if not names:
            return self
        rows = self.evidence()[1]
        kept = self.kept | {n: np.delete(self.kept[n], find_copies(rows, n)) for n in names}
        if all(len(kept[name]) == len(self.kept[name]) for name in names):
            return self
        table = self.table.restricted(kept, self.has_empty_rows)
        chunk = self.chunk._replace(kept=kept) if self.is_partial else table.whole
        return replace(self, table=table, kept=kept, chunk=chunk)

    def evidence(self) -> tuple[Array, Chunk]:
        """Return the positions and cells of the rows that count in choosing K: a copy does not."""
        if self.repeats.are_copies:
            rows = self.repeats.firsts
            return self.positions[rows], self.chunk.take(rows)._replace(weights=None)
        if self.chunk.row_weights.all():
            return self.positions, self.chunk
        rows = np.flatnonzero(self.chunk.row_weights)
        return self.positions[rows], self.chunk.take(rows)

    def problem(
        self,
        families: Mapping[str, BlockFamily],
        profile: Profile,
        options: Options,
        workers: Workers,
    ) -> Problem:
        """Return the problem on all rows, with families scaled to the sample's distinct ones."""
        rows, n = self.repeats.to_survey(), float(self.repeats.copies.sum())
        is_every_row = np.array_equal(rows, np.arange(self.chunk.n_rows))
        surveyed = self.chunk if is_every_row else self.chunk.take(rows)
        modelled = {name: family for name, family in families.items() if len(self.kept[name])}
        blocks = {
            name: BlockSummary(
                name,
                position,
                take(profile.columns[name], self.kept[name]),
                surveyed,
                n,
                options.prior_strength,
                small_groups,
            )
            for position, name in enumerate(modelled)
        }
        return Problem(self.table, modelled, blocks, profile.n, options, workers)


def _sample_positions(table: Table) -> Array:
    """Choose rows by position with a fixed seed, so that storage and chunking cannot matter."""
    size = min(SAMPLE_ROWS, max(_FEWEST_ROWS, _SAMPLE_CELLS // sum(table.widths.values())))
    if table.n_rows <= size:
        return np.arange(table.n_rows)
    positions = [np.random.default_rng(0).choice(table.n_rows, size, replace=False, shuffle=False)]
    if (known := table.known) is not None:
        positions += [
            np.flatnonzero(known == k)[:_PER_KNOWN_CLUSTER] for k in range(known.max() + 1)
        ]
    return np.unique(np.concatenate(positions))
