"""Refusing at once what cannot fit in memory, with the size it would need and what to do."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

ALWAYS_FITS = 2**28  # bytes; smaller requests are not worth asking the system about
_TABLES_IN_A_FIT = 12  # arrays of clusters x statistics that one run holds at its peak
_FEWEST_SEARCHED = 1000  # rows, of which a search holds a copy however wide they are
_SMALLER_FIT = (
    "Keep the most variable columns with top_variable=, pass the data as a memory map or a Dask "
    "array, or run this process on a larger machine"
)


class TooLargeError(ValueError):
    """A request needs more memory than this process can have."""


def require(n_bytes: float, what: str, cure: str) -> None:
    """Raise a `TooLargeError` unless so many bytes could be held."""
    if n_bytes > ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would need about {in_words(n_bytes)} of memory, but this process can have "
            f"{in_words(limit)}. {cure}"
        )


def require_model(width: int, n_clusters: int) -> None:
    """Refuse a model whose parameters are too large, whatever the number of rows."""
    require(
        8 * _TABLES_IN_A_FIT * n_clusters * 2 * width,
        f"a model of {n_clusters} clusters on {width:,} columns",
        "Ask for fewer clusters, or keep only the most variable columns",
    )


def require_fit(n_held: int, n_rows: int, width: int) -> None:
    """Refuse a fit whose search, beside the bytes of input that are held, has no room."""
    require(
        n_held + 8 * min(n_rows, _FEWEST_SEARCHED) * width,
        f"a fit to {n_rows:,} rows of {width:,} columns",
        _SMALLER_FIT,
    )


def require_answers(n_rows: int, n_values: int) -> None:
    """Refuse to return more values for each row than can be held."""
    require(
        8 * n_rows * n_values,
        f"returning {n_values} values for each of {n_rows:,} rows",
        "Pass the data as a Dask array or DataFrame, for which results are computed lazily",
    )


def require_rows(n_rows: int, width: int) -> None:
    """Refuse to gather more rows, from disk or from Dask, than can be held and worked on."""
    require(
        2 * 8 * n_rows * width,
        f"working on {n_rows:,} rows of {width:,} columns at once",
        "Keep only the most variable columns, or run this process on a larger machine",
    )


@contextlib.contextmanager
def explaining_shortage() -> Iterator[None]:
    """Turn a failed allocation that no estimate foresaw into a `TooLargeError`."""
    try:
        yield
    except MemoryError as error:
        raise TooLargeError(f"this process ran out of memory. {_SMALLER_FIT}") from error


def in_words(n_bytes: float) -> str:
    """Return a size such as "3.2 GB"."""
    power = min(int(math.log10(max(n_bytes, 1)) // 3), 5)
    return f"{n_bytes / 1000**power:,.1f} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


@functools.cache
def memory_limit() -> float:
    """Return the bytes that this process can have: the machine's, or its container's or job's."""
    if sys.platform == "win32":
        return math.inf
    import resource

    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    ulimit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min(installed, ulimit if ulimit > 0 else math.inf, *group_limits(Path("/")))


def group_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control group and of those above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        tree = root / "sys/fs/cgroup" / controllers
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        # A container mounts its own group at the top, so the deeper folders may be absent.
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                yield int((tree / folder / name).read_text())
