"""The arrays of a model file: their names, their shapes, and the values that they may hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bgmm.arrays import Array
from bgmm.families.base import Family, Moments
from bgmm.model.parameters import BetaParameters, GaussianParameters

# For each built-in block, the name in the file of each attribute of its parameters.
_SPIKES = {"spikes": "spikes", "p_spikes": "p_spikes"}
_SPREADS = {"variances": "variances", "matrices": "covariances"}
_SHIFTS = {"shift_means": "shift_means", "shift_variances": "shift_variances"}
BUILT_IN = {
    "gaussian": {"means": "means", **_SPREADS, **_SHIFTS, **_SPIKES},
    "beta": {"alpha": "alpha", "beta": "beta", "p_zero": "p_zero", "p_one": "p_one", **_SPIKES},
}
_ROUNDING = 1e-9


class WrongFamily(ValueError):
    """The file may be sound, but the caller did not give the family of a custom block."""


def flatten(group: str, blocks: Mapping[str, Any]) -> dict[str, Array]:
    """Return the blocks' parameters under their names in the file."""
    entries = {}
    for block, parameters in blocks.items():
        names = BUILT_IN.get(block) or {field: field for field in parameters._fields}
        for attribute, name in names.items():
            if (values := getattr(parameters, attribute)) is not None:
                entries[f"{group}/{block}/{name}"] = np.asarray(values, float)
    return entries


def family_of(block: str, families: Mapping[str, Family]) -> Family:
    """Return the family that the caller gave for a custom block."""
    if not isinstance(family := families.get(block), Family):
        raise WrongFamily(
            f"the block {block!r} has a custom family, whose code a model file cannot hold. "
            f"Load it in Python with bgmm.load(path, families={{{block!r}: YourFamily()}})."
        )
    return family


class Entries:
    """A file's arrays whose names start with a prefix. Each is checked as it is taken."""

    def __init__(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def weights(self, k: int, noise: bool) -> tuple[Array, float]:
        """Return the clusters' weights (K,) and the noise's."""
        weights, noise_weight = self._chances("weights", k), float(self._chances("noise_weight"))
        total = weights.sum() + (noise_weight if noise else 0.0)
        self._require("weights", abs(total - 1) < _ROUNDING, "shares that add up to 1")
        return weights, noise_weight

    def blocks(
        self, group: str, k: int, widths: dict[str, int], custom: dict[str, Family], shape: str
    ) -> dict[str, Any]:
        """Return each block's parameters for K clusters, or for the noise as one."""
        blocks: dict[str, Any] = {}
        for name, p in widths.items():
            own = Entries(self._arrays, f"{group}/{name}/")
            if name in custom:
                blocks[name] = own._custom(k, p, custom[name])
            else:
                blocks[name] = own._beta(k, p) if name == "beta" else own._gaussian(k, p, shape)
        return blocks

    def _gaussian(self, k: int, p: int, shape: str) -> GaussianParameters:
        return GaussianParameters(
            means=self._finite("means", k, p),
            variances=self._positive("variances", k, p),
            matrices=self._covariances(k, p) if shape == "correlated" else None,
            **self._spikes(k, p),
            **(self._shifts(k, p) if shape == "shifted" else {}),
        )

    def _beta(self, k: int, p: int) -> BetaParameters:
        parameters = BetaParameters(
            alpha=self._positive("alpha", k, p),
            beta=self._positive("beta", k, p),
            p_zero=self._chances("p_zero", k, p),
            p_one=self._chances("p_one", k, p),
            **self._spikes(k, p),
        )
        total = parameters.point_masses()[1].sum(axis=1)
        self._require("p_zero", total <= 1 + _ROUNDING, "at most 1 with the other point masses")
        return parameters

    def _custom(self, k: int, p: int, family: Family) -> Any:
        record = _record_type(family, p)
        stored = [n.removeprefix(self._prefix) for n in self._arrays if n.startswith(self._prefix)]
        if set(stored) != set(record._fields):
            raise WrongFamily(
                f"{self._prefix} holds {stored}, but {type(family).__name__} has the parameters "
                f"{list(record._fields)}. Give the family that the model was fitted with."
            )
        return record(*(self._floats(name, k, p) for name in record._fields))

    def _covariances(self, k: int, p: int) -> Array:
        matrices = self._finite("covariances", k, p, p)
        try:
            np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            self._require("covariances", False, "positive definite")
        return matrices

    def _shifts(self, k: int, p: int) -> dict[str, Array]:
        variances = self._positive("shift_variances", k, p)
        whole = self._positive("variances", k, p)
        self._require("shift_variances", variances < whole, "less than the variances")
        ratios = variances / variances[0]
        self._require("shift_variances", np.isclose(ratios, ratios[:, :1]), "proportional rows")
        return {"shift_means": self._finite("shift_means", k, p), "shift_variances": variances}

    def _spikes(self, k: int, p: int) -> dict[str, Array]:
        s = len(self._arrays[f"{self._prefix}spikes"])
        chances = self._chances("p_spikes", k, s, p)
        return {"spikes": self._floats("spikes", s, p), "p_spikes": chances}

    def _chances(self, name: str, *shape: int) -> Array:
        values = self._floats(name, *shape)
        self._require(name, (values >= 0) & (values <= 1 + _ROUNDING), "from 0 to 1")
        return values

    def _positive(self, name: str, *shape: int) -> Array:
        values = self._finite(name, *shape)
        self._require(name, values > 0, "positive")
        return values

    def _finite(self, name: str, *shape: int) -> Array:
        values = self._floats(name, *shape)
        self._require(name, np.isfinite(values), "finite")
        return values

    def _floats(self, name: str, *shape: int) -> Array:
        values = self._arrays[self._prefix + name]
        valid = values.shape == shape and values.dtype.kind == "f"
        self._require(name, valid, f"floats of shape {shape}")
        return values.astype(float, copy=False)

    def _require(self, name: str, valid: Any, rule: str) -> None:
        if not np.all(valid):
            raise ValueError(f"{self._prefix}{name} must be {rule}")


def _record_type(family: Family, width: int) -> Any:
    """Return the class of a family's parameters, which only an estimate reveals."""
    cells = np.tile([[0.25], [0.5], [1.0]], width)
    with np.errstate(all="ignore"):
        statistics = list(family.statistics(cells))
        statistics += [statistics[0] ** 2] if family.squared else []
        means = np.mean(statistics, axis=1)[:, None, None]
        return type(family.estimate(Moments(np.full((1, 1, width), 3.0), means, np.zeros(1, bool))))
