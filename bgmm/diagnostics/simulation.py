"""Data sets that are like the real one in all but their values."""

from dataclasses import replace
from typing import Any

import numpy as np

from bgmm.diagnostics.refits import Refit
from bgmm.diagnostics.sample import MAX_ROWS, Sample
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import continuous_among
from bgmm.families.descriptions import has_correlations
from bgmm.families.factor.family import FACTORS, Factor, factor_among
from bgmm.families.factor.refitting import cells_of_scores
from bgmm.families.factor.scaling import fit_scalings, undo_scalings
from bgmm.selection.search import Search
from bgmm.support.arrays import Array
from bgmm.support.pca import leading_axes, noise_edge, standardised
from bgmm.support.workers import SERIAL

_MOST_FACTORS = 16


class Cloud:
    """A table without its clusters, from which twins are drawn.

    Its continuous blocks are one Gaussian with their means and covariance, on the factor model's
    common scale. Any other block is one cluster of its family. Scores are left to the caller.
    """

    def __init__(self, problem: Refit, chunk: Chunk) -> None:
        self._chunk = chunk
        self._families = {n: family for n, family in problem.families.items() if n != FACTORS}
        self._continuous = continuous_among(self._families)
        if self._continuous:
            self._scalings, scaled, _ = fit_scalings(self._continuous, chunk, SERIAL)
            self._root = scaled.values * np.sqrt(chunk.row_weights / chunk.row_weights.sum())
            if len(self._root) < chunk.n_rows:
                self._root = np.asarray(np.linalg.qr(self._root.T, mode="r")).T
        if len(self._continuous) < len(self._families):
            pooled = replace(problem, families=self._families).on_sets(chunk)
            stats = pooled.stats_of(np.zeros(chunk.n_rows, int), 1)
            self._parameters = pooled.joint.parameters(pooled.estimate(stats))

    def draw(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw each block's cells (n, p), which are missing where the table's are."""
        blocks = {n: self._draw_alone(n, rng) for n in self._families if n not in self._continuous}
        if self._continuous:
            values = self._root @ rng.standard_normal((self._root.shape[1], self._chunk.n_rows))
            blocks |= undo_scalings(self._continuous, self._scalings, values)
        return {
            name: _with_missing(cells, self._chunk.blocks[name]) for name, cells in blocks.items()
        }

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
    problem : Refit
        On the real rows, without weights.
    search : Search
        Of that problem.
    k : int
    """

    def __init__(self, problem: Refit, search: Search, k: int) -> None:
        estimate = problem.estimate(search.leaders[k].previous)
        self._chunk, self._families, self._k = problem.table.whole, problem.families, k
        self._weights, self._parameters = estimate.weights[0], problem.joint.parameters(estimate)
        self._background = problem.background() if problem.structure.noise else {}
        self._labels = search.labels(k, problem.sets)[0]
        self._separate = [
            name
            for name, parameters in self._parameters.items()
            if name != FACTORS and not has_correlations(parameters)
        ]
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
        family, parameters, noisy = self._families[name], self._parameters[name], codes == self._k
        if factor := factor_among({name: family}):
            return self._draw_scores(factor, parameters, codes, rng)
        cells = np.empty((len(codes), self._chunk.width(name)))
        cells[~noisy] = family.draw(parameters, codes[~noisy], rng)
        if noisy.any():
            cells[noisy] = family.draw(self._background[name], 0 * codes[noisy], rng)
        return cells

    def _draw_scores(
        self, family: Factor, clusters: Any, codes: Array, rng: np.random.Generator
    ) -> Array:
        """Draw from each cluster's scatter, with the tails of the real rows and not of a t."""
        scores = family.unbounded(self._chunk.blocks[FACTORS])
        roots = np.linalg.cholesky(clusters.scatters)
        drawn = rng.standard_normal((len(codes), family.width))
        residuals = scores - clusters.means[self._labels]
        whitened = np.einsum("nij,nj->ni", np.linalg.inv(roots)[self._labels], residuals)
        radii = np.linalg.norm(whitened, axis=1)
        if family.width > 1:  # on a line the radii alone would bring back any two clusters
            drawn *= (rng.choice(radii, len(codes)) / np.linalg.norm(drawn, axis=1))[:, None]
        for k, (mean, root) in enumerate(zip(clusters.means, roots, strict=True)):
            drawn[codes == k] = mean + drawn[codes == k] @ root.T
        return cells_of_scores(family, drawn)

    def _residual_loadings(self) -> Array:
        """Return the columns' correlations (P, q) with the factors that the clusters leave."""
        residuals = np.hstack([self._on_line(name) for name in self._separate])
        for cluster in np.unique(self._labels):
            residuals[self._labels == cluster] = standardised(residuals[self._labels == cluster])
        (n_rows, width), columns = residuals.shape, residuals.T / np.sqrt(len(residuals))
        variances, axes = leading_axes(columns, _MOST_FACTORS)
        left = (width - np.r_[0, variances.cumsum()[:-1]]) / (width - np.arange(len(variances)))
        rank = int(np.cumprod(variances[:-1] > left[:-1] * noise_edge(n_rows, width)).sum())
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


def unweighted(sample: Sample) -> Array:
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
    units = np.random.default_rng(0).choice(total, min(total, MAX_ROWS), replace=False)
    return copies.cumsum().searchsorted(np.sort(units), side="right")


def _with_missing(cells: Array, real: Array) -> Array:
    return np.where(np.isnan(real), np.nan, cells)
