"""Close calls between K and K + 1 on narrow tables.

BIC charges a cluster's mean as if it could have been anywhere. Where clusters are alike that is too
much, and the integrated likelihood, under a prior that learns how alike they are, knows better.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.search.candidate import CLOSE_CALL, Candidate, Start, best_of
from bgmm.search.messages import log_chance_of_sizes
from bgmm.search.points import standardised, unbounded
from bgmm.search.problem import Problem
from bgmm.search.running import run

_FEWEST_COLUMNS = 6  # to learn from
_SPREADS = np.geomspace(0.02, 1e4, 80)  # variances of cluster means, over that within a cluster
_BEYOND_CHANCE = 3  # standard errors
_ECONOMIES: list[dict[str, Any]] = [
    {"equal_weights": True},
    {"select_columns": True},
    {"select_columns": "two_level"},
]


class Scatter(NamedTuple):
    """A fit's clusters on standardised cells."""

    sizes: Array  # (K,)
    means: Array  # (K, p), about their overall mean
    within: Array  # (p, p): the pooled covariance


def tie_break(problem: Problem, candidates: list[Candidate]) -> list[Candidate]:
    """Return a leaner fit with one more cluster, if the evidence favours that K and BIC this fit.

    The mildest economy that will do is taken, since each describes the clusters less well.
    """
    best = best_of(candidates)
    above = [own for own in candidates if own.n_clusters == best.n_clusters + 1 and own.resumable]
    if best.n_clusters == 1 or not above:  # skew alone can feign the evidence for a second cluster
        return []
    if not _is_narrow_and_tame(problem) or not _is_better(problem, rival := best_of(above), best):
        return []
    for economy in _ECONOMIES:
        if all(getattr(problem.options, name) == "auto" for name in economy):
            start = Start(CLOSE_CALL, rival.structure._replace(**economy), rival.totals)
            if (lean := run(problem, [start], problem.options.rules)[0]).score < best.score:
                return [lean]
    return []


def _is_narrow_and_tame(problem: Problem) -> bool:
    """Say whether the table is narrow and light-tailed. Heavy tails would pass for clusters."""
    if problem.options.criterion != "BIC" or problem.sample is not None or problem.has_many_columns:
        return False
    width, luck = sum(problem.widths.values()), [r.family.luck for r in problem.recipes.values()]
    chance = np.sqrt(6 / problem.n)  # the standard error of one Gaussian column's luck
    return width >= _FEWEST_COLUMNS and np.hstack(luck).sum() < chance * width


def _is_better(problem: Problem, rival: Candidate, best: Candidate) -> bool:
    """Compare the integrated likelihoods of two diagonal fits."""
    structures = rival.structure, best.structure
    if any(own.shape != "diagonal" or own.select_columns for own in structures):
        return False
    more, fewer = _scatter(problem, rival), _scatter(problem, best)
    values = rival.score - _overcharge(more), best.score - _overcharge(fewer)
    return values[0] < values[1] and _is_uncorrelated(more)


def _scatter(problem: Problem, candidate: Candidate) -> Scatter:
    chunk = problem.table.whole
    cells = np.hstack(
        [standardised(unbounded(name, chunk.cells(name))) for name in problem.recipes]
    )
    members = problem.responsibilities(candidate)[:, : candidate.n_clusters]
    members *= chunk.row_weights[:, None]
    sizes, weights = members.sum(axis=0), members.sum(axis=1)
    cells -= weights @ cells / weights.sum()
    means = members.T @ cells / sizes[:, None]
    within = (cells.T * weights @ cells - means.T * sizes @ means) / sizes.sum()
    return Scatter(sizes, means, within + 1e-9 * np.eye(len(within)))


def _overcharge(scatter: Scatter) -> float:
    """Return what BIC charges for the means and weights beyond the cost of integrating them out."""
    sizes, means, within = scatter
    n, width = sizes.sum(), len(within)
    # Along these K - 1 contrasts the means' errors are independent.
    counts, contrasts = np.linalg.eigh(np.diag(sizes) - np.outer(sizes, sizes) / n)
    squares = counts * ((contrasts.T @ means) ** 2 / within.diagonal()).sum(axis=1)
    inflation = 1 + _SPREADS[:, None] * counts[1:]
    for_means = (width * np.log(inflation) + squares[1:] / inflation).sum(axis=1).min()
    orders = math.lgamma(len(sizes) + 1)  # any order of the clusters is the same fit
    for_weights = 2 * (sizes @ np.log(sizes / n) - log_chance_of_sizes(sizes) - orders)
    return float((len(sizes) - 1) * (width + 1) * np.log(n) - for_means - for_weights)


def _is_uncorrelated(scatter: Scatter) -> bool:
    """Test the columns within clusters. Any correlation would pass for evidence of more of them."""
    deviations = np.sqrt(scatter.within.diagonal())
    pairs = (scatter.within / np.outer(deviations, deviations))[np.triu_indices(len(deviations), 1)]
    excess = scatter.sizes.sum() * pairs @ pairs - len(pairs)
    return bool(excess < _BEYOND_CHANCE * np.sqrt(2 * len(pairs)))
