"""Tables that describe samples, such as clinical ones, whose columns hold text or numbers."""

from typing import Any

import pandas as pd

from bgmm.io.output import unescape_formula
from bgmm.io.tables import checks
from bgmm.io.tables.assembly import parse_column, row_ids
from bgmm.io.tables.ids import find_ids
from bgmm.io.tables.names import names_ids
from bgmm.io.tables.raw import RawTable, is_number

# Fewer than for numbers: "-" or "None" may well name a class.
_UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "[not available]"}
# With more distinct numbers than these, a few words are errors among measurements, not levels.
_MOST_NUMBERED_LEVELS = 10


def assemble_mixed(table: RawTable, wanted: tuple[str, ...]) -> pd.DataFrame:
    """Return the `wanted` columns by id, or all but the ids, row counters and declared ones."""
    checks.refuse_unknown_names(table, wanted)
    names = table.names
    filled = [i for i, name in enumerate(names) if name or table.filled(i).size]
    id_position, counters = find_ids(table, filled)
    if table.options.id_column is None and id_position is not None:
        id_position = _named_ids(table, id_position)
    others = [i for i in filled if i != id_position and i not in counters]
    kept = [i for i in others if names[i] in wanted or not wanted]
    kept = [i for i in kept if names[i] not in table.options.annotations]
    if not kept:
        raise ValueError("there is no column besides the ids.")
    checks.refuse_unnamed_or_none(table, set(kept), kept)
    ids = row_ids(table, id_position)
    frame = pd.DataFrame({i: _column(table, i, ids) for i in kept}, ids)
    frame.columns = [names[i] for i in kept]
    if table.options.unique_ids:
        checks.refuse_blanks_and_repeats(table, frame, kept)
    return frame


def as_level(cell: str) -> str | None:
    """Return a cell as the name of a class, or None if it is missing."""
    # An odd space inside a name would make a second class that looks the same.
    text = " ".join(unescape_formula(cell).split())
    return None if text.lower() in _UNKNOWN else text


def _named_ids(table: RawTable, first: int) -> int:
    """Look further for the ids where the first column repeats, as a column of levels does."""
    if names_ids(table.names[first]):
        return first
    distinct = (i for i, cells in table.text.items() if len(set(cells)) == len(cells))
    return next((i for i in distinct if i == first or names_ids(table.names[i])), first)


def _column(table: RawTable, position: int, ids: pd.Index) -> Any:
    if position not in table.text:
        return table.numbers[position].to_numpy(float)
    cells = table.text[position]
    levels = {cell: as_level(cell) for cell in set(cells) - {*table.options.missing}}
    numeric = [is_number(level) for level in levels.values() if level]
    if all(numeric) or sum(numeric) > max(_MOST_NUMBERED_LEVELS, len(numeric) / 2):
        return parse_column(table, position, ids)
    return [levels.get(cell) for cell in cells]
