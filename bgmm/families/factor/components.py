"""The principal components of a table, from which the factor model of any rank is cut."""

from collections.abc import Sequence

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.factor.family import Factor
from bgmm.families.factor.scaling import Families, fit_scalings
from bgmm.families.factor.space import FactorSpace, Scores, observed_products
from bgmm.support.arrays import Array
from bgmm.support.pca import leading_axes, noise_edge
from bgmm.support.workers import Workers

MAX_RANK = 16
_FAR = 4.0  # times the median squared length: a row further out turns the axes no more
_IMPUTATIONS = 2
_WELL_COVERED = 0.7  # of an axis's weight on a row's observed cells, as a geometric mean
_LEAST_RESIDUAL = 1e-4  # of a column's variance
LEAST_VARIANCE = 1e-7  # of a score


def downweight_far(weights: Array, squared_lengths: Array) -> Array:
    """Lower the weights (..., n) of the rows that lie far from the centre."""
    typical = np.median(squared_lengths)
    return weights / np.maximum(squared_lengths / (_FAR * typical), 1.0) if typical else weights


class PrincipalComponents:
    """The leading axes of some rows' continuous blocks, on their common scale.

    Attributes
    ----------
    scalings : dict of Scaling
    scaled : Scaled
    variances : ndarray of shape (q,)
        At most `MAX_RANK`.
    n_signal : int
        How many of them stand out from noise.
    """

    def __init__(self, families: Families, chunk: Chunk, workers: Workers) -> None:
        self.families, self._workers = families, workers
        self.scalings, self.scaled, self._steps = fit_scalings(families, chunk, workers)
        values, missing, _ = self.scaled
        weights = downweight_far(chunk.row_weights, np.einsum("pn,pn->n", values, values))
        self._weights = weights / weights.sum()
        self._decompose()
        for _ in range(0 if missing is None else _IMPUTATIONS):
            self._impute_and_decompose()

    def space(self, rank: int) -> FactorSpace:
        """Return the space of the leading axes."""
        loadings = np.ascontiguousarray(self._axes[:, :rank])
        unexplained = self._column_variances - loadings**2 @ self.variances[:rank]
        free = np.maximum(1 - np.einsum("pq,pq->p", loadings, loadings), 0.05) * self._observed
        least = _LEAST_RESIDUAL * np.maximum(
            self._column_variances, 1e-3 * self._column_variances.mean()
        )
        return FactorSpace(
            self.families, self.scalings, loadings, np.maximum(unexplained / free, least + 1e-300)
        )

    def family(self, ranks: Sequence[int], has_missing: bool, width: int | None = None) -> Factor:
        """Return the family that fits data set i at `ranks[i]`, and projects at the last rank."""
        width = width or max(ranks)
        coarse = np.flatnonzero(self._steps)
        axes = self._axes[coarse, :width]
        # A column's levels show in the scores only as far as it has an axis to itself.
        steps = axes * (self._steps[coarse] / 2 * np.linalg.norm(axes, axis=1))[:, None]
        floor = steps.T @ steps + LEAST_VARIANCE * np.eye(width)
        return Factor(
            self.space(ranks[-1]), np.array(ranks), has_missing, self.variances[:width], floor
        )

    def scores(self, ranks: Sequence[int]) -> list[Scores]:
        """Return the rows' scores at several ranks, for a search that only compares clusters."""
        loadings = self._axes[:, : max(ranks)]
        projections = self.scaled.values.T @ loadings
        coverage = observed_products(self.scaled, loadings)
        every = (
            self.space(q).scores(self.scaled, projections[:, :q], coverage[:, :q, :q])
            for q in ranks
        )
        return list(map(_without_small_errors, every))

    def leading_scores(self) -> Array:
        """Return the rows (n, q) on the axes above noise."""
        return self.scaled.values.T @ self._axes[:, : max(self.n_signal, 2)]

    def _decompose(self) -> None:
        values, missing, _ = self.scaled
        self.variances, self._axes = leading_axes(values, MAX_RANK, self._weights, self._workers)
        self._column_variances = np.einsum("pn,pn,n->p", values, values, self._weights)
        lost = 0.0 if missing is None else np.einsum("pn,n->p", missing, self._weights)
        self._observed = np.maximum(1 - lost, 0.05)
        self.n_signal = self._count_signal()

    def _count_signal(self) -> int:
        """Count the axes that exceed what the variance left after the earlier ones would give."""
        (width, n_rows), left = self.scaled.values.shape, self._column_variances.sum()
        for rank, variance in enumerate(self.variances):
            edge = left / (width - rank) * noise_edge(n_rows - 1 - rank, width - rank)
            if variance <= edge * (1 + 1e-9):
                return rank
            left -= variance
        return len(self.variances)

    def _impute_and_decompose(self) -> None:
        """Impute from the axes, or a block that some rows lack would count too little."""
        values, missing, _ = self.scaled
        rank = max(self.n_signal, 1)
        family = self.family([rank], True)
        expected = family.unbounded(family.cells_of(self.scores([rank])[0]))
        np.copyto(values, self._axes[:, :rank] @ expected.T, where=missing)
        self._decompose()
        values[missing] = 0.0


def _without_small_errors(scores: Scores) -> Scores:
    """Take the scores of rows with a few scattered missing cells as exact, which is much faster."""
    rank, dimensions = scores.values.shape[1], scores.dimensions[scores.incomplete]
    matters = (dimensions < rank) | (scores.log_coverage < rank * np.log(_WELL_COVERED))
    return scores._replace(errors=scores.errors * matters[:, None, None])
