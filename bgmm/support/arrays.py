"""Array types, functions on named tuples of arrays, and ways to cut and allocate them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# A boolean array from `any` or `all` along an axis, which NumPy's hints call a scalar.
type Flags = Any

_SLAB_CELLS = 2**18  # so that temporary arrays stay in cache
_CACHE_LINE = 8  # doubles


def map_fields[Record: tuple[Any, ...]](
    function: Callable[..., Any], record: Record, *others: Record
) -> Record:
    """Apply a function field by field to named tuples of arrays."""
    return type(record)(*map(function, record, *others, strict=True))


def take[Record: tuple[Any, ...]](record: Record, index: Any) -> Record:
    """Index the leading axis of every array in a named tuple."""
    return type(record)(*[field[index] for field in record])


def concatenate[Record: tuple[Any, ...]](records: list[Record]) -> Record:
    """Join named tuples of arrays along their leading axis."""
    return map_fields(lambda *fields: np.concatenate(fields), *records)


def slices(length: int, step: int) -> list[slice]:
    """Cut the positions below `length` into runs of `step`; the last may be shorter."""
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]


def slabs(length: int, cells_each: int) -> list[slice]:
    """Cut `length` rows or columns, of so many cells each, into runs to work on one at a time.

    A run has at least 8, since fewer columns of a long table would read parts of cache lines.
    """
    return slices(length, max(_CACHE_LINE, _SLAB_CELLS // max(cells_each, 1)))


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE)
    start = -memory.ctypes.data // memory.itemsize % _CACHE_LINE
    return memory[start : start + size].reshape(shape)


def objects(items: Iterable[Any]) -> Array:
    """Return an array (m,) of any objects, even of tuples."""
    return np.fromiter(items, object)


def by_set(values: Array, sets: Array) -> Array:
    """Return the entries of some data sets (B,), where a single entry stands for all."""
    return values.take(sets, axis=0, mode="clip")
