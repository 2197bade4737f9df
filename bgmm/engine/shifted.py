"""The term for Gaussian columns that are independent but for one shift of the whole row."""

import numpy as np

from bgmm.arrays import Array, aligned_zeros
from bgmm.engine.fits import Fits
from bgmm.engine.independent import IndependentTerm
from bgmm.engine.layout import ONES, Layout
from bgmm.engine.term import Inference, LatentTerm, View
from bgmm.families.base import SpreadPrior
from bgmm.families.gaussian import Gaussian, Normals
from bgmm.kernels.shifts import impute_shifts, infer_shifts
from bgmm.kernels.simd import LANES
from bgmm.kernels.tiles import SPARE, TILE, new_scratch


class ShiftedTerm(IndependentTerm, LatentTerm):
    """Standardised cells that are independent once a hidden shift is taken off their whole row.

    The shift has a Gaussian of its own. It is modelled as one more column, the last, whose cells
    are all 0, so that taking the shift off leaves its negative there. The M-step can then treat it
    like any other column: tied or not, and selected or not. The columns must be scaled so that they
    all move alike; `n_loadings` counts the parameters that went into that.
    """

    def __init__(self, marginals: Gaussian, n_loadings: int, view: View, layout: Layout) -> None:
        self._n_loadings, self._guess = n_loadings, np.append(marginals.prior.variance, 1.0)
        first, self.is_hard = layout.n_stored, layout.is_hard
        widened = view._replace(gappy=np.append(view.gappy, False))
        super().__init__(_with_shift_column(marginals), widened, layout)
        self.view, masks_from = view, first + len(widened.gappy)
        stored = np.r_[ONES, masks_from : layout.n_stored, first:masks_from]
        self._pairs = np.column_stack(np.broadcast_arrays(ONES, stored)).astype(np.uint32)
        self._mask_of = np.zeros(len(widened.gappy), np.uint32)
        self._mask_of[self._gappy] = 1 + np.arange(len(self._gappy))

    @staticmethod
    def split(parameters: Normals) -> tuple[Normals, Normals]:
        """Return the Gaussians of the unshifted cells (..., p) and of the shift (..., 1)."""
        means, variances = parameters
        cells = Normals(means[..., :-1], variances[..., :-1])
        return cells, Normals(-means[..., -1:], variances[..., -1:])

    @staticmethod
    def join(cells: Normals, shift: Normals) -> Normals:
        """Undo `split`."""
        means, variances = (cells.means, -shift.means), (cells.variances, shift.variances)
        return Normals(np.concatenate(means, axis=-1), np.concatenate(variances, axis=-1))

    def encode(self, cells: Array) -> list[Array]:
        """Return the statistics, with the shift's column, then the masks."""
        return super().encode(np.concatenate([cells, np.zeros((*cells.shape[:-1], 1))], axis=-1))

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Leave out the shift's means where the columns' own means could stand in for them."""
        redundant = np.where(fits.select_columns, 1, n_clusters)
        return super().n_parameters(n_clusters, fits) - redundant + self._n_loadings

    def first_guess(self, n_fits: int, n_clusters: int) -> Normals:
        """Return parameters under which a row's shift is a weighted mean of its cells."""
        variances = np.tile(self._guess, (n_fits, n_clusters, 1))
        return Normals(0 * variances, variances)

    def infer(self, values: Array, samples: Array, parameters: Normals) -> Inference:
        """Integrate the shift out of each cluster's density."""
        n_fits, n_clusters, _ = parameters.means.shape
        out = np.empty((3, n_fits, values.shape[1], n_clusters, LANES))
        scratch = aligned_zeros((2, TILE, n_clusters + SPARE, LANES))
        normals = map(np.ascontiguousarray, parameters)
        infer_shifts(values, self._pairs, self._mask_of, samples, *normals, scratch, out)
        return Inference(out[0], out[1:])

    def impute(
        self, values: Array, samples: Array, hidden: Array, shares: Array, totals: Array
    ) -> None:
        """Take the expected shifts off the totals of the cells and of their squares."""
        columns, scratch = (self._pairs, self._mask_of), new_scratch(totals.shape[1])
        impute_shifts(values, *columns, samples, hidden, shares, scratch, self._first, totals)


def _with_shift_column(marginals: Gaussian) -> Gaussian:
    """Add the shift's column. Its prior and floor are those of a mean of the other columns."""
    strength, *by_column = marginals.prior
    variance, floor = (np.append(own, np.median(own) / len(own)) for own in by_column)
    centre, scale = np.append(marginals.centre, 0.0), np.append(marginals.scale, 1.0)
    luck = np.append(np.broadcast_to(marginals.luck, marginals.scale.shape), 0.0)
    return Gaussian(centre, scale, SpreadPrior(strength, variance, floor), luck)
