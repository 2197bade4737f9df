"""Sort a table's columns into ids, annotation and values, and label the values."""

import numpy as np
import pandas as pd

from bgmm.io.output import unescape_formula
from bgmm.io.tables import checks
from bgmm.io.tables.ids import find_ids
from bgmm.io.tables.names import READ_TOTALS, find_annotation, sample_name
from bgmm.io.tables.raw import MISSING, RawTable, is_number, parse_numbers, reads_either_way
from bgmm.io.tables.samples import as_proportions


def assemble(table: RawTable) -> pd.DataFrame:
    """Return the table's numbers by id and name, with all that was left out listed in ``attrs``."""
    checks.refuse_unknown_names(table)
    filled = [i for i, name in enumerate(table.names) if name or table.filled(i).size]
    id_position, counters = find_ids(table, filled)
    others = set(filled) - {id_position, *counters}
    annotation = find_annotation(table, others)
    checks.refuse_unnamed_or_none(table, others, kept := sorted(others - annotation))
    ids, samples = row_ids(table, id_position), [sample_name(table.names[i]) for i in kept]
    frame = pd.DataFrame(_as_floats(table, kept, ids), ids, samples, copy=False)
    checks.refuse_values_as_labels(table, frame, id_position)
    checks.refuse_long_table(table, frame, id_position, annotation)
    if table.options.unique_ids:
        checks.refuse_blanks_and_repeats(table, frame, kept)
    checks.refuse_summary(frame)
    aside = [table.names[i] or "row numbers" for i in sorted({*counters, *annotation})]
    totals = [name for name in READ_TOTALS if name in ids]
    if totals and (frame := frame.drop(totals)).empty:
        raise ValueError("there are no rows of data, only totals of reads.")
    if totals and not table.options.decimal:
        checks.refuse_grouped_reads(frame)
    frame.attrs["set_aside"] = list(dict.fromkeys(aside + totals))
    return as_proportions(frame)


def row_ids(table: RawTable, position: int | None) -> pd.Index:
    """Return the ids in a column, or without one the rows' numbers as text."""
    if position is None:
        return pd.RangeIndex(len(table.numbers)).astype(str)
    ids = [unescape_formula(cell) if "'" in cell else cell for cell in table.text[position]]
    return pd.Index(ids, name=table.names[position] or None)


def _as_floats(table: RawTable, positions: list[int], ids: pd.Index) -> np.ndarray:
    is_as_parsed = list(table.numbers) == positions
    numbers = table.numbers if is_as_parsed else table.numbers.reindex(columns=positions)
    values = numbers.to_numpy(float, copy=True)
    for slot, position in enumerate(positions):
        if position in table.text:
            values[:, slot] = parse_column(table, position, ids)
    return values


def parse_column(table: RawTable, position: int, ids: pd.Index) -> np.ndarray:
    """Read a column that pandas could not, or say which cell is no number."""
    missing, name, mark = MISSING | {*table.options.missing}, table.names[position], table.decimal
    cells = ["" if cell in missing else cell for cell in table.text[position]]
    values = parse_numbers(cells, mark)
    for row, (cell, failed) in enumerate(zip(cells, np.isnan(values).tolist(), strict=True)):
        is_doubtful = not table.options.decimal and mark not in cell and reads_either_way(cell)
        if (cell and failed) or is_doubtful:
            where = f"{cell[:60]!r} in column {name!r} at {table.place(row)} (id {ids[row]!r})"
            raise ValueError(f"{where} {_fault(cell, name, mark)}")
    return values


def _fault(cell: str, name: str, mark: str) -> str:
    if not is_number(cell):
        return (
            f"is not a number. Correct it, or pass missing=[{cell[:60]!r}] if it means missing, "
            f"or annotations=[{name!r}] if the column is not data."
        )
    thousands = f"If its mark separates thousands, pass decimal={mark!r}; if not, correct it."
    cure = thousands if reads_either_way(cell) else "Use one mark throughout."
    return f"does not use the decimal mark {mark!r}. {cure}"
