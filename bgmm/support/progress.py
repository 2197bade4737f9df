"""Progress bars."""

import sys
from typing import Any

import tqdm

_DELAY = 1.0  # seconds: quick work shows no bar


def progress_bar(wanted: bool | None, **settings: Any) -> Any:
    """Return a tqdm bar. By default it shows for long work, on a terminal or in a notebook."""
    in_notebook = "ipykernel" in sys.modules
    shown = in_notebook or bool(sys.stderr and sys.stderr.isatty()) if wanted is None else wanted
    return tqdm.tqdm(disable=not shown, delay=0 if wanted else _DELAY, leave=False, **settings)
