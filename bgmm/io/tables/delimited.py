"""Read delimited text: its first rows give the layout, and pandas parses the whole."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

import numpy as np
import pandas as pd

from bgmm.io.tables import dialects
from bgmm.io.tables.dialects import quote
from bgmm.io.tables.header import find_names, is_remark
from bgmm.io.tables.ids import possible_ids
from bgmm.io.tables.names import named_as_annotation
from bgmm.io.tables.raw import (
    MISSING,
    RawTable,
    ReadOptions,
    decimal_mark_of,
    is_word,
    pop_text,
    reads_either_way,
    text_positions,
    unnamed_column,
)
from bgmm.io.tables.records import (
    COMMENT_MARKS,
    Record,
    find_separator,
    find_text_separator,
    lines_of,
    split_records,
)

_BLOCK_BYTES = 1 << 18  # stays in the processor's cache
_ENDS = 2000  # characters: a few dozen short rows


def read_delimited(
    text: str, options: ReadOptions, *, from_sheet: bool = False, mixed: bool = False
) -> RawTable:
    """Parse a table. A sheet's is split by tabs."""
    text = dialects.with_standard_quotes(dialects.without_geo_metadata(text))
    find = find_text_separator if mixed else find_separator
    separator = "\t" if from_sheet else find(lines_of(text))
    if "no_feature" in text[:_ENDS] + text[-_ENDS:]:  # HTSeq's totals, also after sorting
        options = replace(options, one_sample=True)
    names, sample, options = find_names(split_records(lines_of(text), separator), options)
    first_row = sample[0].cells()[: len(names)]
    typed = possible_ids(names, first_row, options)
    typed |= {i for i, name in enumerate(names) if name in options.annotations}
    telling = _rows_with_marks(text, separator, sample)
    decimal = options.decimal or _decimal_mark(telling, separator, names, typed)
    typed |= {i for i, cell in enumerate(first_row) if mixed or is_word(cell)}
    # Each spelling of missing costs time, so the first try knows only the likely ones.
    missing = MISSING & {"", "NA"}.union(*(row.typed for row in sample)) | {*options.missing}
    parser = Parser(names, separator, decimal, typed, missing)
    cells = parser.parse(text, sample[0].line)
    dialects.check_gct_size(split_records(lines_of(text), separator), len(cells))
    return RawTable(names, cells, pop_text(cells), decimal, options)


def _rows_with_marks(text: str, separator: str, sample: list[Record]) -> Iterator[Record]:
    yield from sample
    if re.search({";": r"[.,]\d", ",": r'"[^",]*\d,\d'}.get(separator, r",\d"), text):
        rows = split_records(lines_of(text), separator)
        yield from dropwhile(lambda row: row.line <= sample[-1].line, rows)


def _decimal_mark(rows: Iterator[Record], separator: str, names: list[str], typed: set[int]) -> str:
    doubt = None
    for row in rows:
        for position, (name, cell) in enumerate(zip(names, row.cells(), strict=False)):
            if position in typed or not ("." in cell or "," in cell) or named_as_annotation([name]):
                continue
            if mark := decimal_mark_of(cell):
                return mark
            # Semicolons hint at a locale in which 1.234 is a thousand and more.
            if reads_either_way(cell) and (separator == ";" or "," in cell):
                doubt = doubt or f"{cell!r} on line {row.line}"
    if doubt:
        raise ValueError(
            f"the mark in {doubt} could be decimal or separate thousands. "
            "Pass decimal=',' or decimal='.' to say which mark is the decimal one."
        )
    return "."


@dataclass(frozen=True)
class Parser:
    """How to parse rows: columns in `typed` stay text."""

    names: list[str]
    separator: str
    decimal: str
    typed: set[int]
    missing: frozenset[str]

    def parse(self, text: str, first: int) -> pd.DataFrame:
        """Return the rows from line `first` on, indexed by line."""
        # Most files need no look at each line. Any fault is left for that look to explain.
        with suppress(ValueError):
            if self.separator != " " and (cells := self._read_if_regular(text, first)) is not None:
                return cells
        records = split_records(lines_of(text), self.separator)
        rows = {r.line: self._fit(r) for r in records if r.line >= first and not is_remark(r)}
        cells = self._read(io.BytesIO("\n".join(rows.values()).encode()))
        if len(cells) != len(rows):
            raise ValueError('a stray quote (") joins some lines into one row. Remove it.')
        cells.index = pd.Index(rows, name="line")
        return cells

    def _read_if_regular(self, text: str, first: int) -> pd.DataFrame | None:
        """Return None if a line is blank, a comment, ragged or joined to the next."""
        body = io.BytesIO(data := (text if text.endswith("\n") else f"{text}\n").encode())
        codes = np.frombuffer(data, np.uint8)[sum(map(len, islice(body, first - 1))) :]
        n_lines, n_separators = _count(codes, "\n"), _count(codes, self.separator)
        if (spare := n_separators - n_lines * (len(self.names) - 1)) < 0:
            return None
        cells = self._read(body)
        cells.index = pd.RangeIndex(first, first + len(cells), name="line")
        typed = "".join("".join(cells[position].tolist()) for position in text_positions(cells))
        is_whole = len(cells) == n_lines and typed.count(self.separator) == spare
        starts = {cell[0] for cell in cells[0].tolist()}
        return cells if is_whole and starts.isdisjoint({" ", *COMMENT_MARKS}) else None

    def _read(self, body: io.BytesIO) -> pd.DataFrame:
        """Return columns that are each either all numbers or the text as typed."""
        start = body.tell()
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                body,
                sep=self.separator,
                header=None,
                skipinitialspace=True,
                decimal=self.decimal,
                keep_default_na=False,
                na_values=self.missing,
                # The added space, stripped later, keeps pandas from taking the id NA for missing.
                converters=dict.fromkeys(self.typed, lambda cell: cell + " "),
            )
        if not (more := text_positions(cells) - self.typed):
            return cells
        body.seek(start)
        typed = self.typed | more if self.missing >= MISSING else self.typed
        return replace(self, typed=typed, missing=self.missing | MISSING)._read(body)

    def _fit(self, row: Record) -> str:
        """Return a row's text with a cell for each name, refusing to drop or make up a value."""
        if (width := len(self.names)) == len(row.typed):
            return row.text
        cells = row.cells()
        if any(self.names[len(cells) :]):
            raise ValueError(
                f"line {row.line} has {len(cells)} of the header's {width} cells. Is the file cut "
                "short? Write NA for a missing value, and start a comment with '# '."
            )
        if extra := [i for i in range(width, len(cells)) if cells[i]]:
            raise unnamed_column(f"line {row.line}", extra[0])
        return self.separator.join(map(quote, (cells + [""] * width)[:width]))


def _count(codes: np.ndarray, character: str) -> int:
    """Count a character several times faster than ``str.count`` does."""
    blocks = np.array_split(codes, len(codes) // _BLOCK_BYTES + 1)
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)
