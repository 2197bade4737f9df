"""From the files on the command line to tables, with a note of all that was left out."""

import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bgmm.cli.arguments import FILE_OPTIONS, NUMERIC_FAMILIES, Source, flag_for, for_file
from bgmm.cli.wording import in_file_flags, listed
from bgmm.data.alignment import matching, respelled, rows_for
from bgmm.data.blocks import matrix
from bgmm.families.catalog import BUILT_IN
from bgmm.io import annotated
from bgmm.io.output import unescape_formula
from bgmm.io.tables import naming, read_mixed_table, read_records, read_table
from bgmm.io.tables.binary import from_frame
from bgmm.io.tables.mixed import as_level, assemble_mixed
from bgmm.io.tables.raw import ReadOptions
from bgmm.io.tables.samples import COUNTS, one_sample, quantity_of, side_by_side
from bgmm.transforms.assays import ASSAYS

_LAYOUT = "Put the ids in its first column and the labels in its second."


@dataclass
class InputFile:
    """One block's files. Its table starts as they are laid out, and ends with samples in rows."""

    name: str
    family: str | None
    path: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    samples: str | None = None  # "columns", where the format settles that they are the samples

    @property
    def holds_text(self) -> bool:
        """Whether its columns of text are data. The flags for all files then pass it by."""
        return self.family not in NUMERIC_FAMILIES

    def modelled_as(self) -> Any:
        """Return the family or link that `bgmm.fit` takes with a further block."""
        kinds: dict[str, Any] = {**BUILT_IN, **ASSAYS}
        return kinds[str(self.family)]()

    def setting(self, arguments: Namespace, option: str) -> Any:
        """Return the value of a flag for this file."""
        value = for_file(arguments, self.name, option, shared=not self.holds_text)
        return self.samples if value is None and option == "cluster" else value

    def flag(self, option: str) -> str:
        """Return the flag that sets an option for this file alone."""
        return flag_for(f"{self.name}_{option}")

    def note(self, text: str) -> None:
        """Record something for the summary."""
        self.notes.append(f"{self.path}: {text}.")

    def orient(self, cluster: str) -> None:
        """Make the file's rows, or its columns, the rows of the table."""
        self.table = self.table.T if cluster == "columns" else self.table
        ids, n_features = self.table.index, self.table.shape[1]
        self.note(f"took {len(ids)} {cluster} (first {ids[0]!r}) with {n_features} features")

    def axis_of(self, ids: pd.Index) -> str:
        """Return whether the file's "rows" or its "columns" have more of the samples' ids."""
        in_rows, in_columns = (len(matching(self.path, axis, ids)) for axis in self.table.axes)
        return "columns" if in_columns > in_rows else "rows"

    def merge_duplicates(self, rule: str) -> None:
        """Drop rows without an id, and merge rows or columns that share one by mean or first."""
        if rule == "mean" and self.holds_text:
            raise ValueError(f"{self.path} may hold text. Use {self.flag('duplicates')} first.")
        if (blank := self.table.index == "").any():
            self.note(f"dropped {blank.sum()} rows without an id")
            self.table = self.table[~blank]
        if self.table.empty:
            raise ValueError(f"{self.path}: no row has an id. Name them with --id-column.")
        merged = self._merged(self._merged(self.table, rule, "rows").T, rule, "columns").T
        self.table = merged.infer_objects()

    def _merged(self, table: pd.DataFrame, rule: str, kind: str) -> pd.DataFrame:
        repeats = table.index.duplicated()
        if not repeats.any():
            return table
        names = table.index[repeats].unique().tolist()
        self.note(f"took the {rule} of the {kind} that repeat {listed(names)}")
        return table[~repeats] if rule == "first" else table.groupby(level=0, sort=False).mean()


def read_blocks(arguments: Namespace, sources: Iterable[Source]) -> list[InputFile]:
    """Read the files of each block."""
    paths: dict[tuple[str, str | None], list[str]] = {}
    for name, family, path in sources:
        paths.setdefault((name, family), []).append(path)
    files = [_read(*block, its_paths, arguments) for block, its_paths in paths.items()]
    lengths = {len(file.table): file for file in files if _matched_by_position(file, arguments)}
    if len(lengths) > 1:
        raise ValueError(
            f"the files have {' and '.join(map(str, lengths))} rows, and no ids to match them by. "
            "Give all the same rows in the same order, or add ids."
        )
    return files


def read_sample_table(arguments: Namespace, name: str, ids: pd.Index) -> InputFile | None:
    """Read the covariates or the annotation table, if given, with a row for each sample."""
    if not (path := getattr(arguments, name)):
        return None
    file = _read(name, None, [path], arguments)
    if (file.setting(arguments, "cluster") or file.axis_of(ids)) == "columns":
        file.table = file.table.T.apply(_numbers_if_all)
    _check_ids(file, ids)
    file.table = _by_sample(file, ids)
    whole = (file.table.select_dtypes(float) % 1 == 0).all()
    file.table = file.table.astype(dict.fromkeys(whole.index[whole], int))  # plate 1, not 1.0
    for column in file.setting(arguments, "categorical") or ():
        if column not in file.table:
            raise ValueError(f"{path} has no column {column!r}, only {listed(list(file.table))}.")
        file.table[column] = file.table[column].map(_as_group, na_action="ignore").astype(object)
    return file


