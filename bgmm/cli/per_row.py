"""Files that give a label or a weight for each id."""

import re
from pathlib import Path

import pandas as pd

from bgmm.data.alignment import matching
from bgmm.io.escaping import unescape_formula
from bgmm.io.tables import read_records, read_table
from bgmm.io.tables.mixed import as_level

_LAYOUT = "Put the ids in its first column and the labels in its second."


def read_labels(path: Path, ids: pd.Index) -> pd.Series:
    """Return the column after the ids of a table, without the unknown labels."""
    labels: dict[str, str | None] = {}
    for line, id_, text in _rows(path, ids):
        if labels.setdefault(id_, label := as_level(text)) != label:
            raise ValueError(f"{path}: line {line} gives {id_!r} a second label. Keep one.")
    if not (known := {id_: _as_label(label) for id_, label in labels.items() if label}):
        raise ValueError(f"{path} has no labels. {_LAYOUT}")
    return pd.Series(known, dtype=object)


def read_weights(path: Path) -> pd.Series:
    """Return the only column of numbers in a table, by id."""
    try:
        table = read_table(path)
    except ValueError as error:
        cause = re.split(r"\. (?=[A-Z])", str(error))[0]  # the reader's cures have no flags here
        raise ValueError(f"{cause}. Give a header id,weight and then each id once.") from error
    if table.shape[1] > 1:
        raise ValueError(f"{path} has {table.shape[1]} columns of numbers. Keep only the weights.")
    return table.iloc[:, 0]


def _rows(path: Path, ids: pd.Index) -> list[tuple[int, str, str]]:
    """Return the line, id and label of each row. The ids may stand behind a row counter."""
    records = read_records(path)
    cells = [[*record.cells(), "", ""] for record in records]
    columns = [pd.Index([unescape_formula(row[at]) for row in cells], object) for at in (0, 1)]
    found = [matching(str(path), column, ids) for column in columns]
    if (matched := found[at := int(len(found[1]) > len(found[0]))]).empty:
        raise ValueError(
            f"{path}: its first column has none of the ids, such as {ids[0]!r}. {_LAYOUT}"
        )
    rows = zip(records, columns[at], cells, strict=True)
    # Titles and the header are whatever stands above the first id of the data.
    start = columns[at].tolist().index(matched[0])
    return [(record.line, id_, row[at + 1]) for record, id_, row in rows][start:]


def _as_label(text: str) -> int | str:
    """Read whole numbers as such: -1 is then unknown, and a new cluster avoids their numbers."""
    return int(text.partition(".")[0]) if re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", text) else text
