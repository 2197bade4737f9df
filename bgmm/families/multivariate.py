"""The term for correlated Gaussian columns: the full and tied covariances."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Inference, LatentTerm, Layout, Update, View
from bgmm.families.diagonal import NormalColumns, Normals
from bgmm.families.parameters import GaussianParameters
from bgmm.kernels.missing import condition_on_observed
from bgmm.kernels.simd import LANES
from bgmm.support.arrays import Array

_CONDITION = 1e-11  # the least share of a column's variance that the others leave unexplained


class Multinormals(NamedTuple):
    """Multivariate Gaussians in standardised units. Tied clusters point to one matrix."""

    means: Array  # (B, K, p)
    matrices: Array  # (B, K): which of the M matrices each cluster has
    covariances: Array  # (M, p, p)
    precisions: Array  # (M, p, p)
    log_determinants: Array  # (M,)
    linear: Array  # (B, K, p): precision times mean

    @classmethod
    def of(cls, means: Array, matrices: Array, covariances: Array) -> Multinormals:
        """Complete the record."""
        precisions = np.linalg.inv(covariances)
        precisions = (precisions + precisions.swapaxes(1, 2)) / 2
        linear = np.einsum("bkij,bkj->bki", precisions[matrices], means)
        log_determinants = np.linalg.slogdet(covariances)[1]
        return cls(means, matrices, covariances, precisions, log_determinants, linear)


class MultivariateTerm(LatentTerm):
    """A multivariate Gaussian, whose products of columns the pass forms and never stores.

    The pass takes missing cells for zeros. `infer` and `impute` then correct the rows that have
    some, to the marginal density and the conditional moments.
    """

    def __init__(
        self, marginals: NormalColumns, correlation: Array, view: View, layout: Layout
    ) -> None:
        self.marginals, self.view, self.is_hard = marginals, view, layout.is_hard
        deviations = np.sqrt(marginals.prior.variance)
        self._prior = correlation * np.outer(deviations, deviations)
        self._prior_peak = np.linalg.slogdet(self._prior)[1] + len(deviations)
        stored = layout.store(len(view.has_missing))
        self._first, self._incomplete = int(stored[0]), np.flatnonzero(view.has_missing)
        self._left, self._right = np.triu_indices(len(stored))
        self._linear = _as_slice(layout.multiply(ONES, stored))
        self._products = _as_slice(layout.multiply(stored[self._left], stored[self._right]))
        self._halves = np.where(self._left == self._right, -0.5, -1.0)
        self._square = np.zeros((len(stored), len(stored)), np.intp)  # a pair's place, both ways
        self._square[self._left, self._right] = np.arange(self._products.start, self._products.stop)
        self._square = np.maximum(self._square, self._square.T)
        self._masks = np.full(len(stored), ONES)
        self._masks[self._incomplete] = layout.store(len(self._incomplete))
        self._counter = layout.counter
        self._log_volume = np.log(2 * np.pi * marginals.scale**2).sum()
        if self.has_hidden:
            self._counter = int(layout.multiply(ONES, layout.store(1))[0])

    @property
    def has_hidden(self) -> bool:
        """Whether any cell is missing."""
        return len(self._incomplete) > 0

    def encode(self, chunk: Chunk) -> list[Array]:
        """Return the standardised cells, their masks, and whether a row has the block at all."""
        cells = self.view.cells(chunk)
        (standard,) = self.marginals.statistics(cells)
        if not self.has_hidden:
            return [standard]
        seen = ~np.isnan(cells)
        return [
            np.where(seen, standard, 0.0),
            seen[..., self._incomplete],
            seen.max(-1, keepdims=True),
        ]

    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Estimate the means, and a covariance for each cluster or for each tied fit."""
        strength, _, floor = self.marginals.prior
        stats = stats[:, :n_clusters]
        counts = np.maximum(stats[..., self._counter, None], 1e-10)
        means = stats[..., self._linear] / counts
        scatter = stats[..., self._square] - (counts * means)[..., None] * means[..., None, :]
        tied = fits.tied[:, self.view.position]
        scatter, sizes, matrices = _distinct(scatter, counts[..., None], tied)
        covariances = _floored((scatter + strength * self._prior) / (sizes + strength), floor)
        parameters = Multinormals.of(means, matrices, covariances)
        self.write(parameters, out)
        traces = np.einsum("mij,ij->m", parameters.precisions, self._prior)
        misfit = traces + parameters.log_determinants
        log_priors = 0.5 * strength * (self._prior_peak - misfit)
        repeats = np.where(tied, n_clusters, 1)
        return Update(parameters, log_priors[matrices].sum(axis=1) / repeats)

    def write(self, parameters: Multinormals, out: Array) -> None:
        """Expand the quadratic form into a coefficient for each statistic."""
        means, matrices, _, precisions, log_determinants, linear = parameters
        clusters = out[:, : means.shape[1]]
        clusters[..., self._linear] = linear
        clusters[..., self._products] = (precisions[:, self._left, self._right] * self._halves)[
            matrices
        ]
        volumes = self._log_volume + log_determinants[matrices]
        clusters[..., self._counter] -= 0.5 * ((linear * means).sum(axis=-1) + volumes)

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count the means and the distinct entries of the covariances."""
        n_matrices = np.where(fits.tied[:, self.view.position], 1, n_clusters)
        return n_clusters * len(self._masks) + n_matrices * len(self._left)

    def to_data_units(self, estimate: Multinormals, so_far: Any) -> GaussianParameters:
        """Unstandardise."""
        scale, matrices = self.marginals.scale, estimate.covariances[estimate.matrices.ravel()]
        matrices = (matrices + matrices.swapaxes(1, 2)) / 2 * np.outer(scale, scale)
        located = self.marginals.to_data_units(Normals(estimate.means, estimate.means))
        return replace(located, variances=np.einsum("kjj->kj", matrices).copy(), matrices=matrices)

    def from_data_units(self, parameters: GaussianParameters) -> Multinormals:
        """Standardise."""
        means, scale = self.marginals.from_data_units(parameters).means, self.marginals.scale
        each = np.arange(means.shape[1])[None]
        return Multinormals.of(means, each, parameters.covariances / np.outer(scale, scale))

    def with_noise(self, parameters: Multinormals, noise: Multinormals) -> Multinormals:
        """Give every fit one more cluster, and all of them together one more matrix."""
        noise = noise._replace(matrices=noise.matrices + len(parameters.covariances))
        fields = []
        for name, field, extra in zip(parameters._fields, parameters, noise, strict=True):
            by_cluster = name in ("means", "matrices", "linear")
            extra = extra.repeat(len(field), axis=0) if by_cluster else extra
            fields.append(np.concatenate([field, extra], axis=int(by_cluster)))
        return Multinormals(*fields)

    def infer(self, values: Array, samples: Array, parameters: Multinormals) -> Inference:
        """Marginalise the missing cells."""
        n_fits, n_clusters, _ = parameters.means.shape
        offsets = np.zeros((n_fits, values.shape[1], n_clusters, LANES))
        self._condition(values, samples, parameters, offsets, np.empty((0, 0, 0, 0)))
        return Inference(offsets, parameters)

    def impute(
        self, values: Array, samples: Array, hidden: Multinormals, shares: Array, stats: Array
    ) -> None:
        """Add the missing cells' conditional moments, weighted by `shares`, to `stats`."""
        n_fits, n_clusters, width = hidden.means.shape
        sums = np.zeros((n_fits, n_clusters, width + 1, width))
        self._condition(values, samples, hidden, shares, sums)
        left, right = self._left, self._right
        stats[..., self._linear] += sums[:, :, width]
        stats[..., self._products] += sums[..., left, right] + sums[..., right, left]

    def _condition(
        self, values: Array, samples: Array, parameters: Multinormals, rows: Array, sums: Array
    ) -> None:
        form = map(
            np.ascontiguousarray, (parameters.precisions, parameters.matrices, parameters.linear)
        )
        log_scales = np.log(self.marginals.scale)
        condition_on_observed(
            values, self._first, self._masks, samples, *form, log_scales, rows, sums
        )


