"""One factor of the joint density."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.support.arrays import Array, Flags, map_fields


class View(NamedTuple):
    """The cells of a block that a term models."""

    block: str
    position: int  # of the block, among those of the model
    has_missing: Array  # (p,): the columns in which the term meets missing or hidden cells
    columns: Array | slice = slice(None)
    hidden: Array = np.empty((0, 0))  # (A, p): point masses, which another term models

    def cells(self, chunk: Chunk) -> Array:
        """Return the term's columns (..., n, p), with NaN for hidden cells."""
        cells = chunk.cells(self.block)[..., self.columns]
        for values in self.hidden:
            if not np.isnan(values).all():
                cells = np.where(cells == values, np.nan, cells)
        return cells


class Update(NamedTuple):
    """A term's M-step: its parameters, and what it adds to each fit's objective."""

    parameters: Any
    log_prior: Array | float = 0.0  # less any penalty for selected columns
    n_shared: Array | float = 0.0  # parameters that column selection saved
    choice: Array | float = 0.0  # minus the log prior of the choice of columns
    informative: Flags = True  # whether any column still tells the clusters apart


class Term(ABC):
    """A distribution bound to some cells of a block and to its places in a `Layout`."""

    view: View

    @abstractmethod
    def encode(self, chunk: Chunk) -> list[Array]:
        """Return the columns to store for some rows, in the order of their places."""

    @abstractmethod
    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        """Estimate from `stats` (B, clusters, statistics), and add the coefficients to `out`."""

    @abstractmethod
    def write(self, parameters: Any, out: Array) -> None:
        """Add given parameters' coefficients to `out` (B, clusters, statistics)."""

    @abstractmethod
    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count the free parameters (B,) before column selection."""

    def to_data_units(self, estimate: Any, so_far: Any) -> Any:
        """Turn parameters (B, K, ...) into a record for users, with B * K clusters.

        `so_far` is that record as the block's earlier terms have left it, or None.
        """
        return map_fields(lambda field: field.reshape(-1, *field.shape[2:]), estimate)

    def from_data_units(self, parameters: Any) -> Any:
        """Turn a user's record into the term's parameters, as a batch of one."""
        return map_fields(lambda field: field[None], parameters)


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

    def first_guess(self, samples: Array, n_clusters: int) -> Any:
        """Return parameters by which to impute a start's statistics, or None to leave zeros."""
        return None

    def with_noise(self, parameters: Any, noise: Any) -> Any:
        """Give every fit's parameters one more cluster, the only one of `noise`."""
        return map_fields(
            lambda field, extra: np.concatenate([field, extra.repeat(len(field), axis=0)], axis=1),
            parameters,
            noise,
        )

    @abstractmethod
    def infer(self, values: Array, samples: Array, parameters: Any) -> Inference:
        """Integrate the hidden values out, for packed `values` and B fits."""

    @abstractmethod
    def impute(
        self, values: Array, samples: Array, hidden: Any, shares: Array, stats: Array
    ) -> None:
        """Correct `stats` by the hidden values' moments, weighted by `shares`."""
