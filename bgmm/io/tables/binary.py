"""Read the formats that need an optional library: xlsx workbooks and Parquet files."""

from contextlib import closing
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from bgmm.io.tables.dialects import quote
from bgmm.io.tables.ids import is_counter_name, possible_ids
from bgmm.io.tables.raw import (
    RawTable,
    ReadOptions,
    is_number,
    parse_numbers,
    pop_text,
    text_positions,
)

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def read_sheet(path: Path, sheet: str | None) -> str:
    """Return the named sheet, or the only one that holds numbers, with a line for each row."""
    load = import_extra("openpyxl", "excel").load_workbook
    try:
        with closing(load(path, read_only=True)) as workbook:
            title = _choose_sheet(workbook.worksheets, sheet)
            rows = list(_rows(workbook[title]))
        if any(cell.data_type == "f" for row in rows for cell in row):
            with closing(load(path, read_only=True, data_only=True)) as workbook:
                pairs = zip(rows, _rows(workbook[title]), strict=True)
                rows = [list(map(_stored_result, *pair, strict=True)) for pair in pairs]
    except (BadZipFile, KeyError, ParseError) as error:
        raise ValueError("this is not a whole xlsx workbook. Save or download it again.") from error
    width = max(map(len, rows), default=0)
    padded = ([*map(_as_shown, row), *[""] * (width - len(row))] for row in rows)
    return "\n".join("\t".join(map(quote, row)).replace("\n", " ") for row in padded)


def _rows(worksheet: Any) -> Any:
    # Some programs record a wrong size for the sheet, which would cut it short.
    worksheet.reset_dimensions()
    return worksheet.iter_rows()


def _choose_sheet(worksheets: list[Any], name: str | None) -> str:
    titles = [worksheet.title for worksheet in worksheets]
    if name in titles:
        return str(name)
    full = [sheet.title for sheet in worksheets if _holds_numbers(sheet)]
    if name is None and len(full or titles) == 1:
        return (full or titles)[0]
    problem = f"{len(full)} sheets hold numbers" if name is None else f"no sheet is {name!r}"
    raise ValueError(f"{problem}. Pass sheet= with one of {full or titles}.")


def _holds_numbers(worksheet: Any) -> bool:
    cells = (cell for row in _rows(worksheet) for cell in row)
    return any(cell.data_type == "f" or is_number(_as_shown(cell)) for cell in cells)


def _stored_result(formula: Any, cell: Any) -> Any:
    if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
        raise ValueError(
            f"the formula in cell {formula.coordinate} has no stored result. "
            "Open the workbook in a spreadsheet program and save it."
        )
    return cell


def _as_shown(cell: Any) -> str:
    """Return a number in full, and what could be an id as the spreadsheet shows it."""
    value = cell.value
    if isinstance(value, datetime):
        # Excel stores a typed 1-Mar or Mar-01 as a date, and only the format recalls the spelling.
        month, iso = _MONTHS[value.month - 1], str(value).removesuffix(" 00:00:00")
        shown = {"d-mmm": f"{value.day}-{month}", "dd-mmm": f"{value:%d}-{month}"}
        shown["mmm-yy"] = f"{month}-{value:%y}"
        return shown.get(cell.number_format.lower().replace("\\", ""), iso)
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """Read a table, with its stored index as the first column."""
    pyarrow = import_extra("pyarrow", "parquet")
    try:
        frame = pd.read_parquet(path, engine="pyarrow")
    except pyarrow.ArrowException as error:
        raise ValueError(f"this is not a readable Parquet table ({error})") from error
    return from_frame(frame, options)


def from_frame(frame: pd.DataFrame, options: ReadOptions) -> RawTable:
    """Take a table whose columns have types, with its index as the first column."""
    if frame.empty:
        raise ValueError("there are no rows of data.")
    is_stored = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    if is_stored or frame.dtypes.iloc[0].kind == "f":
        labels = [str(name or "") for name in frame.index.names]
        frame = frame.rename_axis(index=labels).reset_index(allow_duplicates=True)
        if options.id_column is None and not is_counter_name(labels[0]):
            options = replace(options, id_column=labels[0])
    # The names come from the file's schema, so they are a header even if they are numbers.
    return _as_table(frame, replace(options, header_line=1))


def _as_table(frame: pd.DataFrame, options: ReadOptions) -> RawTable:
    names = [str(name) for name in frame.columns]
    frame.columns, frame.index = range(len(names)), pd.RangeIndex(1, len(frame) + 1, name="row")
    for i in possible_ids(names, [str(frame.iat[0, 0])], options) | text_positions(frame):
        frame[i] = frame[i].astype("string").fillna("")
    if options.missing:
        frame = frame.mask(frame.isin(parse_numbers(options.missing, ".")))
    return RawTable(names, frame, pop_text(frame), options.decimal or ".", options)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of the package's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this format needs {module}. Install it with: pip install 'bgmm[{extra}]'"
        ) from error
