"""Where each term's stored columns and statistics stand in the arrays of a pass."""

import numpy as np

from bgmm.support.arrays import Array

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
