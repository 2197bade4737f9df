"""Seconds on a synthetic table, and how many times as long ten times its rows or columns take."""

from collections.abc import Iterator
from typing import Any

from experiments.benchmark.interfaces import time_all


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each interface in Python."""
    rows, width, factor = (40, 3, 2) if quick else (1000, 50, 10)
    time_all(60, 3, 0.1, commands=False)  # so that no timing includes an import
    shapes = (rows, width), (factor * rows, width), (rows, factor * width)
    base, taller, wider = (time_all(*shape, 0.0, commands=False) for shape in shapes)
    for name, seconds in base.items():
        yield {
            "interface": name,
            f"{rows:,} x {2 * width}, s": f"{seconds:.3f}",
            f"{factor} times the rows": f"{taller[name] / seconds:.1f}x",
            f"{factor} times the columns": f"{wider[name] / seconds:.1f}x",
        }
