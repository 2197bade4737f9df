"""Starting a fresh interpreter."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from experiments.benchmark.timing import median_seconds, once, python

_FIT = "import bgmm; r = bgmm.fit(*bgmm.datasets.make_synthetic(200, n_genes=40, n_cpgs=40)[:2])"


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each kind of start."""
    with TemporaryDirectory() as folder:
        report = f"{_FIT}; r.report({str(Path(folder, 'report.html'))!r})"
        commands = {
            "bgmm --help": ("-m", "bgmm", "--help"),
            "Import and a fit of 200 x 80": ("-c", _FIT),
            "The same, with a report": ("-c", report),
        }
        for title, arguments in commands.items():
            seconds = median_seconds(functools.partial(python, *arguments), 1 if quick else 3)
            yield {"work": title, "seconds": f"{seconds:.2f}"}
        if not quick:
            uncached = os.environ | {"NUMBA_CACHE_DIR": folder}
            seconds = once(lambda: python("-c", report, env=uncached))
            yield {"work": "The same, compiling for the first time", "seconds": f"{seconds:.1f}"}
