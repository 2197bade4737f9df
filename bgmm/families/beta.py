"""Independent Beta columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.families.base import Family, Moments, SpreadPrior
from bgmm.kernels.beta import FIELDS, fit_shapes, log_beta
from bgmm.kernels.simd import LANES


class Shapes(NamedTuple):
    """The two shapes of a Beta distribution."""

    alpha: Array
    beta: Array


@dataclass(eq=False)
class Beta(Family):
    """Betas on cells strictly between 0 and 1, with a free or tied precision alpha + beta."""

    prior: SpreadPrior
    n_free: int | Array = 2
    luck: float | Array = 0.0

    tie = "tied_precision"

    def __post_init__(self) -> None:
        self._cap = 1 / self.prior.floor

    def statistics(self, x: Array) -> tuple[Array, Array]:
        """Return log y and log(1 - y)."""
        return np.log(x), np.log1p(-x)

    def estimate(self, moments: Moments) -> Shapes:
        """Solve the likelihood equations by Newton's method."""
        counts, means, tied = moments
        shapes = np.empty((2, counts.size))
        scratch = np.empty((counts.size, 2), np.uint64), np.empty((counts.shape[1], FIELDS, LANES))
        limits = self.prior.strength, self.prior.variance, self._cap
        fit_shapes(counts.ravel(), means.reshape(2, -1), tied, *limits, *scratch, shapes)
        return Shapes(*shapes.reshape(2, *counts.shape))

    def natural(self, parameters: Shapes) -> tuple[tuple[Array, Array], Array]:
        """Return the shapes less one, and the log Beta function."""
        alpha, beta = parameters
        padded = np.ones((2, -(-alpha.size // LANES) * LANES))
        padded[0, : alpha.size], padded[1, : alpha.size] = alpha.ravel(), beta.ravel()
        normaliser = np.empty(padded.shape[1])
        log_beta(padded, normaliser)
        return (alpha - 1, beta - 1), normaliser[: alpha.size].reshape(alpha.shape)

    def log_prior(self, parameters: Shapes) -> Array | None:
        """Return the spread prior's log-density."""
        alpha, beta = parameters
        return self.prior.log_density(alpha + beta) if self.prior.strength else None
