"""Parse the rows below a header with pandas, which alone would pad short rows and cut long ones."""

import io
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from bgmm.io.numbers import MISSING
from bgmm.io.records import COMMENT_MARKS, Record, lines_of, split_records
from bgmm.io.tables.dialects import quote
from bgmm.io.tables.header import is_remark
from bgmm.io.tables.raw import text_positions, unnamed_column

_BLOCK_BYTES = 1 << 18  # stays in the processor's cache


@dataclass(frozen=True)
class Parser:
    """How a table's rows are written. The columns in `typed` are kept as text."""

    names: list[str]
    separator: str
    decimal: str
    exact: bool
    typed: set[int]
    missing: frozenset[str]

    def parse(self, text: str, first: int) -> pd.DataFrame:
        """Return the rows from line `first` on, indexed by line."""
        body = io.BytesIO((text if text.endswith("\n") else f"{text}\n").encode())
        start = sum(map(len, islice(body, first - 1)))
        # Most files need no look at each line. Any fault is left for that look to explain.
        with suppress(ValueError):
            if self.separator != " " and self._is_regular(body, start, cells := self._read(body)):
                cells.index = pd.RangeIndex(first, first + len(cells), name="line")
                return cells
        records = split_records(lines_of(text), self.separator)
        rows = {r.line: self._fit(r) for r in records if r.line >= first and not is_remark(r)}
        cells = self._read(io.BytesIO("\n".join(rows.values()).encode()))
        if len(cells) != len(rows):
            raise ValueError('a stray quote (") joins some lines into one row. Remove it.')
        cells.index = pd.Index(rows, name="line")
        return cells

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
                float_precision="round_trip" if self.exact else None,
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

    def _is_regular(self, body: io.BytesIO, start: int, cells: pd.DataFrame) -> bool:
        """Whether no line is blank, a comment, ragged or joined to the next."""
        codes, marks = np.frombuffer(body.getvalue(), np.uint8)[start:], f"\n{self.separator}"
        blocks = np.array_split(codes, len(codes) // _BLOCK_BYTES + 1)
        counts = [sum(np.count_nonzero(block == ord(mark)) for block in blocks) for mark in marks]
        text = "".join("".join(cells[position].tolist()) for position in text_positions(cells))
        n_separators = len(cells) * (len(self.names) - 1) + text.count(self.separator)
        starts = {cell[0] for cell in cells[0].tolist()}
        return counts == [len(cells), n_separators] and starts.isdisjoint({" ", *COMMENT_MARKS})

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
