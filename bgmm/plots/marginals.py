"""A mixture's marginal distribution in one feature or two: by its formula, or else from draws."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.diagnostics.components import draw_columns, has_formula, log_densities
from bgmm.diagnostics.names import Names
from bgmm.families.parameters import point_masses, take_columns
from bgmm.model.mixture import Mixture
from bgmm.plots.features import find_column, label_with_block
from bgmm.support.arrays import Array

_REACH = 3.5  # standard deviations around each cluster's mean
_TAIL = 0.005  # of a cluster's draws, left out at each end
_N_BINS = {1: 400, 2: 120}  # along each axis, by the number of axes
_MOST_VALUES = 60  # whole numbers that get a bin each
_DRAWS = 20_000  # from each component


class Bins(NamedTuple):
    """Equal bins along an axis. Those of a discrete feature hold one value each."""

    edges: Array
    is_discrete: bool

    @property
    def middles(self) -> Array:
        """The bins' centres."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    @property
    def span(self) -> tuple[float, float]:
        """The two outer edges."""
        return float(self.edges[0]), float(self.edges[-1])


class Feature(NamedTuple):
    """A modelled column of a mixture."""

    model: Mixture
    block: str
    position: int

    @classmethod
    def named(cls, model: Mixture, name: Any) -> Feature:
        """Find a column by its name, or by a pair of its block and name."""
        return cls(model, *find_column(model, name))

    def label(self, names: Names) -> str:
        """Return the feature as an axis names it."""
        return label_with_block(names, self.block, self.model.columns[self.block][self.position])

    @property
    def is_continuous(self) -> bool:
        """Whether the block's parameters have means and variances."""
        return self.model.families[self.block].is_continuous

    @property
    def has_density(self) -> bool:
        """Whether the feature's density has a formula."""
        return self.is_continuous and has_formula(self.model, self.block)

    def centres(self) -> Array:
        """Return the clusters' means (K,) without any point masses, or their likeliest levels."""
        parameters = self.model.parameters[self.block]
        if self.is_continuous:
            return parameters.means[:, self.position]
        if self.levels():  # a mean of codes would mean nothing
            codes, chances = (a[..., self.position] for a in point_masses(parameters))
            return codes[chances.argmax(axis=1)]
        return _draw([self])[: self.model.n_components, :, 0].mean(axis=1)

    def levels(self) -> dict[float, Any]:
        """Return a categorical feature's levels by their codes; any other has none."""
        codes = np.empty(0) if self.is_continuous else self._atoms()[0]
        return dict(zip(codes, self.model.families[self.block].present(codes), strict=True))

    def point_masses(self) -> tuple[Array, Array]:
        """Return the values that the density leaves out, and their probabilities."""
        return self._atoms() if self.has_density else (np.empty(0), np.empty(0))

    def span(self, cells: Array) -> tuple[float, float]:
        """Return a range that holds the given cells and the clusters' densities."""
        means = self.centres()
        reach = _REACH * np.sqrt(self.model.parameters[self.block].variances[:, self.position])
        ends = np.concatenate([means - reach, means + reach, cells])
        ends = ends.clip(*self.model.families[self.block].bounds)
        return float(np.nanmin(ends)), float(np.nanmax(ends))

    def _atoms(self) -> tuple[Array, Array]:
        values, chances = point_masses(self.model.parameters[self.block])
        shares = self.model.weights @ chances[..., self.position]
        return values[shares > 0, self.position], shares[shares > 0]


def binned_densities(features: Sequence[Feature], cells: list[Array]) -> tuple[list[Bins], Array]:
    """Return bins that hold the given cells, and each weighted density (components, *bins)."""
    n_bins, pairs = _N_BINS[len(features)], list(zip(features, cells, strict=True))
    if all(feature.has_density for feature in features):
        bins = [Bins(np.linspace(*one.span(seen), n_bins + 1), False) for one, seen in pairs]
        densities = _by_formula(features, bins)
    else:
        draws = _draw(features)
        bins = [_bins_of(draws[..., at], seen, n_bins) for at, seen in enumerate(cells)]
        densities = np.array([_smoothed_histogram(component, bins) for component in draws])
    return bins, (densities.T * features[0].model.component_weights).T


def _columns(features: Sequence[Feature]) -> dict[str, Array]:
    blocks = dict.fromkeys(feature.block for feature in features)
    return {name: np.array([f.position for f in features if f.block == name]) for name in blocks}


def _by_formula(features: Sequence[Feature], bins: list[Bins]) -> Array:
    model, columns = features[0].model, _columns(features)

    def restricted(parameters: dict[str, Any]) -> dict[str, Any]:
        return {block: take_columns(parameters[block], at) for block, at in columns.items()}

    marginal = dataclasses.replace(
        model,
        parameters=restricted(model.parameters),
        background=model.background and restricted(model.background),
        transforms=(),
        latent={},
    )
    grid = np.array(np.meshgrid(*(axis.middles for axis in bins), indexing="ij"))
    parts = np.hsplit(grid.reshape(len(bins), -1).T, len(columns))
    densities = np.exp(log_densities(marginal, dict(zip(columns, parts, strict=True))))
    return densities.T.reshape(-1, *grid.shape[1:])


def _draw(features: Sequence[Feature]) -> Array:
    """Return draws (components, _DRAWS, features)."""
    model, rng = features[0].model, np.random.default_rng(0)
    codes = np.arange(len(model.component_names)).repeat(_DRAWS)
    try:
        blocks = draw_columns(model, _columns(features), codes, rng)
    except NotImplementedError as error:
        raise ValueError(f"{error}, which a plot of its density needs") from error
    return np.hstack(list(blocks.values())).reshape(-1, _DRAWS, len(features))


def _bins_of(draws: Array, cells: Array, n_bins: int) -> Bins:
    ends = np.append(np.quantile(draws, [_TAIL, 1 - _TAIL], axis=1), cells)
    low, high = np.nanmin(ends), np.nanmax(ends)
    if (draws == draws.round()).all() and high - low <= _MOST_VALUES:
        return Bins(np.arange(np.floor(low), np.ceil(high) + 2) - 0.5, True)
    return Bins(np.linspace(low, high if high > low else low + 1, n_bins + 1), False)


def _smoothed_histogram(draws: Array, bins: list[Bins]) -> Array:
    """Return a kernel estimate of the density of draws (n, axes), with Scott's bandwidth."""
    counts = np.histogramdd(draws, [axis.edges for axis in bins])[0] / len(draws)
    for at, axis in (pair for pair in enumerate(bins) if not pair[1].is_discrete):
        column, step = draws[:, at], axis.edges[1] - axis.edges[0]
        spread = np.ptp(np.quantile(column, [0.16, 0.84])) / 2
        grain = 0.7 * (column == column.round()).all()  # whole numbers would leave bins empty
        width = max(spread * len(draws) ** (-1 / (len(bins) + 4)), step, grain)
        kernel = np.exp(-0.5 * ((axis.middles[:, None] - axis.middles) / width) ** 2)
        smoothed = np.tensordot(kernel / kernel.sum(axis=0) / step, counts, (1, at))
        counts = np.moveaxis(smoothed, 0, at)
    return counts
