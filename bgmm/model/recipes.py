"""How a block is to be modelled: its family, scaled to the data, and its point masses."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bgmm.arrays import Array, Flags, concatenate, take
from bgmm.data import survey
from bgmm.data.profile import Columns
from bgmm.data.survey import Spread
from bgmm.engine.packing import Chunk
from bgmm.families.atoms import Atoms
from bgmm.families.base import Family, Moments, SpreadPrior
from bgmm.families.beta import Beta
from bgmm.families.gaussian import Gaussian
from bgmm.model.loadings import Grouper, ShiftSurvey
from bgmm.model.parameters import BetaParameters, GaussianParameters

FLOOR = 1e-8  # of a variance, relative to its column's; and of 1 / (alpha + beta)
_PRIOR_WIDTH = 0.5  # the prior's deviation, relative to the column's local one
_REACH = 10  # local deviations: a cell further out sways a correlation or a loading no more
_RIDGE = 1e-3  # keeps that correlation from being singular
_SLAB_CELLS = 2**20


class Recipe(NamedTuple):
    """All that is needed to build a block's terms."""

    family: Family
    missing: Flags  # (p,): the columns that have missing cells
    atoms: Atoms | None = None  # over all p columns
    background: Any = None  # the noise component's parameters, as users read them
    correlation: Callable[[], Array] | None = None  # (p, p), for the prior of a covariance matrix
    shifts: ShiftSurvey | None = None


class _Survey(NamedTuple):
    spread: Spread
    spikes: Array  # (S, p)
    shares: Array  # (S, p)
    luck: Array  # (p,): see `Family`


def plain_prior(width: int) -> SpreadPrior:
    """Return no prior, with the numerical floor only."""
    return SpreadPrior(0.0, np.ones(width), np.full(width, FLOOR))


def for_gaussian(
    columns: Columns, sample: Chunk, n: float, strength: float, grouper: Grouper
) -> Recipe:
    """Scale a Gaussian to a sample of distinct rows that stands for n rows."""
    spread, spikes, shares, luck = _survey("gaussian", sample, n, strength)
    extent = columns.high - columns.low
    scale = np.where(spread.deviation > 0, spread.deviation, extent)
    prior = _spread_prior(spread, extent, scale, strength) if strength else plain_prior(len(scale))
    middle, broad = (columns.low + extent / 2)[None], (extent / 2)[None] ** 2
    background = GaussianParameters(middle, broad, None, spikes, shares[None])
    family = Gaussian(spread.median.clip(columns.low, columns.high), scale, prior, luck)
    correlation = functools.partial(_correlation, family, sample) if strength else None
    reach = _REACH * np.where(spread.local > 0, spread.local, scale)
    shifts = ShiftSurvey(sample, family.centre, reach, spikes, grouper)
    atoms = Atoms(spikes, shares, strength)
    return Recipe(family, columns.missing, atoms, background, correlation, shifts)


def for_beta(columns: Columns, sample: Chunk, n: float, strength: float) -> Recipe:
    """Scale a zero-one-inflated Beta to a sample of distinct rows that stands for n rows."""
    spread, spikes, spike_shares, luck = _survey("beta", sample, n, strength)
    width, end_shares = len(columns.low), columns.at_ends.T / columns.observed
    inside = np.maximum(1 - end_shares.sum(axis=0), 0)
    prior, has_inside = plain_prior(width), inside > 1e-12
    if strength:
        extent = _stabilise(columns.high) - _stabilise(columns.low)
        prior = _spread_prior(spread, extent, np.ones(width), strength)
    # With no cell inside (0, 1), the shapes are held at 1.
    variance, floor = np.where(has_inside, prior[1:], 0.5)
    family = Beta(SpreadPrior(strength, variance, floor), 2 * has_inside, luck)
    ends = np.where(columns.touches_ends.T, [[0.0], [1.0]], np.nan)
    shares = np.concatenate([end_shares, spike_shares * inside])
    flat, chances = np.ones((1, width)), shares[None]
    background = BetaParameters(flat, flat, chances[:, 0], chances[:, 1], spikes, chances[:, 2:])
    atoms = Atoms(np.concatenate([ends, spikes]), shares, strength)
    return Recipe(family, columns.missing, atoms, background)


