"""Run the paper's experiments and write its tables and figures."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.command_line import (
    MAX_REPS,
    add_methods,
    named_procedures,
    selected_scenarios,
    short_errors,
    study_parser,
    whole,
)
from experiments.harness.procedures import PAPER_METHODS
from experiments.harness.provenance import software
from experiments.harness.runner import Stores, run_apart
from experiments.harness.study import Arm
from experiments.paper.comparison import (
    SUMMARIES,
    Comparison,
    all_arms,
    built_in_groups,
    design_comparison,
    summarise_comparison,
)
from experiments.paper.descriptions import describe_scenarios
from experiments.paper.design import Replication, design
from experiments.paper.files import (
    SUPPLEMENT,
    gather_supplement,
    read_record,
    read_summary_names,
    sorted_folder,
    stale_files,
    write_summaries,
)
from experiments.paper.rendering import DRAWN, render
from experiments.paper.summaries import summarise
from experiments.scenarios import Scenario


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = _parser()
    options = parser.parse_args(arguments)
    with short_errors(parser):
        if options.methods != PAPER_METHODS and (options.default_only or options.render_only):
            raise ValueError("--methods needs a whole run; drop --default-only and --render-only")
        gather_supplement(options.out, DRAWN)
        if options.render_only:
            names = read_summary_names(options.out)
            with sorted_folder(options.out) as drafts:
                render(names, options.out, drafts)
        else:
            _simulate_and_render(options)
    print(f"Tables and figures are in {options.out}, and further ones in its {SUPPLEMENT}/")


def _parser() -> argparse.ArgumentParser:
    parser = study_parser("paper", __doc__, reps=10_000)
    add_methods(parser, note=". BGMMn is always run, since the others are set against it")
    add = parser.add_argument
    add("--auto-reps", type=whole(0, MAX_REPS), help="replicates of auto (default: reps / 10)")
    add("--mclust-reps", type=whole(0, MAX_REPS), help="of mclust (default: auto-reps / 10)")
    add("--default-only", action="store_true", help="redo only auto beside mclust; keep the rest")
    add("--out", type=Path, default="paper_figures", metavar="DIR", help="default: paper_figures")
    add("--results", type=Path, metavar="DIR", help="per-replicate results (default: in results/)")
    add("--render-only", action="store_true", help="redraw from the CSV files in --out")
    return parser


def _simulate_and_render(options: argparse.Namespace) -> None:
    scenarios, reps = selected_scenarios(options), Replication.scaled_to(options.reps)
    methods = named_procedures(["BGMMn", *options.methods])
    experiments = {} if options.default_only else design(scenarios, methods, reps)
    comparison = _comparison(scenarios, reps, options)
    arms = [arm for experiment in experiments.values() for _, arm in experiment]
    stores = _run([*arms, *all_arms(comparison)], options)
    tables = summarise_comparison(comparison, stores)
    origin = {"seed": options.seed, "software": software()}
    if options.default_only:
        record = _without_comparison(read_record(options.out))
    else:
        record = origin | {"replicates": reps._asdict()}
        tables |= describe_scenarios(scenarios, options.seed)
        tables |= summarise(experiments, stores, scenarios)
    _replace_files(tables, record | {"default": origin}, options.out)


def _comparison(
    scenarios: Sequence[Scenario], reps: Replication, options: argparse.Namespace
) -> Comparison:
    """It covers every built-in scenario, unless the options select some."""
    selected = options.scenario != "all" or options.config or options.n
    groups = {"all": scenarios} if selected else built_in_groups()
    auto_reps = reps.secondary if options.auto_reps is None else options.auto_reps
    return design_comparison(groups, auto_reps, options.mclust_reps)


def _run(arms: list[Arm], options: argparse.Namespace) -> Stores:
    options.out.mkdir(parents=True, exist_ok=True)  # a bad --out should fail before the long part
    stores = run_apart(arms, options.seed, options.results, options.jobs, options.scheduler)
    for folder in dict.fromkeys(store.folder for store in stores.values()):
        print(f"Per-replicate results are in {folder}")
    return stores


def _without_comparison(record: dict[str, Any]) -> dict[str, Any]:
    kept = [name for name in record.get("summaries", []) if name not in SUMMARIES]
    return record | {"summaries": kept}


def _replace_files(tables: dict[str, pd.DataFrame], record: dict[str, Any], folder: Path) -> None:
    with sorted_folder(folder) as drafts:
        write_summaries(tables, record, drafts)
        render(list(tables), drafts, drafts)
        stale = stale_files(folder, read_summary_names(drafts))
    for path in stale:
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
