"""Tables that describe samples, such as clinical ones, whose columns hold text or numbers."""

import re
from typing import Any
from unicodedata import normalize

import pandas as pd

from bgmm.io.output import unescape_formula
from bgmm.io.tables import checks
from bgmm.io.tables.assembly import parse_column, row_ids
from bgmm.io.tables.ids import find_ids
from bgmm.io.tables.names import names_ids, squeeze
from bgmm.io.tables.raw import PORTAL_MISSING, RawTable, is_number
from bgmm.support.phrases import first_few

# Fewer than for numbers: "-" or "None" may well name a class.
_UNKNOWN = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "--"}
_UNKNOWN |= {word.lower() for word in PORTAL_MISSING}
# With more distinct numbers than these, a few words are errors among measurements, not levels.
_MOST_NUMBERED_LEVELS = 10
# TCGA's and GDC's tables start with the portal's own keys. Data are named by the barcodes.
_PORTAL_KEYS = {"bcrpatientuuid", "caseid", "casescaseid", "projectid", "projectprojectid"}
_BARCODES = (
    *("bcraliquotbarcode", "aliquotssubmitterid", "aliquotsubmitterid"),
    *("bcrsamplebarcode", "samplessubmitterid", "samplesubmitterid"),
)
_PATIENTS = ("bcrpatientbarcode", "casesubmitterid", "casessubmitterid", "submitterid")
_PORTAL_IDS = {*_PORTAL_KEYS, *_BARCODES, *_PATIENTS}
# GDC's dictionary has TCGA's placeholders without their brackets. Elsewhere they may name a class.
_UNREPORTED = ("Not Reported", "not reported", "Unknown", "unknown", "not allowed to collect")
_RECORD_KEY = re.compile(r".*(?:uuid|(?:submitter|case|demographic|diagnosis|treatment)id)")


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
    is_from_portal = _barcodes(table) is not None and squeeze(ids.name or "") in _PORTAL_IDS
    if table.options.unique_ids:
        # A portal repeats its patients, so only blank ids and repeated headers are faults.
        rows = [id_ and f"{id_} {n}" for n, id_ in enumerate(ids)] if is_from_portal else ids
        checks.refuse_blanks_and_repeats(table, frame.set_axis(rows), kept)
    notes = [note for name, column in frame.items() if (note := _on_lookalikes(name, column))]
    frame = _by_patient(frame, table, wanted) if is_from_portal else frame
    frame.attrs["notes"] = notes + frame.attrs.get("notes", [])
    return frame


def _on_lookalikes(name: Any, column: pd.Series) -> str | None:
    """Name two levels that may be one, typed in two ways. They may also differ, as Aa and AA do."""
    seen: dict[str, str] = {}
    for level in column.dropna().unique() if column.dtype.kind == "O" else ():
        other = seen.setdefault(normalize("NFKC", level).casefold().rstrip("."), level)
        if other != level:
            return f"{other!r} and {level!r} are two levels of {name!r}. Spell one level one way"
    return None


def _barcodes(table: RawTable) -> int | None:
    """Return the column of barcodes of a table from TCGA or GDC."""
    names = [squeeze(name) for name in table.names]
    found = (names.index(name) for name in (*_BARCODES, *_PATIENTS) if name in names)
    return next((position for position in found if position in table.text), None)


def _by_patient(frame: pd.DataFrame, table: RawTable, wanted: tuple[str, ...]) -> pd.DataFrame:
    """Merge a patient's rows, one for each treatment, and leave out what says nothing of them."""
    frame = frame.mask(frame.isin(_UNREPORTED))
    aside, notes = [name for name in frame if _RECORD_KEY.fullmatch(squeeze(name))], []
    if table.options.unique_ids and not frame.index.is_unique:
        rows = _without_other_diseases(frame, table).groupby(level=0, sort=False)
        differs = (rows.nunique() > 1)[rows.size() > 1]
        frame = rows.first().mask(rows.nunique() > 1)
        aside += [name for name in frame if differs[name].mean() > 0.5]
        notes.append(f"merged the rows of each patient, {len(frame)} in all")
        if some := [n for n in frame if differs[n].any() and (n in wanted or n not in aside)]:
            notes.append(f"where a patient's rows differ, these are missing: {first_few(some)}")
    aside += [name for name in frame if frame[name].isna().all()]
    aside = [name for name in dict.fromkeys(aside) if name not in wanted]
    if (frame := frame.drop(columns=aside)).empty:
        raise ValueError("no column besides the ids has one value for each patient.")
    frame.attrs = {"set_aside": aside, "notes": notes}
    return frame


def _without_other_diseases(frame: pd.DataFrame, table: RawTable) -> pd.DataFrame:
    """Drop the rows of earlier cancers and of relapses, where GDC marks the primary disease."""
    for position, cells in table.text.items():
        if squeeze(table.names[position]).endswith("diagnosisisprimarydisease"):
            primary = pd.Series([cell.lower() == "true" for cell in cells], frame.index)
            return frame[(primary == primary.groupby(level=0).transform("max")).to_numpy()]
    return frame


def as_level(cell: str) -> str | None:
    """Return a cell as the name of a class, or None if it is missing."""
    # An odd space or accent inside a name would make a second class that looks the same.
    text = " ".join(normalize("NFC", unescape_formula(cell)).split())
    return None if _UNKNOWN.issuperset(text.lower().split("|")) else text  # TCGA joins with bars


def _named_ids(table: RawTable, first: int) -> int:
    """Look further for the ids where the first column repeats, as levels do, or is a UUID."""
    distinct = [i for i, cells in table.text.items() if len(set(cells)) == len(cells)]
    if not names_ids(table.names[first]):
        first = next((i for i in distinct if i == first or names_ids(table.names[i])), first)
    name, barcodes = table.names[first], _barcodes(table)
    is_useless = squeeze(name) in _PORTAL_KEYS or not (first in distinct or names_ids(name))
    return barcodes if is_useless and barcodes is not None else first


def _column(table: RawTable, position: int, ids: pd.Index) -> Any:
    if position not in table.text:
        return table.numbers[position].to_numpy(float)
    cells = table.text[position]
    levels = {cell: as_level(cell) for cell in set(cells) - {*table.options.missing}}
    numeric = [is_number(level) for level in levels.values() if level]
    if all(numeric) or sum(numeric) > max(_MOST_NUMBERED_LEVELS, len(numeric) / 2):
        return parse_column(table, position, ids)
    return [levels.get(cell) for cell in cells]
