"""A file as text, and delimited text row by row with its separator."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from compression import gzip, zlib, zstd
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from bgmm.io.tables.raw import is_number

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_COMPRESSIONS = {".gz": ("gzip", gzip.decompress), ".zst": ("Zstandard", zstd.decompress)}

COMMENT_MARKS = ("#", "!")
SAMPLE_SIZE = 40

_QUOTED_CELL = re.compile(r'(?<![^\s;,|])"((?:[^"]|"")*+)"(?![^\s;,|])')


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file, compressed or not, with its lines ended by newlines."""
    try:
        text = _decode(_read_bytes(path), encoding)
    except UnicodeError, LookupError:
        text = None
    # pandas would end a cell at a NUL without a word.
    if text is None or "\0" in text:
        raise ValueError(
            f"this is damaged or not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Save it as UTF-8, or pass encoding=, such as 'utf-16-le' or 'gb18030'."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path) -> bytes:
    if (suffix := path.suffix.lower()) not in _COMPRESSIONS:
        return path.read_bytes()
    name, decompress = _COMPRESSIONS[suffix]
    try:
        return decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"this is not a whole {name} file. Download it again.") from error


def _decode(data: bytes, encoding: str | None) -> str | None:
    if encoding:
        return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    # A table is unlike prose. Judged as prose, valid UTF-8 can lose, so the judging is turned off.
    # So is trust in a line that names an encoding, which stays when a file is saved in another.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return str(matches.best()) if matches else None


class Record(NamedTuple):
    """One row of a table, with the line of the file on which it starts."""

    line: int
    text: str
    typed: list[str]

    def cells(self) -> list[str]:
        """Return the cells, without their quotes and surrounding spaces."""
        return [cell.strip() for cell in self.typed]


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines of a text, without the cost of splitting all of it."""
    return (line[0] for line in re.finditer("^.*", text, re.MULTILINE))


def split_records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Yield the rows that are not blank, joining the lines that a quoted cell spans."""
    for line, text in (numbered := enumerate(lines, start=1)):
        if text.count('"') % 2 and text[0] not in COMMENT_MARKS and _is_open(text, separator):
            for _, following in numbered:
                text += f"\n{following}"
                if following.count('"') % 2:
                    break
            if _is_open(text, separator):
                raise ValueError(f'line {line} opens a quote (") that is never closed. Remove it.')
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        if any(map(str.strip, cells)):
            yield Record(line, text, cells)


def find_separator(lines: Iterable[str]) -> str:
    """Return the separator that is on most lines and lays bare the most numbers."""
    rows = _first_rows(lines)
    # Commas, semicolons and spaces also occur inside the cells of files split by an earlier group.
    for group in ("\t", ";,|", " "):
        common = [mark for mark in group if 2 * sum(mark in row for row in rows) >= len(rows)]
        counts = {mark: _count_numbers(rows, mark) for mark in common}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
    return max("\t;,|", key=lambda mark: sum(mark in row for row in rows))


def find_text_separator(lines: Iterable[str]) -> str:
    """Return the separator that gives most lines the same width, where numbers are no guide."""
    rows = _first_rows(lines)
    widths = {mark: Counter(row.count(mark) for row in rows if mark in row) for mark in "\t;,|"}
    best = max(widths, key=lambda mark: max(widths[mark].values(), default=0))
    return best if 2 * widths[best].total() >= len(rows) else " "


def _first_rows(lines: Iterable[str]) -> list[str]:
    """Return the first lines of the table, with a plain number or word for each quoted cell."""
    filled = (line for line in lines if line.strip(' \t;,|\n"') and line[0] not in COMMENT_MARKS)
    text = "\n".join(line[:4000].rstrip("\n") for line in islice(filled, SAMPLE_SIZE))
    return _QUOTED_CELL.sub(lambda cell: "0" if is_number(cell[1]) else "x", text).split("\n")


def _count_numbers(rows: list[str], separator: str) -> int:
    split = (row.split(separator)[:SAMPLE_SIZE] for row in rows if separator in row)
    return sum(is_number(cell.strip()) for cells in split for cell in cells)


def _is_open(text: str, separator: str) -> bool:
    return bool(re.search(rf'(?:^|[{separator}]) *"', _QUOTED_CELL.sub("", text)))
