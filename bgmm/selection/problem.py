"""Rows that are ready to be fitted, with each block's family and the options."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.rows import Rows
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.families.structure import AUTO, Structure
from bgmm.model.joint import Joint
from bgmm.selection.options import Options
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers

SELECT_ABOVE = 20  # columns; with fewer, selecting among them costs accuracy


def _do_nothing(n_clusters: int) -> None:
    return


@dataclass(eq=False)
class Problem:
    """One model, to be fitted to each of `n_sets` data sets of one shape.

    Attributes
    ----------
    table : Table
    families, blocks : dict
        Each modelled block's family, and its summary statistics.
    n : float
        The total weight of a data set's rows.
    options : Options
    workers : Workers
    n_sets : int
        Simulation replicates, resamples, or the ranks of the factor model.
    on_run : callable
        Called with K after each batch of runs, for a progress bar.
    """

    table: Table
    families: dict[str, BlockFamily]
    blocks: dict[str, BlockSummary]
    n: float
    options: Options
    workers: Workers = SERIAL
    n_sets: int = 1
    on_run: Callable[[int], object] = _do_nothing

    @functools.cached_property
    def joint(self) -> Joint:
        """The blocks' terms, with room for noise unless the options rule it out."""
        families, blocks, options = self.families, self.blocks, self.options
        builders = {
            name: functools.partial(family.terms, blocks[name]) for name, family in families.items()
        }
        hard = options.hard | {name for name in families if families[name].kind in options.hard}
        return Joint(builders, None if options.noise is False else self.background(), hard)

    @functools.cached_property
    def rows(self) -> Rows:
        """The rows, packed for those terms."""
        return self.table.rows(self.joint.product, self.n, self.workers)

    def release(self) -> None:
        """Free the packed rows."""
        vars(self).pop("rows", None)

    def background(self) -> dict[str, Any]:
        """Return each block's parameters in the noise component."""
        return {
            name: family.background(self.blocks[name]) for name, family in self.families.items()
        }

    @property
    def n_known(self) -> int:
        """The number of clusters that known labels name."""
        known = self.table.known
        return 0 if known is None else int(known.max()) + 1

    def on(self, chunk: Chunk) -> Problem:
        """Return the same problem on other rows."""
        return replace(self, table=Table(chunk), n=float(chunk.row_weights.sum()))

    def with_options(self, **changes: Any) -> Problem:
        """Return the same problem under other options."""
        return replace(self, options=replace(self.options, **changes))

    def choices(self, n_clusters: int) -> dict[str, list[Any]]:
        """Return the values that each field of a structure may take, the starting one first."""
        options, several = self.options, n_clusters > 1
        is_wide = sum(self.blocks[name].width for name in self.families) > SELECT_ABOVE
        guesses = {
            "select_columns": [is_wide and several],
            "noise": [True, False],
            "equal_weights": [False],
        }
        given = {name: getattr(options, name) for name in guesses}
        allowed: dict[str, list[Any]] = {
            name: guesses[name] if value == AUTO else [value] for name, value in given.items()
        }
        # Blocks that leave the choice open come last, so that their values override the others'.
        for family in sorted(self.families.values(), key=lambda family: family.is_free):
            for name, values in family.choices(options.beta_precision).items():
                allowed[name] = values if several else values[:1]
        return {name: allowed.get(name, [None]) for name in Structure._fields}

    def fits(self, structures: Sequence[Structure], n_clusters: int, sets: Array) -> Fits:
        """Return a fit for each of some data sets (B,), with one structure for all or one each."""
        distinct = {structure: at for at, structure in enumerate(dict.fromkeys(structures))}
        which = np.zeros(len(sets), int) + [distinct[structure] for structure in structures]
        n_blocks = 1 + max(block.position for block in self.blocks.values())
        tied = np.zeros((len(distinct), n_blocks), bool)
        for name, family in self.families.items():
            tied[:, self.blocks[name].position] = list(map(family.is_tied, distinct))
        flags = [
            (bool(s.select_columns), s.has_two_levels, s.noise, s.equal_weights) for s in distinct
        ]
        select, two_levels, noise, equal = np.array(flags)[which].T.copy()
        # 3 rows may sum to a hair under 3, and one cluster without noise has no rival.
        least = self.options.min_cluster_size * (noise | (n_clusters > 1)) - 1e-9
        return Fits(
            np.asarray(sets, np.int64), least, tied[which], select, two_levels, noise, equal
        )


def structures_of(choices: Mapping[str, list[Any]]) -> list[Structure]:
    """Return every structure that the choices allow."""
    return list(itertools.starmap(Structure, itertools.product(*choices.values())))
