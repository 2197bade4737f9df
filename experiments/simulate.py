"""Measure how often each method and criterion finds the true K, and the true clusters."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from bgmm.io.output import atomic_folder, write_csv
from bgmm.search.criteria import CRITERIA
from experiments.command_line import (
    add_methods,
    named_procedures,
    selected_scenarios,
    short_errors,
    study_parser,
)
from experiments.harness.procedures import OWN, Procedure
from experiments.harness.runner import run_study
from experiments.harness.statistics import accuracy_and_ari, ari_view, with_interval
from experiments.harness.store import ACCURACY_TABLE
from experiments.harness.study import Arm, Study
from experiments.scenarios import Scenario

OUT_HELP = "the folder for the results (default: one under results/, named for the configuration)"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = study_parser("simulate", __doc__, reps=1000)
    add_methods(parser)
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
        procedures = named_procedures(options.methods, criteria)
        simulate(lambda scenario: procedures, options)


def simulate(
    procedures: Callable[[Scenario], Sequence[Procedure]], options: argparse.Namespace
) -> None:
    """Run each selected scenario's procedures; print the tables, and write them and the figure."""
    scenarios = selected_scenarios(options)
    arms = [Arm(s, p, options.reps, score_labels=True) for s in scenarios for p in procedures(s)]
    study = Study(arms, options.seed)
    folder = options.out or study.default_folder(re.sub(r"[^\w+]+", "_", options.scenario)[:40])
    store = run_study(study, folder, options.jobs, options.scheduler)
    by = ["scenario", "method", "criterion"]
    table = pd.concat([accuracy_and_ari(store.read(arm), by) for arm in arms], ignore_index=True)
    write_csv(table, folder / ACCURACY_TABLE, index=False)
    _print(table, options.reps)
    from experiments.paper.rendering import render_study  # workers need no Matplotlib

    with atomic_folder(folder) as drafts:
        render_study(table, drafts)
    print(f"Written to {folder}: {ACCURACY_TABLE}, accuracy.tex, accuracy.pdf and criteria.tex")


def _print(table: pd.DataFrame, reps: int) -> None:
    counts = table.groupby(["scenario", "method"], sort=False)[["collapsed", "failed"]].first()
    right_k = _by_criterion(table, with_interval(table, "accuracy"))
    ari = _by_criterion(table, with_interval(ari_view(table), "mean", scale=1, digits=3))
    print(f"Right K in % of {reps:,} replicates, with 95% Wilson intervals\n")
    print(right_k.join(counts).reset_index().to_string(index=False))
    print("\ncollapsed: candidates that could not be chosen. failed: replicates with no answer.")
    print("\nMean adjusted Rand index (ARI), with 95% intervals\n")
    print(ari.reset_index().to_string(index=False), end="\n\n")


def _by_criterion(table: pd.DataFrame, cells: pd.Series) -> pd.DataFrame:
    rows = table.assign(text=cells).set_index(["scenario", "method"])
    return rows.pivot(columns="criterion", values="text").reindex(rows.index.unique()).fillna("")


if __name__ == "__main__":
    main()
