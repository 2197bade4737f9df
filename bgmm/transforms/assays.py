"""The built-in links of whole blocks: read counts, the shapes of profiles, and p-values."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bgmm.families.beta import Beta
from bgmm.families.categorical import Categorical
from bgmm.families.gaussian import Bounded, Gaussian
from bgmm.families.protocol import LARGEST, BlockFamily
from bgmm.families.stored import Entries
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array
from bgmm.transforms.links import Asinh, Assay, Logit, probed, sorted_columns

FEWEST_GENES = 20  # with fewer columns, a row's total is as likely its signal as its depth
# Logs of fewer reads than this are biased by the depth, so a shallow row's are scaled linearly.
_PSEUDOCOUNT, _SHALLOW = 4.0, 0.1
# A gene with a greater share of all reads, or more deviations out, sways a row's depth no more.
_DOMINANT, _OUTLYING = 0.01, 10
_SCORES = 10  # the top of the usual rating scales
ABOVE_LOGS = 100  # no logarithm of a measurement is so large
_WHOLE = 0.2  # of the cells; values with one decimal are whole in a tenth
_SIGNIFICANT = 0.001  # the threshold of Lee et al. (2002), for binding


@dataclass(frozen=True, eq=False)
class Counts(Assay):
    """Read counts, with a row for each sample: ``custom={name: (bgmm.Counts(), table)}``.

    They are modelled by the generalised log, log2((x + sqrt(x² + 4 c²)) / 2), of x = count / depth
    with a pseudocount c. Unlike log2(x + c) it is straight at 0, so that a few reads have the same
    mean at any depth. A row's depth is its total over that of the fitted means in the columns that
    it has, so it needs no other row. No one gene, such as a globin, can dominate that total.

    Attributes
    ----------
    means, variances : ndarray of shape (p,)
        Of the fitted counts, at the median depth.
    pseudocount : float
    """

    means: Array = field(default_factory=lambda: np.empty(0), repr=False)
    variances: Array = field(default_factory=lambda: np.empty(0), repr=False)
    pseudocount: float = _PSEUDOCOUNT

    kind = "counts"
    source = Bounded((0.0, LARGEST), "no read count; pass the counts before any log or centring")

    def fitted(self, cells: Array, weights: Array) -> Self:
        """Measure the columns, on the scale of the median row."""
        link = type(self)(np.ones(cells.shape[1]), np.full(cells.shape[1], LARGEST))
        for _ in range(3):  # the depths and the means each rest on the other
            depths = link.depths(cells)
            if not (counted := weights * (depths > 0)).any():
                return link
            low, median = np.quantile(
                np.nan_to_num(depths), [_SHALLOW, 0.5], weights=counted, method="inverted_cdf"
            )
            found = Gaussian().moments(cells * (median / depths[:, None]), counted[:, None])
            (means,), (variances,) = found.means_and_variances()
            variances = np.maximum(variances, means + 1e-12)  # no count is steadier than Poisson
            link = type(self)(means.clip(0), variances, float(_PSEUDOCOUNT * median / low))
        return link

    def depths(self, cells: Array) -> Array:
        """Return the rows' depths (n,), which are NaN for those without a read."""
        weights = np.minimum(_DOMINANT * self.means.sum() / (self.means + 1e-12), 1)
        counts, expected = np.nan_to_num(cells), ~np.isnan(cells) @ (weights * self.means) + 1e-12
        most = self.means + _OUTLYING * np.sqrt(self.variances + 1)
        totals = np.minimum(counts, np.outer(counts @ weights / expected, most)) @ weights
        return np.where(totals > 0, totals / expected, np.nan)

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the values, and the log slopes at each row's depth."""
        depths = self.depths(cells)[:, None]
        scaled = cells / depths
        roots = np.sqrt(scaled**2 + 4 * self.pseudocount**2)
        return log((scaled + roots) / 2) / np.log(2), -log(np.log(2) * depths * roots)

    def from_line(self, values: Array) -> Array:
        """Return counts at the median depth."""
        return np.round(np.exp2(values) - self.pseudocount**2 * np.exp2(-values)).clip(0)

    def noisiness(self, cells: Array) -> Array:
        """Scale the Poisson part of the columns' variances by each row's depth."""
        poisson = (self.means / self.variances).sum() / (np.count_nonzero(self.means) or 1)
        return 1 + poisson * np.nan_to_num(1 / self.depths(cells) - 1)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return {name: np.asarray(values) for name, values in vars(self).items()}

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Self:
        """Return a checked link from a model file."""
        means, variances = entries.finite("means", width), entries.positive("variances", width)
        entries.require("means", means >= 0, "at least 0")
        return cls(means, variances, float(entries.positive("pseudocount")))

    def in_words(self) -> str:
        """Give the formula."""
        return (
            "held read counts, which were divided by each row's depth and put on a generalised "
            f"log scale, with a pseudocount of {self.pseudocount:.3g}"
        )


class LogCounts(Gaussian):
    """The values of `Counts`, of which only the furthest are drawn in.

    One read lies some way out in a shallow row, and drawing that in would sort the rows by depth.
    """

    knee = 4.0


