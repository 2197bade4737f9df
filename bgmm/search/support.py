"""Whether the rows can support a correlated covariance, when the user has not asked for one."""

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.term import View
from bgmm.families.gaussian import Gaussian
from bgmm.model.recipes import Recipe

MAX_CORRELATED = 200  # Gaussian columns
_MAX_GAPS = 10  # in an average row that has the block: their cost grows with the cube
_FLAT = 1e-6  # a standardised variance that is only rounding error
_FEW_COLUMNS = 8
# The shifts' share of the variance, in units of ln(n) / n. Noise with shifts, from 40 x 120 to
# 350 x 600, gets false diagonal clusters never at 1/4, sometimes at 1/2 and mostly at 1.
_MISLEADING = 1 / 3


def rows_per_matrix(width: int) -> float:
    """Return the rows that a covariance needs: two a column, and one for every two entries."""
    return max(2 * width, width * (width + 1) / 4)


def obstacle(recipe: Recipe, block: Array) -> str | None:
    """Say what, apart from its size, rules correlation out for a Gaussian block (n, p)."""
    assert isinstance(recipe.family, Gaussian) and recipe.atoms is not None
    (cells,) = recipe.family.statistics(
        View("", recipe.missing, hidden=recipe.atoms.values).cells(block)
    )
    gaps, width = np.isnan(cells).sum(axis=1), cells.shape[1]
    if gaps[gaps < width].sum() > _MAX_GAPS * (gaps < width).sum():
        return f"its rows have more than {_MAX_GAPS} missing or spiked cells on average"
    complete = cells[gaps == 0]
    enough = len(complete) >= 2 * width and width > _FEW_COLUMNS
    if enough and _n_dependent(complete, recipe.family.prior.floor) > _FEW_COLUMNS:
        return "its columns are linearly dependent, as they are when rows have been centred"
    return None


def has_shifts(recipe: Recipe, n: float) -> bool:
    """Say whether n rows' means vary so much that a diagonal model could cut clusters by them."""
    return recipe.shifts is not None and recipe.shifts.share > _MISLEADING * np.log(n) / n


def _n_dependent(cells: Array, floor: Array) -> int:
    """Count the columns that take a small part in a direction without variance.

    In such a direction every covariance has collapsed, and only the prior sets its likelihood. A
    dependence among a few columns, such as a duplicate, is another matter: it ties them so tightly
    that a diagonal model would answer with many false clusters.
    """
    variances, directions = np.linalg.eigh(np.cov(cells.T) - np.diag(np.maximum(floor, _FLAT)))
    parts = (directions[:, variances < 0] ** 2).sum(axis=1)
    return int(((parts > 0.1 / len(parts)) & (parts < 2 / _FEW_COLUMNS)).sum())
