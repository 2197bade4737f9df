"""The parameters that users read, in the data's own units. The first axis is the cluster."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bgmm import limits
from bgmm.arrays import Array, take


@dataclass(frozen=True, eq=False)
class GaussianParameters:
    """Each cluster's Gaussian.

    Attributes
    ----------
    means, variances : ndarray of shape (K, p)
    matrices : ndarray of shape (K, p, p) or None
        Stored only for correlated columns; read `covariances` instead.
    spikes : ndarray of shape (S, p)
        Heavily tied values that are modelled as point masses, NaN where a column has fewer. S is
        0 for most data. The means and variances describe the other cells.
    p_spikes : ndarray of shape (K, S, p)
        Their probabilities.
    shift_means, shift_variances : ndarray of shape (K, p) or None
        Under a shifted covariance, the parts of `means` and `variances` that come from the shift
        which all cells of a row share.
    """

    means: Array
    variances: Array
    matrices: Array | None
    spikes: Array
    p_spikes: Array
    shift_means: Array | None = None
    shift_variances: Array | None = None

    @property
    def covariances(self) -> Array:
        """Covariance matrices of shape (K, p, p), built on demand."""
        if self.matrices is not None:
            return self.matrices
        limits.require(
            self.variances.nbytes * self.variances.shape[1],
            f"covariance matrices on {self.variances.shape[1]:,} columns",
            "Read .variances and .shift_variances, which hold all that they do",
        )
        matrices = self.unshifted().variances[:, :, None] * np.eye(self.variances.shape[1])
        if self.shift_variances is not None:
            deviations = np.sqrt(self.shift_variances)
            matrices += deviations[:, :, None] * deviations[:, None, :]
        return matrices

    def unshifted(self) -> "GaussianParameters":
        """Return the parameters of the cells once any shift is taken off their row."""
        if self.shift_means is None or self.shift_variances is None:
            return self
        means, variances = self.means - self.shift_means, self.variances - self.shift_variances
        return GaussianParameters(means, variances, None, self.spikes, self.p_spikes)

    def point_masses(self) -> tuple[Array, Array]:
        """Return the atoms (A, p) and their probabilities (K, A, p)."""
        return self.spikes, self.p_spikes

    def sample(self, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        draws = rng.standard_normal((len(labels), self.means.shape[1]))
        if self.matrices is None:
            draws *= np.sqrt(self.unshifted().variances)[labels]
            if self.shift_variances is not None:
                draws += rng.standard_normal((len(labels), 1)) * self.shift_variances[labels] ** 0.5
        else:
            for k, root in enumerate(np.linalg.cholesky(self.matrices)):
                draws[labels == k] = draws[labels == k] @ root.T
        return _with_atoms(draws + self.means[labels], *self.point_masses(), labels, rng)


@dataclass(frozen=True, eq=False)
class BetaParameters:
    """Each cluster's zero-one-inflated Betas.

    Attributes
    ----------
    alpha, beta : ndarray of shape (K, p)
        Shapes, for the cells strictly between 0 and 1.
    p_zero, p_one : ndarray of shape (K, p)
        Probabilities of exactly 0 and exactly 1; 0 in a column that had none.
    spikes, p_spikes : ndarray of shape (S, p) and (K, S, p)
        Other point masses, as in `GaussianParameters`.
    """

    alpha: Array
    beta: Array
    p_zero: Array
    p_one: Array
    spikes: Array
    p_spikes: Array

    @property
    def means(self) -> Array:
        """The Betas' means alpha / (alpha + beta), of shape (K, p), without the point masses."""
        return self.alpha / self.precisions

    @property
    def precisions(self) -> Array:
        """The Betas' precisions alpha + beta, of shape (K, p)."""
        return self.alpha + self.beta

    def point_masses(self) -> tuple[Array, Array]:
        """Return the atoms (A, p), 0 and 1 first, and their probabilities (K, A, p)."""
        ends = np.broadcast_to([[0.0], [1.0]], (2, self.alpha.shape[1]))
        chances = [self.p_zero[:, None], self.p_one[:, None], self.p_spikes]
        return np.concatenate([ends, self.spikes]), np.concatenate(chances, axis=1)

    def sample(self, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        draws = rng.beta(self.alpha[labels], self.beta[labels])
        inside = draws.clip(np.finfo(float).tiny, np.nextafter(1, 0))  # rounding is no point mass
        return _with_atoms(inside, *self.point_masses(), labels, rng)


def take_clusters(parameters: Any, index: Any) -> Any:
    """Return some clusters of any block's parameters, a custom family's included."""
    if isinstance(parameters, tuple):
        return take(parameters, index)
    own = {field.name: getattr(parameters, field.name) for field in fields(parameters)}
    del own["spikes"]
    return replace(parameters, **{name: a[index] for name, a in own.items() if a is not None})


def take_columns(parameters: Any, positions: Array) -> Any:
    """Return the marginal distribution of some columns of any block's parameters."""
    if isinstance(parameters, tuple):
        return take(parameters, (..., positions))
    own = {field.name: getattr(parameters, field.name) for field in fields(parameters)}
    if own.get("matrices") is not None:
        own["matrices"] = own["matrices"][:, positions]
    return replace(
        parameters, **{name: a[..., positions] for name, a in own.items() if a is not None}
    )


def no_spikes(n_clusters: int, width: int) -> tuple[Array, Array]:
    """Return empty `spikes` and `p_spikes`."""
    return np.empty((0, width)), np.empty((n_clusters, 0, width))


def _with_atoms(
    draws: Array, atoms: Array, chances: Array, labels: Array, rng: np.random.Generator
) -> Array:
    if chances.any():
        lots = rng.random(draws.shape)
        for a, values in enumerate(atoms):
            draws = np.where((lots >= 0) & (lots < chances[labels, a]), values, draws)
            lots -= chances[labels, a]
    return draws
