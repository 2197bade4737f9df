"""What the reader of each format is given, and what it returns."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table` that every format shares."""

    id_column: str | Literal[False] | None = None
    header_line: int | None = None
    annotations: Collection[str] = ()
    missing: Collection[str] = ()
    decimal: str | None = None
    unique_ids: bool = True

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if not (self.id_column is False or isinstance(self.id_column, str | None)):
            raise TypeError(f"id_column must be a column's name or False, not {self.id_column!r}.")
        if not isinstance(self.header_line, int | None):
            raise TypeError(f"header_line must be a line number, not {self.header_line!r}.")


class RawTable(NamedTuple):
    """A table's columns, each either numbers or text, labelled by position.

    The index of `numbers`, named "line" or "row", tells where each row is in the file.
    """

    names: list[str]
    numbers: pd.DataFrame
    text: dict[int, list[str]]
    decimal: str
    options: ReadOptions

    def place(self, row: int) -> str:
        """Say where a row is in the file, for a message."""
        return f"{self.numbers.index.name} {self.numbers.index[row]}"

    def filled(self, position: int) -> np.ndarray:
        """Return the rows in which a column is not empty."""
        cells = self.text.get(position) or self.numbers[position].notna()
        return np.flatnonzero(np.array(cells, dtype=object))


def text_positions(cells: pd.DataFrame) -> set[int]:
    """Return the positions of the columns that do not hold numbers, as booleans do not."""
    return {position for position, dtype in enumerate(cells.dtypes) if dtype.kind not in "iuf"}


def pop_text(cells: pd.DataFrame) -> dict[int, list[str]]:
    """Remove the columns of text, and return them without their cells' surrounding spaces."""
    return {i: list(map(str.strip, cells.pop(i).tolist())) for i in sorted(text_positions(cells))}


def unnamed_column(place: str, position: int) -> ValueError:
    """Return the error for a value that has no header."""
    return ValueError(
        f"{place} has a value in column {position + 1}, which has no header. "
        "Name that column, or look in the row for an extra separator or a decimal comma."
    )
