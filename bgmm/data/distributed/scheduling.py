"""Running tasks on whichever Dask scheduler is current: local threads, or a `Client`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed

from bgmm.support.limits import memory_limit
from bgmm.support.workers import usable_cores

_FAN_IN = 16  # answers that one task combines
_LOST = (
    "the Dask scheduler cannot be reached, or has dropped the work. Start it again and connect a "
    "new Client, or close this Client to use local threads"
)


def shared(value: Any) -> Delayed:
    """Wrap a value so that it enters a graph once, however many tasks read it."""
    return dask.delayed(value, traverse=False, pure=False)


def call(function: Callable[..., Any], *args: Any) -> Delayed:
    """Return a task. Its name is new each time, which spares hashing the arguments."""
    return dask.delayed(function, pure=False)(*args)


def combined(parts: Sequence[Delayed], combine: Callable[[Any, Any], Any], n_threads: int) -> Any:
    """Compute parts and combine them in a fixed tree, so that it cannot matter who ran which."""
    while len(parts) > _FAN_IN:
        groups = [list(parts[first : first + _FAN_IN]) for first in range(0, len(parts), _FAN_IN)]
        parts = [call(functools.reduce, combine, group) for group in groups]
    return functools.reduce(combine, fetch(parts, n_threads))


def fetch(parts: Iterable[Delayed], n_threads: int | None = None) -> tuple[Any, ...]:
    """Compute tasks. The number of threads applies to the local scheduler alone."""
    if (client := _client()) is not None and client.status != "running":
        raise ConnectionError(_LOST)
    try:
        return dask.compute(*parts, num_workers=n_threads)
    except CancelledError as error:
        raise ConnectionError(_LOST) from error


class Capacity(NamedTuple):
    """What the scheduler's workers have between them."""

    memory: float
    threads: int


def capacity() -> Capacity:
    """Ask the current scheduler. Workers that are yet to come, or have no limit, count as 1 GB."""
    if (client := _client()) is None:
        return Capacity(memory_limit(), usable_cores())
    workers = client.scheduler_info()["workers"].values() or [{"memory_limit": 0, "nthreads": 1}]
    memory = sum(worker["memory_limit"] or 1e9 for worker in workers)
    return Capacity(memory, sum(worker["nthreads"] for worker in workers))


def _client() -> Any:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None