def sample_ids(files: Iterable[InputFile]) -> pd.Index:
    """Return the ids of the rows of all the tables."""
    ids = pd.Index([], dtype=object)
    for file in files:
        if not ids.equals(file.table.index):
            ids = ids.append(respelled(file.path, file.table.index, ids, [])).unique()
    return ids


def _by_sample(file: InputFile, ids: pd.Index) -> pd.DataFrame:
    """Return the rows under the data's ids, a patient's once for each sample, and then the rest."""
    rows = rows_for(file.path, file.table.index, ids, file.notes)
    rest = np.setdiff1d(np.arange(len(file.table)), rows)
    index = ids[rows >= 0].append(file.table.index[rest])
    return file.table.iloc[np.append(rows[rows >= 0], rest)].set_axis(index)


def _read(name: str, family: str | None, paths: list[str], arguments: Namespace) -> InputFile:
    file = InputFile(name, family, paths[0] + f" and {len(paths) - 1} more" * (len(paths) > 1))
    given = {option: file.setting(arguments, option) for option in FILE_OPTIONS}
    options = {option: value for option, value in given.items() if value is not None}
    rule = options.pop("duplicates", None)
    if options.pop("no_ids", False):
        options["id_column"] = False
    if columns := getattr(arguments, f"{file.name}_columns", None):
        if not file.holds_text:
            raise ValueError(f"{file.flag('columns')} is for tables that may hold text.")
        options["columns"] = columns
    try:
        file.table = _table(file, paths, unique_ids=rule is None, **options)
    except ValueError as error:
        raise ValueError(in_file_flags(str(error), file.name, file.holds_text)) from error
    found, file.table.attrs = file.table.attrs, {}
    for note in found.get("notes", ()):
        file.note(note)
    if aside := found.get("set_aside"):
        file.note(f"set aside{' as annotation' * (not file.holds_text)}: {listed(aside)}")
    if arguments.command == "fit" and str(arguments.method).lower() != "modules":
        file.samples = found.get("samples")
    if rule:
        file.merge_duplicates(rule)
    return file


def _table(file: InputFile, paths: list[str], **options: Any) -> pd.DataFrame:
    """Read with the reader that suits the files. Flags for another format pass them by."""
    path, quantity = Path(paths[0]).expanduser(), options.pop("quantity", None)
    modality, layer = options.pop("modality", None), options.pop("layer", None)
    is_annotated = path.suffix.lower() in annotated.SUFFIXES
    if len(paths) > 1 and (file.holds_text or is_annotated):
        raise ValueError(f"{file.path}: only tables of numbers can be joined. Give one file.")
    if is_annotated:
        with naming(path):
            return _annotated(file, path, modality, layer, options)
    if file.holds_text:
        return read_mixed_table(paths[0], **options)
    wanted = quantity or (COUNTS if file.family == "counts" else None)
    if len(paths) > 1:
        return read_table(paths, quantity=wanted, **options)
    table = read_table(paths[0], **options)
    is_sample = quantity in table or quantity_of(table)
    return side_by_side([path], [one_sample(table, wanted)]) if is_sample else table


def _annotated(
    file: InputFile, path: Path, modality: str | None, layer: str | None, options: dict[str, Any]
) -> pd.DataFrame:
    """Return a block's matrix; or `obs`, for a table of samples or where columns are named."""
    if file.family and "columns" not in options:
        cells, ids, features = annotated.read_matrix(path, file.name, modality, layer)
        table = pd.DataFrame(matrix(file.name, cells), ids, features, copy=False)
        for axis in table.axes if options["unique_ids"] else ():
            if not axis.is_unique:
                repeated = axis[axis.duplicated()][0]
                raise ValueError(f"{repeated!r} repeats. Pass unique_ids=False to keep both.")
        return table
    shared = {name: value for name, value in options.items() if hasattr(ReadOptions, name)}
    obs = annotated.read_obs(path, modality).rename_axis("obs_names")
    return assemble_mixed(from_frame(obs, ReadOptions(**shared)), tuple(options.get("columns", ())))


def _matched_by_position(file: InputFile, arguments: Namespace) -> bool:
    return (
        bool(file.setting(arguments, "no_ids")) and file.setting(arguments, "cluster") != "columns"
    )


def _check_ids(file: InputFile, ids: pd.Index) -> None:
    given = file.table.index
    if matching(file.path, given, ids).empty:
        raise ValueError(
            f"{file.path} shares no id with the data (it has {given[0]!r}, the data {ids[0]!r}). "
            f"Name its column of ids with {file.flag('id_column')}."
        )
    if given.name in ids:
        raise ValueError(f"{file.path} starts with the sample {given.name!r}. Add a header.")


def _numbers_if_all(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _as_group(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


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
