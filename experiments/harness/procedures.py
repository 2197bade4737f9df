"""Procedures: ways of choosing K, and a partition, for each of a batch of data sets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

import bgmm
from bgmm.batch import choose_batch, fit_batch
from bgmm.search.criteria import CRITERIA
from experiments.scenarios import Replicate, Replicates, Scenario

PAPER_METHODS = ("BGMMn", "BGMMs", "BGMMa", "BGMMh")
NO_CHOICE = 0
OWN = "own"  # in place of a criterion's name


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

    @property
    def uses_bgmm(self) -> bool:
        """Whether a change to the bgmm package can change its results."""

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
    uses_bgmm = True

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


@dataclass(frozen=True)
class Auto:
    """`bgmm.fit`, once for each of `criteria`. `OWN` is the fit that is given none."""

    criteria: tuple[str, ...] = (OWN,)
    method: str = "auto"

    batched = True
    uses_bgmm = True

    @property
    def cost(self) -> int:
        """Its rough time per replicate relative to BGMMn."""
        return 8 * len(self.criteria)

    def choose(self, data: Replicates, scenario: Scenario, with_labels: bool) -> Choices:
        """Report each result's K and labels."""
        if not scenario.further and len(scenario.candidates) > 1:
            names = [None if name == OWN else name for name in self.criteria]
            chosen, labels = choose_batch(
                data.gaussian,
                data.beta,
                seeds=data.fit_seeds,
                n_components=list(scenario.candidates),
                criteria=names,
            )
            return Choices(chosen, np.zeros(len(chosen), int), labels if with_labels else None)
        fits = [
            [_fit(one, scenario, name) for name in self.criteria] for one in each_replicate(data)
        ]
        return Choices(
            np.array([[fit.n_components for fit in row] for row in fits]),
            np.zeros(len(fits), int),
            np.array([[fit.labels for fit in row] for row in fits]) if with_labels else None,
        )


def _fit(data: Replicate, scenario: Scenario, criterion: str) -> bgmm.FitResult:
    return bgmm.fit(
        **_named_blocks(data, scenario),
        n_components=scenario.candidates,
        criterion=None if criterion == OWN else criterion,
        random_state=data.fit_seed,
        n_jobs=1,
        progress=False,
    )


def _named_blocks(data: Replicate, scenario: Scenario) -> dict[str, Any]:
    """The blocks as arguments of `bgmm.fit`, each further one under its own name."""
    blocks: dict[str, Any] = {"gaussian": data.gaussian, "beta": data.beta}
    custom = {}
    for block in scenario.further:
        family = getattr(bgmm, block.family.capitalize())()
        custom[block.name] = family, getattr(data, block.family)[:, block.start : block.stop]
        blocks[block.family] = blocks[block.family][:, : block.start]
    return blocks | {"custom": custom or None}


def each_replicate(data: Replicates) -> Iterator[Replicate]:
    """The data sets of a batch, one at a time."""
    for index, seed in enumerate(data.fit_seeds.tolist()):
        gaussian, beta = (None if b is None else b[index] for b in (data.gaussian, data.beta))
        yield Replicate(gaussian, beta, data.labels[index], seed)
