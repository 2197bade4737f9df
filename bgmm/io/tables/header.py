"""Find a table's header among titles and comments, and line it up with the rows below."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, filterfalse, islice, pairwise
from statistics import multimode

from bgmm.io.output import unescape_formula
from bgmm.io.tables import dialects
from bgmm.io.tables.names import names_ids
from bgmm.io.tables.raw import ReadOptions, is_number, is_word
from bgmm.io.tables.records import COMMENT_MARKS, SAMPLE_SIZE, Record


def find_names(
    records: Iterator[Record], options: ReadOptions
) -> tuple[list[str], list[Record], ReadOptions]:
    """Return each column's name, the first rows of data, and options with what the format adds."""
    head = _head(records)
    line, n_skipped = options.header_line, 0
    if sizes := dialects.gct_sizes(head):
        line, n_skipped, known = head[2].line, sizes[3], head[2].cells()[1 : 1 + sizes[2]]
        options = replace(options, header_line=line, annotations=(*options.annotations, *known))
    line, below = _find_header(head) if line is None else line, chain(head, records)
    header = next((record for record in below if record.line == line), None) if line else None
    if line and not header:
        raise ValueError(f"header_line={line} is empty or outside the table.")
    sample = _head(islice(filterfalse(is_remark, below), n_skipped, None))
    sample = dialects.below_biotab_header(sample)
    if header and options.header_line is None:
        cells = header.cells()[: _usual_extent(sample)]
        if implied := dialects.implied_names(cells, options.one_sample):
            return (
                implied + [""] * (_usual_width(sample) - len(implied)),
                [header, *sample],
                options,
            )
    if header:
        names = list(map(unescape_formula, _line_up(header, sample, options)))
    else:
        names = list(map(str, range(_usual_extent(sample))))
    if len(sample) > 1 and dialects.is_second_header(names, sample[0].cells()):
        names, sample = dialects.merge_headers(names, sample, options.annotations), sample[1:]
    return names + [""] * (_usual_width(sample) - len(names)), sample, options


def is_remark(record: Record) -> bool:
    """Tell a comment between rows from a row whose id starts with a comment mark."""
    if record.text[0] not in COMMENT_MARKS:
        return False
    _, *rest = record.cells()
    return (not rest or record.text[1] in " #") and not any(map(is_number, rest))


def _head(records: Iterator[Record]) -> list[Record]:
    """Return the first rows, with any number of comments before them."""
    head = []
    for record in records:
        head.append(record)
        if record.text[0] not in COMMENT_MARKS:
            break
    if not head:
        raise ValueError("there are no rows of data. A table needs a header and at least one row.")
    return head + list(islice(records, SAMPLE_SIZE))


def _find_header(head: list[Record]) -> int:
    extent, rival = _usual_extent(head[-SAMPLE_SIZE - 1 :]), None
    for record, following in pairwise(head):
        cells, is_comment = record.cells(), record.text[0] in COMMENT_MARKS
        shortfall = extent - _extent(cells)
        if shortfall <= 0 and not is_comment:
            if rival and not any(map(is_word, cells[1:])):
                raise ValueError(
                    f"the header could be line {rival}, which is short of cells, or line "
                    f"{record.line}, which holds numbers. Pass header_line= with the right one."
                )
            return record.line
        # A comment or a row one cell short is the header only if data follow at once.
        if shortfall <= (0 if is_comment else 1) and _is_data(following):
            return record.line
        if _is_data(record) and extent - shortfall > max(2, extent / 2):
            break
        rival = record.line if not is_comment and sum(map(bool, cells)) > 1 else rival
    raise ValueError(
        f"there are no rows of data, or no header for their {extent} cells. Complete the header, "
        "or pass header_line= with its line number (0 if there is none)."
    )


def _line_up(header: Record, sample: list[Record], options: ReadOptions) -> list[str]:
    """Return the header's names, with the one for the row names that R's write.table omits."""
    cells = header.cells()
    names = cells[: _extent(cells)]
    if len(cells) + 1 != _usual_width(sample):
        return names
    heads_ids = names_ids(names[0]) or options.id_column in (False, names[0])
    if _usual_extent(sample) > len(names):
        # R quotes its row names, and a column of text is no stray half of a decimal number.
        is_from_r = any(row.text[0] == '"' or any(map(is_word, row.cells()[1:2])) for row in sample)
        return ["", *names] if is_from_r or not heads_ids else names
    if heads_ids:
        return names
    raise ValueError(
        f"the rows end in an empty cell that the header on line {header.line} lacks. If "
        f"{names[0]!r} heads the ids, pass id_column={names[0]!r}; if not, add a header for them."
    )


def _is_data(record: Record) -> bool:
    first, *rest = record.cells()
    holds_values = any(map(is_number, rest)) or not any(map(is_word, rest))
    return holds_values and any(rest) and not names_ids(first) and first[:1] not in COMMENT_MARKS


def _usual_width(records: list[Record]) -> int:
    return max(multimode(len(record.typed) for record in records))


def _usual_extent(records: list[Record]) -> int:
    rows = [row.typed for row in records if row.text[0] not in COMMENT_MARKS] or [records[-1].typed]
    with_numbers = [cells for cells in rows if any(is_number(cell.strip()) for cell in cells)]
    return max(multimode(map(_extent, with_numbers or rows)))


def _extent(cells: list[str]) -> int:
    """Count the cells up to the last one that is filled."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 1)
