"""A chunk packed into the strips that kernels read, and what one pass over it can compute."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.product import Coefficients, Product
from bgmm.em.term import Inference, LatentTerm
from bgmm.kernels.simd import LANES
from bgmm.kernels.sweep import ABSENT, UNKNOWN, sweep
from bgmm.support.arrays import Array, aligned_zeros

# Encoded at a time, so that temporary arrays stay in cache and, mostly, under the 128 kB from which
# a Dask worker's allocator maps each one afresh.
_SLAB_CELLS = 2**15

_NONE = {ndim: np.empty((0,) * ndim) for ndim in (2, 3, 4)}  # an optional array left out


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
        part = product.prepare(chunk.take(rows))
        for term in product.terms:
            yield from term.encode(part)

    n_sets = max(len(block) if block.ndim == 3 else 1 for block in chunk.blocks.values())
    values = in_strips(columns_of, n_sets, chunk.n_rows, product.n_stored)
    weights = pad(chunk.row_weights)
    known = np.empty((0, 0)) if chunk.known is None else pad(chunk.known, UNKNOWN)
    return Packed(values, weights, known, chunk.n_rows, chunk.offset)


class Sums(NamedTuple):
    """What adds up across chunks."""

    scores: Array  # (2, B): log-likelihood and entropy
    stats: Array  # (B, clusters, statistics)


def expect(packed: Packed, product: Product, coefficients: Coefficients, samples: Array) -> Sums:
    """Do the E-step and sum the statistics."""
    stats = np.zeros((*coefficients.table.shape[:2], product.n_statistics))
    inferences = _infer(packed, product, coefficients, samples)
    if not inferences:
        return Sums(_sweep(packed, product, coefficients.table, samples, stats=stats), stats)
    shares, offsets = _new_posterior(packed, coefficients), _offsets(inferences)
    scores = _sweep(packed, product, coefficients.table, samples, offsets, stats, shares)
    for term, inference in inferences.items():
        weights = _hardened(shares[:, :, :-1]) if term.is_hard else shares
        term.impute(packed.values, samples, inference.hidden, weights, stats)
    return Sums(scores, stats)


def unlabelled_likelihood(
    packed: Packed, product: Product, coefficients: Coefficients, samples: Array
) -> Array:
    """Return the log-likelihoods (B,) without the known labels."""
    return expect(packed._replace(known=_NONE[2]), product, coefficients, samples).scores[0]


def sum_by_label(
    packed: Packed, product: Product, labels: Array, n_clusters: int, samples: Array
) -> Sums:
    """Sum the statistics by given labels (B, all rows); a negative label leaves its row out."""
    given = labels[:, packed.offset : packed.offset + packed.n_rows]
    packed = packed._replace(known=pad(np.where(given < 0, ABSENT, given), ABSENT))
    flat = np.zeros((len(labels), n_clusters, 1))
    guesses = (term.first_guess(samples, n_clusters) for term in product.latent_terms.values())
    return expect(packed, product, Coefficients(flat, tuple(guesses)), samples)


def classify(packed: Packed, product: Product, coefficients: Coefficients, samples: Array) -> Array:
    """Return each row's likeliest cluster, (B, rows)."""
    labels = np.empty((len(samples), packed.weights.shape[1]))
    _evaluate(packed, product, coefficients, samples, labels=labels)
    return labels[:, : packed.n_rows].astype(np.int16)


def posterior(
    packed: Packed, product: Product, coefficients: Coefficients, samples: Array
) -> Array:
    """Return the responsibilities and, in a last column, the log-density: (B, rows, K + 1)."""
    out = _new_posterior(packed, coefficients)
    _evaluate(packed, product, coefficients, samples, posterior=out)
    return out.swapaxes(2, 3).reshape(len(out), -1, out.shape[2])[:, : packed.n_rows]


def drift(
    packed: Packed, product: Product, old: Coefficients, new: Coefficients, samples: Array
) -> Array:
    """Return the largest change (B,) in any responsibility between two sets of models."""
    before, after = (posterior(packed, product, models, samples)[..., :-1] for models in (old, new))
    return np.abs(after - before).max(axis=(1, 2), initial=0.0)


def _evaluate(
    packed: Packed, product: Product, coefficients: Coefficients, samples: Array, **outputs: Array
) -> None:
    """Fill outputs that have a value for each row, whatever its weight."""
    offsets = _offsets(_infer(packed, product, coefficients, samples))
    unweighted = packed._replace(weights=np.ones((1, packed.weights.shape[1])))
    _sweep(unweighted, product, coefficients.table, samples, offsets, **outputs)


def _infer(
    packed: Packed, product: Product, coefficients: Coefficients, samples: Array
) -> dict[LatentTerm, Inference]:
    pairs = zip(product.latent_terms.values(), coefficients.latent, strict=True)
    return {
        term: term.infer(packed.values, samples, parameters)
        for term, parameters in pairs
        if parameters is not None
    }


def _offsets(inferences: dict[LatentTerm, Inference]) -> Array:
    parts = [inference.offsets for inference in inferences.values()]
    return functools.reduce(np.add, parts) if parts else _NONE[4]


def _new_posterior(packed: Packed, coefficients: Coefficients) -> Array:
    n_fits, n_clusters, _ = coefficients.table.shape
    return np.empty((n_fits, packed.values.shape[1], n_clusters + 1, LANES))


def _hardened(shares: Array) -> Array:
    likeliest = shares.argmax(axis=2)[:, :, None] == np.arange(shares.shape[2])[:, None]
    return likeliest * shares.sum(axis=2, keepdims=True)


def _sweep(
    packed: Packed,
    product: Product,
    table: Array,
    samples: Array,
    offsets: Array = _NONE[4],
    stats: Array = _NONE[3],
    posterior: Array = _NONE[4],
    labels: Array = _NONE[2],
) -> Array:
    """Call the kernel, which fills the outputs that are given; return the scores (2, B)."""
    scores = np.empty((2, len(samples)))
    rows = packed.values, packed.weights, packed.known, offsets
    model = product.pairs, product.n_soft, samples, table
    sweep(*rows, *model, scores, stats, posterior, labels)
    return scores
