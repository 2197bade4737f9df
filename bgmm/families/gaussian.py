"""The Gaussian family, under each of its covariances."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgmm.em.term import Layout, Term, View
from bgmm.families.continuous import ClusterMoments, ContinuousFamily
from bgmm.families.diagonal import DiagonalTerm, NormalColumns, SphericalColumns
from bgmm.families.inflated import Atoms, inflated
from bgmm.families.multivariate import MultivariateTerm
from bgmm.families.parameters import GaussianParameters, no_spikes
from bgmm.families.prior import PRIOR_WIDTH, SpreadPrior, survey
from bgmm.families.protocol import BlockSummary, Columns
from bgmm.families.shifted import Loadings, ShiftedTerm, ShiftSurvey
from bgmm.families.stored import Entries
from bgmm.families.structure import AUTO, COVARIANCES, FACTOR, UNTIED, Structure
from bgmm.support import limits
from bgmm.support.arguments import one_of
from bgmm.support.arrays import Array
from bgmm.support.pca import moments

_CLIP = 10  # local deviations: a cell further out sways a correlation or a loading no more
_RIDGE = 1e-3  # keeps that correlation from being singular
_MATRICES_IN_A_FIT = 16  # arrays of clusters x columns x columns that one run holds at its peak
_MULTIVARIATE, _SHIFTED = ("tied", "full"), ("shifted_tied_diag", "shifted_diag")
_IN_WORDS = {
    "tied_diag": "independent, with variances shared by the clusters",
    "diag": "independent, with each cluster's own variances",
    "spherical": "independent, with one variance for each cluster",
    "shifted_tied_diag": "independent given a random shift of each row, with variances shared by "
    "the clusters",
    "shifted_diag": "independent given a random shift of each row, with each cluster's own "
    "variances",
    "tied": "correlated, with a covariance matrix shared by the clusters",
    "full": "correlated, with each cluster's own covariance matrix",
}


@dataclass(eq=False)
class Gaussian(ContinuousFamily):
    """Real values, such as log expression.

    Parameters
    ----------
    covariance : str, optional
        "tied_diag", "diag", "spherical", "shifted_tied_diag", "shifted_diag", "tied" or "full", for
        this block alone. By default the block follows the `covariance` of `bgmm.fit`.
    """

    covariance: str | None = None
    kind = "gaussian"
    starts_first = True

    def __post_init__(self) -> None:
        allowed = (AUTO, FACTOR, *COVARIANCES)
        self.covariance = one_of("covariance", self.covariance or AUTO, allowed)

    def advice(self, cells: Array) -> str | None:
        """Warn of raw counts."""
        cells = cells[~np.isnan(cells)]
        whole = len(cells) and cells.min() >= 0 and (cells == np.round(cells)).all()
        if not (whole and cells.max() >= 50 and cells.mean() > 1.2 * np.median(cells)):
            return None
        return (
            f"looks like raw counts (skewed whole numbers up to {cells.max():.0f}). Take logs "
            "first or, if they are reads of many genes, pass them as bgmm.Counts()."
        )

    def remark(self, columns: Columns) -> str | None:
        """Point out proportions."""
        inside = columns.low.min() >= 0 and columns.high.max() <= 1
        return "lies in [0, 1]. Proportions belong in the Beta block." if inside else None

    @property
    def is_free(self) -> bool:
        """Whether the block has no named covariance."""
        return self.covariance not in COVARIANCES

    def under(self, covariance: str) -> Gaussian:
        """Take a fit's covariance, unless the block has its own."""
        return Gaussian(covariance) if self.covariance == AUTO else self

    @property
    def wants_factors(self) -> bool:
        """Whether the block asks for the factor model."""
        return self.covariance == FACTOR

    def choices(self, beta_precision: str) -> dict[str, list[Any]]:
        """List the named covariance, or else the two diagonal ones."""
        return {"covariance": ["tied_diag", "diag"] if self.is_free else [self.covariance]}

    def is_tied(self, structure: Structure) -> bool:
        """Say whether the clusters share their covariance."""
        return self.fitted(structure).covariance in UNTIED

    def fitted(self, structure: Structure) -> Gaussian:
        """Take the covariance that a search has chosen."""
        return Gaussian(structure.covariance) if self.is_free else self

    def in_words(self, structure: Structure) -> str | None:
        """Describe the covariance."""
        return _IN_WORDS.get(self.covariance or "")

    def row_loadings(self, block: BlockSummary) -> Array | None:
        """Return the loadings of a shifted covariance."""
        return block.once(_loadings).relative if self.covariance in _SHIFTED else None

    def standardise_sets(self, cells: Array) -> tuple[Array, Array]:
        """Centre and scale each data set."""
        centres, scales, counts = moments(cells)
        if self.covariance == "spherical":
            scales = np.sqrt((scales**2).mean(axis=2, keepdims=True))
        return (cells - centres) / scales, (counts * np.log(scales)).sum(axis=(1, 2))

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the covariance's term, and one for any spikes."""
        found = block.once(survey)
        atoms = Atoms(found.spikes, found.shares, block.prior_strength)
        return inflated(lambda view: self._term(block, view, layout), atoms, block.view, layout)

    def _term(self, block: BlockSummary, view: View, layout: Layout) -> Term:
        columns = block.once(_columns)
        if self.covariance in _MULTIVARIATE:
            correlation = block.once(_correlation) if block.prior_strength else np.eye(block.width)
            return MultivariateTerm(columns, correlation, view, layout)
        if self.covariance in _SHIFTED:
            steps, _, n_free = block.once(_loadings)
            return ShiftedTerm(NormalColumns.rescaled(columns, steps), n_free, view, layout)
        if self.covariance == "spherical":  # a sphere in separately scaled columns is another model
            common = np.full(block.width, np.sqrt(np.mean(columns.scale**2)))
            columns = SphericalColumns.rescaled(columns, common)
        return DiagonalTerm(columns, view, layout)

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the terms that the parameters call for."""
        term = functools.partial(_term_for, parameters, layout=layout)
        return inflated(term, Atoms.needed_by(parameters, cells), view, layout)

    def background(self, block: BlockSummary) -> GaussianParameters:
        """Centre on the middle of each column's range, with half the range as deviation."""
        found, half = block.once(survey), (block.columns.high - block.columns.low)[None] / 2
        return GaussianParameters(
            block.columns.low + half, half**2, None, found.spikes, found.shares[None]
        )

    def require_memory(self, width: int, n_clusters: int) -> None:
        """Refuse covariance matrices that are too large."""
        limits.require(
            8 * _MATRICES_IN_A_FIT * n_clusters * width**2 * (self.covariance in _MULTIVARIATE),
            f"covariance={self.covariance!r} on {width:,} Gaussian columns with K = {n_clusters}",
            "Use covariance='diag', 'tied_diag' or 'factor', or reduce the block to its leading "
            "principal components first",
        )

    def draw(self, parameters: Any, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        return parameters.sample(labels, rng)

    def settings(self) -> dict[str, Any]:
        """Return the covariance."""
        return {"covariance": self.covariance}

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> GaussianParameters:
        """Return checked parameters. The noise's have no matrices or shifts."""
        shape, parts = (n_clusters, width), entries.spikes(n_clusters, width)
        variances, is_cluster = entries.positive("variances", *shape), not entries.is_noise
        has_matrices = is_cluster and self.covariance in _MULTIVARIATE
        matrices = entries.matrices("covariances", *shape) if has_matrices else None
        if is_cluster and self.covariance in _SHIFTED:
            parts |= _stored_shifts(entries, variances)
        if is_cluster and self.wants_factors:
            rank = entries.length("factor_loadings", 1)
            parts["factor_loadings"] = entries.finite("factor_loadings", n_clusters, rank, width)
        return GaussianParameters(entries.finite("means", *shape), variances, matrices, **parts)

    def from_moments(self, moments: ClusterMoments, loadings: Array | None) -> GaussianParameters:
        """Describe each cluster by its means and variances."""
        means, variances = moments.means_and_variances()
        scaled = None if loadings is None else loadings * np.sqrt(variances)[:, None]
        return GaussianParameters(
            means, variances, None, *no_spikes(*means.shape), None, None, scaled
        )


class Bounded(Gaussian):
    """The cells that a link takes, with the words that follow "is" for one out of bounds."""

    def __init__(self, bounds: tuple[float, float], fault: str) -> None:
        super().__init__()
        self.bounds, self._fault = bounds, fault

    def explain(self, value: float, columns: Columns, others: Mapping[str, Columns]) -> str:
        """Say what the cell is not, and the cure."""
        return f"{value:.12g} is {self._fault}"


def _columns(block: BlockSummary) -> NormalColumns:
    """Scale the columns and their prior to the block."""
    found, low, high = block.once(survey), block.columns.low, block.columns.high
    scale = np.where(found.spread.deviation > 0, found.spread.deviation, high - low)
    prior = SpreadPrior.weak(found.spread, high - low, scale, block.prior_strength)
    return NormalColumns(found.spread.median.clip(low, high), scale, prior, found.kurtosis_charge)


def _correlation(block: BlockSummary) -> Array:
    """Return the columns' correlation, or a prior would be far from weak along their thin axes."""
    columns = block.once(_columns)
    limit = _CLIP * np.sqrt(columns.prior.variance) / PRIOR_WIDTH
    cells = np.nan_to_num(columns.statistics(block.cells)[0]).clip(-limit, limit)
    cells -= cells.mean(axis=0)
    cells /= np.linalg.norm(cells, axis=0) + 1e-300
    correlation = (1 - _RIDGE) * cells.T @ cells
    np.fill_diagonal(correlation, 1.0)
    return correlation


def _loadings(block: BlockSummary) -> Loadings:
    found, columns = block.once(survey), block.once(_columns)
    if block.sample is None or block.grouper is None:
        return Loadings(columns.scale, np.ones(block.width), 0)
    limits = _CLIP * np.where(found.spread.local > 0, found.spread.local, columns.scale)
    place = block.sample, block.name
    return ShiftSurvey(*place, columns.centre, limits, found.spikes, block.grouper).loadings()


def _term_for(parameters: GaussianParameters, view: View, layout: Layout) -> Term:
    centre, scale = np.median(parameters.means, axis=0), np.sqrt(parameters.variances.mean(axis=0))
    prior = SpreadPrior.none(len(scale))
    if parameters.shift_variances is not None:  # a shift is the same in all standardised columns
        loadings = np.sqrt(parameters.shift_variances[0])
        columns = NormalColumns(centre, loadings * np.median(scale / loadings), prior)
        return ShiftedTerm(columns, 0, view, layout)
    columns = NormalColumns(centre, scale, prior)
    if parameters.matrices is not None:
        return MultivariateTerm(columns, np.eye(len(scale)), view, layout)
    return DiagonalTerm(columns, view, layout)


def _stored_shifts(entries: Entries, whole: Array) -> dict[str, Array]:
    variances = entries.positive("shift_variances", *whole.shape)
    entries.require("shift_variances", variances < whole, "less than the variances")
    ratios = variances / variances[0]
    entries.require("shift_variances", np.isclose(ratios, ratios[:, :1]), "proportional rows")
    return {
        "shift_means": entries.finite("shift_means", *whole.shape),
        "shift_variances": variances,
    }
