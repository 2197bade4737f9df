"""Logarithms of whole arrays. NumPy's are several times slower on processors without AVX-512."""

import numpy as np

from bgmm.kernels import special
from bgmm.kernels.compiler import kernel
from bgmm.kernels.simd import LANES, load, store
from bgmm.support.arrays import Array


def log(values: Array) -> Array:
    """Return the logarithms of positive, normal doubles. NaN stays NaN."""
    flat = np.ascontiguousarray(values).reshape(-1)
    if len(flat) < LANES:
        flat = np.concatenate([flat, np.ones(LANES)])
    out = np.empty(len(flat))
    _log(flat, out)
    return out[: values.size].reshape(values.shape)


@kernel
def _log(values: Array, out: Array) -> None:
    for start in range(0, len(values), LANES):
        at = min(start, len(values) - LANES)  # the last vector overlaps the one before
        store(out, at, special.log(load(values, at)))
