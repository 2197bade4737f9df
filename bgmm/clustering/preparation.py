"""What is done to a data set before any search: columns are chosen, and cells are adjusted."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bgmm.clustering.guidance import factor_blocks, under, with_roles
from bgmm.clustering.sampling import Sampled
from bgmm.data.blocks import is_lazy, matrix
from bgmm.data.dataset import Dataset
from bgmm.data.duplicates import find_copies, find_linked
from bgmm.data.profile import Profile, informative_columns, profile, refuse_flaws
from bgmm.data.variable import most_variable_in
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.continuous import continuous_among
from bgmm.families.gaussian import Gaussian
from bgmm.families.structure import AUTO, FACTOR
from bgmm.model.cohort import some_positions
from bgmm.model.mixture import Mixture
from bgmm.search.options import Options
from bgmm.support import limits
from bgmm.support.arrays import Array, slabs
from bgmm.support.workers import Workers
from bgmm.transforms import assays
from bgmm.transforms.base import Transform
from bgmm.transforms.covariates import DESIGN
from bgmm.transforms.links import Asinh, Assay, Link, Linked, probed, sorted_columns

_FEWEST_POINTS = 3  # that give a profile a shape
_FAINT = 0.05  # of the median cell: changes below it are noise, however large their ratio


@dataclass(frozen=True, eq=False)
class Prepared:
    """A data set that is ready for a search.

    Attributes
    ----------
    dataset : Dataset
        With its cells as the `adjustments` leave them.
    profile : Profile
        Of those cells.
    kept : dict of ndarray
        The positions of each block's modelled columns.
    set_aside : tuple
        The block, name and reason of the others, but for those that `top_variable` cut.
    notes : list of str
    adjustments : tuple of Transform
    log_jacobian : float
        Theirs, over all rows.
    leverage : float
        As in `Sampled`.
    """

    dataset: Dataset
    profile: Profile
    kept: dict[str, Array]
    set_aside: tuple[tuple[str, Any, str], ...]
    notes: list[str]
    adjustments: tuple[Transform, ...] = ()
    log_jacobian: float = 0.0
    leverage: float = 0.0

    def sample(self, options: Options) -> Sampled:
        """Choose the rows on which to search. The textbook starts always get the same ones."""
        seed = options.seed if options.has_default_starts else 0
        sampled = Sampled.of(self.dataset.table, self.kept, self.profile.n_empty > 0, seed)
        return replace(sampled, leverage=self.leverage)

    def adjusted(
        self, transform: Transform, names: Iterable[str], design: Array, workers: Workers
    ) -> Prepared:
        """Apply an adjustment to some blocks, whose rows have a design (n, d)."""
        dataset = self.dataset
        for name in names:
            move = functools.partial(_moved, transform, name, self.kept[name])
            dataset = dataset.with_block(
                name, _by_rows(move, dataset.table.whole.blocks[name], design)
            )
        facts, adjustments = (
            profile(dataset.table, dataset.families, workers),
            (*self.adjustments, transform),
        )
        return replace(self, dataset=dataset, profile=facts, adjustments=adjustments)

    def log_jacobian_of(self, transform: Transform, design: Array, workers: Workers) -> float:
        """Return what an adjustment adds to the log-likelihood of all rows."""
        table = self.dataset.with_block(DESIGN, design).table.restricted(self.kept, False)
        return table.reduce(functools.partial(_log_jacobian, transform), operator.add, workers)

    def without(self, columns: Mapping[str, Array], reason: str) -> Prepared:
        """Set aside some columns of each block, given by position."""
        kept = {name: np.setdiff1d(at, columns.get(name, at[:0])) for name, at in self.kept.items()}
        rows = [
            (n, column, reason) for n, at in columns.items() for column in self.dataset.names(n)[at]
        ]
        return replace(self, kept=kept, set_aside=(*self.set_aside, *rows))


def prepare(
    dataset: Dataset, links: Mapping[str, Link], options: Options, workers: Workers
) -> tuple[Prepared, Sampled]:
    """Check the cells, put blocks through their links, and choose the columns to model."""
    facts = profile(dataset.table, dataset.families, workers)
    refuse_flaws(dataset, facts)
    informative_columns(facts)
    every = {name: np.arange(width) for name, width in dataset.table.widths.items()}
    prepared = Prepared(dataset, facts, every, (), [])
    prepared = _linked(prepared, _links(prepared, links, options), options, workers)
    prepared = _informative(_most_variable(prepared, options, workers), facts)
    prepared = _with_log_jacobian(_informative(prepared, prepared.profile), dataset, workers)
    sampled = prepared.sample(options)
    copies = _copies(prepared, sampled.evidence()[1], options)
    if not any(map(len, copies.values())):
        return prepared, sampled
    prepared = prepared.without(copies, "a copy of another column")
    return _with_log_jacobian(prepared, dataset, workers), prepared.sample(options)


def _some_rows(dataset: Dataset, name: str) -> tuple[Array, Array]:
    """Return the cells (n, p) and weights (n,) of enough rows to describe a block."""
    rows = dataset.table.gather(some_positions(dataset.table))
    counted = slice(None) if rows.row_weights.all() else rows.row_weights > 0
    return rows.cells(name)[counted], rows.row_weights[counted]


def _links(prepared: Prepared, given: Mapping[str, Link], options: Options) -> dict[str, Link]:
    """Return the given links and those that the method calls for, fitted to their blocks."""
    links = {}
    for name in prepared.dataset.families:
        rows = functools.cache(functools.partial(_some_rows, prepared.dataset, name))
        if link := _link_for(prepared, name, given.get(name), options, rows):
            links[name] = link.fitted(*rows()) if isinstance(link, Assay) else link
    if isinstance(start := options.init, Mixture):  # its parameters are on its own links' scales
        for name in links.keys() & start.links.keys() - given.keys():
            if start.schemas[name].columns.equals(prepared.dataset.names(name)):
                links[name] = start.links[name]
    return links


def _link_for(
    prepared: Prepared,
    name: str,
    given: Link | None,
    options: Options,
    rows: Callable[[], tuple[Array, Array]],
) -> Link | None:
    family, columns = prepared.dataset.families[name], prepared.profile.columns[name]
    width, is_modules = len(columns.low), options.method == "modules"
    if given and not (is_modules and isinstance(given, assays.Counts)):  # whose rows are genes
        return given
    if isinstance(start := options.init, Mixture):
        return link if isinstance(link := start.links.get(name), Assay) else None
    if is_modules and family.has_ends and assays.are_p_values(rows()[0]):
        return assays.PValues()
    if is_modules and family.is_continuous and width >= _FEWEST_POINTS:
        return assays.ProportionProfiles() if family.has_ends else assays.Profiles()
    may_be_counts = width >= assays.FEWEST_GENES and columns.low.min() >= 0
    if options.method == AUTO and isinstance(family, Gaussian) and may_be_counts:
        return assays.Counts() if assays.are_counts(rows()[0], columns.high) else None
    return None


def _linked(
    prepared: Prepared, links: Mapping[str, Link], options: Options, workers: Workers
) -> Prepared:
    if not links:
        return prepared
    # A block that asked for a covariance of its own keeps it.
    families = dict(prepared.dataset.families)
    families |= {n: link.family for n, link in links.items() if type(families[n]) is not Gaussian}
    # Independent columns would take shallow rows, with their zeros and noise, for outliers.
    if not isinstance(options.init, Mixture):
        joined = factor_blocks(under(prepared.dataset, options).families, options)
        counts = [name for name in joined if isinstance(links.get(name), assays.Counts)]
        families |= dict.fromkeys(counts, assays.LogCounts(FACTOR))
    prepared = replace(prepared, dataset=replace(prepared.dataset, families=families))
    no_design = np.zeros((prepared.dataset.table.n_rows, 1), "f4")
    prepared = prepared.adjusted(Linked(links), links, no_design, workers)
    informative_columns(prepared.profile)
    return prepared


def _with_log_jacobian(prepared: Prepared, given: Dataset, workers: Workers) -> Prepared:
    """Count the links' slopes in the modelled columns of the data as they were given."""
    for linked in (one for one in prepared.adjustments if isinstance(one, Linked)):
        linked = linked.narrowed(prepared.kept, given.table.widths)
        kept = {name: at for name, at in prepared.kept.items() if name not in linked.modelled}
        table, on_chunk = (
            given.table.restricted(kept, False),
            functools.partial(_log_jacobian, linked),
        )
        prepared = replace(prepared, log_jacobian=table.reduce(on_chunk, operator.add, workers))
    return prepared


