"""The options of a fit, once they are checked and their method's defaults are filled in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from bgmm.em.product import Coefficients
from bgmm.em.stopping import StoppingRules
from bgmm.model.joint import Joint

MAX_CLUSTERS = 1000


class GivenModel(NamedTuple):
    """A start from a model, which `express` writes out for the terms of a fit."""

    express: Callable[[Joint], Coefficients]


@dataclass(frozen=True)
class Options:
    """`bgmm.fit` explains each, but for two.

    Attributes
    ----------
    algorithm : callable or None
        The function that `init` names, if it names one.
    requested_rules : StoppingRules
        The `rules` before a model has overridden any. Refits start from these.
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
    requested_rules: StoppingRules
    seed: int
    top_variable: int | dict[str, int] | None = None

    def top_count(self, block: str) -> int | None:
        """Return how many of a block's most variable columns are modelled, if not all."""
        top = self.top_variable
        return top.get(block) if isinstance(top, dict) else top

    @property
    def has_default_starts(self) -> bool:
        """Whether the search chooses its own starts."""
        return isinstance(self.init, str) and self.algorithm is None
