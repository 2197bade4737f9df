"""What can be reported for each row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.support.arrays import Array


class Answer(NamedTuple):
    """One thing to report for each row."""

    name: str | None  # None for a table with a column for each component
    extract: Callable[[Array, Array], Array]  # from `posterior` and the components' names

    def blank(self, names: pd.Index, n_rows: int) -> Array:
        """Return an array for so many rows' values, not yet filled."""
        sample = self.extract(np.empty((0, len(names) + 1)), names.to_numpy())
        return np.empty((n_rows, *sample.shape[1:]), sample.dtype)

    def in_pandas(self, values: Array, ids: pd.Index, names: pd.Index) -> Any:
        """Return values as a Series or DataFrame."""
        if self.name:
            return pd.Series(values, ids, name=self.name, copy=False)
        return pd.DataFrame(values, ids, names, copy=False)


# Named functions, since a lazy result holds them and pickle refuses a lambda.
def _labels(posterior: Array, names: Array) -> Array:
    return names[posterior[:, :-1].argmax(axis=1)]


def _responsibilities(posterior: Array, names: Array) -> Array:
    return posterior[:, :-1]


def _log_density(posterior: Array, names: Array) -> Array:
    return posterior[:, -1]


LABELS = Answer("cluster", _labels)
RESPONSIBILITIES = Answer(None, _responsibilities)
LOG_DENSITY = Answer("log_density", _log_density)