def _most_variable(prepared: Prepared, options: Options, workers: Workers) -> Prepared:
    """Cut the blocks that have too many columns. One note stands for all that are cut."""
    table, families = prepared.dataset.table, continuous_among(prepared.dataset.families)
    for name in options.top_variable if isinstance(options.top_variable, dict) else ():
        if name not in families:
            raise ValueError(f"top_variable takes Gaussian and Beta blocks, and {name!r} is none")
    kept, notes = dict(prepared.kept), list(prepared.notes)
    for name in families:
        if (count := options.top_count(name)) and (width := table.widths[name]) > count:
            kept |= most_variable_in(table, [name], count, workers, _knee(prepared, name, options))
            notes.append(
                f"Kept the {count:,} most variable of the {width:,} columns of {title(name)}."
            )
    return replace(prepared, kept=kept, notes=notes)


def _knee(prepared: Prepared, name: str, options: Options) -> float:
    """Return where the log scale of a block such as TPM begins, or 0 if it is to have none."""
    columns, families = prepared.profile.columns[name], under(prepared.dataset, options).families
    is_free = name in factor_blocks(families, options) and not families[name].has_ends
    if not is_free or columns.low.min() < 0 or not (highest := columns.high.max()) > 0:
        return 0.0
    cells = _some_rows(prepared.dataset, name)[0][:, probed(len(columns.high))]
    # Columns of very different sizes are modelled in their own units, even where none is skewed.
    is_unlogged = highest > max(assays.ABOVE_LOGS, 10 * np.median(columns.high))
    if (is_unlogged or Asinh.choose(sorted_columns(cells)) < np.inf) and (cells > 0).any():
        return _FAINT * float(np.median(cells[cells > 0]))
    return 0.0


