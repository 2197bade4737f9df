"""Delimited text row by row, with its separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from bgmm.io.tables.numbers import is_number

COMMENT_MARKS = ("#", "!")
SAMPLE_SIZE = 40

_QUOTED_CELL = re.compile(r'(?<![^\s;,|])"((?:[^"]|"")*+)"(?![^\s;,|])')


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
