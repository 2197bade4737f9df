"""Write result files: safe to open in a spreadsheet, and never half-written."""

import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd

# Spreadsheets may split an unquoted cell at these, which would expose the rest as a formula.
_OTHER_SEPARATORS = re.compile(r"[;\t\r]")

# Apostrophes already there are part of the pattern, so that "=a" and "'=a" stay distinct.
_FORMULA_START = re.compile(r"['\s]*[=+\-@]")


def write_csv(frame: pd.DataFrame, path: str | PathLike[str], *, index: bool = True) -> None:
    """Write a table atomically as UTF-8 CSV whose text cannot run as a formula.

    Ids, headers and text cells that start with ``=``, ``+``, ``-`` or ``@`` get a leading
    apostrophe, which `read_table` removes again. Numbers are written in full.

    Parameters
    ----------
    frame : DataFrame of shape (n_rows, n_columns)
        The table. It is not modified.
    path : str or path
        The file to create or replace.
    index : bool, default True
        Whether to write the row ids as the first column.
    """
    table = frame.reset_index(names=_id_headers(frame), allow_duplicates=True) if index else frame
    table = table.rename(columns=_escape_cell)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_escape_cell(cell) for cell in table.iloc[:, position].tolist()]
            table.isetitem(position, pd.Series(cells, index=table.index, dtype=object))
    quoting = _quoting(table)
    for position in np.flatnonzero(table.dtypes == np.float64).tolist():  # Python prints faster
        table.isetitem(position, table.iloc[:, position].astype(object))
    with atomic_path(path) as draft:
        table.to_csv(draft, index=False, quoting=quoting, lineterminator="\n")


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds.

    Parameters
    ----------
    path : str or path
        The file to create or replace. Missing folders are created.

    Yields
    ------
    Path
        A draft with the same file name, so that writers that look at the suffix work.
    """
    target = Path(path).resolve()
    _refuse_folder(target)
    with _scratch_folder(target.parent) as scratch:
        draft = scratch / Path(path).name
        yield draft
        draft.replace(target)


@contextmanager
def atomic_folder(folder: str | PathLike[str]) -> Iterator[Path]:
    """Yield a folder to write to, whose files move into `folder` only if the block succeeds.

    Parameters
    ----------
    folder : str or path
        Where the files belong. It is created if missing, and its other files are left alone.

    Yields
    ------
    Path
        An empty folder for the new files.
    """
    destination = Path(folder)
    with _scratch_folder(destination) as drafts, _scratch_folder(destination) as earlier:
        yield drafts
        _move_all_or_none(drafts, destination, earlier)


def _move_all_or_none(drafts: Path, destination: Path, earlier: Path) -> None:
    with ExitStack() as undo:
        for draft in sorted(drafts.iterdir()):
            target = destination / draft.name
            _refuse_folder(target)
            if target.exists():
                undo.callback(target.replace(earlier / draft.name).replace, target)
            undo.callback(draft.replace(target).unlink)
        undo.pop_all()


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `parent`: a rename is atomic only within one file system."""
    if parent.is_file():
        raise ValueError(f"{parent} is a file, not a folder. Choose another place for the output.")
    parent.mkdir(parents=True, exist_ok=True)
    # Not mkdtemp: on Windows, files keep its owner-only rights when they are moved out.
    scratch = parent / f".bgmm-{uuid4().hex[:12]}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _refuse_folder(target: Path) -> None:
    if target.is_dir():
        raise ValueError(f"{target} is a folder, not a file. Move it or choose another name.")


def _id_headers(frame: pd.DataFrame) -> list[object]:
    return ["id" if name is None else name for name in frame.index.names]


def _escape_cell(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


def _quoting(table: pd.DataFrame) -> int:
    cells = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()]
    text = "".join([cell for cell in cells if isinstance(cell, str)])
    return csv.QUOTE_NONNUMERIC if _OTHER_SEPARATORS.search(text) else csv.QUOTE_MINIMAL


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `write_csv` puts before a formula."""
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text
