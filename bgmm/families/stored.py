"""The arrays of a model file, each checked as it is taken."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bgmm.support.arrays import Array

ROUNDING = 1e-9


class WrongFamily(ValueError):
    """The file may be sound, but the caller did not give the family of a custom block."""


class Entries:
    """A file's arrays whose names start with a prefix."""

    def __init__(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        self._arrays, self.prefix = arrays, prefix
        self.names = [name.removeprefix(prefix) for name in arrays if name.startswith(prefix)]

    @property
    def is_noise(self) -> bool:
        """Whether these are the entries of the noise component."""
        return self.prefix.startswith("noise/")

    def under(self, group: str) -> Entries:
        """Return the entries of a group."""
        return Entries(self._arrays, f"{self.prefix}{group}/")

    def length(self, name: str, axis: int = 0) -> int:
        """Return the length of an entry's axis."""
        return self._arrays[self.prefix + name].shape[axis]

    def floats(self, name: str, *shape: int) -> Array:
        """Return an entry of the given shape."""
        values = self._arrays[self.prefix + name]
        self.require(
            name, values.shape == shape and values.dtype.kind == "f", f"floats of shape {shape}"
        )
        return values.astype(float, copy=False)

    def finite(self, name: str, *shape: int) -> Array:
        """Return an entry without NaN or infinity."""
        values = self.floats(name, *shape)
        self.require(name, np.isfinite(values), "finite")
        return values

    def positive(self, name: str, *shape: int) -> Array:
        """Return an entry of positive numbers."""
        values = self.finite(name, *shape)
        self.require(name, values > 0, "positive")
        return values

    def probabilities(self, name: str, *shape: int) -> Array:
        """Return an entry of numbers from 0 to 1."""
        values = self.floats(name, *shape)
        self.require(name, (values >= 0) & (values <= 1 + ROUNDING), "from 0 to 1")
        return values

    def matrices(self, name: str, count: int, width: int) -> Array:
        """Return an entry of positive definite matrices."""
        values = self.finite(name, count, width, width)
        try:
            np.linalg.cholesky(values)
        except np.linalg.LinAlgError:
            self.require(name, False, "positive definite")
        return values

    def spikes(self, n_clusters: int, width: int) -> dict[str, Array]:
        """Return the `spikes` and `p_spikes` of a continuous block."""
        count = self.length("spikes")
        chances = self.probabilities("p_spikes", n_clusters, count, width)
        return {"spikes": self.floats("spikes", count, width), "p_spikes": chances}

    def require(self, name: str, valid: Any, rule: str) -> None:
        """Refuse an entry that breaks a rule."""
        if not np.all(valid):
            raise ValueError(f"{self.prefix}{name} must be {rule}")
