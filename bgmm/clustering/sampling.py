"""Setting a table up for a fit, and the rows on which K is searched."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bgmm.data.duplicates import Repeats, find_repeats
from bgmm.data.profile import Profile
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.search.options import Options
from bgmm.search.problem import Problem
from bgmm.search.views import small_groups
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
    leverage : float
        The share of each row that went into the effects of covariates, if that is much.
    """

    table: Table
    kept: dict[str, Array]
    chunk: Chunk
    positions: Array
    repeats: Repeats
    leverage: float = 0.0

    @classmethod
    def of(
        cls, table: Table, kept: Mapping[str, Array], skip_empty: bool, seed: int = 0
    ) -> Sampled:
        """Sample a table's rows, and keep some of its columns."""
        table = table.restricted(dict(kept), skip_empty)
        positions = _sample_positions(table, seed)
        chunk = table.gather(positions)
        table = Table(chunk) if table.is_lazy and chunk.n_rows == table.n_rows else table
        return cls(table, dict(kept), chunk, positions, find_repeats(chunk))

    @property
    def is_partial(self) -> bool:
        """Whether the sample is only a part of the table."""
        return self.chunk.n_rows < self.table.n_rows

    @property
    def is_redundant(self) -> bool:
        """Whether the rows say less about K than so many independent ones would."""
        return self.repeats.are_copies or self.leverage > 0

    def evidence(self) -> tuple[Array, Chunk]:
        """Return the positions and cells of the rows that count in choosing K.

        A copy does not. Two rows less their mean are mirror images, and count as one.
        """
        positions, chunk = self.positions, self.chunk
        if self.repeats.are_copies:
            rows = self.repeats.firsts
            positions, chunk = positions[rows], chunk.take(rows)._replace(weights=None)
        elif not chunk.row_weights.all():
            rows = np.flatnonzero(chunk.row_weights)
            positions, chunk = positions[rows], chunk.take(rows)
        if self.leverage:
            chunk = chunk._replace(weights=chunk.row_weights * (1 - self.leverage))
        return positions, chunk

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
        seeds = np.array([options.seed], np.uint64)
        return Problem(self.table, modelled, blocks, profile.n, options, seeds, workers)


def _sample_positions(table: Table, seed: int) -> Array:
    """Choose rows by position, so that storage and chunking cannot matter."""
    size = min(SAMPLE_ROWS, max(_FEWEST_ROWS, _SAMPLE_CELLS // sum(table.widths.values())))
    if table.n_rows <= size:
        return np.arange(table.n_rows)
    positions = [
        np.random.default_rng(seed).choice(table.n_rows, size, replace=False, shuffle=False)
    ]
    if (known := table.known) is not None:
        positions += [
            np.flatnonzero(known == k)[:_PER_KNOWN_CLUSTER] for k in range(known.max() + 1)
        ]
    return np.unique(np.concatenate(positions))
