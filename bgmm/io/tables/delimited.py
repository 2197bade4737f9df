"""Read delimited text: its first rows give the layout, and pandas parses the whole."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from bgmm.io.tables import dialects
from bgmm.io.tables.header import find_names
from bgmm.io.tables.ids import possible_ids
from bgmm.io.tables.names import named_as_annotation
from bgmm.io.tables.numbers import MISSING, decimal_mark_of, is_word, reads_either_way
from bgmm.io.tables.parsing import Parser
from bgmm.io.tables.raw import RawTable, ReadOptions, pop_text
from bgmm.io.tables.records import (
    Record,
    find_separator,
    find_text_separator,
    lines_of,
    split_records,
)


def read_delimited(
    text: str, options: ReadOptions, *, from_sheet: bool = False, mixed: bool = False
) -> RawTable:
    """Parse a table. A sheet's is split by tabs."""
    text = dialects.with_standard_quotes(dialects.without_geo_metadata(text))
    find = find_text_separator if mixed else find_separator
    separator = "\t" if from_sheet else find(lines_of(text))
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
