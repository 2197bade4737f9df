"""Read typed values from a TOML table, naming the key of every mistake."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np


@dataclass(frozen=True)
class Section:
    """A TOML table and the dotted key that leads to it."""

    values: dict[str, Any]
    path: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def refuse(self, key: str, problem: str) -> NoReturn:
        """Raise a ValueError that begins with the full key."""
        raise ValueError(f"{self.path}{key}: {problem}")

    def allow_only(self, keys: Collection[str]) -> None:
        """Refuse other keys, so that a misspelt one is not silently ignored."""
        for key in self.values:
            if key not in keys:
                self.refuse(key, f"unknown key; the keys here are {', '.join(keys)}")

    def sections(self, key: str) -> dict[str, Self]:
        """The tables written as [key.NAME], by name."""
        tables = self.values.get(key, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            self.refuse(key, f"needs a name; write [{key}.NAME] above its values")
        return {
            name: type(self)(table, f"{self.path}{key}.{name}.") for name, table in tables.items()
        }

    def table(self, key: str, keys: Collection[str]) -> Self:
        """The table written as key = { ... }, which may hold only `keys`."""
        if not isinstance(values := self._get(key), dict):
            self.refuse(key, f"must be a table in braces, with the keys {', '.join(keys)}")
        table = type(self)(values, f"{self.path}{key}.")
        table.allow_only(keys)
        return table

    def number(self, key: str, least: float, most: float, default: float | None = None) -> float:
        """A number within bounds."""
        value = self._get(key, default)
        if type(value) not in (int, float) or not least <= value <= most:
            self.refuse(key, f"must be a number from {least:g} to {most:g}, not {value!r}")
        return float(value)

    def integer(self, key: str, least: int, most: int, default: int | None = None) -> int:
        """A whole number within bounds."""
        value = self._get(key, default)
        if type(value) is not int or not least <= value <= most:
            self.refuse(key, f"must be a whole number from {least} to {most:,}, not {value!r}")
        return value

    def counts(self, key: str) -> tuple[int, ...]:
        """A list of positive whole numbers, sorted and without repeats."""
        values = self._get(key)
        if not (isinstance(values, list) and values) or any(
            type(value) is not int or value < 1 for value in values
        ):
            self.refuse(key, f"must list whole numbers from 1 up, like [1, 2, 3], not {values!r}")
        return tuple(sorted(set(values)))

    def chance(self, key: str) -> float:
        """A probability below 1; 0 if the key is absent."""
        value = self._get(key, 0)
        if type(value) not in (int, float) or not 0 <= value < 1:
            self.refuse(key, f"must be at least 0 and below 1 (5% is 0.05), not {value!r}")
        return float(value)

    def array(self, key: str, positive: bool = False) -> np.ndarray:
        """A list, or nested lists of equal length, of finite numbers."""
        cells = np.array(self._get(key), dtype=object)
        if not cells.size or any(type(cell) not in (int, float) for cell in cells.flat):
            self.refuse(key, "must hold only numbers, in rows of equal length")
        array = cells.astype(float)
        wrong = ~np.isfinite(array) | (positive & (array <= 0))
        if wrong.any():
            wanted = "positive and finite" if positive else "finite"
            self.refuse(key, f"must be {wanted}, but holds {array[wrong][0]:g}")
        return array

    def matrix(self, key: str, positive: bool = False) -> np.ndarray:
        """An array of clusters by columns."""
        array = self.array(key, positive)
        if array.ndim != 2:
            self.refuse(key, "must have one row for each cluster, like [[1, 2], [3, 4]]")
        return array

    def per_cluster(self, key: str, shape: tuple[int, ...], positive: bool = False) -> np.ndarray:
        """An array of `shape`, given for each cluster (the first axis) or once for all."""
        array = self.array(key, positive)
        if array.shape not in (shape, shape[1:]):
            self.refuse(
                key,
                f"has shape {array.shape}; give {shape[1:]} for all clusters or {shape} for each",
            )
        return np.broadcast_to(array, shape).copy()

    def _get(self, key: str, default: Any = None) -> Any:
        if key not in self and default is None:
            self.refuse(key, "is missing")
        return self.values.get(key, default)
