"""One factor of the joint density."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bgmm.arrays import Array, Flags, map_fields
from bgmm.engine.fits import Fits


class View(NamedTuple):
    """The cells of a block that a term models."""

    block: str
    gappy: Array  # (p,): the columns in which the term meets missing or hidden cells
    columns: Array | slice = slice(None)
    hidden: Array = np.empty((0, 0))  # (A, p): atoms, which another term models

    def cells(self, block: Array) -> Array:
        """Return the term's columns of a block (..., columns), with NaN for hidden cells."""
        cells = block[..., self.columns]
        for values in self.hidden:
            if not np.isnan(values).all():
                cells = np.where(cells == values, np.nan, cells)
        return cells


class Update(NamedTuple):
    """A term's M-step: its parameters, and what it adds to each fit's objective."""

    parameters: Any
    bonus: Array | float = 0.0
    n_shared: Array | float = 0.0  # parameters that column selection saved
    choice: Array | float = 0.0  # what the prior charges for its choice of columns
    informative: Flags = True  # whether any column still tells the clusters apart


class Term(ABC):
    """A distribution bound to some cells of a block and to its places in a `Layout`."""

    view: View

    @abstractmethod
    def encode(self, cells: Array) -> list[Array]:
        """Return the columns to store for cells (..., p), in the order of their places."""

    @abstractmethod
    def update(self, totals: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Estimate from totals (B, clusters, statistics), and add the coefficients to `out`."""

    @abstractmethod
    def write(self, parameters: Any, out: Array) -> None:
        """Add given parameters' coefficients to `out` (B, clusters, statistics)."""

    @abstractmethod
    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count the free parameters (B,) before column selection."""


class Inference(NamedTuple):
    """What a `LatentTerm` has worked out about the rows under given parameters."""

    offsets: Array  # (B, strips, clusters, LANES): to be added to the log-densities
    hidden: Any  # whatever `impute` needs


class LatentTerm(Term):
    """A term with hidden values. The pass takes them for zeros, and the term corrects it."""

    is_hard: bool  # whether its statistics are summed with each row in its likeliest cluster

    @property
    def has_hidden(self) -> bool:
        """Whether a pass needs `infer` and `impute`."""
        return True

    def first_guess(self, n_fits: int, n_clusters: int) -> Any:
        """Return parameters by which to impute the totals of a start, or None to leave zeros."""
        return None

    def with_noise(self, parameters: Any, noise: Any) -> Any:
        """Give every fit's parameters one more cluster, the only one of `noise`."""
        return map_fields(
            lambda own, extra: np.concatenate([own, extra.repeat(len(own), axis=0)], axis=1),
            parameters,
            noise,
        )

    @abstractmethod
    def infer(self, values: Array, samples: Array, parameters: Any) -> Inference:
        """Integrate the hidden values out, for packed `values` and B fits."""

    @abstractmethod
    def impute(
        self, values: Array, samples: Array, hidden: Any, shares: Array, totals: Array
    ) -> None:
        """Correct the totals by the hidden values' moments, weighted by `shares`."""
