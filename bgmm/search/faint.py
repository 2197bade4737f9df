"""Clusters in a wide table that are too faint for k-means to find, or for BIC alone to believe."""

from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.kernels.sweep import FREE
from bgmm.search.messages import Belief, believe
from bgmm.search.points import seeds_for, standardised
from bgmm.search.problem import Problem
from bgmm.search.scaling import robust_columns
from bgmm.search.views import Views

_TOO_MANY = 7  # clusters: the work doubles with each, and this many only shows that fewer won't do
_MAX_CELLS = 2**22
_FAINT = 2  # the leading axis's variance, at most, over the largest that noise would have
_CONVINCING = np.log(10)  # odds of ten to one
_REACH = 3.0  # deviations: cells further out are pulled in
_TRIES = 4
_SMALLEST = 0.05  # of the rows: a smaller cluster cannot be both faint and real


class Faint(NamedTuple):
    """A partition (n,) whose clusters the integrated likelihood supports."""

    n_clusters: int
    labels: Array


def find_faint(problem: Problem, views: Views) -> Faint | None:
    """Return the best supported partition of a table that looks much like noise, if it has one."""
    if not (_is_unconstrained(problem) and views.is_wide and _is_faint(problem, views)):
        return None
    rows = np.flatnonzero(views.weights)
    beliefs = _climb(problem, views, rows)
    k = max(beliefs, key=lambda k: beliefs[k].evidence, default=0)
    if not 1 < k < _TOO_MANY or min(beliefs[k].evidence, beliefs[k].clumping) < _CONVINCING:
        return None
    labels = np.full(len(views.weights), FREE, np.int16)
    labels[rows] = beliefs[k].responsibilities.argmax(axis=1)
    smallest = np.bincount(labels[rows], minlength=k).min() / len(rows)
    return Faint(k, labels) if smallest >= _SMALLEST else None


def _is_unconstrained(problem: Problem) -> bool:
    """Say whether the options leave the choice of columns open, and each row is one observation."""
    options, table, repeats = problem.options, problem.table, problem.repeats
    return (
        options.select_columns in ("auto", "two_level")
        and options.covariance in ("auto", "tied_diag", "diag")
        and table.pins is None
        and (repeats is None or bool((repeats.copies == 1).all()))
    )


def _is_faint(problem: Problem, views: Views) -> bool:
    """Compare the leading axis with the edge of the Marchenko-Pastur law."""
    width = sum(problem.widths.values())
    leading = views.coordinates[:, 0] @ views.coordinates[:, 0] / problem.n
    edge = (1 + np.sqrt(width / problem.n)) ** 2
    return problem.n * width <= _MAX_CELLS and leading < _FAINT * edge


def _evened_cells(problem: Problem, rows: Array) -> Array:
    """Return cells (n, p) in which no cell, row or column stands out by its size alone."""
    chunk = problem.table.whole
    cells = np.hstack([robust_columns(chunk, name)[rows] for name in problem.recipes])
    gaps = cells == 0
    cells = standardised(np.where(gaps, np.nan, cells.astype(float))).clip(-_REACH, _REACH)
    if gaps.any():  # a pattern of zeros would pass for clusters; the signs follow a flipped column
        signs = np.where((cells**3).sum(axis=0) < 0, -1, 1)
        cells += gaps * signs * np.random.default_rng(0).standard_normal(cells.shape)
    cells /= np.linalg.norm(cells, axis=1, keepdims=True) + 1e-300
    return standardised(cells) * np.sqrt(1 - 1 / len(cells))


def _climb(problem: Problem, views: Views, rows: Array) -> dict[int, Belief]:
    """Go up in K until two in a row are no better than fewer clusters."""
    cells, beliefs = _evened_cells(problem, rows), {}
    best, failures = 0.0, 0
    for k in problem.options.n_components or range(2, _TOO_MANY + 1):
        if 1 < k <= _TOO_MANY and failures < 2:
            seeds = seeds_for(problem.options.seed, k, 4000)
            starts = (views.sparse(d).partition(k, seeds, tries=_TRIES) for d in (k - 1, k + 1))
            found = [believe(cells, labels[0, rows], k) for labels in starts]
            beliefs[k] = max(found, key=lambda belief: belief.evidence)
            failures = 0 if beliefs[k].evidence > best else failures + 1
            best = max(best, beliefs[k].evidence)
    return beliefs
