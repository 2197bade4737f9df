"""Independent Gaussian columns: the diag, tied_diag and spherical covariances."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bgmm.em.term import Layout, View
from bgmm.families.exponential import ExponentialFamily, Moments
from bgmm.families.independent import IndependentTerm
from bgmm.families.parameters import GaussianParameters, no_spikes
from bgmm.families.prior import SpreadPrior
from bgmm.kernels.columns import fit_variances
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array


class Normals(NamedTuple):
    """Means and variances in standardised units."""

    means: Array
    variances: Array


@dataclass(eq=False)
class NormalColumns(ExponentialFamily):
    """Gaussians on columns that are centred and scaled first, so that no digits cancel."""

    centre: Array
    scale: Array
    prior: SpreadPrior
    kurtosis_charge: float | Array = 0.0

    n_free = 2
    squared = True
    can_tie = True

    def __post_init__(self) -> None:
        self._volume = 2 * np.pi * self.scale**2

    def with_constants(self, combine: Callable[..., Array], *others: Any) -> Self:
        """Combine the units and the priors."""
        centre, scale = (
            combine(*map(operator.attrgetter(n), (self, *others))) for n in ("centre", "scale")
        )
        prior = self.prior.combined(combine, *(other.prior for other in others))
        return replace(self, centre=centre, scale=scale, prior=prior)

    def statistics(self, x: Array) -> tuple[Array]:
        """Return the standardised cells."""
        return ((x - self.centre) / self.scale,)

    def estimate(self, moments: Moments) -> Normals:
        """Return the weighted means and variances."""
        variances = np.empty_like(moments.counts)
        fit_variances(*moments, self.prior.strength, *self.prior.by_fit(), variances)
        return Normals(moments.means[0], variances)

    def natural(self, parameters: Normals) -> tuple[tuple[Array, Array], Array]:
        """Return the coefficients of x and its square, and the normaliser in the data's units."""
        means, variances = parameters
        precisions = 1 / variances
        linear = means * precisions
        normaliser = 0.5 * (means * linear + log(variances * self._volume))
        return (linear, -0.5 * precisions), normaliser

    def log_prior(self, parameters: Normals) -> Array | None:
        """Return the spread prior's log-density."""
        return self.prior.log_density(1 / parameters.variances) if self.prior.strength else None

    @classmethod
    def rescaled(cls, columns: NormalColumns, scale: Array) -> Self:
        """Standardise by another scale (p,), and keep the prior as it is in the data's units."""
        ratio, (strength, variance, floor) = (columns.scale / scale) ** 2, columns.prior
        prior = SpreadPrior(strength, variance * ratio, floor * ratio)
        return cls(columns.centre, scale, prior, columns.kurtosis_charge)

    def to_data_units(self, normals: Normals) -> GaussianParameters:
        """Unstandardise parameters (B, K, p), as B * K clusters."""
        means, variances = (field.reshape(-1, len(self.scale)) for field in normals)
        unscaled = self.centre + self.scale * means, variances * self.scale**2
        return GaussianParameters(*unscaled, None, *no_spikes(*means.shape))

    def from_data_units(self, parameters: GaussianParameters) -> Normals:
        """Standardise parameters (K, p), as a batch of one."""
        means = (parameters.means - self.centre) / self.scale
        return Normals(means[None], (parameters.variances / self.scale**2)[None])


class SphericalColumns(NormalColumns):
    """One variance for all columns of a cluster. The columns must share one scale."""

    selectable = False

    def estimate(self, moments: Moments) -> Normals:
        """Average each cluster's variances over its columns."""
        means, squares = moments.means
        strength, prior, floor = self.prior
        scatter = moments.counts * (squares - means**2) + strength * prior
        variance = scatter.sum(axis=2) / (moments.counts + strength).sum(axis=2)
        return Normals(means, np.maximum(variance, floor.min())[..., None] * np.ones_like(floor))

    def n_parameters(self, n_clusters: int, tied: Array) -> Array:
        """Count a mean in every column, and the one variance with the first."""
        return n_clusters * (1 + (np.arange(len(self.scale)) == 0))


class DiagonalTerm(IndependentTerm):
    """Independent Gaussian columns."""

    def __init__(self, columns: NormalColumns, view: View, layout: Layout) -> None:
        super().__init__(columns, view, layout)
        self.columns = columns

    def to_data_units(self, estimate: Normals, so_far: Any) -> GaussianParameters:
        """Unstandardise."""
        return self.columns.to_data_units(estimate)

    def from_data_units(self, parameters: GaussianParameters) -> Normals:
        """Standardise."""
        return self.columns.from_data_units(parameters)
