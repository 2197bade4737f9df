"""Rows that are ready to be fitted, with each block's family and the options."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.product import Product
from bgmm.em.rows import Rows
from bgmm.em.stopping import StoppingRules
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.families.structure import AUTO, Structure
from bgmm.search.criteria import BY_NAME, Criterion
from bgmm.search.options import Options
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.base import Transform, transformed

SELECT_ABOVE = 20  # columns; with fewer, selecting among them costs accuracy
_TYPICAL_RANK = 5  # what a block of scores counts as in a margin, whichever ranks share a batch


def _do_nothing(n_clusters: int) -> None:
    return


@dataclass(eq=False)
class Problem:
    """One model, to be fitted to each of S data sets of one shape.

    The data sets are the layers of any block (S, n, p), and the rows of any weights (S, n). They
    may be simulation replicates, resamples, or the ranks of the factor model.

    Attributes
    ----------
    table : Table
    families, blocks : dict
        Each modelled block's family, and its summary statistics.
    n : float
        The total weight of a data set's rows.
    options : Options
    seeds : ndarray of shape (S,)
    workers : Workers
    transforms : tuple of Transform
        They make the modelled blocks that the table lacks.
    structure : Structure, optional
        The only one to fit, in place of those that the options allow.
    tries : int, optional
        Of each k-means start. By default there are more on few rows.
    needs_gaps : bool
        Whether a fit counts only if a gap separates every pair of its clusters.
    parts : tuple of Problem
        Each data set alone, if each has priors of its own.
    on_run : callable
        Called with K after each batch of runs, for a progress bar.
    """

    table: Table
    families: dict[str, BlockFamily]
    blocks: dict[str, BlockSummary]
    n: float
    options: Options
    seeds: Array
    workers: Workers = SERIAL
    transforms: tuple[Transform, ...] = ()
    structure: Structure | None = None
    tries: int | None = None
    needs_gaps: bool = False
    parts: tuple[Problem, ...] = ()
    on_run: Callable[[int], object] = _do_nothing

    @property
    def sets(self) -> Array:
        """The numbers (S,) of all data sets."""
        return np.arange(len(self.seeds))

    @property
    def n_known(self) -> int:
        """The number of clusters that known labels name."""
        known = self.table.known
        return 0 if known is None else int(known.max()) + 1

    @property
    def deciding(self) -> dict[str, BlockFamily]:
        """The families of the blocks that have a say in K."""
        return {name: own for name, own in self.families.items() if not own.only_sharpens}

    @property
    def criterion(self) -> Criterion:
        """The criterion in use."""
        return BY_NAME[self.options.criterion]

    @functools.cached_property
    def rules(self) -> StoppingRules:
        """The user's rules, less those that rest on ascent if a family has none."""
        if all(family.ascends for family in self.families.values()):
            return self.options.rules
        return replace(self.options.rules, project=False, accelerate=False)

    @functools.cached_property
    def width(self) -> int:
        """The number of modelled columns."""
        families = self.deciding.items()
        return sum(_TYPICAL_RANK if f.is_principal else self.blocks[n].width for n, f in families)

    @functools.cached_property
    def margin(self) -> float:
        """How far behind on the criterion a roughly converged run may be and yet win."""
        return 0.5 * math.sqrt(self.width) * math.log(self.n)

    @functools.cached_property
    def product(self) -> Product:
        """The blocks' terms, with room for noise unless the options rule it out."""
        if self.parts:
            return self.parts[0].product.stacked([part.product for part in self.parts[1:]])
        families, blocks, options = self.families, self.blocks, self.options
        builders = {name: functools.partial(f.terms, blocks[name]) for name, f in families.items()}
        hard = options.hard | {name for name in families if families[name].kind in options.hard}
        background = self.background() if any(self.choices(1)["noise"]) else None
        return Product(builders, background, hard, functools.partial(transformed, self.transforms))

    @functools.cached_property
    def rows(self) -> Rows:
        """The rows, packed for those terms."""
        return self.table.rows(self.product, self.n, self.workers)

    def release(self) -> None:
        """Free the packed rows."""
        vars(self).pop("rows", None)

    def background(self) -> dict[str, Any]:
        """Return each block's parameters in the noise component."""
        return {name: f.background(self.blocks[name]) for name, f in self.families.items()}

    @staticmethod
    def stack(parts: Sequence[Problem]) -> Problem:
        """Join problems of one shape that have no missing cell, point mass or selected column."""
        blocks = {
            n: np.array([part.table.whole.blocks[n] for part in parts]) for n in parts[0].families
        }
        seeds = np.concatenate([part.seeds for part in parts])
        return replace(parts[0], table=Table(Chunk(blocks)), seeds=seeds, parts=tuple(parts))

    def on(self, chunk: Chunk) -> Problem:
        """Return the same problem on other rows, or on a stack of data sets of one total weight."""
        chunk, weights = transformed(self.transforms, chunk), np.atleast_2d(chunk.row_weights)
        n_sets = max(len(weights), *(len(b) if b.ndim == 3 else 1 for b in chunk.blocks.values()))
        seeds, n = np.resize(self.seeds, n_sets), float(weights[0].sum())
        return replace(self, table=Table(chunk), n=n, seeds=seeds)

    def on_columns(self, columns: Mapping[str, Array]) -> Problem:
        """Return the problem on some of each block's modelled columns."""
        blocks = {
            name: own.take(columns[name]) if name in columns else own
            for name, own in self.blocks.items()
        }
        return replace(self, table=Table(self.table.whole.with_columns(columns)), blocks=blocks)

    def with_families(self, families: dict[str, BlockFamily]) -> Problem:
        """Return the problem on some of its blocks, or on new ones that need no survey."""
        blocks = dict(self.blocks)
        for name in (name for name in families if name not in blocks):
            blocks[name] = BlockSummary.standard(name, len(blocks), np.zeros((1, 0)))
        return replace(self, families=families, blocks=blocks, parts=())

    def under(self, *transforms: Transform) -> Problem:
        """Return the problem on the blocks that some transforms leave."""
        families = self.families
        for transform in transforms:
            families = transform.families_after(families)
        return replace(self.with_families(families), transforms=(*self.transforms, *transforms))

    def with_options(self, **changes: Any) -> Problem:
        """Return the same problem under other options."""
        return replace(self, options=replace(self.options, **changes))

    def judged_by(self, criterion: str) -> Problem:
        """Give the problem its model's own criterion, unless the user has named one."""
        return self.with_options(criterion=criterion) if self.options.criterion == AUTO else self

    def choices(self, n_clusters: int) -> dict[str, list[Any]]:
        """Return the values that each field of a structure may take, the starting one first."""
        options, several = self.options, n_clusters > 1
        if (only := self.structure) is not None:
            only = only._replace(select_columns=several and only.select_columns)
            return {name: [value] for name, value in only._asdict().items()}
        guesses = {
            "select_columns": [self.width > SELECT_ABOVE and several],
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

    def structures(self, n_clusters: int) -> list[Structure]:
        """Return every structure that the choices allow, the starting one first."""
        choices = self.choices(n_clusters).values()
        return list(itertools.starmap(Structure, itertools.product(*choices)))

    def fits(self, structures: Sequence[Structure] | Array, n_clusters: int, sets: Array) -> Fits:
        """Return a fit for each of some data sets (B,), with one structure for all or one each."""
        known = {own: self._flags(own) for own in dict.fromkeys(structures)}
        flags = np.empty((4 + len(self.blocks), len(sets)), bool)
        flags.T[:] = [known[own] for own in (structures if len(known) > 1 else known)] or False
        (select, two_levels, noise, equal), tied = flags[:4], flags[4:].T.copy()
        # 3 rows may sum to a hair under 3, and one cluster without noise has no rival.
        least = self.options.min_cluster_size * (noise | (n_clusters > 1)) - 1e-9
        return Fits(np.asarray(sets, np.int64), least, tied, select, two_levels, noise, equal)

    def _flags(self, structure: Structure) -> list[Any]:
        tied = [n in self.families and self.families[n].is_tied(structure) for n in self.blocks]
        selection = bool(structure.select_columns), structure.has_two_levels
        return [*selection, structure.noise, structure.equal_weights, *tied]
