"""One factor of the joint density, and its places in the arrays of a pass."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.support.arrays import Array, Flags, map_fields

ONES = 0  # the stored column that holds ones


class Layout:
    """Hands out places, in order, while a product's terms are built.

    Attributes
    ----------
    n_stored : int
        Stored columns so far.
    n_statistics : int
        Statistics so far. Each is the product of a pair of stored columns.
    n_unpaired : int
        Further statistics, which their terms sum by themselves.
    counter : int
        The statistic that counts rows, for the terms that are built next.
    """

    def __init__(self) -> None:
        self.n_stored, self.n_statistics = 1, 0
        self.n_unpaired = 0
        self._pairs: list[Array] = []
        self._hard_from: int | None = None
        self._start_counting()

    @property
    def is_hard(self) -> bool:
        """Whether the terms that are built next have hard updates."""
        return self._hard_from is not None

    def store(self, count: int) -> Array:
        """Reserve stored columns and return their numbers."""
        self.n_stored += count
        return np.arange(self.n_stored - count, self.n_stored)

    def multiply(self, left: Array | int, right: Array) -> Array:
        """Reserve the products of two lists of stored columns and return their numbers."""
        self._pairs.append(np.column_stack(np.broadcast_arrays(left, right)))
        self.n_statistics += len(right)
        return np.arange(self.n_statistics - len(right), self.n_statistics)

    def reserve(self, count: int) -> slice:
        """Reserve statistics that a term sums by itself. They stand last, after all the pairs."""
        self.n_unpaired += count
        return slice(-self.n_unpaired, count - self.n_unpaired or None)

    def harden(self, weights_too: bool) -> None:
        """Have all later statistics summed with each row in its likeliest cluster alone."""
        if self._hard_from is None:
            self._hard_from = 0 if weights_too else self.n_statistics
            if not weights_too:
                self._start_counting()

    def finish(self) -> tuple[Array, int]:
        """Return the pairs (statistics, 2) and how many of them are summed softly."""
        n_soft = self.n_statistics if self._hard_from is None else self._hard_from
        return np.concatenate(self._pairs).astype(np.uint32), n_soft

    def _start_counting(self) -> None:
        self.counter = int(self.multiply(ONES, np.array([ONES]))[0])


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

    def stacked(self, others: Sequence[Any]) -> Self:
        """Return one term for this data set and others, given theirs."""
        raise NotImplementedError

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
