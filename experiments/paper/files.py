"""The CSV files that stand between simulation and rendering, and the record of their origin."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bgmm.io.output import atomic_folder, unescape_formula, write_csv
from experiments.harness.store import write_json

FORMAT_VERSION = 1
PROVENANCE = "provenance.json"
DECIMALS = 6  # enough for any table, and short of the digits that differ between machines
NAME_COLUMNS = ("scenario", "block", "Beta block", "Gaussian block")
SUFFIXES = (".csv", ".md", ".tex", ".pdf", ".png")
SUPPLEMENT = "supplement"
# What a reader should find first. Every other table and figure goes in the supplement.
MAIN = {
    "table1_parameters",
    "table1_scenarios",
    "table2_accuracy",
    "accuracy",
    "ari",
    "default_accuracy",
    "default_ari",
}


@contextmanager
def sorted_folder(folder: Path) -> Iterator[Path]:
    """Like `atomic_folder`, but only the `MAIN` files stay at the top."""
    with atomic_folder(folder) as drafts, atomic_folder(folder / SUPPLEMENT) as further:
        yield drafts
        for path in _files(drafts, {path.stem for path in drafts.iterdir()} - MAIN):
            path.replace(further / path.name)


def gather_supplement(folder: Path, figures: Collection[str]) -> None:
    """Sort a folder in which an earlier release left all its files side by side."""
    if (record := read_record(folder)) and not (folder / SUPPLEMENT).exists():
        (folder / SUPPLEMENT).mkdir()
        for path in _files(folder, {*record["summaries"], *figures} - MAIN):
            path.replace(folder / SUPPLEMENT / path.name)


def write_summaries(tables: dict[str, pd.DataFrame], record: dict[str, Any], folder: Path) -> None:
    """Write each table as NAME.csv, and add their names to `record` as provenance.json."""
    for name, table in tables.items():
        write_csv(table.round(DECIMALS), folder / f"{name}.csv", index=False)
    names = [*record.get("summaries", []), *tables]
    write_json({"format": FORMAT_VERSION, **record, "summaries": names}, folder / PROVENANCE)


def read_record(folder: Path) -> dict[str, Any]:
    """A folder's provenance.json; empty if there is none in this format."""
    try:
        record = json.loads((folder / PROVENANCE).read_bytes())
        return record if record["format"] == FORMAT_VERSION and "summaries" in record else {}
    except FileNotFoundError, KeyError, TypeError, ValueError:
        return {}


def read_summary_names(folder: Path) -> list[str]:
    """The names of the summaries that earlier runs wrote to a folder."""
    if record := read_record(folder):
        return record["summaries"]
    raise ValueError(
        f"{folder} has no {PROVENANCE} of format {FORMAT_VERSION}; run without --render-only first"
    )


def read_summary(folder: Path, name: str) -> pd.DataFrame:
    """Read NAME.csv, here or in the supplement. Users' names stay text, even "007" or "NA"."""
    converters = dict.fromkeys(NAME_COLUMNS, unescape_formula)
    further = folder / SUPPLEMENT / f"{name}.csv"
    return pd.read_csv(
        further if further.exists() else folder / further.name, converters=converters
    )


def stale_files(folder: Path, current: Collection[str]) -> list[Path]:
    """The files of summaries that the last run wrote to a folder and this one does not."""
    earlier = set(read_record(folder).get("summaries", [])).difference(current)
    return [*_files(folder, earlier & MAIN), *_files(folder / SUPPLEMENT, earlier - MAIN)]


def _files(folder: Path, names: Collection[str]) -> list[Path]:
    return [path for path in folder.glob("*") if path.stem in names and path.suffix in SUFFIXES]
