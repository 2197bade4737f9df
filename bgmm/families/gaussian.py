"""Independent Gaussian columns: the diag, tied_diag and spherical covariances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.families.base import Family, Moments, SpreadPrior
from bgmm.kernels.columns import fit_variances


class Normals(NamedTuple):
    """Means and variances in standardised units."""

    means: Array
    variances: Array


@dataclass(eq=False)
class Gaussian(Family):
    """Gaussians on columns that are centred and scaled first, so that no digits cancel."""

    centre: Array
    scale: Array
    prior: SpreadPrior
    luck: float | Array = 0.0

    n_free = 2
    squared = True
    tie = "tied_variance"

    def __post_init__(self) -> None:
        self._volume = 2 * np.pi * self.scale**2

    def statistics(self, x: Array) -> tuple[Array]:
        """Return the standardised cells."""
        return ((x - self.centre) / self.scale,)

    def estimate(self, moments: Moments) -> Normals:
        """Return the weighted means and variances."""
        variances = np.empty_like(moments.counts)
        fit_variances(*moments, *self.prior, variances)
        return Normals(moments.means[0], variances)

    def natural(self, parameters: Normals) -> tuple[tuple[Array, Array], Array]:
        """Return the coefficients of x and its square, and the normaliser in the data's units."""
        means, variances = parameters
        precisions = 1 / variances
        linear = means * precisions
        normaliser = 0.5 * (means * linear + np.log(variances * self._volume))
        return (linear, -0.5 * precisions), normaliser

    def log_prior(self, parameters: Normals) -> Array | None:
        """Return the spread prior's log-density."""
        return self.prior.log_density(1 / parameters.variances) if self.prior.strength else None


class SphericalGaussian(Gaussian):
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
