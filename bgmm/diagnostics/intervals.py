"""Bias-corrected bootstrap intervals for the weights and parameters."""

import numbers
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.bounds import bias_corrected, jeffreys
from bgmm.diagnostics.effort import Effort
from bgmm.diagnostics.estimands import Estimands, is_point_mass
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.refits import Refits, Refitter, freed
from bgmm.diagnostics.resampling import match_clusters, resampled
from bgmm.em.rows import Rows
from bgmm.families.structure import UNTIED
from bgmm.support.arrays import Array, take

MAX_DRAWS = 2**28  # parameters times resamples, at four bytes each
_MANY_COLLAPSED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """Confidence intervals from the bootstrap.

    Attributes
    ----------
    table : DataFrame
        A row for each `block`, `parameter`, `cluster` and `feature` (and `other_feature`, for a
        covariance). `fitted` is the model's value, and `estimate` the value once the clusters no
        longer share what the search had them share. `low`, `high` and `std_error` go with that.
    level : float
    n_resamples : int
    n_collapsed, n_unfinished : int
        Refits that lost a cluster, which are left out, and that ran out of passes, which are not.
    """

    table: pd.DataFrame
    level: float
    n_resamples: int
    n_collapsed: int
    n_unfinished: int

    @property
    def weights(self) -> pd.DataFrame:
        """The rows of the mixing weights, by cluster."""
        rows = self.table[self.table.block.isna()]
        return rows.set_index("cluster").loc[:, "fitted":]

    def describe(self) -> str:
        """Say how the figures came about."""
        return (
            f"{100 * self.level:g}% bias-corrected intervals from {self.n_resamples:,} bootstrap "
            f"resamples; {self.n_collapsed} refits collapsed and are left out, and "
            f"{self.n_unfinished} ran out of passes."
        )

    def __repr__(self) -> str:
        return f"{self.table.dropna(axis=1, how='all')!r}\n{self.describe()}"


def intervals(
    result: Fitted, effort: Effort, level: float, features: Iterable[Any] | None
) -> Intervals:
    """See `FitResult.intervals`."""
    estimands = Estimands(result.model, features)
    _check(level, effort.n_refits, len(estimands.codes))
    bootstrap = _Bootstrap(result, estimands)
    cells = bootstrap.refitter.cells_per_fit(result.n_components)
    draws, unfinished = zip(*effort.in_batches("Intervals", cells, bootstrap.batch), strict=True)
    n_collapsed = _count_collapsed(sum(map(len, draws)), effort.n_refits)
    table = estimands.names.assign(fitted=estimands.fitted(), **bootstrap.summarise(draws, level))
    return Intervals(table, float(level), effort.n_refits, n_collapsed, sum(unfinished))


class _Bootstrap:
    """Refits that keep the model's structure, and end with one M-step that is free of it.

    A column that selection left out, or a spread that the search tied, has one value for all
    clusters. An interval for that value would be far too narrow for any one of them.
    """

    def __init__(self, result: Fitted, estimands: Estimands) -> None:
        self.refitter, self.estimands = Refitter(result), estimands
        self.model, self.freed = result.model, freed(result)
        sample = self.refitter.sample
        self.sizes = self.refitter.weights @ sample.responsibilities
        self.centre = self._point(self.refitter.own_rows)
        self.estimate = self._point(self.refitter.all_rows()) if sample.is_partial else self.centre

    def batch(self, count: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Return the sound refits' distances (B, P) from the centre, and how many were cut off."""
        rows = self.refitter.rows(resampled(self.refitter, count, rng))
        refits = self._refit(rows, count)
        sound = take(refits, ~refits.collapsed)
        if not len(sound.stats):
            return np.empty((0, len(self.centre)), np.float32), 0
        labels = self.refitter.labels(self.refitter.own_rows, sound)
        partners, _ = match_clusters(self.refitter.sample, labels)
        distances = self._values(sound, partners) - self.centre
        return distances.astype(np.float32), int(sound.unfinished.sum())

    def summarise(self, draws: Sequence[Array], level: float) -> dict[str, Array]:
        """Return the columns of the table."""
        estimate, sizes = self.estimate, self.sizes[self.estimands.codes]
        counts = np.where(self._rests_on_all_rows(), self.refitter.n, sizes)
        below, above, error = bias_corrected(draws, counts, level)
        low, high, mass = estimate + below, estimate + above, is_point_mass(self.estimands.names)
        # A cluster that has no exact zero has none in any resample either.
        lowest, highest = jeffreys(estimate[mass], sizes[mass], level)
        low[mass], high[mass] = np.minimum(low[mass], lowest), np.maximum(high[mass], highest)
        return {"estimate": estimate, "std_error": error, "low": low, "high": high}

    def _refit(self, rows: Rows, count: int) -> Refits:
        return self.refitter.run(rows, [self.refitter.start(count)])

    def _point(self, rows: Rows) -> Array:
        return self._values(self._refit(rows, 1), np.arange(self.model.n_components)[None])[0]

    def _values(self, refits: Refits, partners: Array) -> Array:
        weights, parameters = self.refitter.parameters(refits.stats, self.refitter.n, self.freed)
        return self.estimands.values(weights, parameters, partners)

    def _rests_on_all_rows(self) -> Array:
        """Mark the weights, and the spreads that the user has tied."""
        names = self.estimands.names
        tied = {
            "variance": self.freed.covariance in UNTIED,
            "covariance": self.freed.covariance in UNTIED,
            "precision": self.freed.beta_precision == "tied",
        }
        return (names.block.isna() | names.parameter.isin(list(filter(tied.get, tied)))).to_numpy()


def _check(level: float, count: int, n_parameters: int) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    if count < (fewest := round(2 / (1 - level)) - 1):
        raise ValueError(f"level={level} needs n_resamples of at least {fewest}, not {count}")
    if count * n_parameters > MAX_DRAWS:
        raise ValueError(
            f"{count:,} resamples of {n_parameters:,} parameters are above the limit of "
            f"{MAX_DRAWS:,} values. Name the features that you need, as features=[...]"
        )


def _count_collapsed(n_sound: int, count: int) -> int:
    lost = f"{count - n_sound} of {count} bootstrap refits lost a cluster"
    if n_sound < 2:
        raise ValueError(f"{lost}, which leaves no interval. Fit fewer clusters")
    if count - n_sound > _MANY_COLLAPSED * count:
        warnings.warn(f"{lost}, so the intervals of small clusters are too narrow.", stacklevel=4)
    return count - n_sound
