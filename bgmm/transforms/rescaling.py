"""Moving each column of a new cohort to the location and spread of the fitted one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.stored import Entries
from bgmm.support.arrays import Array, slabs
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.base import Transform
from bgmm.transforms.links import Exact

_BELOW = 3.0  # deviations under the mean: where a raw 0 goes on a logged scale without a floor


class Margins(NamedTuple):
    """The means and deviations (p,) of a block's columns under their link, but for its ends."""

    link: Exact
    means: Array
    deviations: Array

    @classmethod
    def of(
        cls, family: ContinuousFamily, cells: Array, weights: Array, workers: Workers = SERIAL
    ) -> Margins:
        """Measure cells (n, p) whose rows have weights (n,)."""
        link = Exact.of(family, cells)

        def measure(at: slice) -> Array:
            return _moments(link.take(at).values(np.asarray(cells[:, at], float)), weights)

        return cls(link, *np.hstack(workers.map(measure, slabs(cells.shape[1], len(cells)))))

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Margins:
        """Return checked margins from a model file."""
        moments = (entries.finite(name, width) for name in cls._fields[1:])
        return cls(Exact.from_arrays(entries, width), *moments)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return self.link.to_arrays() | {"means": self.means, "deviations": self.deviations}

    def take(self, columns: slice) -> Margins:
        """Return the margins of some columns."""
        return Margins(self.link.take(columns), self.means[columns], self.deviations[columns])

    def with_effects(
        self,
        design: Array,
        coefficients: Array,
        log_scales: Array | None = None,
        centres: Array | None = None,
    ) -> Margins:
        """Return the margins of rows with a design (n, d) that still carry some `Effects`."""
        design, counts = np.unique(design, axis=0, return_counts=True)
        means, scales = self.means + design @ coefficients, np.ones((len(design), 1))
        if log_scales is not None:
            scales = np.exp(design @ log_scales)
            means = centres + (means - centres) * scales
        mean, between = _moments(means, counts)
        within = self.deviations**2 * np.average(scales**2, axis=0, weights=counts)
        return Margins(self.link, mean, np.sqrt(within + between**2))


@dataclass(frozen=True, eq=False)
class Rescaling(Transform):
    """For each block, its own margins and those that it is to have.

    It adds no Jacobian, so that a rescaled row's density compares with those of the fitted rows.
    """

    margins: dict[str, tuple[Margins, Margins]]

    def apply(self, chunk: Chunk) -> Chunk:
        """Move the columns of some rows."""
        pairs = self.margins.items()
        return chunk.with_blocks({n: _rescaled(chunk.cells(n), *pair) for n, pair in pairs})


def _rescaled(cells: Array, source: Margins, target: Margins) -> Array:
    """Give cells (n, p) the target's margins. A column that does not vary becomes missing."""
    slopes = target.deviations / np.where(source.deviations > 0, source.deviations, np.nan)
    values = source.link.values(cells)
    with np.errstate(invalid="ignore"):
        moved = np.where(np.isinf(values), values, target.means + slopes * (values - source.means))
    moved = target.link.from_line(moved)
    floors = target.link.floors
    is_lowest = np.isneginf(moved) | ((cells == source.link.floors) & ~np.isnan(floors))
    lowest = np.where(np.isnan(floors), target.means - _BELOW * target.deviations, floors)
    return np.where(is_lowest, lowest, moved)


def _moments(values: Array, weights: Array) -> Array:
    """Return the means and deviations (2, p) of the finite values (n, p)."""
    observed, absent = weights.sum(), None
    if not np.isfinite(values).all():
        absent = ~np.isfinite(values)
        values, observed = np.where(absent, 0.0, values), np.maximum(weights @ ~absent, 1e-300)
    means = weights @ values / observed
    centred = values - means
    if absent is not None:
        centred[absent] = 0.0
    deviations = np.sqrt(weights @ np.square(centred, out=centred) / observed)
    return np.array([means, np.where(deviations > 1e-14 * np.abs(means), deviations, 0.0)])
