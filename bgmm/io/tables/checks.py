"""Refuse a table whose ids, headers or shape would give a wrong answer."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd

from bgmm.io.tables.names import SOLE_VALUE, could_be_values, names_ids
from bgmm.io.tables.raw import RawTable, unnamed_column
from bgmm.io.tables.records import SAMPLE_SIZE

_SUMMARIES = {"total": "sum", "totals": "sum", "grand total": "sum", "sum": "sum"}
_SUMMARIES |= {"mean": "mean", "average": "mean", "median": "median"}
_MOST_COLUMNS_IF_LONG = 6


def refuse_unknown_names(table: RawTable, more: tuple[str, ...] = ()) -> None:
    """Refuse an option that names a column which the table lacks."""
    for name in (*table.options.annotations, table.options.id_column, *more):
        if isinstance(name, str) and name not in table.names:
            raise ValueError(f"there is no column {name!r}. The columns are {_some(table.names)}.")


def refuse_unnamed_or_none(table: RawTable, filled: set[int], measured: list[int]) -> None:
    """Refuse a column without a header, and a table without measurements."""
    if unnamed := sorted(position for position in filled if not table.names[position]):
        raise unnamed_column(table.place(table.filled(unnamed[0])[0]), unnamed[0])
    if not measured:
        raise ValueError(
            f"there is no column of numbers among {_some(table.names)}. "
            "If the first column holds values and not ids, pass id_column=False."
        )


def refuse_values_as_labels(table: RawTable, frame: pd.DataFrame, id_position: int | None) -> None:
    """Refuse a header or ids that could be measurements, unless the user or a name vouches."""
    corner = frame.to_numpy()[:SAMPLE_SIZE, :SAMPLE_SIZE]
    fractions, name = bool((np.floor(corner) < corner).any()), frame.index.name or ""
    if id_position is not None and names_ids(name):
        return
    headers, ids, options = frame.columns.tolist(), frame.index.tolist(), table.options
    if options.header_line is None and could_be_values(headers, table_has_fractions=fractions):
        raise ValueError(
            f"the header holds numbers such as {headers[0]!r}, so it may be a row of data. Pass "
            "header_line=0 if there is no header, or else the header's line number."
        )
    if options.id_column is None and could_be_values(ids, table_has_fractions=fractions):
        raise ValueError(
            f"the first column, {name!r}, holds numbers that could be ids or values. Pass "
            f"id_column={name!r} if they are ids, or id_column=False if the table has none."
        )


def refuse_long_table(
    table: RawTable, frame: pd.DataFrame, id_position: int | None, annotation: set[int]
) -> None:
    """Refuse a table with a row for each pair of sample and feature, which merging would ruin."""
    is_numbered = frame.shape[1] == 1 and frame.index[0].isdecimal()
    if frame.shape[1] > _MOST_COLUMNS_IF_LONG or (frame.index.is_unique and not is_numbered):
        return
    keys = {
        name: table.text[i] if i in table.text else table.numbers[i].tolist()
        for i, name in enumerate(table.names)
        if (i in annotation or i == id_position or (name and names_ids(name)))
        and name not in table.options.annotations
    }
    for first, second in combinations(keys, 2):
        pairs = pd.DataFrame({first: keys[first], second: keys[second]}).drop_duplicates()
        is_crossed = len(pairs) > 1.5 * pairs.nunique(dropna=False).max()
        if is_crossed and (frame.index.name in (first, second) or len(pairs) == len(frame)):
            raise ValueError(
                f"this is a long table, with a row for each {first!r} and {second!r}. Give one of "
                "the two a column for each of its values, with pandas' pivot or R's pivot_wider."
            )


def refuse_blanks_and_repeats(table: RawTable, frame: pd.DataFrame, positions: list[int]) -> None:
    """Refuse ids and headers that do not tell their rows and columns apart."""
    _refuse_repeats("header", frame.columns, lambda slot: f"column {positions[slot] + 1}")
    if "" in frame.index:
        raise ValueError(
            f"{table.place(frame.index.tolist().index(''))} has no id. Add one, pass id_column= "
            "to take the ids from another column, or pass unique_ids=False to keep it blank."
        )
    _refuse_repeats("id", frame.index, table.place)


def refuse_summary(frame: pd.DataFrame) -> None:
    """Refuse a last row or column that is named as a summary of the others, and is one."""
    for kind, label in (("row", frame.index[-1]), ("column", frame.columns[-1])):
        if statistic := _SUMMARIES.get(label.lower().rstrip(":")):
            rows = frame if kind == "row" else frame.T
            summary = rows.iloc[:-1].agg(statistic)
            if np.isclose(rows.iloc[-1], summary, rtol=0.01).mean() >= 0.5:
                raise ValueError(
                    f"the last {kind}, {label!r}, is the {statistic} of the others and "
                    "not a measurement. Remove it, or rename it to keep it."
                )


def refuse_grouped_reads(frame: pd.DataFrame) -> None:
    """Refuse STAR's or HTSeq's counts if their points seem to separate thousands."""
    reads = frame.filter(["unstranded", SOLE_VALUE]).to_numpy()
    broken = reads[reads > np.floor(reads)]
    if len(broken) and broken.min() > 1 and np.nanmax(reads) < 1000:
        raise ValueError(
            f"{broken[0]:.3f} is no whole number of reads. If its point separates thousands, "
            "pass decimal=','; if not, decimal='.'."
        )


def _some(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:8]) + (", ..." if len(names) > 8 else "")


def _refuse_repeats(kind: str, labels: pd.Index, place: Callable[[int], str]) -> None:
    if not labels.is_unique:
        label = labels[labels.duplicated()][0]
        first, second = np.flatnonzero(labels == label)[:2]
        other = "pass id_column= if the ids are in another column, " * (kind == "id")
        raise ValueError(
            f"the {kind} {label!r} is at both {place(first)} and {place(second)}. Rename or "
            f"remove one, {other}or pass unique_ids=False to keep both."
        )
