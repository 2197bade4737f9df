"""The row ids of a Dask DataFrame, which stay with their partitions."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from bgmm.data.distributed.scheduling import call, fetch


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
