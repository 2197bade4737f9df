"""A task: some replicates of one arm, drawn, fitted and scored wherever it is sent."""

import logging
from collections.abc import Generator
from dataclasses import dataclass, field, replace

import numpy as np

from bgmm.support.agreement import adjusted_rand_index, best_match_accuracy
from experiments.harness.procedures import NO_CHOICE, Choices
from experiments.harness.provenance import software
from experiments.harness.study import Arm
from experiments.scenarios import draw_replicates

logger = logging.getLogger(__name__)

# Columns of equal length, with a row for each replicate and criterion.
type Outcomes = dict[str, np.ndarray]

# Cells times candidates: 2,000 replicates of the paper's scenarios, under a second's work.
FULL_TASK = 9_600_000


@dataclass(frozen=True, eq=False)
class Task:
    """Replicates of an arm, by index. Only this travels to a worker, never data."""

    arm: Arm
    seed: int
    indices: np.ndarray
    software: dict[str, str] = field(default_factory=software)

    @property
    def work(self) -> int:
        """A rough measure of its running time, in the unit of `FULL_TASK`."""
        return len(self.indices) * _work_per_replicate(self.arm)


type Finished = Generator[tuple[Task, Outcomes]]


def split_into_tasks(arm: Arm, seed: int, indices: np.ndarray) -> list[Task]:
    """Make tasks large enough to batch well and small enough to lose little if interrupted."""
    size = max(1, FULL_TASK // _work_per_replicate(arm))
    return [Task(arm, seed, indices[i : i + size]) for i in range(0, len(indices), size)]


def run_task(task: Task) -> Outcomes:
    """Draw, fit and score a task's replicates."""
    if task.software != software():
        raise ValueError(
            f"a worker runs {software()}, but this run was started with {task.software}; "
            "install the same versions everywhere and restart the workers"
        )
    return _outcomes(task)


def _outcomes(task: Task) -> Outcomes:
    arm = task.arm
    if len(task.indices) > 1 and not arm.procedure.batched:
        return _outcomes_in_parts(task, len(task.indices))
    data = draw_replicates(arm.scenario, task.seed, task.indices.tolist())
    try:
        choices = arm.procedure.choose(data, arm.scenario, arm.score_labels)
    except ValueError as error:
        if len(task.indices) > 1:
            return _outcomes_in_parts(task, 2)  # so that a refused data set fails alone
        place = f"{arm.procedure.method} on {arm.scenario.name}, replicate {task.indices[0]}"
        logger.warning("%s failed and counts as wrong: %s", place, error)
        choices = _no_choices(arm)
    return _tabulate(task, choices) | _label_scores(choices, data.labels)


def _outcomes_in_parts(task: Task, count: int) -> Outcomes:
    parts = [_outcomes(replace(task, indices=own)) for own in np.array_split(task.indices, count)]
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def _no_choices(arm: Arm) -> Choices:
    shape = (1, len(arm.procedure.criteria))
    labels = np.zeros((*shape, arm.scenario.n), int) if arm.score_labels else None
    return Choices(np.full(shape, NO_CHOICE), np.zeros(1, int), labels)


def _tabulate(task: Task, choices: Choices) -> Outcomes:
    criteria = task.arm.procedure.criteria
    return {
        "replicate": task.indices.repeat(len(criteria)),
        "criterion": np.tile(criteria, len(task.indices)),
        "n_components": choices.n_components.ravel(),
        "collapsed": choices.collapsed.repeat(len(criteria)),
    }


def _label_scores(choices: Choices, truth: np.ndarray) -> Outcomes:
    if choices.labels is None:
        return {}
    failed = choices.n_components == NO_CHOICE
    return {
        name: np.where(failed, 0.0, measure(truth[:, None], choices.labels)).ravel()
        for name, measure in [("best_match", best_match_accuracy), ("ari", adjusted_rand_index)]
    }


def _work_per_replicate(arm: Arm) -> int:
    return arm.scenario.n_cells * len(arm.scenario.candidates) * arm.procedure.cost
