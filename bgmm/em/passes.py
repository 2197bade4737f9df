"""What one pass over one packed chunk can compute. Any thread or worker may run these."""

import functools
from typing import NamedTuple

import numpy as np

from bgmm.em.packing import Packed, pad
from bgmm.em.product import Coefficients, Product
from bgmm.em.term import Inference, LatentTerm
from bgmm.kernels.simd import LANES
from bgmm.kernels.sweep import ABSENT, sweep
from bgmm.support.arrays import Array

_NONE = {ndim: np.empty((0,) * ndim) for ndim in (2, 3, 4)}  # an optional array left out


class Sums(NamedTuple):
    """What adds up across chunks."""

    scores: Array  # (2, B): log-likelihood and entropy
    stats: Array  # (B, clusters, statistics)


def expect(packed: Packed, product: Product, coefficients: Coefficients, samples: Array) -> Sums:
    """Do the E-step and sum the statistics."""
    stats = np.zeros(coefficients.table.shape)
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
    flat = np.zeros((len(labels), n_clusters, product.n_statistics))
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