def are_counts(cells: Array, highs: Array) -> bool:
    """Say whether rows (n, p) without negative cells plainly hold counts, given the maxima (p,)."""
    top = np.sort(highs)[-FEWEST_GENES // 4]  # that of several columns, and not of an age alone
    some = cells[:, probed(len(highs))]
    if top <= _SCORES or not len(positive := some[some > 0]):
        return False
    # Scores and pixels share a ceiling, and logs and measurements lack the long tail.
    if (highs == top).mean() > 0.25 or top < 4 * np.median(positive):
        return False
    has_zeros, totals = (some == 0).any(), np.nansum(cells, axis=1)
    if has_zeros and positive.min() > _SCORES:  # intensities, with 0 for "not detected"
        return False
    # RSEM and salmon share some reads out in fractions. Unlike TPM, their totals still differ.
    is_whole = np.mean(positive == np.round(positive)) > _WHOLE
    if not (is_whole or (has_zeros and top > ABOVE_LOGS and totals.std() > 0.1 * totals.mean())):
        return False
    some = some[:, np.nansum(some, axis=0) > _SCORES]
    ratios = np.nanvar(some, axis=0) / np.nanmean(some, axis=0)
    return bool(len(ratios) and np.median(ratios) > 0.9)  # a Poisson's is 1


@dataclass(frozen=True, eq=False)
class Profiles(Assay):
    """Each row's shape: its cells less their mean, over their deviation. A flat row is all 0.

    Attributes
    ----------
    scale : Asinh or Logit
        What is done to the cells first. Counts and the like are logged, and each column's knee
        allows for its depth.
    """

    scale: Asinh | Logit = Asinh(np.zeros((2, 0)))  # noqa: RUF009

    kind = "profiles"

    def fitted(self, cells: Array, weights: Array) -> Self:
        """Choose the scale."""
        ordered = sorted_columns(cells)
        scale = type(self.scale).of(ordered, self.scale.choose(ordered))
        if scale.n_logged and np.nanmin(cells) >= 0:
            # Totals would lend the profile of the most expressed genes to all the others.
            logs, knees = np.ma.log(np.nan_to_num(cells)), scale.table[0]
            ratios = np.ma.median(logs - logs.mean(axis=1, keepdims=True), axis=0).filled(0.0)
            knees[:] = np.median(knees[knees > 0]) * np.exp(ratios)
        elif isinstance(scale, Asinh):  # logging only some of a row would bend it
            scale.table[:] = 0.0
        return type(self)(scale)

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the shapes. They have no slopes, so the likelihood is that of the shapes."""
        line = self.scale.to_line(cells)[0]
        counts = np.maximum((~np.isnan(line)).sum(axis=1, keepdims=True), 1)
        means = np.nansum(line, axis=1, keepdims=True) / counts
        deviations = np.sqrt(np.nansum((line - means) ** 2, axis=1, keepdims=True) / counts)
        varies = deviations > 1e-12 * np.abs(means)
        return (line - means) / np.where(varies, deviations, np.inf), None

    def from_line(self, values: Array) -> Array:
        """Return rows that have these shapes."""
        lowest = np.nanmin(values, axis=1, keepdims=True) if self.scale.n_logged else 0.0
        return self.scale.from_line(values - lowest)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return {"scale": self.scale.table}

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Self:
        """Return a checked link from a model file."""
        return cls(type(cls().scale)(entries.floats("scale", 2, width)))

    def in_words(self) -> str:
        """Name the scale."""
        scale = "logs scaled for depth" if self.scale.n_logged else self.scale.in_words()
        return (
            f"was taken {'as ' * bool(self.scale.n_logged)}{scale} and standardised within each "
            "row, so that rows were compared by the shape of their profiles"
        )


@dataclass(frozen=True, eq=False)
class ProportionProfiles(Profiles):
    """The shapes of rows of proportions."""

    scale: Asinh | Logit = Logit(np.zeros((2, 0)))  # noqa: RUF009

    kind = "proportion_profiles"
    source = Beta()


@dataclass(frozen=True, eq=False)
class PValues(Assay):
    """P-values, such as those of binding: ``custom={name: (bgmm.PValues(), table)}``.

    Only small ones are evidence, so each is modelled as a call: significant or not.

    Parameters
    ----------
    threshold : float
        The p-value below which a cell is significant.
    """

    threshold: float = _SIGNIFICANT

    kind = "pvalues"
    is_rowwise = False
    source = Bounded((0.0, 1.0), "no p-value; if these are -log10(p), pass 10 ** -table")

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError(f"threshold must lie between 0 and 1, not be {self.threshold!r}")

    @property
    def family(self) -> BlockFamily:
        """That of the calls."""
        return Categorical([f"above {self.threshold:g}", f"below {self.threshold:g}"])

    def fitted(self, cells: Array, weights: Array) -> Self:
        """Return the link as it is."""
        return self

    def to_line(self, cells: Array) -> tuple[Array, Array | None]:
        """Return the calls. They have no slopes, so the likelihood is that of the calls."""
        return np.where(np.isnan(cells), np.nan, cells < self.threshold), None

    def from_line(self, values: Array) -> Array:
        """Return the middle of each call's range."""
        return (1 + self.threshold - values) / 2

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        return {"threshold": np.asarray(self.threshold)}

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> Self:
        """Return a checked link from a model file."""
        return cls(float(entries.probabilities("threshold")))

    def in_words(self) -> str:
        """Give the threshold."""
        return f"held p-values, of which only those below {self.threshold:g} counted as evidence"


def are_p_values(cells: Array) -> bool:
    """Say whether proportions are like p-values: some tiny, and the rest spread over the range."""
    inside = cells[(cells > 0) & (cells < 1)]
    upper, near_one = np.histogram(inside, 3, (0.4, 1))[0], np.count_nonzero(inside > 0.99)
    # Even null p-values are tiny as often as the threshold says; methylation is U-shaped instead.
    has_tiny = np.count_nonzero(inside < _SIGNIFICANT) > _SIGNIFICANT / 2 * len(inside)
    is_even = 3 * upper.min() > upper.max() and near_one < 0.1 * upper.sum()
    return bool(has_tiny and is_even and 2 * (cells > 0.4).sum() > (cells <= 0.4).sum())


ASSAYS: dict[str, type[Assay]] = {
    link.kind: link for link in (Counts, Profiles, ProportionProfiles, PValues)
}
