"""Procedures that choose K by their own rules, a data set at a time."""

import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from experiments.harness.procedures import OWN, Choices, each_replicate
from experiments.harness.provenance import digest
from experiments.scenarios import Replicate, Replicates, Scenario

NOISE = -1


@dataclass(frozen=True)
class Rival:
    """A function that is called as `function(gaussian, beta, candidates, random_state)`.

    Attributes
    ----------
    method : str
        Its name in tables.
    function : str
        "module:function". Only this name travels to a worker, which imports it.
    version : str
        What changes when its answers may, so that old results are not resumed.
    options : dict
        Further keyword arguments.
    criterion : str
    uses_bgmm : bool
        A user's function may call bgmm, so that is assumed.
    """

    method: str
    function: str
    version: str
    options: dict[str, Any] = field(default_factory=dict)
    criterion: str = OWN
    uses_bgmm: bool = True

    cost = 100
    batched = False

    @classmethod
    def named(cls, function: str) -> Self:
        """The rival "module:function", whose version is a digest of the source that defines it."""
        found = _imported(function)
        try:
            source = inspect.getsource(inspect.getmodule(found) or found)
        except OSError, TypeError:  # compiled code has none
            source = ""
        return cls(function, function, digest(source))

    @property
    def criteria(self) -> Sequence[str]:
        """Its one way of choosing."""
        return (self.criterion,)

    def choose(self, data: Replicates, scenario: Scenario, with_labels: bool) -> Choices:
        """Its K is the number of distinct labels other than -1."""
        labels = np.array([[self._labels(one, scenario)] for one in each_replicate(data)])
        return Choices(
            labels.max(axis=2) + 1, np.zeros(len(labels), int), labels if with_labels else None
        )

    def _labels(self, data: Replicate, scenario: Scenario) -> np.ndarray:
        function = _imported(self.function)
        arguments = data.gaussian, data.beta, list(scenario.candidates), data.fit_seed
        try:
            return _numbered(function(*arguments, **self.options), scenario.n)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from error


def _imported(name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    try:
        function = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ImportError(f"cannot load the rival {name}: {error}") from error
    if not callable(function):
        raise ImportError(f"the rival {name} is not a function")
    return function


def _numbered(answer: Any, n_rows: int) -> np.ndarray:
    """Number any labels from 0, and leave the noise at -1."""
    labels = np.asarray(answer, dtype=object)
    if labels.shape != (n_rows,) or pd.isna(labels).any():
        raise ValueError(f"it must return a label for each of the {n_rows} rows, none missing")
    return pd.factorize(np.where(labels == NOISE, np.nan, labels))[0]
