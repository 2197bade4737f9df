"""The term for independent columns, whatever their family."""

from typing import Any

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.fits import Fits
from bgmm.engine.layout import ONES, Layout
from bgmm.engine.selection import Density, select_columns
from bgmm.engine.term import Term, Update, View
from bgmm.families.base import Family, Moments
from bgmm.kernels.columns import add_columns, read_moments


class IndependentTerm(Term):
    """Columns that are independent within a cluster.

    A missing cell has zeros for its statistics, and a mask keeps it out of its column's count and
    normaliser. That marginalises it exactly.
    """

    def __init__(self, family: Family, view: View, layout: Layout) -> None:
        self.family, self.view = family, view
        width, self._gappy = len(view.gappy), np.flatnonzero(view.gappy)
        stored = layout.store(width * len(family.statistics(np.full((1, width), np.nan))))
        places = [layout.multiply(ONES, stored)]
        if family.squared:
            places.append(layout.multiply(stored[:width], stored[:width]))
        self._places = np.concatenate(places).astype(np.uint64).reshape(-1, width)
        self._first = int(self._places[0, 0])
        self._counters = np.full(width, layout.counter, np.uint64)
        self._counters[self._gappy] = layout.multiply(ONES, layout.store(len(self._gappy)))

    def encode(self, cells: Array) -> list[Array]:
        """Return the statistics, then the masks."""
        statistics = list(self.family.statistics(cells))
        if not len(self._gappy):
            return statistics
        seen = ~np.isnan(cells)
        return [*(np.where(seen, t, 0.0) for t in statistics), seen[..., self._gappy]]

    def update(self, totals: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Have the family estimate every column, then share those that do not earn their keep."""
        moments = self._moments(totals, fits, n_clusters)
        density = Density.fitted(self.family, moments)
        if n_clusters > 1 and self.family.selectable and fits.select_columns.any():
            density, update = select_columns(self.family, moments, density, fits, n)
        else:
            update = Update(density.parameters, density.total_log_prior())
        self._add(density.eta, density.normaliser, out)
        return update

    def write(self, parameters: Any, out: Array) -> None:
        """Add given parameters' coefficients."""
        eta, normaliser = self.family.natural(parameters)
        self._add(eta, normaliser, out)

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Add up the family's count over the columns."""
        counts = self.family.n_parameters(n_clusters, self._tied(fits))
        return np.broadcast_to(counts, (len(fits.sample), len(self._counters))).sum(axis=1)

    def _tied(self, fits: Fits) -> Array:
        tie = self.family.tie
        return getattr(fits, tie) if tie else np.zeros(len(fits.sample), bool)

    def _moments(self, totals: Array, fits: Fits, n_clusters: int) -> Moments:
        shape = (len(totals), n_clusters, len(self._counters))
        counts, means = np.empty(shape), np.empty((len(self._places), *shape))
        read_moments(totals, self._first, self._counters, counts, means)
        return Moments(counts, means, self._tied(fits))

    def _add(self, eta: Any, normaliser: Array, out: Array) -> None:
        for places, values in zip(self._places, eta, strict=True):
            add_columns(out, places, 1.0, np.ascontiguousarray(values, float))
        add_columns(out, self._counters, -1.0, np.ascontiguousarray(normaliser, float))
