"""The joint model: mixing weights, a product of terms, and perhaps a noise component."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.fits import Fits
from bgmm.em.term import LatentTerm, Layout, Term, Update
from bgmm.kernels.batches import add_log_weights, fit_weights
from bgmm.support.arrays import Array


class Coefficients(NamedTuple):
    """All that a pass needs to know of B models."""

    table: Array  # (B, clusters, statistics): a log-density is a row of it times the statistics
    latent: tuple[Any, ...] = ()  # the parameters of the terms that have hidden values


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
        Each term's parameters (1, 1, ...) for the noise component. With it, the statistics and the
        coefficients have one more cluster, the last, which the fits without noise leave empty.
    """

    def __init__(
        self, terms: Sequence[Term], layout: Layout, background: Sequence[Any] | None = None
    ) -> None:
        self.terms, self.n_stored = list(terms), layout.n_stored
        self.pairs, self.n_soft = layout.finish()
        self.n_statistics = len(self.pairs) + layout.n_unpaired
        self.is_hard = self.n_soft < len(self.pairs)
        self.n_spare = int(background is not None)
        self._background = background
        self._noise_row = None if background is None else self._table(background, 1, 1)[0, 0]
        self.latent_terms = {
            index: term
            for index, term in enumerate(terms)
            if isinstance(term, LatentTerm) and term.has_hidden
        }

    def estimate(self, stats: Array, fits: Fits, n: float) -> Estimate:
        """Do the M-step on `stats` (B, clusters, statistics) of n rows."""
        n_clusters = stats.shape[1] - self.n_spare
        table = np.zeros(stats.shape)
        updates = [term.update(stats, fits, n_clusters, n, table) for term in self.terms]
        weights = np.empty(stats.shape[:2])
        fit_weights(stats, n_clusters, fits.noise, fits.equal_weights, weights)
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
        table = np.zeros((n_fits, n_clusters, self.n_statistics))
        for term, of_term in zip(self.terms, parameters, strict=True):
            term.write(of_term, table)
        return table

    def _complete(self, table: Array, weights: Array, parameters: Sequence[Any]) -> Coefficients:
        if self.n_spare:
            table[:, -1] = self._noise_row
        add_log_weights(weights, table)
        noise = self._background
        latent = (
            parameters[at] if noise is None else term.with_noise(parameters[at], noise[at])
            for at, term in self.latent_terms.items()
        )
        return Coefficients(table, tuple(latent))
