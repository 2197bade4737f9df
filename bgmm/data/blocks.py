"""One block as users give it, turned into a numeric matrix with its row and column names."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.families.catalog import title
from bgmm.io.tables.raw import PORTAL_MISSING
from bgmm.support import limits
from bgmm.support.arrays import Array


class Block(NamedTuple):
    """A matrix (n, p) of any real dtype with NaN for missing cells. It is never written to.

    For Dask input `values` is a Dask array, and a Dask DataFrame's `ids` are `LazyIds`. If only
    some columns are to be read, `kept` has their positions and `columns` their names.
    """

    name: str
    values: Any
    ids: pd.Index | None = None
    columns: pd.Index | None = None
    kept: Array | None = None

    @property
    def title(self) -> str:
        """How messages name the block."""
        return title(self.name)


def label(names: pd.Index | None, position: int) -> str:
    """Return how messages name a row or a column."""
    return str(position) if names is None else repr(names[[position]].tolist()[0])


def is_lazy(data: Any) -> bool:
    """Say whether something is a Dask collection, without importing Dask."""
    return type(data).__module__.startswith("dask")


def computed(data: Any) -> Any:
    """Fetch a Dask collection or `LazyIds`, and return anything else as it is."""
    return data.compute() if callable(getattr(type(data), "compute", None)) else data


def without_placeholders(data: Any) -> Any:
    """Return a Series or DataFrame with TCGA's and GDC's words for missing made NaN."""
    if isinstance(data, pd.DataFrame):
        text = data.iloc[:, [dtype.kind == "O" for dtype in data.dtypes]].astype(object)
        return (
            data.apply(without_placeholders) if text.isin(PORTAL_MISSING).any(axis=None) else data
        )
    if not isinstance(data, pd.Series) or data.dtype.kind != "O":
        return data
    if not (marked := data.astype(object).isin(PORTAL_MISSING)).any():
        return data
    text = data.astype(object).mask(marked)
    parsed = pd.to_numeric(text, errors="coerce")  # those words alone may have made it text
    return parsed if parsed.count() == text.count() else text


def matrix(name: str, data: Any) -> Array:
    """Return an array of any kind as a dense matrix of real numbers."""
    if hasattr(data, "toarray"):
        limits.require(
            math.prod(data.shape) * data.dtype.itemsize,
            f"{title(name)}, a sparse matrix of shape {data.shape} whose zeros are values too,",
            "Keep the most variable columns or the leading principal components, or pass it as "
            "dask.array.from_array(matrix, chunks=(10_000, -1))",
        )
        data = data.toarray()
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        values = data if isinstance(data, np.memmap) else np.asarray(data)
    except ValueError:
        raise ValueError(f"the rows of {title(name)} differ in length; pad them with NaN") from None
    check_dimensions(name, data, values.ndim)
    values = values[:, None] if values.ndim == 1 else values
    return values if values.dtype.kind in "biuf" else numbers(name, pd.DataFrame(values))


def check_dimensions(name: str, data: Any, ndim: int) -> None:
    """Refuse what is neither a column nor a table."""
    if ndim not in (1, 2):
        kind = f"a {type(data).__name__} with {ndim} dimensions"
        raise (ValueError if ndim else TypeError)(
            f"{title(name)} must be a table of rows by columns, not {kind}"
        )


def numbers(name: str, frame: pd.DataFrame) -> Array:
    """Return a frame's values, without a copy where they are plain numbers of one type."""
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        return frame.to_numpy()
    if all(dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(dtype=float, na_value=np.nan)
    return np.column_stack([_parse(name, frame, j) for j in range(frame.shape[1])])


def _parse(name: str, frame: pd.DataFrame, j: int) -> Array:
    column, place = frame.iloc[:, j], f"{title(name)}, column {label(frame.columns, j)}"
    if column.dtype.kind not in "mMc":
        column = column if column.dtype.kind in "biuf" else column.astype(object)
        parsed = pd.to_numeric(column, errors="coerce")
        if len(bad := np.flatnonzero(parsed.isna() & column.notna())):
            raise ValueError(
                f"{place}, row {label(frame.index, bad[0])}: {column.iloc[bad[0]]!r} is not a "
                "number. Correct it or make it NaN; drop a column of text, or make it the index"
            )
        column = parsed
    if column.dtype.kind not in "biuf":
        raise ValueError(f"{place} holds {column.dtype} values, not real numbers; drop it")
    return column.to_numpy(dtype=float, na_value=np.nan)
