"""What R, GEO, GCT, Firehose, TCGA and read counters change in a plain delimited table."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from bgmm.io.tables.names import SOLE_VALUE, STAR_TOTALS, named_as_annotation, names_ids
from bgmm.io.tables.raw import is_number, is_word
from bgmm.io.tables.records import Record

_QUOTED_BY_R = re.compile(r'(?<![^\s;,|])"(?:\\"|[^"\n])*+"(?![^\s;,|])')
_NEEDS_QUOTES = re.compile(r'[\s",;|]')
_FEATURE_ID = re.compile(r"ENS[A-Z]+\d|cg\d{8}")
_GEO_MARK = re.compile(r"!(\w+)_table_(?:begin|end)\b", re.IGNORECASE)


def quote(cell: str) -> str:
    """Return a cell as it stands in a delimited row."""
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def with_standard_quotes(text: str) -> str:
    """Double the quotes that R's ``write.table`` escapes with a backslash."""
    if "\\" not in text or '\\"' not in text:  # one character is found far faster than two
        return text
    return _QUOTED_BY_R.sub(lambda cell: cell[0].replace('\\"', '""'), text)


def without_geo_metadata(text: str) -> str:
    """Return a GEO file's table, after as many blank lines as keep its lines' numbers."""
    if not (marks := list(_GEO_MARK.finditer(text)) if "!" in text else []):
        return text
    if len(marks) > 2 or marks[0][1].lower() == "platform":
        raise ValueError("this SOFT file has no single table of samples. Use GEO's series matrix.")
    if len(marks) == 1:
        raise ValueError(f"!{marks[0][1]}_table_end is missing. Is the download cut short?")
    start, end = text.find("\n", marks[0].end()), text.rfind("\n", 0, marks[1].start())
    if text.count("\n", start, end) < 2:
        raise ValueError("this GEO table holds no values. Look in the supplementary files.")
    return "\n" * text.count("\n", 0, start) + text[start : end + 1]


def gct_sizes(head: list[Record]) -> list[int] | None:
    """Return a GCT file's numbers of rows, samples, annotation columns and annotation rows."""
    if len(head) < 3 or head[0].cells()[0] not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(head[1].typed).split()
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"line {head[1].line} of a GCT file must give the table's size.")
    # Version 1.2 always has one annotation column, Description, and no annotation rows.
    return [*map(int, sizes), 1, 0][:4]


def check_gct_size(records: Iterator[Record], n_rows: int) -> None:
    """Refuse a GCT file that is not of the size that it states."""
    if sizes := gct_sizes(head := list(islice(records, 3))):
        n_samples = sum(map(bool, head[2].cells()[1 + sizes[2] :]))
        if [n_rows, n_samples] != sizes[:2]:
            raise ValueError(
                f"line {head[1].line} promises {sizes[0]} rows and {sizes[1]} samples, but the "
                f"file has {n_rows} and {n_samples}. If it is not cut short, correct that line."
            )


def implied_names(cells: list[str], one_sample: bool) -> list[str] | None:
    """Return the header that STAR, HTSeq or GDC leaves out, if a first row is one of their data."""
    id_, *others = cells
    if id_ in STAR_TOTALS and len(others) == 3:
        return ["gene_id", "unstranded", "stranded_first", "stranded_second"]
    is_feature, is_value = _FEATURE_ID.match(id_), not is_word(cells[-1])
    if not (others and others[-1]) or names_ids(id_):
        return None
    if not ((is_feature or is_value) if one_sample else (is_feature and is_value)):
        return None
    attributes = [f"attribute_{slot}_id" for slot in range(1, len(others))]
    return None if any(map(is_number, others[:-1])) else ["gene_id", *attributes, SOLE_VALUE]


def below_biotab_header(rows: list[Record]) -> list[Record]:
    """Skip the lines of TCGA's header that give each column's other name and its CDE_ID."""
    ends = (n for n, row in enumerate(rows[:2], 1) if "CDE_ID:" in row.text and rows[n:])
    return rows[next(ends, 0) :]


def is_second_header(names: list[str], cells: list[str]) -> bool:
    """Whether a row names the quantity that each sample's columns hold, as in Firehose's files."""
    quantities = cells[1 : len(names)]
    repeats = names_ids(cells[0]) and 2 * len(set(quantities)) <= len(quantities)
    return (repeats or names[0].endswith(" REF")) and all(map(is_word, quantities))


def merge_headers(names: list[str], rows: list[Record], declared: Collection[str]) -> list[str]:
    """Name the measurement's columns by their sample, and the others by the second header."""
    second, *data = (row.cells() for row in rows)
    words = {name for row in data for name, cell in zip(second, row, strict=False) if is_word(cell)}
    annotation = {second[i] for i in named_as_annotation(second)} | words | {*declared, ""}
    measured = [name for name in dict.fromkeys(second[1:]) if name not in annotation]
    if len(measured) > 1:
        raise ValueError(
            f"each sample has several quantities: {', '.join(measured)}. Set aside all but one, "
            f"as with annotations=[{measured[0]!r}]."
        )
    # A word among the measurement's cells is an error, and must not hide the samples' names.
    kept = measured or second[1:2]
    return [name if lower in kept else lower for name, lower in zip(names, second, strict=False)]
