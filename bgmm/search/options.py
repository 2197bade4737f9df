"""The options of a fit, once they are checked and their method's defaults are filled in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bgmm.em.product import Coefficients, Product
from bgmm.em.stopping import StoppingRules

MAX_CLUSTERS = 1000


class GivenModel(NamedTuple):
    """A start from a model, which `express` writes out for the terms of a fit."""

    express: Callable[[Product], Coefficients]


@dataclass(frozen=True)
class Options:
    """`bgmm.fit` explains each, but for one.

    Attributes
    ----------
    algorithm : callable or None
        The function that `init` names, if it names one.
    """

    method: str
    n_components: tuple[int, ...] | None
    range_is_default: bool
    criterion: str
    covariance: str
    beta_precision: str
    select_columns: bool | str
    noise: bool | str
    equal_weights: bool | str
    init: Any
    algorithm: Callable[[Any], None] | None
    n_init: int | str
    prior_strength: float
    min_cluster_size: float
    hard: frozenset[str]
    rules: StoppingRules
    seed: int
    top_variable: int | dict[str, int] | None = None
    n_factors: int | None = None

    def top_count(self, block: str) -> int | None:
        """Return how many of a block's most variable columns are modelled, if not all."""
        top = self.top_variable
        return top.get(block) if isinstance(top, dict) else top

    @property
    def chooses_k(self) -> bool:
        """Whether there is more than one K to choose from."""
        return self.n_components is None or len(self.n_components) > 1

    @property
    def has_default_starts(self) -> bool:
        """Whether the search chooses its own starts."""
        return isinstance(self.init, str) and self.algorithm is None
