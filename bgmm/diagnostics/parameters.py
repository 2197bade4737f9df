"""A model's parameters by the names that tables give them."""

from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import cluster_names, feature_names
from bgmm.families.parameters import BetaParameters, GaussianParameters
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

_ROUNDING = 1e-9


def named_parameters(parameters: Any) -> dict[str, Array]:
    """Return a block's parameters that have one value (K, p) for each cluster and column."""
    if isinstance(parameters, GaussianParameters):
        named = {"mean": parameters.means, "variance": parameters.variances}
    elif isinstance(parameters, BetaParameters):
        named = {"mean": parameters.means, "precision": parameters.precisions}
        named |= {name: getattr(parameters, name) for name in ("alpha", "beta", "p_zero", "p_one")}
    else:
        return {name: own for name, own in parameters._asdict().items() if own.ndim == 2}
    spikes = parameters.p_spikes.swapaxes(0, 1)
    return named | {f"p_spike_{number}": own for number, own in enumerate(spikes, 1)}


def varies_by_cluster(parameters: Any) -> Array:
    """Mark the columns (p,) in which the clusters do not share one distribution."""
    if isinstance(parameters, GaussianParameters) and parameters.shift_means is not None:
        return _varies_beyond_shifts(parameters.unshifted())
    differs = [(own != own[0]).any(axis=0) for own in named_parameters(parameters).values()]
    return np.logical_or.reduce(differs)


def _varies_beyond_shifts(own: GaussianParameters) -> Array:
    """Allow for the rounding that taking the shifts off has left."""
    slack = _ROUNDING * np.sqrt(own.variances[0]) + 4 * np.spacing(np.abs(own.means).max(axis=0))
    moved = np.ptp(own.means, axis=0) > slack
    widened = np.ptp(own.variances, axis=0) > _ROUNDING * own.variances[0]
    return moved | widened | np.ptp(own.p_spikes, axis=0).any(axis=0)


def by_cluster_and_feature(model: Mixture, block: str, values: dict[str, Array]) -> pd.DataFrame:
    """Lay out arrays (K, p) as the columns of a tidy table."""
    clusters, features = cluster_names(model), feature_names(model, block)
    keys = {
        "cluster": clusters.repeat(len(features)),
        "block": block,
        "feature": np.tile(features, len(clusters)),
    }
    return pd.DataFrame(keys | {name: own.ravel() for name, own in values.items()})
