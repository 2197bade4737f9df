"""Inverses of small positive definite matrices: one at a time, or one in each lane.

The lower triangle (a; b, C) has a in its corner, b down the rest of its first column, and C beside
b. Each of its entries is a vector.
"""

import math

import numpy as np

from bgmm.kernels.compiler import helper
from bgmm.kernels.simd import LANES, Vector, load, splat, store
from bgmm.kernels.special import log
from bgmm.support.arrays import Array


@helper
def invert(matrix: Array, size: int) -> float:
    """Invert a positive definite leading block in place; return the block's log-determinant."""
    log_determinant, block = 0.0, range(np.uint64(size))  # unsigned, to spare checks of the sign
    for i in block:
        log_determinant += math.log(matrix[i, i])
        inverse, matrix[i, i] = 1 / matrix[i, i], 1.0
        for j in block:
            matrix[i, j] *= inverse
        for other in block:
            if other != i:
                factor, matrix[other, i] = matrix[other, i], 0.0
                for j in block:
                    matrix[other, j] -= factor * matrix[i, j]
    return log_determinant


@helper
def entry(i: int, j: int) -> int:
    """Return where the vector for entry (i, j) of a lower triangle starts."""
    return (i * (i + 1) // 2 + j) * LANES


@helper
def eliminate(matrix: Array, q: int, inverting: bool, column: Array) -> Vector:
    """Do Gauss-Jordan elimination on (0; r, T), lane by lane; return log det T.

    Its corner becomes -r' T^-1 r and, if `inverting`, the rest becomes (T^-1 r, -T^-1).
    """
    determinant = splat(1.0)
    for pivot in range(q, 0, -1):
        size, diagonal = q + 1 if inverting else pivot, load(matrix, entry(pivot, pivot))
        determinant, inverse = determinant * diagonal, 1.0 / diagonal
        for i in range(size):
            store(column, i * LANES, load(matrix, entry(max(i, pivot), min(i, pivot))))
        for i in range(size):
            factor, row = load(column, i * LANES) * inverse, entry(i, 0)
            for at in range(0, (i + 1) * LANES, LANES):
                store(matrix, row + at, load(matrix, row + at) - factor * load(column, at))
        for i in range(size if inverting else 0):
            store(matrix, entry(max(i, pivot), min(i, pivot)), load(column, i * LANES) * inverse)
        store(matrix, entry(pivot, pivot), 0.0 - inverse)
    return log(determinant)
