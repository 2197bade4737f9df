"""A log scale for strongly skewed positive columns, such as counts and TPM.

The link is asinh(x / knee), which is a logarithm above the knee and is defined at 0 and below. The
first row of a link holds the knees, with 0 for a column that is left as it is.
"""

import numpy as np

from bgmm.families.prior import quantiles_of
from bgmm.support.arrays import Array

# The upper decile is this many times the median, and this many times as far from it as the lower.
_SKEWED, _VERY_SKEWED = 2.0, 4.0
_MANY, _SOME = 0.25, 0.1  # of a block's columns; fewer occur in logged tables too
_DECILES = np.array([0.1, 0.5, 0.9])
_NO_COLUMN, _SKEWED_COLUMNS, _ALL_COLUMNS = range(3)


def choose(ordered: Array) -> int:
    """Say from some sorted columns (m, n) which of a block's columns are on a raw scale."""
    deciles = _positive_deciles(ordered)
    if _is_skewed(deciles, _SKEWED).mean() >= _MANY:
        return _ALL_COLUMNS
    return _SKEWED_COLUMNS if _is_skewed(deciles, _VERY_SKEWED).mean() >= _SOME else _NO_COLUMN


def fit(ordered: Array, kind: int) -> Array:
    """Return the link (2, p). A column with a negative cell gets no knee."""
    link = np.zeros((2, len(ordered)))
    if kind != _NO_COLUMN:
        deciles = _positive_deciles(ordered)
        link[0] = deciles[:, 0] / 2 * ((kind == _ALL_COLUMNS) | _is_skewed(deciles, _VERY_SKEWED))
    return link


def to_line(columns: Array, link: Array) -> tuple[Array, Array | None]:
    """Return columns (p, n) on their link's scale, and the log slopes unless all are 0."""
    if not (logged := link[0] > 0).any():
        return columns, None
    values, slopes, knees = columns.copy(), np.zeros(columns.shape), link[0, logged, None]
    ratios = columns[logged] / knees
    values[logged], slopes[logged] = np.arcsinh(ratios), -0.5 * np.log1p(ratios**2) - np.log(knees)
    return values, slopes


def from_line(values: Array, link: Array) -> Array:
    """Undo `to_line`."""
    logged, columns = link[0] > 0, values.copy()
    columns[logged] = np.maximum(link[0, logged, None] * np.sinh(values[logged]), 0.0)
    return columns


def in_words(link: Array) -> str | None:
    """Say how many columns are on a log scale."""
    if not (count := np.count_nonzero(link[0])):
        return None
    return (
        f"is positive and strongly skewed, so {count:,} of its {link.shape[1]:,} columns are "
        "modelled on a log scale (asinh). Give new data unlogged too."
    )


def _positive_deciles(ordered: Array) -> Array:
    """Return three quantiles (p, 3) of the positive cells; 0 where any cell is negative."""
    counts = (ordered > 0).sum(axis=1) * (ordered[:, 0] >= 0)
    zeros = (ordered == 0).sum(axis=1) if (ordered[:, 0] == 0).any() else 0
    return quantiles_of(ordered, counts, _DECILES, zeros) * (counts > 0)[:, None]


def _is_skewed(deciles: Array, fold: float) -> Array:
    low, median, high = deciles.T
    return (high - median > fold * (median - low)) & (high > fold * median) & (median > low)
