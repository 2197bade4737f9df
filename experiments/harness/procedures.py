"""Procedures: ways of choosing K, and a partition, for each of a batch of data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from bgmm.batch import fit_batch
from bgmm.selection.criteria import CRITERIA
from experiments.scenarios import Replicates, Scenario

PAPER_METHODS = ("BGMMn", "BGMMs", "BGMMa", "BGMMh")
NO_CHOICE = 0


class Choices(NamedTuple):
    """What a procedure chose for R replicates under each of its C criteria.

    Attributes
    ----------
    n_components : ndarray of shape (R, C)
        `NO_CHOICE` where no candidate was left.
    collapsed : ndarray of shape (R,)
        How many candidates could not be chosen.
    labels : ndarray of shape (R, C, n), or None if not asked for
    """

    n_components: np.ndarray
    collapsed: np.ndarray
    labels: np.ndarray | None


class Procedure(Protocol):
    """A dataclass whose fields identify its results."""

    @property
    def method(self) -> str:
        """Its name in tables."""

    @property
    def criteria(self) -> Sequence[str]:
        """The criteria under which it chooses."""

    @property
    def cost(self) -> int:
        """Its rough time per replicate relative to BGMMn, which sets the size of its tasks."""

    @property
    def batched(self) -> bool:
        """Whether it gains by getting many replicates at once. If not, it gets them one by one."""

    def choose(self, data: Replicates, scenario: Scenario, with_labels: bool) -> Choices:
        """Choose among the scenario's candidates for each replicate; ValueError is a failure."""


@dataclass(frozen=True)
class Bgmm:
    """One of the paper's methods, with options as for `bgmm.fit`, on some of the blocks."""

    method: str
    options: dict[str, Any] = field(default_factory=dict)
    blocks: tuple[str, ...] = ("gaussian", "beta")

    criteria = CRITERIA
    cost = 1
    batched = True

    def choose(self, data: Replicates, scenario: Scenario, with_labels: bool) -> Choices:
        """Fit every candidate once; each criterion then chooses among the same fits."""
        candidates = scenario.candidates
        fits = fit_batch(
            data.gaussian if "gaussian" in self.blocks else None,
            data.beta if "beta" in self.blocks else None,
            seeds=data.fit_seeds,
            n_components=list(candidates),
            method=self.method,
            with_labels=with_labels,
            **self.options,
        )
        scores = np.stack([fits.criteria[name] for name in self.criteria], axis=1)
        best = scores.argmin(axis=2)
        return Choices(
            np.where(np.isfinite(scores.min(axis=2)), np.take(candidates, best), NO_CHOICE),
            fits.collapsed.sum(axis=1),
            None if fits.labels is None else fits.labels[np.arange(len(best))[:, None], best],
        )
