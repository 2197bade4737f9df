"""Cutting lazy blocks into pieces: runs of whole rows, one for each task of a pass."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from dask.delayed import Delayed

from bgmm.data.distributed.scheduling import capacity

SMALLEST = 2**24  # bytes as doubles: a smaller piece spends most of its time being scheduled
LARGEST = 2**27  # and a worker of 1 GB must hold a few at once
# The largest chunk that may wait for its pieces to be cut, as a share of a thread's memory
_SHARED_READ = 0.15


def edges_for(lazy: Mapping[str, Any], width: int) -> list[int]:
    """Return the rows at which pieces start, and the end.

    They follow the widest block's chunks, joining the small ones and splitting the large.
    """
    lengths = max(lazy.values(), key=lambda block: block.shape[1]).chunks[0]
    edges, ends, row_bytes = [0], list(itertools.accumulate(lengths)), 8 * width
    for end in ends:
        size = (end - edges[-1]) * row_bytes
        if size >= SMALLEST or end == ends[-1]:
            n_parts = 1 if size <= LARGEST else math.ceil(2 * size / LARGEST)
            edges += np.linspace(edges[-1], end, n_parts + 1).round().astype(int).tolist()[1:]
    return sorted(set(edges))


def cut(block: Any, edges: list[int]) -> list[Delayed]:
    """Return a block's matrix for each piece."""
    if _is_unwieldy(block):
        # Optimised alone, a piece reads only its own rows of a store such as Zarr or HDF5. From any
        # other source it reads the whole chunk again, but lets go of it within the same task.
        rows = (block[start:stop] for start, stop in itertools.pairwise(edges))
        return [piece.rechunk(-1, method="tasks").to_delayed()[0, 0] for piece in rows]
    lengths = tuple(np.diff(edges).tolist())
    # Dask's other method, p2p, would copy the whole block to the workers' disks on every pass.
    return list(block.rechunk((lengths, -1), method="tasks").to_delayed()[:, 0])


def _is_unwieldy(block: Any) -> bool:
    size = math.prod(block.chunksize) * block.dtype.itemsize
    if size <= LARGEST:
        return False
    memory, threads = capacity()
    return size > _SHARED_READ * memory / threads