def _informative(prepared: Prepared, facts: Profile) -> Prepared:
    """Set aside the columns that a profile shows to be empty or constant."""
    for name, columns in facts.columns.items():
        flat = prepared.kept[name][~columns.varies[prepared.kept[name]]]
        is_empty = (columns.low > columns.high)[flat]
        if len(flat):
            prepared = prepared.without({name: flat[~is_empty]}, "constant")
            prepared = prepared.without({name: flat[is_empty]}, "empty")
    return prepared


def _copies(prepared: Prepared, rows: Chunk, options: Options) -> dict[str, Array]:
    """Find the columns that repeat an earlier one, in the blocks that factors might join."""
    kept, families = prepared.kept, under(prepared.dataset, options).families
    names = list(factor_blocks({n: f for n, f in families.items() if len(kept[n])}, options))
    if isinstance(start := options.init, Mixture):  # copies are set aside if they were then
        names = [name for name in names if len(start.columns.get(name, ())) < len(kept[name])]
    found = {name: kept[name][find_copies(rows, name)] for name in names}
    for name, family in with_roles(prepared.dataset, kept, options).families.items():
        if family.only_sharpens and len(kept[name]):
            found[name] = kept[name][find_linked(rows.cells(name))]
    return found


def _moved(transform: Transform, name: str, columns: Array, cells: Any, design: Array) -> Array:
    cells = np.array(matrix(name, cells), float)
    which = slice(None) if len(columns) == cells.shape[1] else columns
    cells[:, which] = transform.apply(Chunk({name: cells[:, which], DESIGN: design})).blocks[name]
    return cells


def _by_rows(function: Callable[[Array, Array], Array], block: Any, design: Array) -> Any:
    if is_lazy(block):
        from bgmm.data.distributed.blocks import mapped_by_rows

        return mapped_by_rows(function, block, design)
    cure = "Pass it as a Dask array, which is adjusted piece by piece"
    limits.require(2 * 8 * block.size, "a block that is adjusted", cure)
    cells = np.empty(block.shape)
    for rows in slabs(*block.shape):
        cells[rows] = function(block[rows], design[rows])
    return cells


def _log_jacobian(transform: Transform, chunk: Chunk) -> float:
    found = transform.apply(chunk).log_jacobians
    return 0.0 if found is None else float(chunk.row_weights @ found)
