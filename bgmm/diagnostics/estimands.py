"""The parameters that get an interval, as one flat list."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import feature_names
from bgmm.families.descriptions import has_correlations
from bgmm.families.parameters import named_parameters, point_masses
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

WEIGHT, COVARIANCE = "weight", "covariance"
_SPREADS = ("variance", "precision", "alpha", "beta")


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
    is_mass, is_spread : ndarray of shape (P,)
        Which are the probability of an exact value, and which a continuous block's spread.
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
        keys = list(zip(self.names.block, self.names.parameter, strict=True))
        masses = {key for key in self._places if _is_mass(model, *key)}
        spreads = {key for key in self._places if _is_spread(model, *key)}
        self.is_mass = np.array([key in masses for key in keys])
        self.is_spread = np.array([key in spreads for key in keys])

    def fitted(self) -> Array:
        """Return the model's own values (P,)."""
        order = np.arange(self._model.n_components)[None]
        return self.values(self._model.component_weights[None], self._model.parameters, order)[0]

    def values(self, weights: Array, parameters: Mapping[str, Any], partners: Array) -> Array:
        """Return the values (B, P) of B models, whose clusters `partners` (B, K) puts in order."""
        count, k = partners.shape
        order = (partners + k * np.arange(count)[:, None]).ravel()
        named = {block: named_parameters(record) for block, record in parameters.items()}
        parts = [np.take_along_axis(weights, partners, axis=1), weights[:, k:]]
        for (block, name), places in self._places.items():
            every: Any = parameters[block].matrices if len(places) == 2 else named[block][name]
            parts.append(every[:, *places][order].reshape(count, -1))
        return np.concatenate(parts, axis=1)

    def _names(self, block: str, name: str) -> pd.DataFrame:
        places, k = self._places[block, name], self._model.n_components
        features = [np.tile(feature_names(self._model, block)[at], k) for at in places]
        keys = {"block": block, "parameter": name, "code": np.arange(k).repeat(len(places[0]))}
        return pd.DataFrame(keys | dict(zip(("feature", "other_feature"), features, strict=False)))


def _is_mass(model: Mixture, block: str, name: str) -> bool:
    return name.startswith("p_") and len(point_masses(model.parameters[block])[0]) > 0


def _is_spread(model: Mixture, block: str, name: str) -> bool:
    return name in _SPREADS and model.families[block].is_continuous


def _wanted(model: Mixture, features: Iterable[Any] | None) -> dict[str, Array]:
    """Mark each block's wanted columns."""
    columns = {block: model.columns[block] for block in model.parameters}
    if features is None:
        return {block: np.ones(len(index), bool) for block, index in columns.items()}
    names = list(features) if pd.api.types.is_list_like(features) else [features]
    for name in names:
        if not any(name in index for index in columns.values()):
            raise ValueError(f"features has {name!r}, which is none of result.model.columns")
    return {block: index.isin(names) for block, index in columns.items()}


def _places(model: Mixture, block: str, wanted: Array) -> dict[str, tuple[Array, ...]]:
    """Return where each parameter of a block exists: at columns, or at pairs of them."""
    parameters, places = model.parameters[block], dict[str, tuple[Array, ...]]()
    for name, values in named_parameters(parameters).items():
        is_mass = _is_mass(model, block, name)
        places[name] = np.nonzero(wanted & values.any(axis=0) if is_mass else wanted)
    if has_correlations(parameters):
        places[COVARIANCE] = np.nonzero(np.triu(np.outer(wanted, wanted), 1))
    return {name: at for name, at in places.items() if len(at[0])}
