"""Finding a feature in a mixture, and the mixture's marginal distribution there."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.diagnostics.components import component_weights, log_densities
from bgmm.diagnostics.summary import block_label
from bgmm.families.parameters import take_columns
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.support.arrays import Array

_REACH = 3.5  # standard deviations around each cluster's mean


class Feature(NamedTuple):
    """A modelled column of a mixture."""

    model: Mixture
    block: str
    position: int

    @classmethod
    def named(cls, model: Mixture, name: Any) -> "Feature":
        """Find a column by its name, or by a pair of its block and name."""
        blocks = list(model.parameters)
        if isinstance(name, tuple) and len(name) == 2 and name[0] in model.schemas:
            blocks, name = [name[0]], name[1]
        homes = [block for block in blocks if name in model.columns[block]]
        if len(homes) != 1:
            raise ValueError(_why_not_found(model, name, homes))
        if homes[0] in model.families:
            raise ValueError(f"{name!r} is of a custom family; choose a Gaussian or Beta feature")
        return cls(model, homes[0], model.columns[homes[0]].get_loc(name))

    @property
    def label(self) -> str:
        """The feature as an axis names it."""
        (name,) = style.shortened([self.model.columns[self.block][self.position]])
        return f"{name} ({block_label(self.block)})"

    @property
    def centres(self) -> Array:
        """The clusters' means (K,), apart from any point masses."""
        return self.model.parameters[self.block].means[:, self.position]

    def point_masses(self) -> tuple[Array, Array]:
        """Return the values that have a probability of their own, and those probabilities."""
        values, chances = self.model.parameters[self.block].point_masses()
        shares = self.model.weights @ chances[..., self.position]
        return values[shares > 0, self.position], shares[shares > 0]

    def span(self, cells: Array) -> tuple[float, float]:
        """Return a range that holds the clusters and the given cells."""
        own, at = self.model.parameters[self.block], (slice(None), self.position)
        if self.block == "gaussian":
            reach, limits = _REACH * np.sqrt(own.variances[at]), (-np.inf, np.inf)
        else:
            variances = self.centres * (1 - self.centres) / (1 + own.precisions[at])
            reach, limits = _REACH * np.sqrt(variances), (0.0, 1.0)
        ends = np.concatenate([self.centres - reach, self.centres + reach, cells]).clip(*limits)
        return float(np.nanmin(ends)), float(np.nanmax(ends))


def weighted_densities(features: Sequence[Feature], points: Array) -> Array:
    """Return each component's weighted density (n, components) at points (n, features)."""
    model, blocks = features[0].model, np.array([own.block for own in features])
    positions = np.array([own.position for own in features])
    columns = {str(block): positions[blocks == block] for block in blocks}

    def restricted(parameters: dict[str, Any]) -> dict[str, Any]:
        return {block: take_columns(parameters[block], own) for block, own in columns.items()}

    marginal = dataclasses.replace(
        model,
        parameters=restricted(model.parameters),
        background=model.background and restricted(model.background),
    )
    cells = {block: points[:, blocks == block] for block in columns}
    return np.exp(log_densities(marginal, cells)) * component_weights(model)


def _why_not_found(model: Mixture, name: Any, homes: list[str]) -> str:
    if homes:
        return f"more than one block has a feature {name!r}; name it as {(homes[0], name)!r}"
    if any(name in own.columns and name not in own.modelled for own in model.schemas.values()):
        return f"{name!r} was set aside as constant or empty; choose one of model.columns"
    return f"the model has no feature {name!r} there; choose one of model.columns"
