"""A mixture of regressions, whose clusters share their slopes and their covariance.

Regressing covariates out takes a part of the clusters' differences with it, if batches are
unbalanced. Each cluster then falls into one piece for each batch, which a search cannot tell from
clusters. Under this family EM estimates the slopes with the clusters, at every K.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.em.fits import Fits
from bgmm.em.term import ONES, Layout, Term, Update, View
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.support.arrays import Array

_RIDGE = 1e-6  # of a column's sum of squares


class Planes(NamedTuple):
    """Each cluster's density of responses given covariates, as a quadratic form in both."""

    means: Array  # (B, K, q + r)
    forms: Array  # (B, q + r, q + r)
    log_determinants: Array  # (B,)


@dataclass(frozen=True, eq=False)
class Regressions(BlockFamily):
    """The family of q centred responses beside r centred covariates, in one data set.

    Attributes
    ----------
    n_responses : int
    gram : ndarray of shape (q + r, q + r)
        The weighted sums of products of all columns. No cluster changes them.
    """

    n_responses: int
    gram: Array

    has_coordinates = True

    def unbounded(self, cells: Array) -> Array:
        """Return the responses (n, q), less their regression without clusters."""
        q = self.n_responses
        return cells[:, :q] - cells[:, q:] @ np.linalg.solve(self.gram[q:, q:], self.gram[q:, :q])

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the one term."""
        return [_RegressionsTerm(self, block.view, layout)]


class _RegressionsTerm(Term):
    def __init__(self, family: Regressions, view: View, layout: Layout) -> None:
        self._q, self._gram, self.view = family.n_responses, family.gram, view
        self._sums = layout.multiply(ONES, layout.store(len(family.gram)))
        self._ridge = _RIDGE * np.diag(np.diag(family.gram) + 1e-100)

    def encode(self, chunk: Chunk) -> list[Array]:
        return [self.view.cells(chunk)]

    def update(self, stats: Array, fits: Fits, n_clusters: int, n: float, out: Array) -> Update:
        q, sums = self._q, stats[..., self._sums]
        means = sums / np.maximum(stats[..., :1], 1e-10)
        within = (self._gram + self._ridge - sums.mT @ means) / n
        forms = np.linalg.inv(within)  # of the joint density, less that of the covariates
        forms[:, q:, q:] -= np.linalg.inv(within[:, q:, q:])
        volumes = np.linalg.slogdet(within)[1] - np.linalg.slogdet(within[:, q:, q:])[1]
        # The squares are the same in every cluster, so each row can be charged their mean.
        volumes += np.einsum("bij,ij->b", forms, self._gram) / n
        volumes[np.linalg.eigvalsh(within)[:, 0] <= 0] = np.nan  # SQUAREM has overshot
        self.write(planes := Planes(means, forms, volumes), out)
        return Update(planes)

    def write(self, parameters: Planes, out: Array) -> None:
        means, forms, volumes = parameters
        out[..., self._sums] = linear = means @ forms
        out[..., 0] -= (np.vecdot(linear, means) + volumes[:, None]) / 2

    def n_parameters(self, n_clusters: int, fits: Fits) -> Array:
        return np.full(len(fits.sample), n_clusters * self._q)
