"""The true model behind a simulated data set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from experiments.scenarios.variation import Variation

MAX_CELLS = 50_000_000
MAX_LOG_ODDS = 36  # beyond it a proportion rounds to 1


@dataclass(frozen=True, eq=False)
class GaussianBlock:
    """Gaussian columns.

    Attributes
    ----------
    name : str
    mean, sd : ndarray of shape (K, p)
    correlation : ndarray of shape (K, p, p), or None for independent columns
    """

    name: str
    mean: np.ndarray
    sd: np.ndarray
    correlation: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Clusters by columns."""
        return self.mean.shape

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row for each label; shape (n, p)."""
        noise = rng.standard_normal((len(labels), self.shape[1]))
        for cluster, factor in enumerate(self._cholesky_factors):
            noise[labels == cluster] @= factor.T
        return self.mean.take(labels, axis=0) + self.sd.take(labels, axis=0) * noise

    def separated(self, factor: float, weights: np.ndarray) -> Self:
        """Multiply each mean's distance from the overall mean by `factor`."""
        return replace(self, mean=_spread(self.mean, factor, weights))

    def real_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd, each (K, p), of the values that `to_real` gives."""
        return self.mean, self.sd

    def to_real(self, cells: np.ndarray) -> np.ndarray:
        """The cells themselves."""
        return cells

    def from_real(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `to_real`."""
        return values

    @cached_property
    def _cholesky_factors(self) -> list[np.ndarray]:
        return [] if self.correlation is None else list(np.linalg.cholesky(self.correlation))


@dataclass(frozen=True, eq=False)
class BetaBlock:
    """Independent Beta columns.

    Attributes
    ----------
    name : str
    alpha, beta : ndarray of shape (K, q)
    """

    name: str
    alpha: np.ndarray
    beta: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """Clusters by columns."""
        return self.alpha.shape

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row for each label; shape (n, q)."""
        return rng.beta(self.alpha.take(labels, axis=0), self.beta.take(labels, axis=0))

    def separated(self, factor: float, weights: np.ndarray) -> Self:
        """Spread the means' log odds by `factor`, keeping each alpha + beta."""
        odds = np.exp(_spread(np.log(self.alpha / self.beta), factor, weights))
        beta = (self.alpha + self.beta) / (1 + odds)
        return replace(self, alpha=odds * beta, beta=beta)

    def real_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd, each (K, q), of the values that `to_real` gives."""
        from scipy.special import digamma, polygamma  # slow to import, and seldom needed

        variance = polygamma(1, self.alpha) + polygamma(1, self.beta)
        return digamma(self.alpha) - digamma(self.beta), np.sqrt(variance)

    def to_real(self, cells: np.ndarray) -> np.ndarray:
        """The cells' log odds."""
        with np.errstate(divide="ignore"):
            return (np.log(cells) - np.log1p(-cells)).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)

    def from_real(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `to_real`."""
        return 1 / (1 + np.exp(-values.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))


@dataclass(frozen=True)
class FurtherBlock:
    """Columns `start` to `stop` of the "gaussian" or "beta" cells, which are a block apart."""

    name: str
    family: str
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Scenario:
    """A mixture to draw from, and the cluster counts among which a method must choose.

    Attributes
    ----------
    name : str
    gaussian, beta : GaussianBlock, BetaBlock
        One of them may be None.
    n : int
        Rows in each replicate.
    weights : ndarray of shape (K,)
        They sum to 1.
    candidates : tuple of int
        In rising order.
    outliers, missing, zeros : float
        The chance that a row is an outlier, that a cell is missing, and that a Beta cell is 0.
    variation : Variation or None
        How rows vary inside their cluster, beyond the blocks' own noise.
    further : tuple of FurtherBlock
        The blocks whose columns follow those of the first in `gaussian` or `beta`.
    """

    name: str
    gaussian: GaussianBlock | None
    beta: BetaBlock | None
    n: int
    weights: np.ndarray
    candidates: tuple[int, ...]
    outliers: float = 0.0
    missing: float = 0.0
    zeros: float = 0.0
    variation: Variation | None = None
    further: tuple[FurtherBlock, ...] = ()

    def __post_init__(self) -> None:
        if self.n < max(self.candidates):
            raise ValueError(
                f"scenario {self.name!r}: n = {self.n} is below the largest of its candidates, "
                f"{max(self.candidates)}; raise n or drop that candidate"
            )
        if self.n_cells > MAX_CELLS:
            raise ValueError(
                f"scenario {self.name!r}: n = {self.n:,} gives {self.n_cells:,} cells a "
                f"replicate and the limit is {MAX_CELLS:,}; use fewer rows or columns"
            )

    @property
    def n_clusters(self) -> int:
        """The true K."""
        return len(self.weights)

    @property
    def blocks(self) -> list[GaussianBlock | BetaBlock]:
        """The blocks that are present."""
        return [block for block in (self.beta, self.gaussian) if block is not None]

    @property
    def n_cells(self) -> int:
        """Rows times columns of one replicate."""
        return self.n * sum(block.shape[1] for block in self.blocks)

    def separated(self, factor: float) -> Self:
        """The same scenario with its clusters `factor` times as far apart, in both blocks."""
        if factor == 1:
            return self
        return replace(
            self,
            gaussian=self.gaussian and self.gaussian.separated(factor, self.weights),
            beta=self.beta and self.beta.separated(factor, self.weights),
        )


def _spread(centres: np.ndarray, factor: float, weights: np.ndarray) -> np.ndarray:
    overall = np.average(centres, axis=0, weights=weights)
    return overall + factor * (centres - overall)
