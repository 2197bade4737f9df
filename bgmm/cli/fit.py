"""``bgmm fit``."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

from bgmm.cli.arguments import FIT_OPTIONS, for_block
from bgmm.cli.blocks import BlockFile, read_files
from bgmm.cli.folder import ASSIGNMENTS, MODEL, check_folder, write_assignments
from bgmm.cli.per_row import read_labels, read_weights
from bgmm.cli.wording import in_flags, listed
from bgmm.fitting import fit
from bgmm.io.output import atomic_folder, write_csv
from bgmm.methods import STARTS
from bgmm.model.mixture import load
from bgmm.result import FitResult

_CRITERIA, _SUMMARY, _REPORT = "criteria.csv", "summary.txt", "report.html"
_OUTPUTS = (*ASSIGNMENTS, _CRITERIA, MODEL, _SUMMARY, _REPORT)


def run(arguments: Namespace) -> str:
    """Fit the files and write the results. Return the text to print."""
    inputs = arguments.gaussian, arguments.beta, arguments.known_labels, arguments.sample_weight
    check_folder(arguments.out, _OUTPUTS, inputs)
    files = read_files(arguments)
    for file in files:
        _prepare(file, arguments)
    ids = {id_ for file in files for id_ in file.table.index}
    options = _options(arguments, ids)
    result = fit(**{file.block: file.table for file in files}, **options)
    notes = [note for file in files for note in file.notes] + _on_known_labels(options, ids)
    result = dataclasses.replace(result, notes=[*notes, *map(in_flags, result.notes)])
    _write(result, arguments.out)
    return f"{result.summary()}\n\nWrote to {arguments.out}: {', '.join(_OUTPUTS)}"


def _prepare(file: BlockFile, arguments: Namespace) -> None:
    file.orient(for_block(arguments, file.block, "cluster") or "rows")
    if n_features := for_block(arguments, file.block, "top_variable"):
        file.keep_most_variable(n_features)


def _options(arguments: Namespace, ids: set[str]) -> dict[str, Any]:
    """Return the options that were given, with the files that they name read."""
    options = {name: v for name in FIT_OPTIONS if (v := getattr(arguments, name)) is not None}
    if arguments.known_labels:
        options["known_labels"] = read_labels(arguments.known_labels, ids)
    if arguments.sample_weight:
        options["sample_weight"] = read_weights(arguments.sample_weight)
    if arguments.init and arguments.init.lower() not in ("auto", *STARTS):
        options["init"] = _read_start(Path(arguments.init), ids)
    return options


def _read_start(path: Path, ids: set[str]) -> Any:
    if not path.exists():
        raise ValueError(f"--init takes auto, {', '.join(STARTS)} or a file, not {str(path)!r}.")
    return load(path) if path.suffix.lower() == ".npz" else read_labels(path, ids)


def _on_known_labels(options: dict[str, Any], ids: set[str]) -> list[str]:
    if (labels := options.get("known_labels")) is None:
        return []
    used = labels[labels.index.isin(ids) & (labels != -1)]
    return [f"{len(used)} of {len(ids)} rows have a known label: {listed(used.unique())}."]


def _write(result: FitResult, out: Path) -> None:
    with atomic_folder(out) as drafts:
        write_assignments(drafts, result.labels, result.responsibilities)
        write_csv(result.criteria, drafts / _CRITERIA, index=False)
        result.model.save(drafts / MODEL)
        (drafts / _SUMMARY).write_text(f"{result.summary()}\n", "utf-8", "backslashreplace")
        result.report(drafts / _REPORT)
