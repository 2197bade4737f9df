"""How numbers and missing values are spelled in a cell."""

import re
from collections.abc import Iterable

import numpy as np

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
