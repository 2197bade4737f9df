"""The experiments behind the tables: which procedures run on which scenarios, and how often."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from experiments.harness.procedures import Bgmm, Procedure
from experiments.harness.study import Arm
from experiments.scenarios import Scenario
from experiments.scenarios.model import MAX_CELLS

BGMMN = Bgmm("BGMMn")

# From BGMMs to BGMMn, changing one thing at a time.
STARTS = {
    "random rows": Bgmm("BGMMs"),
    "k-means++, all columns": Bgmm("BGMMn", {"init": "kmeans"}),
    "k-means++, Gaussian block": Bgmm("BGMMn", {"init": "gaussian_kmeans"}),
    "Gaussian EM first": BGMMN,
}
SETTINGS = {
    "default": BGMMN,
    "tolerance 1e-3": Bgmm("BGMMn", {"tol": 1e-3}),
    "tolerance 1e-7": Bgmm("BGMMn", {"tol": 1e-7}),
    "no collapse rule": Bgmm("BGMMn", {"min_cluster_size": 0}),
    "collapse below 10 rows": Bgmm("BGMMn", {"min_cluster_size": 10}),
    "variances per cluster": Bgmm("BGMMn", {"covariance": "diag"}),
}
NARROW_SETTINGS = {"one full covariance": Bgmm("BGMMn", {"covariance": "tied"})}
BLOCKS = {
    "joint": BGMMN,
    "Gaussian alone": Bgmm("BGMMn", blocks=("gaussian",)),
    "Beta alone": Bgmm("BGMMn", blocks=("beta",)),
}
SIZE_FACTORS = (0.5, 1, 2, 4)
SEPARATIONS = (0.25, 0.5, 1, 1.5, 2)


class Replication(NamedTuple):
    """How many replicates each kind of experiment gets."""

    main: int
    secondary: int

    @classmethod
    def scaled_to(cls, reps: int) -> Self:
        """Give the secondary experiments a tenth of `reps`."""
        return cls(reps, math.ceil(reps / 10))


# An experiment's arms, each with the value of the setting that the experiment varies.
type Experiment = list[tuple[Any, Arm]]


def design(
    scenarios: Sequence[Scenario], methods: Sequence[Procedure], reps: Replication
) -> dict[str, Experiment]:
    """Lay out every experiment. Those that contrast the blocks need scenarios with both."""
    joint = [scenario for scenario in scenarios if len(scenario.blocks) == 2]
    sized = [(n, replace(s, n=n)) for s in scenarios for n in _sizes(s)]
    separated = [(factor, s.separated(factor)) for s in scenarios for factor in SEPARATIONS]
    return {
        "methods": _variants(scenarios, {m.method: m for m in methods}, reps.main),
        "starts": _variants(joint, STARTS, reps.main),
        "settings": _variants(scenarios, _settings(scenarios), reps.secondary),
        "blocks": _variants(joint, BLOCKS, reps.secondary),
        "sample_size": _sweep(sized, methods, reps.secondary),
        "separation": _sweep(separated, methods, reps.secondary),
    }


def _settings(scenarios: Sequence[Scenario]) -> dict[str, Bgmm]:
    """A full covariance needs more rows than columns, in every scenario, since they are pooled."""
    narrow = all(s.gaussian is None or s.gaussian.shape[1] < s.n for s in scenarios)
    return SETTINGS | NARROW_SETTINGS if narrow else SETTINGS


def _variants(
    scenarios: Sequence[Scenario], procedures: Mapping[str, Procedure], reps: int
) -> Experiment:
    return [
        (name, Arm(scenario, procedure, reps, score_labels=True))
        for scenario in scenarios
        for name, procedure in procedures.items()
    ]


def _sweep(
    points: Sequence[tuple[float, Scenario]], methods: Sequence[Procedure], reps: int
) -> Experiment:
    return [
        (value, Arm(scenario, method, reps, score_labels=True))
        for value, scenario in points
        for method in methods
    ]


def _sizes(scenario: Scenario) -> list[int]:
    factors = (factor for factor in SIZE_FACTORS if factor * scenario.n_cells <= MAX_CELLS)
    return sorted({max(round(factor * scenario.n), *scenario.candidates) for factor in factors})
