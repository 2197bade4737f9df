"""Ways in which rows vary inside their cluster, as real samples do.

All act on the real line: on Gaussian cells, and on the log odds of Beta cells. Sizes are in
standard deviations of a column's own noise.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator


@dataclass(frozen=True)
class Shape:
    """A distribution with mean 0 and variance 1: a gamma, a t, or with neither a normal."""

    skewness: float = 0.0
    degrees_of_freedom: float | None = None

    def draw(self, size: tuple[int, ...], rng: Generator) -> np.ndarray:
        """Draw an array of independent values."""
        if self.skewness:
            shape = 4 / self.skewness**2
            return (rng.standard_gamma(shape, size) - shape) * self.skewness / 2
        if freedom := self.degrees_of_freedom:
            return rng.standard_t(freedom, size) * math.sqrt(1 - 2 / freedom)
        return rng.standard_normal(size)


@dataclass(frozen=True)
class Factors:
    """Continuous scores of each row, with normal loadings of sd `strength` on every column."""

    count: int
    strength: float
    shape: Shape

    def shifts(self, n_rows: int, n_columns: int, rng: Generator, fixed: Generator) -> np.ndarray:
        """What the factors add to each cell."""
        loadings = fixed.normal(0, self.strength, (self.count, n_columns))
        return self.shape.draw((n_rows, self.count), rng) @ loadings


@dataclass(frozen=True)
class Batches:
    """Groups of rows, unrelated to the clusters, with normal offsets of sd `strength`."""

    count: int
    strength: float

    def shifts(self, n_rows: int, n_columns: int, rng: Generator, fixed: Generator) -> np.ndarray:
        """What the batches add to each cell."""
        offsets = fixed.normal(0, self.strength, (self.count, n_columns))
        return offsets[rng.integers(self.count, size=n_rows)]


@dataclass(frozen=True)
class Purity:
    """Each row is its cluster, to a share between `lowest` and 1, and otherwise one contaminant.

    The contaminant's columns differ from the overall means by normal amounts of sd `distance`.
    """

    lowest: float
    distance: float


@dataclass(frozen=True)
class Runs:
    """Runs of neighbouring columns, of mean `length`, whose noise is autoregressive."""

    length: float
    correlation: float

    def correlate(self, noise: np.ndarray, fixed: Generator) -> None:
        """Tie each column that continues a run to the one before it, in place."""
        continuing = 1 + np.flatnonzero(fixed.random(noise.shape[1] - 1) > 1 / self.length)
        for column in continuing:
            noise[:, column] *= math.sqrt(1 - self.correlation**2)
            noise[:, column] += self.correlation * noise[:, column - 1]


@dataclass(frozen=True)
class Variation:
    """What a scenario adds to its mixture.

    Attributes
    ----------
    factors, batches, purity, runs : Factors, Batches, Purity, Runs, or None
    cells : Shape or None
        The distribution of the noise, in place of the blocks' own.
    row_noise : float
        The sd of the logarithm of a multiplier of each row's noise.
    copies : float
        The share of each block's columns that are exact copies of the one before.
    """

    factors: Factors | None = None
    batches: Batches | None = None
    purity: Purity | None = None
    runs: Runs | None = None
    cells: Shape | None = None
    row_noise: float = 0.0
    copies: float = 0.0