def _as_slice(places: Array) -> slice:
    return slice(int(places[0]), int(places[-1]) + 1)


def _distinct(scatter: Array, counts: Array, tied: Array) -> tuple[Array, Array, Array]:
    """Pool the tied fits' clusters. Return M scatters and counts, and each cluster's (B, K)."""
    scatters, sizes = (
        np.concatenate([sums[tied].sum(axis=1), sums[~tied].reshape(-1, *sums.shape[2:])])
        for sums in (scatter, counts)
    )
    copies, n_tied = np.empty(scatter.shape[:2], np.intp), tied.sum()
    copies[tied] = np.arange(n_tied)[:, None]
    copies[~tied] = np.arange(n_tied, len(sizes)).reshape(-1, scatter.shape[1])
    return scatters, sizes, copies


def _floored(covariances: Array, floor: Array) -> Array:
    """Return the likeliest covariances that have at least the floor's variance in any direction."""
    # A wild outlier can raise the variances until the floor alone is lost in their rounding.
    floors = np.maximum(floor, _CONDITION * np.abs(np.einsum("mjj->mj", covariances)))
    try:
        np.linalg.cholesky(covariances - floors[:, None] * np.eye(len(floor)))
    except np.linalg.LinAlgError:
        units = np.sqrt(floors[:, None] * floors[:, :, None])
        values, vectors = np.linalg.eigh(covariances / units)
        lifts = np.maximum(1 - values, 0)[:, None, :]
        return covariances + (vectors * lifts) @ vectors.swapaxes(1, 2) * units
    return covariances
