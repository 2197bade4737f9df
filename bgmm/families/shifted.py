"""The term for Gaussian columns that are independent but for one shift of the whole row."""

from dataclasses import replace
from typing import Any

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.layout import ONES, Layout
from bgmm.em.term import Inference, LatentTerm, View
from bgmm.families.diagonal import NormalColumns, Normals
from bgmm.families.independent import IndependentTerm
from bgmm.families.parameters import GaussianParameters
from bgmm.families.prior import SpreadPrior
from bgmm.kernels.shifts import impute_shifts, infer_shifts
from bgmm.kernels.simd import LANES
from bgmm.support.arrays import Array

_NO_SHIFT = 1e-30  # a variance that stands for 0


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