def for_custom(name: str, family: Family, columns: Columns, sample: Chunk) -> Recipe:
    """Use a family as it is. Its noise component is its fit to all rows."""
    cells = sample.cells(name)
    statistics = list(family.statistics(cells))
    statistics += [statistics[0] ** 2] if family.squared else []
    seen = ~np.isnan(cells)
    for _, row, column in np.argwhere(~np.isfinite(statistics) & seen):
        raise ValueError(
            f"the {name!r} block holds {cells[row, column]:g}, for which {type(family).__name__} "
            "has no finite statistic; correct it or make it NaN"
        )
    counts = np.maximum(seen.sum(axis=0), 1.0)[None, None]
    means = np.where(seen, statistics, 0.0).sum(axis=1)[:, None, None] / counts
    pooled = family.estimate(Moments(counts, means, np.zeros(1, bool)))
    return Recipe(family, columns.missing, None, take(pooled, 0))


def for_prediction(parameters: Any, family: Family | None, cells: Array) -> Recipe:
    """Describe new cells (n, p) for evaluation under given parameters."""
    missing, prior = np.isnan(cells).any(axis=0), plain_prior(cells.shape[1])
    if family is not None:
        return Recipe(family, missing)
    values, chances = parameters.point_masses()
    needed = (
        chances.any(axis=0) | [(cells == row).any(axis=0) for row in values]
        if len(values)
        else False
    )
    atoms = Atoms(np.where(needed, values, np.nan), chances.mean(axis=0), 0.0)
    if isinstance(parameters, BetaParameters):
        return Recipe(Beta(prior), missing, atoms)
    centre, scale = np.median(parameters.means, axis=0), np.sqrt(parameters.variances.mean(axis=0))
    if parameters.shift_variances is not None:  # a shift is the same in all standardised columns
        loadings = np.sqrt(parameters.shift_variances[0])
        scale = loadings * np.median(scale / loadings)
    return Recipe(Gaussian(centre, scale, prior), missing, atoms)


def _correlation(family: Gaussian, sample: Chunk) -> Array:
    """Return the columns' correlation, or a prior would be far from weak along their thin axes."""
    (cells,) = family.statistics(sample.cells("gaussian"))
    reach = _REACH * np.sqrt(family.prior.variance) / _PRIOR_WIDTH
    cells = np.nan_to_num(cells).clip(-reach, reach)
    cells -= cells.mean(axis=0)
    cells /= np.linalg.norm(cells, axis=0) + 1e-300
    correlation = (1 - _RIDGE) * cells.T @ cells
    np.fill_diagonal(correlation, 1.0)
    return correlation


def _stabilise(y: Array) -> Array:
    """Map proportions to the scale on which a Beta's variance is about 1 / (alpha + beta)."""
    return 2 * np.arcsin(np.sqrt(y))


def _survey(name: str, sample: Chunk, n: float, strength: float) -> _Survey:
    """Survey a block, a slab of columns at a time."""
    slabs = [
        _survey_slab(cells.T.copy(), name, n, strength)
        for _, cells in sample.column_slabs(name, _SLAB_CELLS)
    ]
    spreads, *others = zip(*slabs, strict=True)
    spikes, shares, luck = map(np.hstack, others)
    used = shares.any(axis=1)
    return _Survey(concatenate(list(spreads)), spikes[used], shares[used], luck)


def _survey_slab(columns: Array, name: str, n: float, strength: float) -> _Survey:
    if name == "beta":
        columns[(columns == 0) | (columns == 1)] = np.nan
    # Plain maximum likelihood takes ties and tails at face value.
    ordered = np.sort(columns, axis=1)
    spikes, shares = survey.find_spikes(ordered if strength else ordered[:, :0], name == "beta")
    if shares.any():
        columns[(columns == spikes[:, :, None]).any(axis=0)] = np.nan
        ordered = np.sort(columns, axis=1)
    steady: Callable[[Array], Array] = _stabilise if name == "beta" else np.asarray
    spread, luck = survey.measure(steady(ordered), n if strength else 0), np.zeros(len(columns))
    if strength:  # by chance, one more variance adds (kurtosis - 1) / 2 to 2L
        luck = np.maximum(survey.kurtosis(steady(columns), spread) - 3, 0) / 2
    return _Survey(spread, spikes, shares, luck)


def _spread_prior(spread: Spread, extent: Array, scale: Array, strength: float) -> SpreadPrior:
    """Return the weak prior, with a floor that keeps a cluster from shrinking onto one level."""
    resolution = np.where(spread.deviation > 0, spread.resolution, extent)
    local = np.where(spread.local > 0, spread.local, np.maximum(resolution, spread.deviation))
    floor = np.maximum((resolution / 2) ** 2, FLOOR * np.minimum(local, scale) ** 2) / scale**2
    floor = np.maximum(floor, 1e-30)
    return SpreadPrior(strength, np.maximum((_PRIOR_WIDTH * local / scale) ** 2, floor), floor)
