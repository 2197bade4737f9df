"""How numbers and missing values are spelled in a cell."""

import io
import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd

_MISSING = ("", "NA", "N/A", "#N/A", "#NA", "<NA>", "n.a.", "NaN", "-NaN", "null", "None")
_PLACEHOLDERS = ("missing", "\\N", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?")
_CBIOPORTAL_MISSING = ("[Not Available]", "[Not Applicable]")
MISSING = frozenset(
    spelling
    for word in (*_MISSING, *_PLACEHOLDERS, *_CBIOPORTAL_MISSING)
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
# An older pandas keeps 17 digits, counting the zeros that lead 0.000000000123.
_LEADING_ZEROS = "0" * 7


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
    plain = [cell.translate(to_plain) if matches(cell) else "" for cell in cells]
    # pandas' parser, so that a value has the same last bit as in a file that needed no tidying.
    exact_or_text = [float(cell) if _LEADING_ZEROS in cell else cell for cell in plain]
    return pd.to_numeric(np.array(exact_or_text, dtype=object), errors="coerce").astype(float)


def has_tiny_value(text: bytes, decimal: str) -> bool:
    """Whether a text needs pandas' slow parser to keep the digits of a value."""
    # Seven zeros fill at least one word of four bytes, which is far faster to rule out.
    words = np.frombuffer(text, np.uint32, len(text) // 4)
    tiny = rf"[{decimal}]{_LEADING_ZEROS}(?<![1-9].{{8}})0*[1-9]".encode()
    return int.from_bytes(b"0000") in words and bool(re.search(tiny, text))


@cache
def parser_is_inexact() -> bool:
    """Whether this is an older pandas. Newer ones lose no digits, and deprecate the slow parser."""
    return bool(pd.read_csv(io.StringIO("0.00000000000000000001"), header=None).iat[0, 0] == 0)
