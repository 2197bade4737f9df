"""The Beta family, with point masses at 0 and 1."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bgmm.em.term import Layout, Term, View
from bgmm.families.continuous import ClusterMoments, ContinuousFamily
from bgmm.families.exponential import ExponentialFamily, Moments
from bgmm.families.independent import IndependentTerm
from bgmm.families.inflated import Atoms, inflated
from bgmm.families.parameters import BetaParameters, no_spikes
from bgmm.families.prior import FLOOR, SpreadPrior, survey
from bgmm.families.protocol import BlockSummary, Columns
from bgmm.families.stored import ROUNDING, Entries
from bgmm.families.structure import AUTO, Structure
from bgmm.kernels.beta import FIELDS, fit_shapes, log_beta
from bgmm.kernels.logarithm import log
from bgmm.kernels.simd import LANES
from bgmm.support.arrays import Array


class Shapes(NamedTuple):
    """The two shapes of a Beta distribution."""

    alpha: Array
    beta: Array


@dataclass(eq=False)
class BetaColumns(ExponentialFamily):
    """Betas on cells strictly between 0 and 1, with a free or tied precision alpha + beta."""

    prior: SpreadPrior
    n_free: int | Array = 2
    kurtosis_charge: float | Array = 0.0

    can_tie = True

    def with_constants(self, combine: Callable[..., Array], *others: Any) -> Self:
        """Combine the priors."""
        return replace(self, prior=self.prior.combined(combine, *(other.prior for other in others)))

    def statistics(self, x: Array) -> tuple[Array, Array]:
        """Return log y and log(1 - y)."""
        return log(x), log(-x, plus_one=True)

    def estimate(self, moments: Moments) -> Shapes:
        """Solve the likelihood equations by Newton's method."""
        counts, means, tied = moments
        shapes = np.empty((2, counts.size))
        scratch = np.empty((counts.size, 3), np.uint64), np.empty((counts.shape[1], FIELDS, LANES))
        limits = self.prior.strength, *self.prior.by_fit()
        fit_shapes(counts.ravel(), means.reshape(2, -1), tied, *limits, *scratch, shapes)
        return Shapes(*shapes.reshape(2, *counts.shape))

    def natural(self, parameters: Shapes) -> tuple[tuple[Array, Array], Array]:
        """Return the shapes less one, and the log Beta function."""
        alpha, beta = parameters
        padded = np.ones((2, -(-alpha.size // LANES) * LANES))
        padded[0, : alpha.size], padded[1, : alpha.size] = alpha.ravel(), beta.ravel()
        normaliser = np.empty(padded.shape[1])
        log_beta(padded, normaliser)
        return (alpha - 1, beta - 1), normaliser[: alpha.size].reshape(alpha.shape)

    def log_prior(self, parameters: Shapes) -> Array | None:
        """Return the spread prior's log-density."""
        alpha, beta = parameters
        return self.prior.log_density(alpha + beta) if self.prior.strength else None


class BetaTerm(IndependentTerm):
    """The cells of a Beta block that are no point mass."""

    def to_data_units(self, estimate: Shapes, so_far: Any) -> BetaParameters:
        """Return the shapes, with no point masses yet."""
        alpha, beta = super().to_data_units(estimate, so_far)
        return BetaParameters(alpha, beta, 0 * alpha, 0 * alpha, *no_spikes(*alpha.shape))

    def from_data_units(self, parameters: BetaParameters) -> Shapes:
        """Return the shapes."""
        return Shapes(parameters.alpha[None], parameters.beta[None])


@dataclass(eq=False)
class Beta(ContinuousFamily):
    """Proportions from 0 to 1, such as methylation or binding probabilities."""

    kind = "beta"
    bounds = (0.0, 1.0)
    has_ends = True

    def explain(self, value: float, columns: Columns, others: Mapping[str, Columns]) -> str:
        """Say what the cells probably are, if they are not proportions."""
        low, high = columns.low.min(), columns.high.max()
        return (
            f"{value:.12g} is outside [0, 1]; the values range from {low:.6g} to {high:.6g}. "
            + _cure(columns, others)
        )

    def choices(self, beta_precision: str) -> dict[str, list[Any]]:
        """List the given precision, or both."""
        return {"beta_precision": ["tied", "free"] if beta_precision == AUTO else [beta_precision]}

    def is_tied(self, structure: Structure) -> bool:
        """Say whether the clusters share alpha + beta."""
        return structure.beta_precision == "tied"

    def in_words(self, structure: Structure) -> str | None:
        """Describe the precisions."""
        return {
            "tied": "independent, with precisions shared by the clusters",
            "free": "independent, with each cluster's own precisions",
        }.get(structure.beta_precision or "")

    def unbounded(self, cells: Array) -> Array:
        """Return logits, with 0 and 1 at the column's most extreme other values."""
        with np.errstate(divide="ignore"):
            logits = log(cells / (1 - cells))
        if (infinite := np.isinf(logits)).any():
            finite = np.where(infinite, np.nan, logits)
            low = np.fmin.reduce(finite, axis=-2, keepdims=True, initial=np.inf)
            high = np.fmax.reduce(finite, axis=-2, keepdims=True, initial=-np.inf)
            logits = logits.clip(np.where(low < high, low, -40.0), np.where(low < high, high, 40.0))
        return logits

    def terms(self, block: BlockSummary, layout: Layout) -> list[Term]:
        """Build the Betas' term, and one for any point masses."""
        columns, atoms = block.once(_scaled)
        return inflated(lambda view: BetaTerm(columns, view, layout), atoms, block.view, layout)

    def terms_for(self, parameters: Any, view: View, cells: Array, layout: Layout) -> list[Term]:
        """Build the same terms without a prior."""
        columns = BetaColumns(SpreadPrior.none(cells.shape[1]))
        atoms = Atoms.needed_by(parameters, cells)
        return inflated(lambda inside: BetaTerm(columns, inside, layout), atoms, view, layout)

    def background(self, block: BlockSummary) -> BetaParameters:
        """Return uniform columns, with the point masses of all rows."""
        atoms, flat = block.once(_scaled)[1], np.ones((1, block.width))
        uniform = BetaParameters(flat, flat, 0 * flat, 0 * flat, *no_spikes(*flat.shape))
        return uniform.with_point_masses(atoms.values, atoms.shares[None])

    def draw(self, parameters: Any, labels: Array, rng: np.random.Generator) -> Array:
        """Draw a row (n, p) from each of the given clusters (n,)."""
        return parameters.sample(labels, rng)

    def from_arrays(self, entries: Entries, n_clusters: int, width: int) -> BetaParameters:
        """Return checked parameters."""
        parameters = BetaParameters(
            alpha=entries.positive("alpha", n_clusters, width),
            beta=entries.positive("beta", n_clusters, width),
            p_zero=entries.probabilities("p_zero", n_clusters, width),
            p_one=entries.probabilities("p_one", n_clusters, width),
            **entries.spikes(n_clusters, width),
        )
        total = parameters.point_masses()[1].sum(axis=1)
        entries.require("p_zero", total <= 1 + ROUNDING, "at most 1 with the other point masses")
        return parameters

    def from_moments(self, moments: ClusterMoments, loadings: Array | None) -> BetaParameters:
        """Describe each cluster by the Betas that have its means and variances."""
        means, variances = moments.means_and_variances()
        has_inside = moments.counts.sum(axis=0) > 0  # without any, the shapes are held at 1
        means = np.where(has_inside, means.clip(1e-20, 1 - 1e-15), 0.5)
        precisions = np.where(
            has_inside, (means * (1 - means) / variances - 1).clip(1e-3, 1 / FLOOR), 2
        )
        ends = moments.at_ends / np.maximum(moments.counts + moments.at_ends.sum(axis=0), 1e-300)
        shapes = means * precisions, (1 - means) * precisions
        return BetaParameters(*shapes, ends[0], ends[1], *no_spikes(*means.shape))


def _stabilise(y: Array) -> Array:
    """Map proportions to the scale on which a Beta's variance is about 1 / (alpha + beta)."""
    return 2 * np.arcsin(np.sqrt(y))


def _scaled(block: BlockSummary) -> tuple[BetaColumns, Atoms]:
    """Scale the prior to the block, and list its point masses."""
    found, columns, strength = survey(block, _stabilise, True), block.columns, block.prior_strength
    end_shares = columns.at_ends.T / columns.observed
    inside = np.maximum(1 - end_shares.sum(axis=0), 0)
    extent, has_inside = _stabilise(columns.high) - _stabilise(columns.low), inside > 1e-12
    prior = SpreadPrior.weak(found.spread, extent, np.ones(block.width), strength)
    variance, floor = np.where(has_inside, prior[1:], 0.5)  # with no cell inside, shapes stay at 1
    ends = np.where(columns.touches_ends.T, [[0.0], [1.0]], np.nan)
    shares = np.concatenate([end_shares, found.shares * inside])
    return (
        BetaColumns(SpreadPrior(strength, variance, floor), 2 * has_inside, found.kurtosis_charge),
        Atoms(np.concatenate([ends, found.spikes]), shares, strength),
    )


def _cure(columns: Columns, others: Mapping[str, Columns]) -> str:
    low, high = columns.low.min(), columns.high.max()
    if (other := others.get("gaussian")) and other.low.min() >= 0 and other.high.max() <= 1:
        return "The Gaussian block lies in [0, 1], so the blocks look swapped: exchange them"
    if low > -0.01 and high < 1.01:
        return "If this is rounding error, clip the values to [0, 1]"
    if ((columns.low < 0) | (columns.high > 1)).mean() < 0.5:
        return "Correct the cell, make it NaN, or move its column to the Gaussian block"
    if low < 0:
        return (
            "If these are M-values, convert them with 2**m / (1 + 2**m); "
            "if they are expression, the blocks are swapped"
        )
    if high <= 100:
        return "If these are percentages, divide by 100; if expression, the blocks are swapped"
    return "The Beta block takes proportions; pass other measurements as the Gaussian block"
