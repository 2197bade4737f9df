"""Read a table of measurements from the files that labs have."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bgmm.io.tables.assembly import assemble
from bgmm.io.tables.binary import read_parquet, read_sheet
from bgmm.io.tables.delimited import read_delimited
from bgmm.io.tables.dialects import with_standard_quotes
from bgmm.io.tables.mixed import assemble_mixed
from bgmm.io.tables.raw import RawTable, ReadOptions
from bgmm.io.tables.records import Record, find_text_separator, lines_of, read_text, split_records
from bgmm.io.tables.samples import GDC_SHEET, one_sample, side_by_side

_WORKBOOKS = {".xlsx", ".xlsm"}
_OTHER_FORMATS = {".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".rds", ".h5"}


def read_table(
    path: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    id_column: str | Literal[False] | None = None,
    header_line: int | None = None,
    annotations: Iterable[str] = (),
    missing: Iterable[str] = (),
    decimal: str | None = None,
    unique_ids: bool = True,
    sheet: str | None = None,
    encoding: str | None = None,
    quantity: str | None = None,
) -> pd.DataFrame:
    """Read a table of numbers, laid out as in the file, with its ids exactly as typed.

    Reads delimited text (CSV, TSV, GEO, GCT, cBioPortal, Firehose and R's ``write.table``,
    compressed or not), xlsx and Parquet. The options are needed only where a file is ambiguous,
    and the error then names the one to pass.

    Parameters
    ----------
    path : str or path, or several
        The file. Its suffix tells ``.gz``, ``.zst``, ``.xlsx`` and ``.parquet`` from plain text.
        A list of files holds one sample each, as salmon, kallisto, RSEM, STAR and HTSeq write
        them. Each becomes a column, named after the file or its folder, or by its barcode if the
        list also has GDC's ``gdc_sample_sheet`` file.
    id_column : str or False, optional
        The column of row ids; by default the first that is not a row counter. With False, rows
        are numbered from "0".
    header_line : int, optional
        The header's line, counted from 1; by default it is found. 0 means that there is none.
    annotations : iterable of str
        Columns to set aside, besides those of text and known ones such as ``Entrez_Gene_Id``.
    missing : iterable of str
        Spellings of a missing value, besides the usual ones.
    decimal : {".", ","}, optional
        The decimal mark; the other one then separates thousands. By default it is found.
    unique_ids : bool, default True
        Refuse blank or repeated ids and repeated headers. With False they are kept as typed.
    sheet : str, optional
        The sheet of a workbook; by default the only one that holds numbers.
    encoding : str, optional
        The encoding of a text file; by default UTF-8, UTF-16 or Windows-1252, as detected.
    quantity : str, optional
        The column to take from files of one sample; by default TPM, or else unstranded counts.
        "counts" stands for each program's column of reads.

    Returns
    -------
    DataFrame of shape (n_rows, n_numeric_columns)
        Floats, with NaN where missing. Row ids and column names are strings.
        ``attrs["set_aside"]`` lists the columns and rows that were left out.
        Pairs of methylated and unmethylated signals become proportions, M / (M + U).

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the place and the cure.
    ImportError
        If the format needs an extra that is not installed.
    """
    options = ReadOptions(
        id_column, header_line, _strings(annotations), _strings(missing), decimal, unique_ids
    )
    if isinstance(path, str | PathLike) and not quantity:
        with naming(path):
            return assemble(_read_raw(Path(path).expanduser(), options, sheet, encoding))
    paths = [Path(one) for one in ([path] if isinstance(path, str | PathLike) else path)]
    sheets = [one for one in paths if one.name.startswith(GDC_SHEET)]
    if not (paths := [one for one in paths if one not in sheets]):
        raise ValueError("the list has no file of a sample. Check the folder and the pattern.")
    options, samples = replace(options, one_sample=True), list[pd.Series]()
    for one in paths:
        with naming(one):
            table = assemble(_read_raw(one.expanduser(), options, sheet, encoding))
            if samples and table.index.equals(samples[0].index):
                table.index = samples[0].index  # thousands of files need only one copy of the ids
            samples.append(one_sample(table, quantity).copy())
    tables = (read_mixed_table(one, id_column="File Name", columns="Sample ID") for one in sheets)
    barcodes = {file: id_ for table in tables for file, id_ in table["Sample ID"].dropna().items()}
    return side_by_side(paths, samples, barcodes)


def read_mixed_table(
    path: str | PathLike[str],
    *,
    columns: Iterable[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a table whose columns of text are data too. The options are those of `read_table`.

    A column holds floats if all its cells are numbers or missing. `columns` keeps only some.
    """
    with naming(path):
        raw = _read_raw(Path(path).expanduser(), ReadOptions(**options), sheet, encoding, True)
        return assemble_mixed(raw, _strings(columns))


def read_records(path: Path) -> list[Record]:
    """Return the rows of a small text table or sheet as they are, with any titles and header."""
    with naming(path):
        is_sheet = path.suffix.lower() in _WORKBOOKS
        text = read_sheet(path, None) if is_sheet else with_standard_quotes(read_text(path))
        return list(split_records(lines_of(text), find_text_separator(lines_of(text))))


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Put a file's name before the message of any fault in it."""
    try:
        yield
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def _strings(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values))


def _read_raw(
    path: Path, options: ReadOptions, sheet: str | None, encoding: str | None, mixed: bool = False
) -> RawTable:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return read_delimited(read_sheet(path, sheet), options, from_sheet=True)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, options)
    if suffix in (".h5ad", ".h5mu"):
        raise ValueError("read this with anndata or mudata, and pass the object to bgmm.fit.")
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{suffix} files are not read. Save it as CSV, TSV, xlsx or Parquet.")
    return read_delimited(read_text(path, encoding), options, mixed=mixed)
