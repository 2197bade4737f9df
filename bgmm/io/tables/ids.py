"""Find the column of row ids, which may stand behind a row counter."""

import re
from itertools import takewhile

import numpy as np

from bgmm.io.tables.names import names_ids
from bgmm.io.tables.raw import RawTable, ReadOptions, is_word
from bgmm.io.tables.records import SAMPLE_SIZE

# What pandas, Dask, R, readr and spreadsheet users call the row numbers.
_COUNTER_NAME = re.compile(
    r"|unnamed\W+\d+(\.\d+)?|index|level_0|__\w+__|\.\.\.\d|#|n[or]\.?|row\W?(n[or]|num|number)?",
    re.IGNORECASE,
)
_COUNT = re.compile(r"(0|[1-9]\d*)(?:[.,]0+)?")


def is_counter_name(name: str) -> bool:
    """Whether a header is one of row numbers, as is the X that R gives to a blank one."""
    return bool(_COUNTER_NAME.fullmatch(name) or re.fullmatch(r"X(\.\d)?", name))


def possible_ids(names: list[str], first_row: list[str], options: ReadOptions) -> set[int]:
    """Return the columns whose numbers must be kept as typed, as they may be ids or counters."""
    first = next(position for position, cell in enumerate([*first_row, "end"]) if cell)
    leading = takewhile(lambda i: i <= first or is_counter_name(names[i]), range(len(names)))
    named = () if any(map(is_word, first_row[first : first + 1])) else _named_as_ids(names)
    return {*leading, *named, *(i for i, name in enumerate(names) if name == options.id_column)}


def find_ids(table: RawTable, positions: list[int]) -> tuple[int | None, list[int]]:
    """Return the position of the ids, if the table has any, and those of its row counters."""
    given, names = table.options.id_column, table.names
    counters = list(takewhile(lambda position: _is_counter(table, position), positions))
    if given is False:
        return None, [position for position in counters if _COUNTER_NAME.fullmatch(names[position])]
    if given is not None:
        found = names.index(given)
    elif counters:
        found = _ids_behind_counter(table, set(positions) - {*counters}, default=counters[0])
    else:
        found = positions[0]
        if not names_ids(names[found]) and not any(map(is_word, table.text.get(found, ()))):
            found = min(_named_as_ids(names) & table.text.keys(), default=found)
    return found, [position for position in counters if position < found]


def _named_as_ids(names: list[str]) -> set[int]:
    return {position for position, name in enumerate(names) if name and names_ids(name)}


def _is_counter(table: RawTable, position: int) -> bool:
    """Whether a column is named as row numbers, which may be filtered or sorted, or counts up."""
    name, cells = table.names[position], table.text.get(position, [])[:SAMPLE_SIZE]
    counts = [int(count[1]) for count in map(_COUNT.fullmatch, cells) if count]
    counts_up = len(counts) > 2 and counts[0] <= 1 and set(np.diff(counts)) == {1}
    is_vague = not names_ids(name) or name.lower() in ("id", "number")
    # A row that was added by hand has no number, and does not make the others ids.
    return 2 * len(counts) > len(cells) and (is_counter_name(name) or (is_vague and counts_up))


def _ids_behind_counter(table: RawTable, positions: set[int], default: int) -> int:
    """Return a column that is named as ids or is mostly distinct words, and best of all both."""
    merits = {}
    for position in sorted(positions & table.text.keys()):
        cells, is_named = table.text[position], names_ids(table.names[position])
        distinct, has_words = len(set(cells)) / len(cells), any(map(is_word, cells[:SAMPLE_SIZE]))
        if has_words and (is_named or distinct > 0.5):
            merits[position] = (distinct > 0.5, is_named)
        elif is_named and distinct > 0.9 and all(map(str.isdecimal, cells)):
            merits[position] = (True, True)
    return max(merits, key=merits.__getitem__, default=default)
