"""``bgmm fit``."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bgmm.cli.arguments import FIT_OPTIONS, MAIN_BLOCKS
from bgmm.cli.folder import (
    ASSIGNMENTS,
    MODEL,
    check_folder,
    remove_stale,
    result_tables,
    table_names,
    write_assignments,
    write_heatmap,
)
from bgmm.cli.inputs import (
    InputFile,
    read_blocks,
    read_labels,
    read_sample_table,
    read_weights,
    sample_ids,
)
from bgmm.cli.wording import in_flags, listed
from bgmm.data.alignment import matching, respelled
from bgmm.diagnostics.associations import survival_columns
from bgmm.diagnostics.summary import summarise
from bgmm.diagnostics.survival import FollowUp
from bgmm.fitting import fit
from bgmm.io.output import atomic_folder, write_csv
from bgmm.methods import STARTS
from bgmm.model.mixture import load
from bgmm.result import FitResult

_SUMMARY, _REPORT = "summary.txt", "report.html"
_OUTPUTS = (*ASSIGNMENTS, MODEL, _SUMMARY, _REPORT)
_FILE_FLAGS = ("known_labels", "sample_weight", "covariates", "annotation_table")


def run(arguments: Namespace) -> str:
    """Fit the files and write the results. Return the text to print."""
    inputs = [source.path for source in arguments.sources]
    inputs += [getattr(arguments, name) for name in _FILE_FLAGS]
    check_folder(arguments.out, [*_OUTPUTS, *table_names(arguments)], inputs)
    files = read_blocks(arguments, arguments.sources)
    _orient(files, arguments)
    ids = sample_ids(files)
    options = _options(arguments, ids)
    options["top_variable"] = _top_variable(files, arguments)
    notes = [note for file in files for note in file.notes] + _on_known_labels(options, ids)
    if covariates := read_sample_table(arguments, "covariates", ids):
        options["covariates"] = covariates.table
        notes += covariates.notes
    if annotations := read_sample_table(arguments, "annotation_table", ids):
        notes += annotations.notes
    _check_survival(annotations, arguments.survival)
    result = fit(**_blocks(files), **options)
    table = _by_result_ids(annotations, result, notes) if annotations else None
    result = dataclasses.replace(result, notes=[*notes, *map(in_flags, result.notes)])
    return _write(result, table, arguments)


def _orient(files: list[InputFile], arguments: Namespace) -> None:
    """Give every table a row for each sample. A categorical one follows the others' ids."""
    numeric = [file for file in files if not file.holds_text]
    for file in numeric:
        file.orient(file.setting(arguments, "cluster") or "rows")
    for file in (file for file in files if file.holds_text):
        found = file.axis_of(sample_ids(numeric)) if numeric else arguments.cluster
        file.orient(file.setting(arguments, "cluster") or found or "rows")


def _blocks(files: list[InputFile]) -> dict[str, Any]:
    """Return the tables as arguments of `bgmm.fit`."""
    main = {file.name: file.table for file in files if file.name in MAIN_BLOCKS}
    further = [file for file in files if file.name not in main]
    custom = {file.name: (file.modelled_as(), file.table) for file in further}
    return {**main, "custom": custom}


def _top_variable(files: list[InputFile], arguments: Namespace) -> int | dict[str, int] | None:
    counts = {file.name: file.setting(arguments, "top_variable") for file in files}
    if not any(getattr(arguments, f"{name}_top_variable") for name in counts):
        return arguments.top_variable
    return {name: count for name, count in counts.items() if count}


def _options(arguments: Namespace, ids: pd.Index) -> dict[str, Any]:
    """Return the options that were given, with the files that they name read."""
    options = {name: v for name in FIT_OPTIONS if (v := getattr(arguments, name)) is not None}
    if arguments.known_labels:
        options["known_labels"] = read_labels(arguments.known_labels, ids)
    if arguments.sample_weight:
        options["sample_weight"] = read_weights(arguments.sample_weight)
    if arguments.init and arguments.init.lower() not in ("auto", *STARTS):
        options["init"] = _read_start(Path(arguments.init), ids)
    return options


def _read_start(path: Path, ids: pd.Index) -> Any:
    if not path.exists():
        raise ValueError(f"--init takes auto, {', '.join(STARTS)} or a file, not {str(path)!r}.")
    return load(path) if path.suffix.lower() == ".npz" else read_labels(path, ids)


def _on_known_labels(options: dict[str, Any], ids: pd.Index) -> list[str]:
    if (labels := options.get("known_labels")) is None:
        return []
    used = labels[matching("known_labels", labels.index, ids)].loc[lambda given: given != -1]
    return [f"{len(used)} of {len(ids)} rows have a known label: {listed(used.unique())}."]


def _check_survival(file: InputFile | None, pair: list[str] | None) -> None:
    """Find what is wrong with the two columns before the fit, and not after it."""
    if pair and not file:
        raise ValueError("--survival names two columns of a table; add --annotation-table FILE.")
    if pair and file:
        FollowUp.read(*(file.table.iloc[:, at] for at in survival_columns(file.table, pair)))


def _by_result_ids(file: InputFile, result: FitResult, notes: list[str]) -> pd.DataFrame:
    """Match the ids once, and not in each table and picture that uses them."""
    return file.table.set_axis(respelled(file.path, file.table.index, result.labels.index, notes))


def _write(result: FitResult, annotations: pd.DataFrame | None, arguments: Namespace) -> str:
    """Write every file, and return the summary with their names."""
    tables = result_tables(result, annotations, arguments)
    summary = _summary(result)
    with atomic_folder(arguments.out) as drafts:
        write_assignments(drafts, result.labels, 1 - result.uncertainty, result.responsibilities)
        for name, table in tables.items():
            write_csv(table, drafts / name, index=False)
        result.model.save(drafts / MODEL)
        (drafts / _SUMMARY).write_text(f"{summary}\n", "utf-8", "backslashreplace")
        result.report(drafts / _REPORT, annotations=annotations, survival=arguments.survival)
        if arguments.heatmap:
            write_heatmap(result, annotations, tables, arguments.heatmap)
    remove_stale(arguments.out, written := [*_OUTPUTS, *tables])
    figure = f"\nDrew {arguments.heatmap}" * bool(arguments.heatmap)
    return f"{summary}\n\nWrote to {arguments.out}: {', '.join(written)}{figure}"


def _summary(result: FitResult) -> str:
    summary = summarise(result, in_shell=True)
    if survival := result.computed.get("survival"):
        summary.facts["Survival"] = survival.describe()
    return summary._replace(warnings=list(map(in_flags, summary.warnings))).as_text()
