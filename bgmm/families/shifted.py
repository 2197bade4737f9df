"""Gaussian columns that are independent but for one shift of the whole row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Inference, LatentTerm, Layout, View
from bgmm.families.diagonal import NormalColumns, Normals
from bgmm.families.independent import IndependentTerm
from bgmm.families.parameters import GaussianParameters
from bgmm.families.prior import SpreadPrior
from bgmm.families.protocol import Grouper
from bgmm.kernels.shifts import impute_shifts, infer_shifts
from bgmm.kernels.simd import LANES
from bgmm.support.arrays import Array

_NO_SHIFT = 1e-30  # a variance that stands for 0

_REGROUPINGS = 2
_AGAINST = 0.05  # the share of columns that may move against their row
_WEAKEST = 0.01  # of the mean loading


class ShiftedTerm(IndependentTerm, LatentTerm):
    """Standardised cells that are independent once a hidden shift is taken off their whole row.

    The shift has a Gaussian of its own. It is modelled as one more column, the last, whose cells
    are all 0, so that taking the shift off leaves its negative there. The M-step can then treat it
    like any other column: tied or not, and selected or not. The columns must be scaled so that they
    all move alike; `n_loadings` counts the parameters that went into that.
    """

    def __init__(
        self, marginals: NormalColumns, n_loadings: int, view: View, layout: Layout
    ) -> None:
        self._n_loadings, self._guess = n_loadings, np.append(marginals.prior.variance, 1.0)
        self._marginals, first, self.is_hard = marginals, layout.n_stored, layout.is_hard
        widened = view._replace(has_missing=np.append(view.has_missing, False))
        super().__init__(_with_shift_column(marginals), widened, layout)
        self.view, masks_from = view, first + len(widened.has_missing)
        stored = np.r_[ONES, masks_from : layout.n_stored, first:masks_from]
        self._pairs = np.column_stack(np.broadcast_arrays(ONES, stored)).astype(np.uint32)
        self._mask_of = np.zeros(len(widened.has_missing), np.uint32)
        self._mask_of[self._incomplete] = 1 + np.arange(len(self._incomplete))

    def to_data_units(self, estimate: Normals, so_far: Any) -> GaussianParameters:
        """Add the shift's Gaussian to that of each column."""
        means, variances = (field.reshape(-1, field.shape[-1]) for field in estimate)
        shift, scale = Normals(-means[:, -1:], variances[:, -1:]), self._marginals.scale
        whole = Normals(means[:, :-1] + shift.means, variances[:, :-1] + shift.variances)
        parts = {"shift_means": shift.means * scale, "shift_variances": shift.variances * scale**2}
        return replace(self._marginals.to_data_units(whole), **parts)

    def from_data_units(self, parameters: GaussianParameters) -> Normals:
        """Take the shift off the columns, and make it the last one; 0 if there is none."""
        cells = self._marginals.from_data_units(parameters.unshifted())
        scale = self._marginals.scale
        means, variances = np.zeros((2, len(parameters.means))) + np.array([[0.0], [_NO_SHIFT]])
        if parameters.shift_means is not None and parameters.shift_variances is not None:
            means = (parameters.shift_means / scale).mean(axis=1)
            variances = (parameters.shift_variances / scale**2).mean(axis=1)
        return Normals(np.dstack([cells.means, -means]), np.dstack([cells.variances, variances]))

    def _cells(self, chunk: Chunk) -> Array:
        cells = self.view.cells(chunk)
        return np.concatenate([cells, np.zeros((*cells.shape[:-1], 1))], axis=-1)

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Leave out the shift's means where the columns' own means could stand in for them."""
        redundant = np.where(fits.select_columns, 1, n_clusters)
        return super().n_parameters(n_clusters, fits) - redundant + self._n_loadings

    def first_guess(self, samples: Array, n_clusters: int) -> Normals:
        """Return parameters under which a row's shift is a weighted mean of its cells."""
        variances = np.tile(self._guess, (len(samples), n_clusters, 1))
        return Normals(0 * variances, variances)

    def infer(self, values: Array, samples: Array, parameters: Normals) -> Inference:
        """Integrate the shift out of each cluster's density."""
        n_fits, n_clusters, _ = parameters.means.shape
        out = np.empty((3, n_fits, values.shape[1], n_clusters, LANES))
        normals = map(np.ascontiguousarray, parameters)
        infer_shifts(values, self._pairs, self._mask_of, samples, *normals, out)
        return Inference(out[0], out[1:])

    def impute(
        self, values: Array, samples: Array, hidden: Array, shares: Array, stats: Array
    ) -> None:
        """Take the expected shifts off the sums of the cells and of their squares."""
        columns = self._pairs, self._mask_of
        impute_shifts(values, *columns, samples, hidden, shares, self._first, stats)


