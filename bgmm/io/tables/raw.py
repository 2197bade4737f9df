"""What the reader of each format is given and returns, and how its cells spell numbers."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

_MISSING = ("", "NA", "N/A", "#N/A", "#NA", "<NA>", "n.a.", "NaN", "-NaN", "null", "None")
_PLACEHOLDERS = ("missing", "\\N", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?")
# What TCGA, cBioPortal and GDC write. Unlike "None" or "-", none of these ever names a class.
PORTAL_MISSING = (
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Not Reported]", "[Unknown]"),
    *("[Discrepancy]", "[Pending]", "[Completed]", "'--"),
)
MISSING = frozenset(
    spelling
    for word in (*_MISSING, *_PLACEHOLDERS, *PORTAL_MISSING)
    for spelling in (word, word.lower(), word.upper(), word.capitalize())
)

_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUP_MARKS = {".": f",{_SPACERS}", ",": f".{_SPACERS}"}
_SIGN = "[-+\N{MINUS SIGN}]?"
_NUMBER = {
    mark: re.compile(
        rf"{_SIGN}(?:(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e{_SIGN}\d+)?"
        rf"|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+(?:[{mark}]\d*)?|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, groups in _GROUP_MARKS.items()
}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", "\N{MINUS SIGN}": "-", **dict.fromkeys(groups)})
    for mark, groups in _GROUP_MARKS.items()
}
_EITHER_WAY = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")
_DECORATED = re.compile(rf"[<>=~$€£(' ]*{_SIGN}\d[\d.,]*(?: ?[%)*€]+| [^\W\d][\w/]{{0,5}})?")


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return cell not in MISSING and not is_number(cell)


def is_decorated_number(cell: str) -> bool:
    """Whether a cell is a measurement with extras, such as ``12%``, ``<0.1`` or ``3 mg``."""
    return bool(_DECORATED.fullmatch(cell))


def reads_either_way(cell: str) -> bool:
    """Whether a cell's one mark could be decimal or group thousands, as in ``1,234``."""
    return bool(_EITHER_WAY.fullmatch(cell))


def decimal_mark_of(cell: str) -> str | None:
    """Return the decimal mark that a cell proves, if it is a number under only one."""
    marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


def parse_numbers(cells: Iterable[str], decimal: str) -> np.ndarray:
    """Return the cells as floats, with NaN for each that is not a number under this mark."""
    matches, to_plain = _NUMBER[decimal].fullmatch, _TO_PLAIN[decimal]
    return np.array(
        [float(cell.translate(to_plain)) if matches(cell) else np.nan for cell in cells]
    )


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table` that every format shares."""

    id_column: str | Literal[False] | None = None
    header_line: int | None = None
    annotations: Collection[str] = ()
    missing: Collection[str] = ()
    decimal: str | None = None
    unique_ids: bool = True
    one_sample: bool = False  # the file is known to hold one, so it may well have no header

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
