"""The term for Gaussian columns that are independent but for one shift of the whole row."""

from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array, aligned_zeros
from bgmm.engine.fits import Fits
from bgmm.engine.independent import IndependentTerm
from bgmm.engine.layout import ONES, Layout
from bgmm.engine.term import Inference, LatentTerm, View
from bgmm.families.base import SpreadPrior
from bgmm.families.gaussian import Gaussian, Normals
from bgmm.kernels.linear import combine, weigh
from bgmm.kernels.simd import LANES
from bgmm.kernels.tiles import SPARE


class Shifts(NamedTuple):
    """What each row's shift would be in each cluster, (B, strips, clusters, LANES)."""

    means: Array
    variances: Array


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
        self._cells = _with_ones(np.arange(first, masks_from))
        self._masks = _with_ones(np.r_[ONES, masks_from : layout.n_stored])
        self._mask_of = np.zeros(len(widened.gappy), np.intp)  # each column's place in `_masks`
        self._mask_of[self._gappy] = np.arange(1, len(self._masks))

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
        precisions = 1 / parameters.variances
        pull = _combine(values, self._cells, samples, precisions)
        pull -= self._sum_seen(values, samples, parameters.means * precisions)
        variances = 1 / self._sum_seen(values, samples, precisions)
        shifts = Shifts(pull * variances, variances)
        return Inference(0.5 * (pull * shifts.means + np.log(2 * np.pi * variances)), shifts)

    def impute(
        self, values: Array, samples: Array, hidden: Shifts, shares: Array, totals: Array
    ) -> None:
        """Take the expected shifts off the totals of the cells and of their squares."""
        shares = shares[:, :, : totals.shape[1]]
        first, second = shares * hidden.means, shares * (hidden.means**2 + hidden.variances)
        linear, squares = (slice(int(own[0]), int(own[-1]) + 1) for own in self._places)
        totals[..., linear] -= _weigh(values, self._masks, samples, first)[..., self._mask_of]
        totals[..., squares] += _weigh(values, self._masks, samples, second)[..., self._mask_of]
        totals[..., squares] -= 2 * _weigh(values, self._cells, samples, first)

    def _sum_seen(self, values: Array, samples: Array, by_column: Array) -> Array:
        """Sum numbers (B, clusters, p) over the columns in which each row has a cell."""
        always = by_column.sum(axis=-1, keepdims=True, where=self._mask_of == 0)
        coefficients = np.concatenate([always, by_column[..., self._gappy]], axis=-1)
        return _combine(values, self._masks, samples, coefficients)


def _with_shift_column(marginals: Gaussian) -> Gaussian:
    """Add the shift's column. Its prior and floor are those of a mean of the other columns."""
    strength, *by_column = marginals.prior
    variance, floor = (np.append(own, np.median(own) / len(own)) for own in by_column)
    centre, scale = np.append(marginals.centre, 0.0), np.append(marginals.scale, 1.0)
    luck = np.append(np.broadcast_to(marginals.luck, marginals.scale.shape), 0.0)
    return Gaussian(centre, scale, SpreadPrior(strength, variance, floor), luck)


def _with_ones(stored: Array) -> Array:
    return np.column_stack(np.broadcast_arrays(ONES, stored)).astype(np.uint32)


def _combine(values: Array, pairs: Array, samples: Array, coefficients: Array) -> Array:
    n_fits, n_clusters, _ = coefficients.shape
    out = aligned_zeros((n_fits, values.shape[1], n_clusters + SPARE, LANES))
    combine(values, pairs, samples, coefficients, out)
    return out[:, :, :n_clusters]


def _weigh(values: Array, pairs: Array, samples: Array, weights: Array) -> Array:
    n_fits, n_strips, n_clusters, _ = weights.shape
    padded = aligned_zeros((n_fits, n_strips, n_clusters + SPARE, LANES))
    padded[:, :, :n_clusters] = weights
    sums = np.zeros((n_fits, n_clusters, len(pairs)))
    weigh(values, pairs, samples, padded, sums)
    return sums
