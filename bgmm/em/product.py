"""The joint model: mixing weights, a product of terms, and perhaps a noise component."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import LatentTerm, Layout, Term, Update
from bgmm.kernels.batches import NEVER, fit_weights
from bgmm.support.arrays import Array, by_set


class Coefficients(NamedTuple):
    """All that a pass needs to know of B models."""

    table: Array  # (B, clusters, pairs): a log-density is a row of it times those statistics
    latent: tuple[Any, ...] = ()  # the parameters of the terms that have hidden values


class Estimate(NamedTuple):
    """An M-step of the whole product."""

    coefficients: Coefficients
    weights: Array
    updates: list[Update]


def _as_they_are(chunk: Chunk) -> Chunk:
    return chunk


class Product:
    """Blocks that are independent given the cluster.

    Parameters
    ----------
    builders : mapping
        For each block, a function from a `Layout` to its terms.
    background : mapping, optional
        Each block's parameters in the noise component. With it, the statistics and the
        coefficients have one more cluster, the last, which the fits without noise leave empty.
    hard : collection of str
        The blocks with hard updates. With "weights" among them, everything is hard.
    prepare : callable
        Makes the blocks that the terms read from rows as they are stored.
    """

    def __init__(
        self,
        builders: Mapping[str, Callable[[Layout], list[Term]]],
        background: Mapping[str, Any] | None = None,
        hard: Collection[str] = (),
        prepare: Callable[[Chunk], Chunk] = _as_they_are,
    ) -> None:
        layout, self.terms, self._names = Layout(), list[Term](), list(builders)
        for name in sorted(builders, key=lambda name: name in hard):
            if name in hard or "weights" in hard:
                layout.harden(weights_too="weights" in hard)
            self.terms += builders[name](layout)
        self.prepare, self.n_stored = prepare, layout.n_stored
        self.pairs, self.n_soft = layout.finish()
        self.n_statistics = len(self.pairs) + layout.n_unpaired
        self.is_hard, self.n_spare = self.n_soft < len(self.pairs), int(bool(background))
        self._background = self._standardise(background) if background else None
        self._noise_rows: Any = self._background and self._table(self._background, 1, 1)[0]
        self.latent_terms = {
            index: term
            for index, term in enumerate(self.terms)
            if isinstance(term, LatentTerm) and term.has_hidden
        }

    def stacked(self, others: Sequence[Product]) -> Product:
        """Return one product for this data set and others, whose own have the same layout."""
        product, terms = (
            copy.copy(self),
            zip(self.terms, *(other.terms for other in others), strict=True),
        )
        product.terms = [first.stacked(rest) for first, *rest in terms]
        if self.n_spare:
            product._noise_rows = np.vstack([one._noise_rows for one in (self, *others)])
        return product

    def estimate(self, stats: Array, fits: Fits, n: float) -> Estimate:
        """Do the M-step on `stats` (B, clusters, statistics) of n rows."""
        n_clusters = stats.shape[1] - self.n_spare
        table = np.zeros((*stats.shape[:2], len(self.pairs)))
        updates = [term.update(stats, fits, n_clusters, n, table) for term in self.terms]
        weights = np.empty(stats.shape[:2])
        coefficients = self._complete(table, [own.parameters for own in updates], fits.sample)
        fit_weights(stats, n_clusters, fits.noise, fits.equal_weights, weights, table)
        return Estimate(coefficients, weights, updates)

    def parameters(self, estimate: Estimate) -> dict[str, Any]:
        """Return each block's parameters as users read them, with B * K clusters."""
        records: dict[str, Any] = dict.fromkeys(self._names)
        for term, update in zip(self.terms, estimate.updates, strict=True):
            name = term.view.block
            records[name] = term.to_data_units(update.parameters, records[name])
        return records

    def coefficients(
        self, weights: Array, noise_weight: float, parameters: Mapping[str, Any]
    ) -> Coefficients:
        """Express one mixture, with each block's parameters in the data's units, for a pass."""
        every = np.append(weights, noise_weight) if self.n_spare else weights / weights.sum()
        standard = self._standardise(parameters)
        found = self._complete(self._table(standard, 1, len(every)), standard, np.zeros(1, int))
        found.table[0, :, 0] += np.log(every, out=np.full(len(every), NEVER), where=every > 0)
        return found

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        """Count each fit's free parameters (B,) before column selection."""
        weights = (n_clusters - 1) * ~fits.equal_weights + fits.noise
        return weights + sum(term.n_parameters(n_clusters, fits) for term in self.terms)

    def _standardise(self, parameters: Mapping[str, Any]) -> list[Any]:
        return [term.from_data_units(parameters[term.view.block]) for term in self.terms]

    def _table(self, parameters: Sequence[Any], n_fits: int, n_clusters: int) -> Array:
        table = np.zeros((n_fits, n_clusters, len(self.pairs)))
        for term, of_term in zip(self.terms, parameters, strict=True):
            term.write(of_term, table)
        return table

    def _complete(self, table: Array, parameters: Sequence[Any], samples: Array) -> Coefficients:
        if self.n_spare:
            table[:, -1] = by_set(self._noise_rows, samples)
        noise = self._background
        latent = (
            parameters[at] if noise is None else term.with_noise(parameters[at], noise[at])
            for at, term in self.latent_terms.items()
        )
        return Coefficients(table, tuple(latent))
