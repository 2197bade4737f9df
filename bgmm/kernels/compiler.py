"""Compiler options, in one place."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import config, event

if config.DISABLE_JIT:
    raise ImportError(
        "bgmm cannot run with NUMBA_DISABLE_JIT set, since its vector kernels exist only as "
        "compiled code. Unset that environment variable."
    )


def _cpu_features() -> str:
    """Return the instruction sets that Numba compiles for."""
    if config.CPU_FEATURES is not None:
        return config.CPU_FEATURES
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every system
        return ""


CPU_FEATURES = _cpu_features()

# Numba's disk cache notices edits to a kernel's own file only, not to the helpers that it calls.
# And machines that share a home folder can overwrite each other's code while both compile.
# So each cache file's name has a digest of the whole folder and of the processor.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_PROCESSOR = f"{config.CPU_NAME or binding.get_host_cpu_name()} {CPU_FEATURES}"
_DIGEST = hashlib.sha256(_SOURCES + _PROCESSOR.encode()).hexdigest()[:10]

# Kernels are serial and release the GIL: threads are the caller's business.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, caching it on disk where a folder is writable."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It may not allocate arrays."""
    return numba.njit(**_OPTIONS, **_INLINED)(function)


class _Announcer(event.Listener):
    """Says once, on a terminal, why the first fit pauses."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        # This hears everyone's compilations, and generated functions have no module.
        module = getattr(compilation.data["dispatcher"], "__module__", None)
        ours = str(module).startswith(f"{__package__}.")
        if ours and not self.announced and sys.stderr and sys.stderr.isatty():
            self.announced = True
            print("bgmm: compiling for this machine; later runs start at once.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
