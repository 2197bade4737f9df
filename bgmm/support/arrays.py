"""Array types, and functions on named tuples of arrays."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Flags = Any  # a boolean array from `any` or `all` along an axis, which NumPy's hints call a scalar
Record = TypeVar("Record", bound=tuple[Any, ...])


def map_fields(function: Callable[..., Any], record: Record, *others: Record) -> Record:
    """Apply a function field by field to named tuples of arrays."""
    return type(record)(*map(function, record, *others))


def take(record: Record, index: Any) -> Record:
    """Index the leading axis of every array in a named tuple."""
    return type(record)(*[field[index] for field in record])


def concatenate(records: list[Record]) -> Record:
    """Join named tuples of arrays along their leading axis."""
    return map_fields(lambda *fields: np.concatenate(fields), *records)


def slices(length: int, step: int) -> list[slice]:
    """Cut the positions below `length` into runs of `step`; the last may be shorter."""
    return [slice(first, first + step) for first in range(0, length, step)]


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)
