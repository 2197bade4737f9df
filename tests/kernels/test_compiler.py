"""Living beside other users of Numba, and on other machines."""

import os
import subprocess
import sys

import numba
from numba.experimental import jitclass

from bgmm.kernels import compiler

CACHE_NAME = "from bgmm.kernels.compiler import kernel; print(kernel(lambda: 0).__qualname__)"


def run(code, **variables):
    line = [sys.executable, "-c", code]
    return subprocess.run(line, env=os.environ | variables, capture_output=True, text=True)


def test_code_without_a_module_still_compiles():
    @jitclass([("value", numba.int64)])
    class Box:
        def __init__(self, value):
            self.value = value

    generated = eval("lambda x: x + 1", {})
    assert generated.__module__ is None
    assert numba.njit(generated)(Box(2).value) == 3


def test_another_processor_has_cache_files_of_another_name():
    here = compiler.kernel(eval("lambda: 0")).__qualname__
    assert run(CACHE_NAME).stdout.strip() == here
    assert run(CACHE_NAME, NUMBA_CPU_FEATURES="").stdout.strip() not in ("", here)


def test_disabling_the_compiler_gets_a_plain_message():
    message = run("import bgmm; bgmm.fit", NUMBA_DISABLE_JIT="1").stderr.splitlines()[-1]
    assert "Unset that environment variable" in message
