"""Logarithms of whole arrays. NumPy's are several times slower on processors without AVX-512."""

import numpy as np

from bgmm.kernels import special
from bgmm.kernels.compiler import kernel
from bgmm.kernels.simd import LANES, load, splat, store, total, where
from bgmm.support.arrays import Array

_SMALLEST, _LARGEST = np.finfo(float).tiny, np.finfo(float).max


def log(values: Array, plus_one: bool = False) -> Array:
    """Return `np.log` or, with `plus_one`, `np.log1p`, as doubles and without warnings."""
    if values.ndim == 2 and values.strides[0] < values.strides[1]:  # as a DataFrame holds them
        return log(values.T, plus_one).T
    flat = np.ascontiguousarray(values, float).reshape(-1)
    if len(flat) < LANES:
        flat = np.concatenate([flat, np.ones(LANES)])
    out, flat.flags.writeable = np.empty(len(flat)), False  # or each would be compiled apart
    _log(flat, float(plus_one), out)
    return out[: values.size].reshape(values.shape)


@kernel
def _log(values: Array, addend: float, out: Array) -> None:
    none, one = splat(0.0), splat(1.0)
    for start in range(0, len(values), LANES):
        at = min(start, len(values) - LANES)  # the last vector overlaps the one before
        x = load(values, at) + addend
        logs = special.log(x)
        if addend:  # make up for what the sum has rounded away
            logs += (load(values, at) - (x - addend)) / x
        store(out, at, logs)
        if total(where(x < _SMALLEST, one, where(x > _LARGEST, one, none))):
            for j in range(at, at + LANES):
                if not _SMALLEST <= values[j] + addend <= _LARGEST:
                    out[j] = np.log(values[j] + addend)
