"""Whether gaps separate the clusters, or they are cuts of a continuum.

Among the rows that drew it, a cut through one cloud can look like a gap. So each row is placed by a
fit that did not see it.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bgmm.diagnostics.folds import Folds, folds_by_level, folds_of, needs_refits
from bgmm.diagnostics.refits import restated
from bgmm.diagnostics.result import Result, level
from bgmm.diagnostics.sample import cluster_names
from bgmm.search.valleys import GAP, discriminants, valleys
from bgmm.search.views import Views
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers


def gaps(result: Result) -> pd.DataFrame:
    """See `FitResult.gaps`."""
    names, k = cluster_names(result.model), result.n_components
    if "valleys" not in result.computed:
        own = {k: result.diagnostic_rows.codes} if k > 1 else {}
        result.computed["valleys"] = valleys_by_level(result, own).get(k, np.empty(0))
    (first, second), found = np.triu_indices(k, 1), result.computed["valleys"]
    table = {"first": names[first], "second": names[second], "valley": found}
    return pd.DataFrame(table | {"gap": found <= GAP})


def continua(result: Result) -> list[list[int]]:
    """Group the clusters, by position, that are joined through pairs without a gap."""
    groups = np.arange(result.n_components)
    pairs = np.transpose(np.triu_indices(result.n_components, 1))
    for first, second in pairs[~gaps(result).gap.to_numpy()]:
        groups[groups == groups[second]] = groups[first]
    return [np.flatnonzero(groups == group).tolist() for group in pd.unique(groups)]


def points_of(result: Result) -> tuple[Array, Array]:
    """Return the diagnostics' rows as the search sees them (n, d), and their weights (n,)."""
    with Workers(1):
        views = Views(restated(result)[0])
    (points,), (weights,) = views.coordinates, views.weights
    return points[:, points.any(axis=0)], weights * (len(weights) / result.n)


def valleys_by_level(result: Result, codes: Mapping[int, Array]) -> dict[int, Array]:
    """Return the valley of each pair of clusters, in a partition (n,) at each of some K."""
    if not codes:
        return {}
    points, weights = points_of(result)
    if not needs_refits(level(result, max(codes))):
        none = np.zeros((1, len(points)), bool)
        folds = {k: Folds(none, own[None], none) for k, own in codes.items()}
    elif list(codes) == [result.n_components]:
        folds = {result.n_components: folds_of(result)}
    else:
        folds = folds_by_level(result, codes)
    return {k: _valleys(points, weights, k, codes[k], folds[k]) for k in codes}


def _valleys(points: Array, weights: Array, k: int, codes: Array, folds: Folds) -> Array:
    places = _places(points, weights, k, codes, codes)
    for held_out, refit in zip(folds.held_out[::-1], folds.labels[::-1], strict=True):
        if held_out.any() and refit[0] >= 0:
            places[held_out] = _places(points, weights * ~held_out, k, codes, refit)[held_out]
    found = []
    for first, second in zip(*np.triu_indices(k, 1), strict=True):
        rows = np.flatnonzero((codes == first) | (codes == second))
        is_first = codes[rows] == first
        line = np.where(is_first, places[rows, second], -places[rows, first])
        sides = np.column_stack([is_first, ~is_first]) * weights[rows, None]
        has_both = sides.any(axis=0).all() and line.any()
        found.append(valleys(line[:, None], sides)[0, 1] if has_both else 1.0)
    return np.array(found)


def _places(points: Array, weights: Array, k: int, codes: Array, refit: Array) -> Array:
    """Return each row's places (n, K) on a refit's lines from its cluster to each other one.

    They are measured from halfway between the clusters themselves. If the refit has cut elsewhere,
    both then lie at 0.
    """
    own, others = (
        (labels[:, None] == np.arange(k)) * weights[:, None] for labels in (codes, refit)
    )
    lines, places = discriminants(points, others), np.zeros((len(codes), k))
    means = own.T @ points / (own.sum(axis=0)[:, None] + 1e-9)
    offsets = np.vecdot(lines, means + means[:, None]) / 2
    for cluster in range(k):
        places[codes == cluster] = points[codes == cluster] @ lines[cluster].T - offsets[cluster]
    return places
