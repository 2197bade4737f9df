"""Measure how often each method and criterion finds the true number of clusters."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from bgmm.io.output import write_csv
from bgmm.search.criteria import CRITERIA
from experiments.command_line import selected_scenarios, short_errors, study_parser
from experiments.harness.procedures import OWN, PAPER_METHODS, Auto, Bgmm, Procedure
from experiments.harness.rivals import Rival
from experiments.harness.runner import run_study
from experiments.harness.statistics import accuracy_table, with_interval
from experiments.harness.store import ACCURACY_TABLE
from experiments.harness.study import Arm, Study
from experiments.scenarios import Scenario

OUT_HELP = "the folder for the results (default: one under results/, named for the configuration)"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = study_parser("simulate", __doc__, reps=1000)
    parser.add_argument(
        "--methods",
        nargs="+",
        default=PAPER_METHODS,
        metavar="METHOD",
        help=f"{', '.join(PAPER_METHODS)} (the default), auto, or a rival as MODULE:FUNCTION",
    )
    parser.add_argument(
        "--criterion",
        nargs="+",
        choices=(OWN, *CRITERIA),
        default=(OWN, *CRITERIA),
        help=f"those under which auto is fitted; {OWN} is the fit with no options (default: all)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help=OUT_HELP)
    options = parser.parse_args(arguments)
    with short_errors(parser):
        criteria = tuple(dict.fromkeys(options.criterion))
        procedures = [_procedure(method, criteria) for method in dict.fromkeys(options.methods)]
        simulate(lambda scenario: procedures, options)


def _procedure(method: str, criteria: tuple[str, ...]) -> Procedure:
    if method in PAPER_METHODS:
        return Bgmm(method)
    if method == "auto":
        return Auto(criteria)
    if ":" in method:
        return Rival.named(method)
    known = ", ".join(PAPER_METHODS)
    raise ValueError(f"--methods: invalid choice: {method!r}; use {known}, auto or MODULE:FUNCTION")


def simulate(
    procedures: Callable[[Scenario], Sequence[Procedure]], options: argparse.Namespace
) -> None:
    """Run each selected scenario's procedures; write and print the accuracy table."""
    scenarios = selected_scenarios(options)
    arms = [Arm(s, procedure, options.reps) for s in scenarios for procedure in procedures(s)]
    study = Study(arms, options.seed)
    folder = options.out or study.default_folder(re.sub(r"[^\w+]+", "_", options.scenario)[:40])
    store = run_study(study, folder, options.jobs, options.scheduler)
    by = ["scenario", "method", "criterion"]
    table = pd.concat([accuracy_table(store.read(arm), by) for arm in arms], ignore_index=True)
    write_csv(table, folder / ACCURACY_TABLE, index=False)
    print(f"Right K in % of {options.reps:,} replicates, with 95% Wilson intervals\n")
    print(_by_criterion(table).to_string(index=False))
    print("\ncollapsed: candidates that could not be chosen. failed: replicates with no answer.")
    print(f"Written to {folder / ACCURACY_TABLE}")


def _by_criterion(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.assign(text=with_interval(table, "accuracy")).set_index(["scenario", "method"])
    counts = rows.loc[~rows.index.duplicated(), ["collapsed", "failed"]]
    cells = rows.pivot(columns="criterion", values="text").reindex(counts.index).fillna("")
    return cells.join(counts).reset_index()


if __name__ == "__main__":
    main()
