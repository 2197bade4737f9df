"""The parameters that users read, in the data's own units. The first axis is the cluster."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from bgmm.support import limits
from bgmm.support.arrays import Array, take

_UNSEEN = 1e-6  # the probability of an atom that the fit never met, in its likeliest cluster
_ROUNDING = 1e-9
_SHARED = ("spikes", "levels")  # the fields that have no axis of clusters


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
    factor_loadings : ndarray of shape (K, q, p) or None
        Under the factor model, each column's covariance with q independent standard factors.
    """

    means: Array
    variances: Array
    matrices: Array | None
    spikes: Array
    p_spikes: Array
    shift_means: Array | None = None
    shift_variances: Array | None = None
    factor_loadings: Array | None = None

    @property
    def covariances(self) -> Array:
        """Covariance matrices of shape (K, p, p), built on demand."""
        if self.matrices is not None:
            return self.matrices
        limits.require(
            self.variances.nbytes * self.variances.shape[1],
            f"covariance matrices on {self.variances.shape[1]:,} columns",
            "Read .variances, .shift_variances and .factor_loadings, which hold all that they do",
        )
        matrices = self.unshifted().variances[:, :, None] * np.eye(self.variances.shape[1])
        if self.factor_loadings is not None:
            shared = self.factor_loadings.swapaxes(1, 2) @ self.factor_loadings
            matrices += shared * (1 - np.eye(self.variances.shape[1]))
        if self.shift_variances is not None:
            deviations = np.sqrt(self.shift_variances)
            matrices += deviations[:, :, None] * deviations[:, None, :]
        return matrices

    def unshifted(self) -> GaussianParameters:
        """Return the parameters of the cells once any shift is taken off their row."""
        if self.shift_means is None or self.shift_variances is None:
            return self
        means, variances = self.means - self.shift_means, self.variances - self.shift_variances
        return GaussianParameters(means, variances, None, self.spikes, self.p_spikes)

    def point_masses(self) -> tuple[Array, Array]:
        """Return the atoms (A, p) and their probabilities (K, A, p)."""
        return self.spikes, self.p_spikes

    def with_point_masses(self, values: Array, chances: Array) -> GaussianParameters:
        """Return the record with atoms as `point_masses` gives them."""
        return replace(self, spikes=values, p_spikes=chances)

    def unseen_masses(self, values: Array, columns: Array) -> float:
        """Return the probabilities of atoms that have none of their own."""
        return 0.0

    def named(self) -> dict[str, Array]:
        """Return the parameters (K, p) by the names that tables give them."""
        return {"mean": self.means, "variance": self.variances} | _named_spikes(self.p_spikes)

    def smooth_cdf(self, points: Array) -> Array:
        """Return the distribution function at points (..., p), without the point masses."""
        from scipy import special  # slow to import, and few fits need it

        return special.ndtr((points - self.means) / np.sqrt(self.variances))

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
        return with_atoms(draws + self.means[labels], *self.point_masses(), labels, rng)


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

    @property
    def variances(self) -> Array:
        """The Betas' variances, of shape (K, p), without the point masses."""
        return self.means * (1 - self.means) / (1 + self.precisions)

    def with_point_masses(self, values: Array, chances: Array) -> BetaParameters:
        """Return the record with atoms as `point_masses` gives them."""
        return BetaParameters(
            self.alpha, self.beta, chances[:, 0], chances[:, 1], values[2:], chances[:, 2:]
        )

    def unseen_masses(self, values: Array, columns: Array) -> Array:
        """Let a 0 that the fit never met speak for the clusters that lean towards 0; so for a 1."""
        odds = (self.alpha / self.beta)[:, columns] ** np.sign(values - 0.5)[:, None]
        return _UNSEEN * odds / odds.max(axis=1, keepdims=True)

    def named(self) -> dict[str, Array]:
        """Return the parameters (K, p) by the names that tables give them."""
        named = {"mean": self.means, "precision": self.precisions}
        named |= {name: getattr(self, name) for name in ("alpha", "beta", "p_zero", "p_one")}
        return named | _named_spikes(self.p_spikes)

    def smooth_cdf(self, points: Array) -> Array:
        """Return the distribution function at points (..., p), without the point masses."""
        from scipy import special

        return special.betainc(self.alpha, self.beta, points)

    def point_masses(self) -> tuple[Array, Array]:
        """Return the atoms (A, p), 0 and 1 first, and their probabilities (K, A, p)."""
        ends = np.broadcast_to([[0.0], [1.0]], (2, self.alpha.shape[1]))
        chances = [self.p_zero[:, None], self.p_one[:, None], self.p_spikes]
        return np.concatenate([ends, self.spikes]), np.concatenate(chances, axis=1)

    def sample(self, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        draws = rng.beta(self.alpha[labels], self.beta[labels])
        inside = draws.clip(np.finfo(float).tiny, np.nextafter(1, 0))  # rounding is no point mass
        return with_atoms(inside, *self.point_masses(), labels, rng)


@dataclass(frozen=True, eq=False)
class CategoricalParameters:
    """Each cluster's probabilities of a block's levels.

    Attributes
    ----------
    levels : ndarray of shape (L,)
        Every value that occurs in the block.
    probabilities : ndarray of shape (K, L, p)
        0 for a level that a column does not have.
    """

    levels: Array
    probabilities: Array

    def point_masses(self) -> tuple[Array, Array]:
        """Return the levels' codes (L, p) and their probabilities (K, L, p)."""
        codes = np.indices(self.probabilities.shape[1:], float)[0]
        return codes, self.probabilities

    def named(self) -> dict[str, Array]:
        """Return the parameters (K, p) by the names that tables give them."""
        return {f"p_{level}": self.probabilities[:, at] for at, level in enumerate(self.levels)}

    def smooth_cdf(self, points: Array) -> Array:
        """Return 0, since all the probability is in point masses."""
        return np.zeros(points.shape)


def arrays_of(parameters: Any) -> dict[str, Array]:
    """Return the arrays of numbers in any block's parameters, by the names of their fields."""
    if isinstance(parameters, tuple):
        return parameters._asdict()  # type: ignore[attr-defined]
    every = {field.name: getattr(parameters, field.name) for field in fields(parameters)}
    return {name: a for name, a in every.items() if a is not None and name != "levels"}


def stored_arrays(parameters: Any) -> dict[str, Array]:
    """Return the same by their names in a model file."""
    renamed = {} if isinstance(parameters, tuple) else {"matrices": "covariances"}
    return {renamed.get(name, name): a for name, a in arrays_of(parameters).items()}


def take_clusters(parameters: Any, index: Any) -> Any:
    """Return some clusters of any block's parameters."""
    if isinstance(parameters, tuple):
        return take(parameters, index)
    arrays = arrays_of(parameters).items()
    return replace(parameters, **{name: a[index] for name, a in arrays if name not in _SHARED})


def take_columns(parameters: Any, positions: Array) -> Any:
    """Return the marginal distribution of some columns of any block's parameters."""
    if isinstance(parameters, tuple):
        return take(parameters, (..., positions))
    arrays = arrays_of(parameters)
    if "matrices" in arrays:
        arrays["matrices"] = arrays["matrices"][:, positions]
    return replace(parameters, **{name: a[..., positions] for name, a in arrays.items()})


def named_parameters(parameters: Any) -> dict[str, Array]:
    """Return a block's parameters that have one value (K, p) for each cluster and column."""
    if isinstance(parameters, tuple):
        return {name: a for name, a in arrays_of(parameters).items() if a.ndim == 2}
    return parameters.named()


def point_masses(parameters: Any) -> tuple[Array, Array]:
    """Return any block's atoms (A, p) and their probabilities (K, A, p)."""
    if isinstance(parameters, tuple):
        n_clusters, width = next(iter(named_parameters(parameters).values())).shape
        return no_spikes(n_clusters, width)
    return parameters.point_masses()


def spiked_columns(parameters: Any) -> Array:
    """Return the positions of the columns in which a heavily tied value is a point mass."""
    return np.flatnonzero(getattr(parameters, "p_spikes", np.empty((0, 0, 0))).any(axis=(0, 1)))


def varies_by_cluster(parameters: Any) -> Array:
    """Mark the columns (p,) in which the clusters do not share one distribution."""
    if getattr(parameters, "shift_means", None) is not None:
        return _varies_beyond_shifts(parameters.unshifted())
    differs = [(a != a[0]).any(axis=0) for a in named_parameters(parameters).values()]
    return np.logical_or.reduce(differs)


def _varies_beyond_shifts(cells: GaussianParameters) -> Array:
    """Allow for the rounding that taking the shifts off has left."""
    means, variances = cells.means, cells.variances
    slack = _ROUNDING * np.sqrt(variances[0]) + 4 * np.spacing(np.abs(means).max(axis=0))
    moved = np.ptp(means, axis=0) > slack
    widened = np.ptp(variances, axis=0) > _ROUNDING * variances[0]
    return moved | widened | np.ptp(cells.p_spikes, axis=0).any(axis=0)


def _named_spikes(chances: Array) -> dict[str, Array]:
    return {f"p_spike_{number}": a for number, a in enumerate(chances.swapaxes(0, 1), 1)}


def no_spikes(n_clusters: int, width: int) -> tuple[Array, Array]:
    """Return empty `spikes` and `p_spikes`."""
    return np.empty((0, width)), np.empty((n_clusters, 0, width))


def with_atoms(
    draws: Array, atoms: Array, chances: Array, labels: Array, rng: np.random.Generator
) -> Array:
    """Replace some of the draws (n, p) of the given clusters by point masses."""
    if chances.any():
        lots = rng.random(draws.shape)
        for a, values in enumerate(atoms):
            draws = np.where((lots >= 0) & (lots < chances[labels, a]), values, draws)
            lots -= chances[labels, a]
    return draws
