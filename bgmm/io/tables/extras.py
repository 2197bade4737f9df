"""Import the optional library that a file format needs."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of the package's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading this format needs {module}. Install it with: pip install 'bgmm[{extra}]'"
        ) from error
