"""How far a block's fitted rows lay from their clusters, against which new rows are judged.

A responsibility compares the clusters with each other, and is near 1 however far away a row is. The
model's density would show that, but not on a common scale once cells are missing. So distances are
measured here in a plain way that serves every model: column by column, on the block's `Scale`.
"""

from typing import NamedTuple

import numpy as np

from bgmm.families.gaussian import Gaussian
from bgmm.families.scales import Scale
from bgmm.families.stored import Entries
from bgmm.support.arrays import Array

_MAX_COLUMNS = 1000  # evenly spaced; more would not change a mean over columns
_MAX_AXES, _COLUMNS_PER_AXIS = 10, 4
_HUBER = 5.0  # deviations, beyond which a cell counts in proportion and not by its square
_TAIL = 7.0  # a chi-square exceeds `_allowance` with a chance under exp(-7)
_QUANTILE, _MARGIN, _WIDEST = 0.98, 1.5, 3.0
_LEAST_VARIANCE = 1e-2  # of a column's, over all clusters


class Reach(NamedTuple):
    """The fitted rows of one block, in m of its columns.

    Attributes
    ----------
    ends : ndarray of shape (2, m)
        What a cell at either end of its scale counts as: the most extreme other one.
    centres, spreads : ndarray of shape (K, m)
        Means and deviations. No spread is less than the pooled one, so that a small cluster's is not too tight.
    axes : ndarray of shape (m, q)
        The main directions in which rows vary inside their clusters.
    limit : ndarray of shape ()
        The distance beyond which a row is far.
    chance : ndarray of shape ()
        The squared `offset` that the centres' own errors would give.
    """

    ends: Array
    centres: Array
    spreads: Array
    axes: Array
    limit: Array
    chance: Array

    @classmethod
    def of(cls, values: Array, memberships: Array) -> "Reach":
        """Measure `watched` values (n, m), given the weights (n, K) that rows give to clusters."""
        finite = np.where(np.isinf(values), np.nan, values)
        ends = np.nan_to_num([np.fmin.reduce(finite, axis=0), np.fmax.reduce(finite, axis=0)])
        ends += np.outer([-1, 1], ends[0] == ends[1])  # a column of 0s and 1s alone
        values = np.clip(values, *ends)
        centres, deviations = _clusters(values, memberships)
        n_rows, n_clusters = memberships.shape
        codes = memberships.argmax(axis=1)
        residuals = (values - centres[codes]) / deviations[codes]
        distances, axes = _distances(residuals), _main_axes(np.nan_to_num(residuals))
        # New rows had no part in the means and variances, and lie further out than fitted ones.
        spare = max(n_rows - n_clusters, 3)
        inflation = (n_rows + n_clusters) / n_rows * spare / (spare - 2)
        usual = _MARGIN * inflation * max(1.0, np.quantile(distances, _QUANTILE))
        limit = np.clip(1.01 * distances.max(), usual, _WIDEST * usual)
        chance = inflation * n_clusters / n_rows
        return cls(ends, centres, deviations, axes, np.asarray(limit), np.asarray(chance))

    @classmethod
    def from_arrays(cls, entries: Entries, width: int) -> "Reach":
        """Return a checked reach from a model file."""
        shape = entries.length("centres"), len(range(width)[watched_columns(width)])
        return cls(
            entries.finite("ends", 2, shape[1]),
            entries.finite("centres", *shape),
            entries.positive("spreads", *shape),
            entries.finite("axes", shape[1], entries.length("axes", 1)),
            entries.positive("limit"),
            entries.positive("chance"),
        )

    def distances(self, values: Array) -> Array:
        """Return each row's distance (n, K) from each cluster, on which 1 is the limit."""
        values, clusters = self._finite(values), zip(self.centres, self.spreads, strict=True)
        return np.column_stack([_distances((values - c) / d) for c, d in clusters]) / self.limit

    def offset(self, values: Array, codes: Array) -> float:
        """Return how many deviations a typical column is off, in rows of the given clusters (n,).

        Another make-up is no offset: neither other shares of the clusters, nor a move along `axes`.
        """
        residuals = (self._finite(values) - self.centres[codes]) / self.spreads[codes]
        residuals, seen = np.nan_to_num(residuals).clip(-_HUBER, _HUBER), ~np.isnan(residuals)
        # The product of two halves' means leaves out the noise that a square would count.
        counts = np.array([seen[half::2].sum(axis=0) for half in (0, 1)])
        if not (used := counts.all(axis=0)).any():
            return 0.0
        means = (
            np.array([residuals[half::2].sum(axis=0) for half in (0, 1)])[:, used] / counts[:, used]
        )
        axes = np.linalg.qr(self.axes[used, : used.sum() // _COLUMNS_PER_AXIS])[0]
        means -= means @ axes @ axes.T
        doubt = 3 * np.sqrt(np.mean(1 / counts[:, used].prod(axis=0)) / used.sum())
        return float(np.sqrt(max(np.mean(means[0] * means[1]) - self.chance - doubt, 0.0)))

    def _finite(self, values: Array) -> Array:
        is_end = np.isinf(values)
        return np.where(is_end, np.clip(values, *self.ends), values) if is_end.any() else values


def watched_columns(width: int) -> slice:
    """Return the columns of a block on which distances are measured."""
    return slice(None, None, -(-width // _MAX_COLUMNS))


def watched(scale: Scale, cells: Array) -> Array:
    """Return those columns (n, m) of a block's cells, on its scale."""
    columns = watched_columns(cells.shape[1])
    return scale.take(columns).to_line(np.asarray(cells[:, columns], float))


def _clusters(values: Array, memberships: Array) -> tuple[Array, Array]:
    """Return each cluster's means and deviations (K, m)."""
    moments = Gaussian().moments(values, memberships)
    means, variances = moments.means_and_variances()
    total = np.maximum(moments.counts.sum(axis=0), 1e-300)
    pooled = moments.squares.sum(axis=0) / total
    centre = (moments.counts * means).sum(axis=0) / total
    overall = pooled + (moments.counts * (means - centre) ** 2).sum(axis=0) / total
    n_seen = (~np.isnan(values)).sum(axis=0)
    pooled *= n_seen / np.maximum(n_seen - len(means), 1)
    variances = np.maximum(
        variances, np.where(pooled > 1e-12 * overall, pooled, _LEAST_VARIANCE * overall)
    )
    # A column seen in a few rows alone shows no spread to judge by.
    is_known = (overall > 0) & (n_seen >= min(len(values), 2 * len(means) + 4))
    return means, np.where(is_known, np.sqrt(variances), 1e150)


def _distances(residuals: Array) -> Array:
    """Return the rows' mean squared residuals (n,), over what so many cells may reach by chance."""
    sizes, missing = np.abs(residuals), np.isnan(residuals)
    sizes[missing] = 0.0
    counts = np.maximum(sizes.shape[1] - missing.sum(axis=1), 1)
    capped = np.minimum(sizes, _HUBER)
    return np.einsum("nm,nm->n", capped, 2 * sizes - capped) / _allowance(counts)


def _allowance(counts: Array) -> Array:
    """Return Laurent and Massart's bound on a chi-square with so many degrees of freedom."""
    return counts + 2 * np.sqrt(_TAIL * counts) + 2 * _TAIL


def _main_axes(residuals: Array) -> Array:
    """Return about the leading principal axes (m, q), by two steps of subspace iteration."""
    n_rows, width = residuals.shape
    count = min(_MAX_AXES, width // _COLUMNS_PER_AXIS, n_rows)
    axes, residuals = (
        np.random.default_rng(0).standard_normal((width, count)),
        residuals.clip(-_HUBER, _HUBER),
    )
    for _ in range(2 if count else 0):
        axes = np.linalg.qr(residuals.T @ (residuals @ axes))[0]
    return axes
