"""The parameters that get an interval, as one flat list."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.components import component_weights
from bgmm.diagnostics.parameters import named_parameters
from bgmm.diagnostics.sample import feature_names
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

WEIGHT, COVARIANCE = "weight", "covariance"


class Estimands:
    """Every weight, and each cluster's parameters in the wanted columns.

    Parameters
    ----------
    model : Mixture
    features : iterable, optional
        Names of columns, in any block. All by default.

    Attributes
    ----------
    names : DataFrame of shape (P, 5)
        The `block`, `parameter`, `cluster`, `feature` and `other_feature` of each.
    codes : ndarray of shape (P,)
        The position of each one's cluster.
    """

    def __init__(self, model: Mixture, features: Iterable[Any] | None = None) -> None:
        self._model = model
        self._places = {
            (block, name): places
            for block, wanted in _wanted(model, features).items()
            for name, places in _places(model, block, wanted).items()
        }
        weights = {"parameter": WEIGHT, "code": np.arange(len(model.component_names))}
        table = pd.concat(
            [pd.DataFrame(weights), *(self._names(*key) for key in self._places)], ignore_index=True
        )
        self.codes = table.code.to_numpy()
        self.names = table.assign(cluster=model.component_names[self.codes]).reindex(
            columns=["block", "parameter", "cluster", "feature", "other_feature"]
        )

    def fitted(self) -> Array:
        """Return the model's own values (P,)."""
        order = np.arange(self._model.n_components)[None]
        return self.values(component_weights(self._model)[None], self._model.parameters, order)[0]

    def values(self, weights: Array, parameters: Mapping[str, Any], partners: Array) -> Array:
        """Return the values (B, P) of B models, whose clusters `partners` (B, K) puts in order."""
        count, k = partners.shape
        order = (partners + k * np.arange(count)[:, None]).ravel()
        named = {block: named_parameters(own) for block, own in parameters.items()}
        parts = [np.take_along_axis(weights, partners, axis=1), weights[:, k:]]
        for (block, name), places in self._places.items():
            own: Any = parameters[block].matrices if len(places) == 2 else named[block][name]
            parts.append(own[:, *places][order].reshape(count, -1))
        return np.concatenate(parts, axis=1)

    def _names(self, block: str, name: str) -> pd.DataFrame:
        places, k = self._places[block, name], self._model.n_components
        features = [np.tile(feature_names(self._model, block)[own], k) for own in places]
        keys = {"block": block, "parameter": name, "code": np.arange(k).repeat(len(places[0]))}
        return pd.DataFrame(keys | dict(zip(("feature", "other_feature"), features, strict=False)))


def is_point_mass(names: pd.DataFrame) -> Array:
    """Mark the estimands that are the probability of an exact value."""
    built_in = names.block.isin(["gaussian", "beta"])
    return (built_in & names.parameter.str.startswith("p_")).to_numpy()


def _wanted(model: Mixture, features: Iterable[Any] | None) -> dict[str, Array]:
    """Mark each block's wanted columns."""
    columns = {block: model.columns[block] for block in model.parameters}
    if features is None:
        return {block: np.ones(len(own), bool) for block, own in columns.items()}
    names = list(features) if pd.api.types.is_list_like(features) else [features]
    for name in names:
        if not any(name in own for own in columns.values()):
            raise ValueError(f"features has {name!r}, which is none of result.model.columns")
    return {block: own.isin(names) for block, own in columns.items()}


def _places(model: Mixture, block: str, wanted: Array) -> dict[str, tuple[Array, ...]]:
    """Return where each parameter of a block exists: at columns, or at pairs of them."""
    parameters, places = model.parameters[block], dict[str, tuple[Array, ...]]()
    for name, values in named_parameters(parameters).items():
        is_mass = block not in model.families and name.startswith("p_")
        places[name] = np.nonzero(wanted & values.any(axis=0) if is_mass else wanted)
    if block == "gaussian" and parameters.matrices is not None:
        places[COVARIANCE] = np.nonzero(np.triu(np.outer(wanted, wanted), 1))
    return {name: own for name, own in places.items() if len(own[0])}
