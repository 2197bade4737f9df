"""Read a Parquet file's typed columns."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from bgmm.io.tables.extras import import_extra
from bgmm.io.tables.ids import is_counter_name, possible_ids
from bgmm.io.tables.numbers import parse_numbers
from bgmm.io.tables.raw import RawTable, ReadOptions, pop_text, text_positions


def read_parquet(path: Path, options: ReadOptions) -> RawTable:
    """Read a table, with its stored index as the first column."""
    pyarrow = import_extra("pyarrow", "parquet")
    try:
        frame = pd.read_parquet(path, engine="pyarrow")
    except pyarrow.ArrowException as error:
        raise ValueError(f"this is not a readable Parquet table ({error})") from error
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
