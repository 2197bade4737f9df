"""Data sets that are like the real one in all but their values."""

import numpy as np

from bgmm.diagnostics.sample import MAX_ROWS, Sample
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import continuous_among
from bgmm.families.descriptions import has_correlations
from bgmm.search.problem import Problem
from bgmm.search.search import Search
from bgmm.support.arguments import stream
from bgmm.support.arrays import Array
from bgmm.support.pca import count_signal, leading_axes, standardised
from bgmm.support.workers import SERIAL
from bgmm.transforms.scaling import fit_scalings, undo_scalings

_MOST_FACTORS = 16


class Cloud:
    """A table without its clusters, from which twins are drawn.

    Its continuous blocks are one Gaussian with their means and covariance, on the factor model's
    common scale. Any other block is one cluster of its family.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self._families = problem, problem.families
        self._chunk = chunk = problem.table.whole
        self._continuous = continuous_among(self._families)
        if self._continuous:
            self._scalings, scaled, _ = fit_scalings(self._continuous, chunk, SERIAL)
            self._root = scaled.values * np.sqrt(chunk.row_weights / chunk.row_weights.sum())
            if len(self._root) < chunk.n_rows:
                self._root = np.asarray(np.linalg.qr(self._root.T, mode="r")).T
        if len(self._continuous) < len(self._families):
            product, fits = problem.product, problem.fits(problem.structures(1), 1, problem.sets)
            stats = problem.rows.sum_by_label(np.zeros((1, chunk.n_rows), int), 1, problem.sets)
            self._parameters = product.parameters(product.estimate(stats, fits, problem.n))

    def draw(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw each block's cells (n, p), which are missing where the table's are."""
        blocks = {n: self._draw_alone(n, rng) for n in self._families if n not in self._continuous}
        if self._continuous:
            values = self._root @ rng.standard_normal((self._root.shape[1], self._chunk.n_rows))
            blocks |= undo_scalings(self._scalings, values)
        return {name: _with_missing(own, self._chunk.cells(name)) for name, own in blocks.items()}

    def _draw_alone(self, name: str, rng: np.random.Generator) -> Array:
        try:
            only = np.zeros(self._chunk.n_rows, int)
            return self._families[name].draw(self._parameters[name], only, rng)
        except NotImplementedError:  # a user's family need not sample
            return rng.permuted(self._chunk.blocks[name], axis=0)


class NullModel:
    """A fit with K clusters, from which tables with the real one's correlation are drawn.

    Parameters
    ----------
    search : Search
        Of the real rows, without weights or noise.
    k : int
    """

    def __init__(self, search: Search, k: int) -> None:
        problem, estimate = search.problem, search.estimate(k)
        self._chunk, self._families, self._k = problem.table.whole, problem.families, k
        self._weights, self._parameters = estimate.weights[0], problem.product.parameters(estimate)
        self._labels = search.labels(k, problem.sets)[0]
        self._separate = [n for n, own in self._parameters.items() if not has_correlations(own)]
        self._loadings = self._residual_loadings() if self._separate else np.empty((0, 0))

    def simulate(self, count: int, rng: np.random.Generator) -> Chunk:
        """Draw a stack of data sets with the real one's missing cells and known clusters."""
        chunk = self._chunk
        codes = rng.choice(len(self._weights), (count, chunk.n_rows), p=self._weights)
        if chunk.known is not None:
            codes = np.where(chunk.known < 0, codes, chunk.known)
        blocks = {name: self._draw(name, codes.ravel(), rng) for name in self._families}
        if self._loadings.size:
            self._correlate(blocks, codes.ravel(), rng)
        stacks = {
            name: _with_missing(cells.reshape(count, chunk.n_rows, -1), chunk.blocks[name])
            for name, cells in blocks.items()
        }
        return chunk._replace(blocks=stacks)

    def _draw(self, name: str, codes: Array, rng: np.random.Generator) -> Array:
        real = self._chunk.blocks[name], self._labels
        return np.asarray(
            self._families[name].draw_like(self._parameters[name], codes, rng, real), float
        )

    def _residual_loadings(self) -> Array:
        """Return the columns' correlations (P, q) with the factors that the clusters leave."""
        residuals = np.hstack([self._on_line(name) for name in self._separate])
        for cluster in np.unique(self._labels):
            residuals[self._labels == cluster] = standardised(residuals[self._labels == cluster])
        (n_rows, width), columns = residuals.shape, residuals.T / np.sqrt(len(residuals))
        variances, axes = leading_axes(columns, _MOST_FACTORS)
        rank = count_signal(variances[:-1], width, n_rows, width)
        noise = (width - variances[:rank].sum()) / max(width - rank, 1)
        return axes[:, :rank] * np.sqrt(np.maximum(variances[:rank] - noise, 0))

    def _on_line(self, name: str) -> Array:
        family, cells = self._families[name], self._chunk.blocks[name]
        return family.unbounded(cells) if family.is_continuous else cells

    def _correlate(self, blocks: dict[str, Array], codes: Array, rng: np.random.Generator) -> None:
        """Reorder each column in each cluster, to follow a Gaussian that has those factors."""
        shared, first = rng.standard_normal((len(codes), self._loadings.shape[1])), 0
        for cells in (blocks[name] for name in self._separate):
            loadings, first = self._loadings[first : first + cells.shape[1]], first + cells.shape[1]
            alone = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0))
            guide = shared @ loadings.T + alone * rng.standard_normal(cells.shape)
            for rows in (np.flatnonzero(codes == k) for k in range(self._k)):
                places = rows[np.argsort(guide[rows], axis=0)]
                np.put_along_axis(cells, places, np.sort(cells[rows], axis=0), axis=0)


def unweighted(sample: Sample, seed: int) -> Array:
    """Return the rows' positions, each as often as its weight says: simulated rows all differ."""
    copies = sample.weights.round().astype(np.int64)
    if not np.allclose(copies, sample.weights):
        raise ValueError(
            "the test simulates one row for each unit of sample_weight, so it needs whole "
            "numbers; round the weights and fit again"
        )
    if sample.known is not None and (sample.known >= 0).all():
        raise ValueError("known_labels names every row's cluster, which leaves no K to test")
    total = int(copies.sum())
    units = stream(seed, "tested rows").choice(total, min(total, MAX_ROWS), replace=False)
    return copies.cumsum().searchsorted(np.sort(units), side="right")


def _with_missing(cells: Array, real: Array) -> Array:
    return np.where(np.isnan(real), np.nan, cells)
