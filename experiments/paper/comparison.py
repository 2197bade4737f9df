"""Our default beside mclust: the one experiment in which each method chooses K by its own rules."""

import logging
import math
from collections.abc import Sequence

import pandas as pd

from experiments.harness.procedures import Procedure
from experiments.harness.rivals import Auto
from experiments.harness.statistics import accuracy_table, mean_table
from experiments.harness.store import Store
from experiments.harness.study import Arm
from experiments.mclust.bridge import mclust_version
from experiments.mclust.rival import mclust_rival
from experiments.scenarios import Scenario, load_scenarios
from experiments.scenarios.catalog import VARIANT_MARK, variant_name

logger = logging.getLogger(__name__)

SUMMARIES = ("default_accuracy", "default_ari")
CELL = ["scenario", "method"]

# The arms of each group of scenarios, such as "hard".
Comparison = dict[str, list[Arm]]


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
    rival = mclust_rival() if mclust_reps else None

    def arms(scenario: Scenario) -> list[Arm]:
        ours = [_arm(scenario, Auto(), auto_reps)] if auto_reps else []
        return [*ours, _arm(scenario, rival(scenario), mclust_reps)] if rival else ours

    return {name: [arm for s in group for arm in arms(s)] for name, group in groups.items()}


def summarise_comparison(comparison: Comparison, store: Store) -> dict[str, pd.DataFrame]:
    """The tables by file name: a row for each scenario or variant, and each group pooled."""
    frames = [_outcomes(name, arms, store) for name, arms in comparison.items() if arms]
    if not frames:
        return {}
    outcomes = pd.concat(frames, ignore_index=True)
    tables = accuracy_table(outcomes, CELL), mean_table(outcomes, "ari", CELL)
    return dict(zip(SUMMARIES, tables, strict=True))


def _arm(scenario: Scenario, procedure: Procedure, reps: int) -> Arm:
    """A variant's scenarios are pooled in the tables, so each needs fewer replicates."""
    own = math.ceil(reps / 10) if VARIANT_MARK in scenario.name else reps
    return Arm(scenario, procedure, own, score_labels=True)


def _outcomes(group: str, arms: list[Arm], store: Store) -> pd.DataFrame:
    rows = pd.concat([store.read(arm).assign(scenario=variant_name(arm.scenario)) for arm in arms])
    if rows["scenario"].nunique() == 1:
        return rows
    return pd.concat([rows, rows.assign(scenario=f"{group} pooled")])
