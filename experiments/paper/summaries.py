"""Reduce per-replicate outcomes to the tidy tables that are kept as CSV."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import pandas as pd

from bgmm.search.criteria import CRITERIA
from experiments.harness.procedures import NO_CHOICE, OWN
from experiments.harness.runner import Stores
from experiments.harness.statistics import accuracy_table, mean_table, paired_difference_table
from experiments.paper.design import STARTS, Experiment
from experiments.scenarios import Scenario

POOLED = "all pooled"
# The rows in which methods are set side by side: the paper's choose by AIC, others as they like.
AS_PUBLISHED = f"criterion in ['AIC', '{OWN}']"
CELL = ["scenario", "method", "criterion"]
VARIANT = ["scenario", "setting", "criterion"]


def summarise(
    experiments: dict[str, Experiment], stores: Stores, scenarios: Sequence[Scenario]
) -> dict[str, pd.DataFrame]:
    """The tables of results, by file name."""
    outcomes = {name: _outcomes(arms, stores) for name, arms in experiments.items() if arms}
    tables = _method_tables(outcomes["methods"], scenarios)
    tables["settings"] = accuracy_table(_with_pools(outcomes["settings"], {}), VARIANT)
    for name, axis in [("sample_size", "n"), ("separation", "separation")]:
        sweep = outcomes[name].rename(columns={"setting": axis})
        tables[name] = accuracy_table(sweep, [*CELL, axis])
    if "blocks" in outcomes:
        tables |= _block_tables(outcomes["blocks"], outcomes["starts"])
    return tables


def _outcomes(experiment: Experiment, stores: Stores) -> pd.DataFrame:
    frames = [stores.read(arm).assign(setting=value) for value, arm in experiment]
    return pd.concat(frames, ignore_index=True)


def _method_tables(
    outcomes: pd.DataFrame, scenarios: Sequence[Scenario]
) -> dict[str, pd.DataFrame]:
    own = outcomes.query(AS_PUBLISHED)
    bgmmn = outcomes[outcomes["method"] == "BGMMn"]
    rivals = [("BGMMn", method) for method in outcomes["method"].unique() if method != "BGMMn"]
    pools = _by_gaussian_block(scenarios)
    tables = {
        "table2_accuracy": accuracy_table(own, CELL),
        "criteria": accuracy_table(outcomes, CELL),
        "chosen_k": _chosen_k(outcomes, scenarios),
        "best_match": mean_table(own, "best_match", CELL),
        "ari": mean_table(own, "ari", CELL),
        "criterion_differences": _differences(
            bgmmn, "criterion", [("AIC", criterion) for criterion in CRITERIA[1:]], {}
        ),
    }
    if rivals:
        tables["method_differences"] = _differences(outcomes, "method", rivals, pools)
    return tables


def _block_tables(blocks: pd.DataFrame, starts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    steps = [(later, earlier) for earlier, later in pairwise(STARTS)]
    return {
        "blocks": accuracy_table(blocks, VARIANT),
        "blocks_ari": mean_table(blocks, "ari", VARIANT),
        "start_differences": _differences(starts, "setting", steps, {}),
    }


def _chosen_k(outcomes: pd.DataFrame, scenarios: Sequence[Scenario]) -> pd.DataFrame:
    """How often each candidate was chosen, and how often none was."""
    candidates = {scenario.name: scenario.candidates for scenario in scenarios}
    rows = [
        (*cell, k, (chosen == k).sum(), (chosen == k).mean())
        for cell, chosen in outcomes.groupby(CELL, sort=False)["n_components"]
        for k in (NO_CHOICE, *candidates[cell[0]])
    ]
    return pd.DataFrame(rows, columns=[*CELL, "n_components", "count", "share"])


def _differences(
    outcomes: pd.DataFrame,
    column: str,
    contrasts: Iterable[tuple[str, str]],
    pools: dict[str, list[str]],
) -> pd.DataFrame:
    """Paired differences in accuracy between values of `column`."""
    by = ["scenario", "method" if column == "criterion" else "criterion"]

    def side(value: str, name: str) -> pd.DataFrame:
        rows = outcomes.loc[outcomes[column] == value, [*by, "replicate", "correct"]]
        if "criterion" in rows and rows["criterion"].eq(OWN).all():
            rows = rows.drop(columns="criterion")  # so that it is paired with every criterion
        return rows.rename(columns={"correct": name})

    pairs = pd.concat(
        side(first, "first").merge(side(second, "second")).assign(of=first, over=second)
        for first, second in contrasts
    )
    return paired_difference_table(_with_pools(pairs, pools), [*by, "of", "over"])


def _by_gaussian_block(scenarios: Sequence[Scenario]) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for scenario in scenarios:
        if scenario.gaussian is not None:
            members.setdefault(f"{scenario.gaussian.name} pooled", []).append(scenario.name)
    return {name: group for name, group in members.items() if 1 < len(group) < len(scenarios)}


def _with_pools(rows: pd.DataFrame, pools: dict[str, list[str]]) -> pd.DataFrame:
    """Repeat the rows under the name of each pool that they belong to, and of the pool of all."""
    pooled = (rows[rows["scenario"].isin(group)].assign(scenario=n) for n, group in pools.items())
    return pd.concat([rows, *pooled, rows.assign(scenario=POOLED)], ignore_index=True)
