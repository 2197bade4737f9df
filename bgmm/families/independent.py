"""Independent columns of any exponential family: their term, and `Family`."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Layout, Term, Update, View
from bgmm.families.exponential import Density, ExponentialFamily, Moments, select_columns
from bgmm.families.parameters import take_clusters
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.families.stored import Entries, WrongFamily
from bgmm.kernels.columns import add_columns, read_moments
from bgmm.support.arrays import Array


class IndependentTerm(Term):
    """Columns that are independent within a cluster.

    A missing cell has zeros for its statistics, and a mask keeps it out of its column's count and
    normaliser. That marginalises it exactly.
    """

    always_selects = False  # columns, whatever the structure
    is_stacked = False

    def __init__(self, family: ExponentialFamily, view: View, layout: Layout) -> None:
        self.family, self.view = family, view
        width, self._incomplete = len(view.has_missing), np.flatnonzero(view.has_missing)
        stored = layout.store(width * len(family.statistics(np.full((1, width), np.nan))))
        places = [layout.multiply(ONES, stored)]
        if family.squared:
            places.append(layout.multiply(stored[:width], stored[:width]))
        self._places = np.concatenate(places).astype(np.uint64).reshape(-1, width)
        self._first = int(self._places[0, 0])
        self._counters = np.full(width, layout.counter, np.uint64)
        masks = layout.store(len(self._incomplete))
        self._counters[self._incomplete] = layout.multiply(ONES, masks)

    def encode(self, chunk: Chunk) -> list[Array]:
        """Return the statistics, then the masks."""
        cells = self._cells(chunk)
        statistics = list(self.family.statistics(cells))
        if not len(self._incomplete):
            return statistics
        seen = ~np.isnan(cells)
        return [*(np.where(seen, t, 0.0) for t in statistics), seen[..., self._incomplete]]

    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Have the family estimate every column, then share those that gain too little."""
        if self.always_selects:
            fits = fits._replace(select_columns=np.ones(len(stats), bool))
        moments, family = self._moments(stats, fits, n_clusters), self.family
        if self.is_stacked:
            family = family.with_constants(lambda constants: constants[fits.sample])
        density = Density.fitted(family, moments)
        if n_clusters > 1 and self.family.selectable and fits.select_columns.any():
            density, update = select_columns(self.family, moments, density, fits, n)
        else:
            update = Update(density.parameters, density.total_log_prior())
        self._add(density.eta, density.normaliser, out)
        return update

    def stacked(self, others: Sequence[Any]) -> Self:
        """Return the term for a stack of data sets, each with its own units and prior."""
        term, families = copy.copy(self), (other.family for other in others)
        term.family = self.family.with_constants(lambda *each: np.array(each)[:, None], *families)
        term.is_stacked = True
        return term

    def write(self, parameters: Any, out: Array) -> None:
        """Add given parameters' coefficients."""
        eta, normaliser = self.family.natural(parameters)
        self._add(eta, normaliser, out)

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Add up the family's count over the columns."""
        counts = self.family.n_parameters(n_clusters, self._tied(fits))
        return np.broadcast_to(counts, (len(fits.sample), len(self._counters))).sum(axis=1)

    def _cells(self, chunk: Chunk) -> Array:
        return self.view.cells(chunk)

    def _tied(self, fits: Fits) -> Array:
        return fits.tied[:, self.view.position] & self.family.can_tie

    def _moments(self, stats: Array, fits: Fits, n_clusters: int) -> Moments:
        shape = (len(stats), n_clusters, len(self._counters))
        counts, means = np.empty(shape), np.empty((len(self._places), *shape))
        read_moments(stats, self._first, self._counters, counts, means)
        return Moments(counts, means, self._tied(fits))

    def _add(self, eta: Any, normaliser: Array, out: Array) -> None:
        for places, values in zip(self._places, eta, strict=True):
            add_columns(out, places, 1.0, np.ascontiguousarray(values, float))
        add_columns(out, self._counters, -1.0, np.ascontiguousarray(normaliser, float))


class Family(ExponentialFamily, BlockFamily):
    """A family for a block of independent columns: log f(x) = sum_s eta_s t_s(x) - A.

    A subclass gives `statistics`, `estimate` and `natural` and, to be drawn from, `sample`.
    Parameters are a named tuple of arrays whose last axis is the column. Missing cells, weights,
    starts, noise, column selection, saving and the diagnostics then work unchanged.
    """

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the one term, once the sample is known to have finite statistics."""
        cells = block.cells
        for _, row, column in np.argwhere(~np.isfinite(self.statistics(cells)) & ~np.isnan(cells)):
            raise ValueError(
                f"the {block.name!r} block holds {cells[row, column]:g}, for which "
                f"{type(self).__name__} has no finite statistic; correct it or make it NaN"
            )
        return [IndependentTerm(self, block.view, layout)]

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the one term."""
        return [IndependentTerm(self, view, layout)]

    def background(self, block: BlockSummary) -> Any:
        """Return the family's fit to all rows."""
        return self.pooled(block.cells)

    def draw(self, parameters: Any, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        return self.sample(take_clusters(parameters, labels), rng)

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> Any:
        """Return the family's own record, whose class only an estimate reveals."""
        with np.errstate(all="ignore"):
            record = type(self.pooled(np.tile([[0.25], [0.5], [1.0]], width)))
        if set(entries.names) != set(record._fields):
            raise WrongFamily(
                f"{entries.prefix} holds {entries.names}, but {type(self).__name__} has the "
                f"parameters {list(record._fields)}. Give the family that it was fitted with."
            )
        return record(*(entries.floats(name, n_clusters, width) for name in record._fields))
