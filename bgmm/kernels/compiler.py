"""Compiler options, in one place."""

import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import codegen, compiler, config, event, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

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


class _KernelCode(codegen.JITCodeLibrary):
    """LLVM code that is optimised once, as a whole. Numba's own first does each function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _HelperCode(_KernelCode):
    """LLVM code that is only ever linked into a kernel's."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelCode(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # it would walk the compiler's many objects again and again
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, caching it on disk where a folder is writable."""
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return numba.njit(cache=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(pipeline_class=_KernelCompiler, **_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Let kernels call a function, which may not allocate arrays.

    It is only translated. `numba.njit` would also optimise it and make machine code, once for
    each constant argument, and the kernel that inlines it would then do both again.
    """
    translated = functools.cache(functools.partial(_translate, function))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = translated(signature.args)
        context.add_linking_libs([own.library])
        return context.call_internal(builder, own.fndesc, signature, values)

    infer_global(function, types.Function(Typing))
    return function


def _translate(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    flags: Any = compiler.Flags()
    target = cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model = "numpy"
    library = _HelperCode(target.codegen(), function.__name__)
    contexts = cpu_target.typing_context, target
    return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)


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
