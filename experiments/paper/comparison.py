"""Our default beside mclust: the one experiment in which each method chooses K by its own rules."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from experiments.harness.procedures import Auto, Procedure
from experiments.harness.runner import Stores
from experiments.harness.statistics import accuracy_table, mean_table
from experiments.harness.study import Arm
from experiments.mclust.bridge import mclust_version
from experiments.mclust.rival import MCLUST, ON_COMPONENTS, mclust_rivals
from experiments.scenarios import Scenario, load_scenarios
from experiments.scenarios.catalog import VARIANT_MARK, variant_name

logger = logging.getLogger(__name__)

SUMMARIES = ("default_accuracy", "default_ari")
CELL = ["scenario", "method"]
TWO_ARMS = "better_of_two"  # whether a row holds a scenario on which mclust had two arms

# The arms of each group of scenarios, such as "hard".
type Comparison = dict[str, list[Arm]]


def built_in_groups() -> dict[str, Sequence[Scenario]]:
    """Every built-in scenario, by the name of its group in the tables."""
    selectors = {"paper": "all", "hard": "hard", "realistic": "realistic"}
    return {name: load_scenarios(selector) for name, selector in selectors.items()}


def design_comparison(
    groups: dict[str, Sequence[Scenario]], auto_reps: int, mclust_reps: int | None = None
) -> Comparison:
    """Lay out the arms. mclust gets a tenth of `auto_reps` by default, and none without R."""
    mclust_reps = auto_reps // 10 if mclust_reps is None else mclust_reps
    if mclust_reps and mclust_version() is None:
        logger.warning("mclust is left out: it needs R with the mclust package")
        mclust_reps = 0
    rivals = mclust_rivals() if mclust_reps else lambda scenario: []

    def arms(scenario: Scenario) -> list[Arm]:
        ours = [_arm(scenario, Auto(), auto_reps)] if auto_reps else []
        return [*ours, *(_arm(scenario, rival, mclust_reps) for rival in rivals(scenario))]

    return {name: [arm for s in group for arm in arms(s)] for name, group in groups.items()}


def all_arms(comparison: Comparison) -> list[Arm]:
    """The arms of every group."""
    return [arm for arms in comparison.values() for arm in arms]


def summarise_comparison(comparison: Comparison, stores: Stores) -> dict[str, pd.DataFrame]:
    """The tables by file name: a row for each scenario or variant, and each group pooled."""
    frames = [_outcomes(name, arms, stores) for name, arms in comparison.items() if arms]
    if not frames:
        return {}
    outcomes = pd.concat(frames, ignore_index=True)
    tables = accuracy_table(outcomes, CELL), mean_table(outcomes, "ari", CELL)
    two_arms = outcomes.groupby(CELL)[TWO_ARMS].any()
    return dict(zip(SUMMARIES, (table.join(two_arms, CELL) for table in tables), strict=True))


def _arm(scenario: Scenario, procedure: Procedure, reps: int) -> Arm:
    """A variant's scenarios are pooled in the tables, so each needs fewer replicates."""
    own = math.ceil(reps / 10) if VARIANT_MARK in scenario.name else reps
    return Arm(scenario, procedure, own, score_labels=True)


def _outcomes(group: str, arms: list[Arm], stores: Stores) -> pd.DataFrame:
    contenders = defaultdict(list)
    for arm in arms:
        method = MCLUST if arm.procedure.method == ON_COMPONENTS else arm.procedure.method
        names = {"scenario": variant_name(arm.scenario), "method": method}
        contenders[arm.scenario.name, method].append(stores.read(arm).assign(**names))
    rows = pd.concat(map(_better, contenders.values()))
    if rows["scenario"].nunique() == 1:
        return rows
    return pd.concat([rows, rows.assign(scenario=f"{group} pooled")])


def _better(arms: list[pd.DataFrame]) -> pd.DataFrame:
    """The outcomes of the arm that more often found K, or else had the higher ARI.

    It is chosen for a whole scenario. To choose for each replicate would be to know its answer.
    """
    best = max(arms, key=lambda rows: (rows["correct"].mean(), rows["ari"].mean()))
    return best.assign(**{TWO_ARMS: len(arms) > 1})