def _with_shift_column(marginals: NormalColumns) -> NormalColumns:
    """Add the shift's column. Its prior and floor are those of a mean of the other columns."""
    strength, *by_column = marginals.prior
    variance, floor = (np.append(values, np.median(values) / len(values)) for values in by_column)
    centre, scale = np.append(marginals.centre, 0.0), np.append(marginals.scale, 1.0)
    charges = np.append(np.broadcast_to(marginals.kurtosis_charge, marginals.scale.shape), 0.0)
    return NormalColumns(centre, scale, SpreadPrior(strength, variance, floor), charges)


class Loadings(NamedTuple):
    """The direction of the rows' shifts, which is surveyed once and not fitted by EM."""

    steps: Array  # (p,), positive, in the data's units
    relative: Array  # (p,): the same in standard deviations of the whole column
    n_free: int  # the number of parameters that they are worth


class _Slab(NamedTuple):
    scores: Array  # (n, columns): standardised within groups, and 0 where missing
    seen: Array
    deviations: Array  # (columns,), in the data's units


@dataclass(eq=False)
class ShiftSurvey:
    """A block of a sample. Cells are clipped to within `limits` (p,) of `centre`."""

    sample: Chunk
    name: str
    centre: Array
    limits: Array
    spikes: Array
    grouper: Grouper

    def loadings(self) -> Loadings:
        """Return each column's slope on its row's mean, within groups: clusters would bend it."""
        steps, whole, n_free = self._regress(np.zeros(self.sample.n_rows, int))
        for _ in range(_REGROUPINGS):
            steps, _, n_free = self._regress(self.grouper(self.sample, self.name, steps / whole))
        return Loadings(steps, steps / whole, n_free)

    def _regress(self, groups: Array) -> tuple[Array, Array, int]:
        """Return the steps and deviations (p,) within groups (n,), and the parameters used."""
        means, parts = self._row_means(groups), []
        for scores, seen, deviations in self._slabs(groups):
            leverage = means**2 @ seen + 1e-12
            slopes = means @ scores / leverage
            unexplained = 1 - slopes**2 * leverage / np.maximum(seen.sum(axis=0), 1)
            parts.append((slopes, np.maximum(unexplained, 1e-12) / leverage, deviations))
        slopes, noise, deviations = map(np.concatenate, zip(*parts, strict=True))
        trust = _trust(slopes, noise / max(1 - (groups.max() + 1) / len(groups), 0.1))
        steps = np.maximum(1 + trust * (slopes - 1), _WEAKEST) * deviations
        return steps, deviations, round(trust.sum() * (1 - 1 / len(slopes)))

    def _row_means(self, groups: Array) -> Array:
        sums, counts = np.zeros((2, self.sample.n_rows))
        for scores, seen, _ in self._slabs(groups):
            sums, counts = sums + scores.sum(axis=1), counts + seen.sum(axis=1)
        return sums / np.maximum(counts, 1)

    def _slabs(self, groups: Array) -> Iterator[_Slab]:
        members = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
        for run, cells in self.sample.column_slabs(self.name):
            seen = ~np.isnan(cells) & ~(cells == self.spikes[:, None, run]).any(axis=0)
            scores = np.where(
                seen, ((cells - self.centre[run]) / self.limits[run]).clip(-1, 1), 0.0
            )
            scores -= seen * (members @ scores / np.maximum(members @ seen, 1))[groups]
            squares = np.einsum("np,np->p", scores, scores) / np.maximum(seen.sum(axis=0), 1)
            deviations = np.sqrt(np.where(squares > 1e-20, squares, 1.0))
            yield _Slab(scores / deviations, seen, deviations * self.limits[run])


def _trust(slopes: Array, noise: Array) -> Array:
    """Return how far (p,) to move each loading from 1 towards its slope, by empirical Bayes.

    Where columns go against their row, the slopes follow some other factor. Taking that off could
    hide what is sought, so they are not trusted at all.
    """
    signal = max(np.average((slopes - 1) ** 2 - noise, weights=1 / (noise + noise.mean())), 0.0)
    trust = signal / (signal + noise)
    return trust * (np.mean(1 + trust * (slopes - 1) < 0) <= _AGAINST)
