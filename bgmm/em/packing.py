"""A chunk's statistics, stored in the strips that the kernels read."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.product import Product
from bgmm.kernels.simd import LANES
from bgmm.kernels.sweep import UNKNOWN
from bgmm.support.arrays import Array, aligned_zeros

# Encoded at a time, so that temporary arrays stay in cache and, mostly, under the 128 kB from which
# a Dask worker's allocator maps each one afresh.
_SLAB_CELLS = 2**15


class Packed(NamedTuple):
    """A chunk as `sweep` reads it. Rows that pad the last strip have weight 0."""

    values: Array  # (data sets, strips, stored columns, LANES)
    weights: Array  # (weightings, padded rows)
    known: Array  # (1, padded rows), or empty
    n_rows: int
    offset: int


def pad(rows: Array, fill: float = 0.0) -> Array:
    """Return doubles (m, padded rows) from (m, n) or (n,)."""
    rows = np.atleast_2d(rows)
    padded = np.full((len(rows), -(-rows.shape[1] // LANES) * LANES), float(fill))
    padded[:, : rows.shape[1]] = rows
    return padded


def in_strips(
    columns_of: Callable[[slice], Iterable[Array]], n_sets: int, n_rows: int, n_stored: int
) -> Array:
    """Store ones, then the arrays (..., rows, columns) that a function gives for a run of rows."""
    values = aligned_zeros((n_sets, -(-n_rows // LANES), n_stored, LANES))
    values[:, :, 0] = 1.0
    step = max(1, _SLAB_CELLS // (n_sets * n_stored * LANES))
    for strip in range(0, values.shape[1], step):
        slab, first = values[:, strip : strip + step].swapaxes(2, 3), 1
        for columns in columns_of(slice(strip * LANES, (strip + step) * LANES)):
            length, width = columns.shape[-2:]
            columns, whole = columns.reshape(-1, length, width), length // LANES
            target = slab[..., first : first + width]
            target[:, :whole] = columns[:, : whole * LANES].reshape(
                len(columns), whole, LANES, width
            )
            target[:, whole:, : length % LANES] = columns[:, None, whole * LANES :]
            first += width
    return values


def pack(product: Product, chunk: Chunk) -> Packed:
    """Encode a chunk for a product's terms."""

    def columns_of(rows: slice) -> Iterable[Array]:
        part = chunk.take(rows)
        for term in product.terms:
            yield from term.encode(part)

    n_sets = max(len(block) if block.ndim == 3 else 1 for block in chunk.blocks.values())
    values = in_strips(columns_of, n_sets, chunk.n_rows, product.n_stored)
    weights = pad(chunk.row_weights)
    known = np.empty((0, 0)) if chunk.known is None else pad(chunk.known, UNKNOWN)
    return Packed(values, weights, known, chunk.n_rows, chunk.offset)
