"""A Dask array or DataFrame as a `Block`: a lazy matrix of known length, and its lazy row ids."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from bgmm.data.blocks import Block, check_dimensions, numbers
from bgmm.data.distributed.scheduling import call, fetch
from bgmm.families.catalog import title
from bgmm.support.arrays import Array


class Fingerprint(NamedTuple):
    """Tells sequences of ids apart, however they are partitioned."""

    length: int
    total: int  # of the ids' hashes
    moment: int  # of each hash times its position, so that the order counts

    @classmethod
    def of(cls, ids: pd.Index) -> Fingerprint:
        """Summarise some ids."""
        hashes = pd.util.hash_pandas_object(ids, categorize=False).to_numpy()
        return cls(len(ids), int(hashes.sum()), int(hashes @ np.arange(len(ids), dtype=np.uint64)))

    def then(self, other: Fingerprint) -> Fingerprint:
        """Return the fingerprint of these ids followed by the others."""
        moment = self.moment + other.moment + self.length * other.total
        return Fingerprint(
            self.length + other.length, (self.total + other.total) % 2**64, moment % 2**64
        )


class LazyIds:
    """Stands in for a pandas Index.

    Parameters
    ----------
    parts : sequence of Delayed
        Each partition's Index.
    prints : sequence of Fingerprint
        Of each partition.
    meta : Index
        An empty one of the same type.
    """

    def __init__(
        self, parts: Sequence[Delayed], prints: Sequence[Fingerprint], meta: pd.Index
    ) -> None:
        self._parts, self.meta = parts, meta
        self._edges = [0, *itertools.accumulate(part.length for part in prints)]
        self._fingerprint = functools.reduce(Fingerprint.then, prints)

    def equals(self, other: Any) -> bool:
        """Say whether other lazy ids are the same, in the same order."""
        return isinstance(other, LazyIds) and self._fingerprint == other._fingerprint

    def between(self, start: int, stop: int) -> Delayed:
        """Return the ids of a run of rows."""
        first = bisect.bisect_right(self._edges, start) - 1
        parts = self._parts[first : bisect.bisect_left(self._edges, stop)]
        skipped = self._edges[first]
        return call(_joined, list(parts), slice(start - skipped, stop - skipped))

    def compute(self) -> pd.Index:
        """Fetch all ids."""
        return _joined(fetch(self._parts), slice(None))

    def __getitem__(self, positions: Sequence[int]) -> pd.Index:
        return _joined(fetch(self.between(at, at + 1) for at in positions), slice(None))


def _joined(parts: Sequence[pd.Index], rows: slice) -> pd.Index:
    return parts[0].append(list(parts[1:]))[rows]


def lazy_block(name: str, data: Any) -> Block:
    """Accept a Dask array, DataFrame or Series. Unless the lengths are known, it is read once."""
    if isinstance(data, da.Array):
        return Block(name, _matrix(name, data))
    if not hasattr(type(data), "divisions"):
        raise TypeError(
            f"{title(name)} is a Dask {type(data).__name__}; pass a Dask array or DataFrame, "
            "such as one from dask.array.from_delayed"
        )
    if data.ndim == 2:
        return _from_frame(name, data)
    block = _from_frame(name, data.to_frame())
    return block._replace(columns=None) if data.name is None else block


def reordered(values: da.Array, positions: Array) -> da.Array:
    """Return the rows at some positions, with missing cells where a position is -1."""
    blank = np.full((1, values.shape[1]), np.nan, np.result_type(values.dtype, "f4"))
    return da.concatenate([values, blank])[positions]


def mapped_by_rows(
    function: Callable[[Array, Array], Array], values: da.Array, per_row: Array
) -> da.Array:
    """Return `function(cells, their rows of per_row)`, as doubles in the shape of the values."""
    values = values.rechunk({1: -1}, method="tasks")
    beside = da.from_array(per_row, (values.chunks[0], -1), name=False)
    return da.map_blocks(function, values, beside, chunks=values.chunks, meta=np.empty((0, 0)))


def _matrix(name: str, values: da.Array) -> da.Array:
    check_dimensions(name, values, values.ndim)
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f"{title(name)} holds {values.dtype} values, not real numbers; "
            "drop the columns of text and convert the rest with .astype(float)"
        )
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()  # which works in place
    return values[:, None] if values.ndim == 1 else values


def _from_frame(name: str, frame: Any) -> Block:
    parts, width = frame.to_delayed(), len(frame.columns)
    marks = fetch(call(_fingerprint, part) for part in parts)
    filled = [(part, mark) for part, mark in zip(parts, marks, strict=True) if mark.length]
    if not filled or not width:
        return Block(name, np.empty((sum(mark.length for mark in marks), width)))
    matrices, meta = [], np.empty((0, 0))
    for part, mark in filled:
        cells = call(_cells, name, part, mark)
        matrices.append(da.from_delayed(cells, (mark.length, width), meta=meta))
    indexes = [call(_index, name, part, mark) for part, mark in filled]
    ids = LazyIds(indexes, [mark for _, mark in filled], frame._meta.index)
    return Block(name, da.concatenate(matrices), ids, frame.columns)


def _fingerprint(part: pd.DataFrame) -> Fingerprint:
    return Fingerprint.of(part.index)


def _index(name: str, part: pd.DataFrame, expected: Fingerprint) -> pd.Index:
    # Rows are matched and labelled by position, and a shuffle can order them anew on each read.
    if _fingerprint(part) != expected:
        raise ValueError(
            f"the rows of {title(name)} changed between two reads, as they can after a merge or "
            "shuffle. Call .persist() on it first, or write it to Parquet and read it back"
        )
    return part.index


def _cells(name: str, part: pd.DataFrame, expected: Fingerprint) -> Array:
    _index(name, part, expected)
    return np.asarray(numbers(name, part), dtype=float)
