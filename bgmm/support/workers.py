"""Threads, the one level of parallelism, and the bar that shows their progress."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Self

import tqdm
from threadpoolctl import ThreadpoolController

# What `n_jobs=None` means, for callers that follow another convention than "all cores".
DEFAULT_JOBS = ContextVar("DEFAULT_JOBS", default=-1)

_DELAY = 1.0  # seconds: quick work shows no bar


def usable_cores() -> int:
    """Return the number of cores that this process may use, within its container's quota."""
    import joblib  # takes a tenth of a second, which a given n_jobs saves

    return joblib.cpu_count()


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs. The limit is process-wide, hence the count."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limit: Any = None

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def acquire(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


_SERIAL_BLAS = _SerialBlas()


class Workers:
    """A thread pool for one call, used in a `with` statement.

    Parameters
    ----------
    n_jobs : int, optional
        All usable cores by default; -1 is all, -2 all but one.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        n_jobs = DEFAULT_JOBS.get() if n_jobs is None else n_jobs
        if not hasattr(n_jobs, "__index__") or n_jobs == 0:
            raise ValueError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}")
        self.count: int = n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        _SERIAL_BLAS.acquire()
        if self.count > 1:
            self._pool = ThreadPoolExecutor(self.count - 1, thread_name_prefix="bgmm")
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
        _SERIAL_BLAS.release()

    def shares(self, length: int) -> list[slice]:
        """Cut the positions below `length` into even runs, at most one for each thread."""
        n_parts = min(self.count, length)
        return [
            slice(length * at // n_parts, length * (at + 1) // n_parts) for at in range(n_parts)
        ]

    def map[Item, Answer](
        self, function: Callable[[Item], Answer], items: Sequence[Item]
    ) -> list[Answer]:
        """Apply a function to each item, in order. The function must not call `map` itself."""
        if self._pool is None or len(items) < 2:
            return [function(item) for item in items]
        answers: list[Any] = [None] * len(items)
        queue = iter(range(len(items)))

        def drain() -> None:
            try:
                for index in queue:
                    answers[index] = function(items[index])
            finally:
                list(queue)  # after an error or Ctrl-C, the other threads find nothing left

        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(items)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
        return answers


SERIAL = Workers(1)


def progress_bar(wanted: bool | None, **settings: Any) -> Any:
    """Return a tqdm bar. By default it shows for long work, on a terminal or in a notebook."""
    in_notebook = "ipykernel" in sys.modules
    shown = in_notebook or bool(sys.stderr and sys.stderr.isatty()) if wanted is None else wanted
    return tqdm.tqdm(disable=not shown, delay=0 if wanted else _DELAY, leave=False, **settings)
