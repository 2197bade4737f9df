"""The joint model: mixing weights, a product of terms, and perhaps a noise component."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.fits import Fits
from bgmm.engine.layout import Layout
from bgmm.engine.term import LatentTerm, Term, Update

_NEVER = -1e300  # the log of a weight of 0, kept finite so that differences stay numbers


class Coefficients(NamedTuple):
    """All that a pass needs to know of B models."""

    table: Array  # (B, clusters, statistics): a log-density is a row of it times the statistics
    latent: Any = None  # the parameters of the term that has hidden values, if there is one


class Estimate(NamedTuple):
    """An M-step of the whole product."""

    coefficients: Coefficients
    weights: Array
    updates: list[Update]


class Product:
    """Terms that are independent given the cluster.

    Parameters
    ----------
    terms : sequence of Term
    layout : Layout
        The one in which the terms were built.
    background : sequence, optional
        Each term's parameters (1, 1, ...) for the noise component. With it, tables of totals and
        coefficients have one more cluster, the last, which the fits without noise leave empty.
    """

    def __init__(
        self, terms: Sequence[Term], layout: Layout, background: Sequence[Any] | None = None
    ) -> None:
        self.terms, self.n_stored = list(terms), layout.n_stored
        self.pairs, self.n_soft = layout.finish()
        self.is_hard = self.n_soft < len(self.pairs)
        self.n_spare = int(background is not None)
        self._background = background
        self._noise_row = None if background is None else self._table(background, 1, 1)[0, 0]
        latent = (t for t in terms if isinstance(t, LatentTerm) and t.has_hidden)
        self.latent_term = next(latent, None)

    def estimate(self, totals: Array, fits: Fits, n: float) -> Estimate:
        """Do the M-step on totals (B, clusters, statistics) of n rows."""
        n_clusters = totals.shape[1] - self.n_spare
        table = np.zeros(totals.shape)
        updates = [term.update(totals, fits, n_clusters, n, table) for term in self.terms]
        weights = self._weights(totals[:, :, 0], fits, n_clusters)
        coefficients = self._complete(table, weights, [update.parameters for update in updates])
        return Estimate(coefficients, weights, updates)

    def coefficients(self, weights: Array, parameters: Sequence[Any]) -> Coefficients:
        """Express given weights (B, clusters) and each term's parameters for a pass."""
        return self._complete(self._table(parameters, *weights.shape), weights, parameters)

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count each fit's free parameters (B,) before column selection."""
        weights = (n_clusters - 1) * ~fits.equal_weights + fits.noise
        return weights + sum(term.n_parameters(n_clusters, fits) for term in self.terms)

    def _table(self, parameters: Sequence[Any], n_fits: int, n_clusters: int) -> Array:
        table = np.zeros((n_fits, n_clusters, len(self.pairs)))
        for term, own in zip(self.terms, parameters, strict=True):
            term.write(own, table)
        return table

    def _weights(self, sizes: Array, fits: Fits, n_clusters: int) -> Array:
        sizes = np.maximum(sizes, 0.0)
        if self.n_spare:
            sizes[:, -1] *= fits.noise
        if fits.equal_weights.any():
            clusters = sizes[fits.equal_weights, :n_clusters]
            sizes[fits.equal_weights, :n_clusters] = clusters.mean(axis=1, keepdims=True)
        return sizes / np.einsum("bk->b", sizes)[:, None]

    def _complete(self, table: Array, weights: Array, parameters: Sequence[Any]) -> Coefficients:
        if self.n_spare:
            table[:, -1] = self._noise_row
        table[:, :, 0] += np.log(weights, out=np.full(weights.shape, _NEVER), where=weights > 0)
        if (term := self.latent_term) is None:
            return Coefficients(table)
        index = self.terms.index(term)
        if self._background is None:
            return Coefficients(table, parameters[index])
        return Coefficients(table, term.with_noise(parameters[index], self._background[index]))
