"""Checks on parameters that users write down themselves."""

from typing import Any, NamedTuple

import numpy as np

from bgmm.families.beta import Beta
from bgmm.families.gaussian import Gaussian
from bgmm.families.parameters import BetaParameters, GaussianParameters, no_spikes
from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import Structure
from bgmm.support.arrays import Array


class GivenBlock(NamedTuple):
    """One block of a model that a user wrote down."""

    family: BlockFamily
    parameters: Any
    table: Any  # as it was given, for the names of its columns


def weights(given: Any) -> Array:
    """Return mixing weights (K,) that sum to 1."""
    values = np.atleast_1d(_numbers("weights", given))
    if values.ndim != 1 or not len(values) or (values <= 0).any():
        raise ValueError(f"weights must be one positive number for each cluster, not {given}")
    return values / values.sum()


def blocks(
    n_clusters: int, gaussian: tuple[Any, ...], beta: tuple[Any, ...]
) -> tuple[Structure, dict[str, GivenBlock]]:
    """Check (means, variances, covariances) and (alpha, beta, p_zero, p_one), if they are given."""
    found, structure = {}, Structure()
    if any(part is not None for part in gaussian):
        structure = Structure("diag" if gaussian[2] is None else "full")
        family = Gaussian(structure.covariance)
        found["gaussian"] = GivenBlock(family, _gaussian(n_clusters, *gaussian), gaussian[0])
    if any(part is not None for part in beta[:2]):
        structure = structure._replace(beta_precision="free")
        found["beta"] = GivenBlock(Beta(), _beta(n_clusters, *beta), beta[0])
    if not found:
        raise ValueError("give means with variances or covariances, or alpha and beta, or both")
    return structure, found


def _gaussian(n_clusters: int, means: Any, variances: Any, covariances: Any) -> GaussianParameters:
    """Return checked Gaussian parameters."""
    if means is None or (variances is None) == (covariances is None):
        raise ValueError("a Gaussian block needs means, and either variances or covariances")
    centres, matrices = _table("means", means, n_clusters), None
    if covariances is None:
        spreads = _like("variances", variances, centres.shape)
        _require("variances", spreads, spreads > 0, "positive")
    else:
        matrices = _like("covariances", covariances, (*centres.shape, centres.shape[1]))
        for k, matrix in enumerate(matrices):
            _check_covariance(k, matrix)
        spreads = np.einsum("kjj->kj", matrices).copy()
    return GaussianParameters(centres, spreads, matrices, *no_spikes(*centres.shape))


def _beta(n_clusters: int, alpha: Any, beta: Any, p_zero: Any, p_one: Any) -> BetaParameters:
    """Return checked Beta parameters."""
    if alpha is None or beta is None:
        raise ValueError("a Beta block needs both alpha and beta")
    first = _table("alpha", alpha, n_clusters)
    given = {"beta": beta, "p_zero": p_zero, "p_one": p_one}
    second, zero, one = (_like(name, values, first.shape) for name, values in given.items())
    for name, shapes in (("alpha", first), ("beta", second)):
        _require(name, shapes, (shapes > 1e-30) & (shapes < 1e30), "positive, from 1e-30 to 1e30")
    _require("p_zero", zero, zero >= 0, "at least 0")
    _require("p_one", one, one >= 0, "at least 0")
    _require("p_zero + p_one", zero + one, zero + one <= 1, "at most 1")
    return BetaParameters(first, second, zero, one, *no_spikes(*first.shape))


def _numbers(name: str, given: Any) -> Array:
    try:
        values = np.array(given, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be a regular array of numbers") from None
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite")
    return values


def _table(name: str, given: Any, n_clusters: int) -> Array:
    values = _numbers(name, given)
    if values.ndim < 2 and (n_clusters == 1 or values.size == n_clusters):
        values = values.reshape(n_clusters, -1)
    if values.ndim != 2 or len(values) != n_clusters or not values.size:
        raise ValueError(
            f"{name} needs a row for each of {n_clusters} clusters, not {values.shape}"
        )
    return values


def _like(name: str, given: Any, shape: tuple[int, ...]) -> Array:
    values = _numbers(name, given)
    if values.size == np.prod(shape) == shape[0]:  # one column: a number for each cluster
        return values.reshape(shape)
    if values.shape not in (shape, shape[1:]) and (values.ndim or len(shape) > 2):
        raise ValueError(
            f"{name} must have shape {shape}, or {shape[1:]} if shared, not {values.shape}"
        )
    return np.broadcast_to(values, shape).copy()


def _require(name: str, values: Array, valid: Array, rule: str) -> None:
    for k, j in np.argwhere(~valid):
        raise ValueError(
            f"{name} is {values[k, j]:g} in cluster {k}, column {j}; it must be {rule}"
        )


def _check_covariance(k: int, matrix: Array) -> None:
    units = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    if (np.abs(matrix - matrix.T) > 1e-8 * units).any():
        raise ValueError(f"the covariance of cluster {k} is not symmetric; make it its transpose")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"the covariance of cluster {k} is not positive definite (its smallest eigenvalue is "
            f"{np.linalg.eigvalsh(matrix)[0]:.3g}). Variances must be positive and correlations "
            "between -1 and 1: raise the diagonal or shrink the other entries"
        ) from None
