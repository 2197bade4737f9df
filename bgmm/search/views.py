"""Several low-dimensional views of the rows, so that some start sees whichever holds the signal."""

from collections.abc import Callable, Iterator

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.search.kmeans import Points, seeds_for, side_by_side, weights_with
from bgmm.search.problem import Problem
from bgmm.support.arrays import Array, by_set
from bgmm.support.pca import principal_scores, standardised
from bgmm.support.workers import SERIAL
from bgmm.transforms.links import sorted_columns

JOINT, LEADING = "joint", "principal components"
_AXES = 24  # a wider block is reduced to this many principal components
_CLIP = 5.0  # robust deviations: cells further out are clipped
_UNIMODAL = 0.25  # the least share of its variance that a cut leaves in a column with one mode
_MAX_WEIGHT = 4.0
_GROUP_ROWS, _MAX_GROUPS = 8, 24
_WORTH_A_THREAD = 2000  # rows, over all data sets


class Views:
    """The rows of a problem's S data sets as points: together, whitened, and block by block.

    k-means meets the rows in order of their distance from the centre, so that its draws do not
    depend on the order that they came in.

    Attributes
    ----------
    coordinates : ndarray of shape (S or 1, n, d)
        The joint view.
    weights : ndarray of shape (S or 1, n)
    blurs : ndarray of shape (S or 1, d, d)
        The scatter that coarse columns leave in it.
    named : dict of Points
        Each view, by the name that the table of starts gives it.
    workers : Workers
        Those to share k-means among: one thread, if the rows are few.
    """

    def __init__(self, problem: Problem) -> None:
        chunk, families = problem.table.whole, problem.deciding
        self.weights = np.atleast_2d(weights_with(chunk, list(families)))
        for name, family in families.items():
            self.weights = self.weights * family.reliabilities(chunk.blocks[name])
        views = dict(pair for name in families for pair in _views_of(problem, name))
        self.coordinates = side_by_side([views[f"{name} block"][0] for name in families])
        is_principal = all(family.is_principal for family in families.values())
        if not is_principal:
            self.coordinates = _on_own_axes(self.coordinates, self.weights)
        floors = next(iter(families.values())).floors if is_principal else None
        self.blurs = np.zeros((1, *self.coordinates.shape[2:] * 2)) if floors is None else floors
        orders = np.argsort(np.vecdot(self.coordinates, self.coordinates), kind="stable")
        self.named = {
            JOINT: Points([self.coordinates], self.weights, orders),
            "whitened": Points([standardised(self.coordinates)], self.weights, orders),
        }
        self.named |= {} if is_principal else {LEADING: self.named[JOINT]}
        if len(families) == 1:
            del views[f"{next(iter(families))} block"]
        self.named |= {name: Points([axes], own, orders) for name, (axes, own) in views.items()}
        is_large = len(problem.sets) * chunk.n_rows >= _WORTH_A_THREAD
        self.workers = problem.workers if is_large else SERIAL

    def kmeans(
        self, view: str, k: int, seeds: Array, sets: Array, tries: int, members: Array | float
    ) -> Array:
        """Return a partition (B, n) of each of some data sets (B,), or of some of their rows."""
        n_axes = k - 1 if view == LEADING else None
        return self.named[view].partition(k, seeds, sets, False, n_axes, members, tries, True)

    def means(self, sets: Array, members: Array) -> tuple[Array, Array]:
        """Return the sizes (B, G) and means (B, G, d) of groups that are marked in (B, G, n)."""
        weights = members * by_set(self.weights, sets)[:, None]
        sizes = weights.sum(axis=2) + 1e-12
        return sizes, weights @ by_set(self.coordinates, sets) / sizes[..., None]


def small_groups(chunk: Chunk, name: str, loadings: Array) -> Array:
    """Cut rows into more groups (n,) than they have clusters, on a block's unshifted cells."""
    count = int(np.clip(chunk.n_rows // _GROUP_ROWS, 1, _MAX_GROUPS))
    chunk = chunk._replace(weights=None)
    axes = _reduced(_without_shifts(_robust_columns(chunk, name, np.asarray), loadings))
    points = Points([axes], weights_with(chunk, [name]))
    return points.partition(count, seeds_for(0, count), greedy=True)[0].clip(0)


def _views_of(problem: Problem, name: str) -> Iterator[tuple[str, tuple[Array, Array]]]:
    """Yield a block's views by name: their points (S or 1, n, d), and their rows' weights."""
    chunk, family = problem.table.whole, problem.families[name]
    weights, is_stacked = weights_with(chunk, [name]), chunk.blocks[name].ndim == 3
    if family.is_principal:
        points = family.unbounded(chunk.blocks[name])
        yield f"{name} block", (points if is_stacked else points[None], weights)
        return
    counted = np.atleast_2d(chunk.row_weights).max(axis=0)
    sets = map(chunk.of_set, problem.sets) if is_stacked else [chunk._replace(weights=counted)]
    if family.has_coordinates:
        columns = [family.unbounded(one.cells(name)) for one in sets]
    else:
        columns = [_robust_columns(one, name, family.unbounded) for one in sets]
    if (loadings := family.row_loadings(problem.blocks[name])) is not None:
        # Clusters may differ in their level alone.
        yield f"{name} with shifts", (_stacked(list(map(_reduced, columns))), weights)
        columns = [_without_shifts(one, loadings) for one in columns]
    yield f"{name} block", (_stacked(list(map(_reduced, columns))), weights)


def _reduced(points: Array) -> Array:
    return principal_scores(points, _AXES, rough=True) if points.shape[1] > _AXES else points


def _stacked(sets: list[Array]) -> Array:
    """Stack data sets' points (n, d). One that lacks a level has fewer axes, and is padded."""
    stack = np.zeros((len(sets), len(sets[0]), max(points.shape[1] for points in sets)))
    for layer, points in zip(stack, sets, strict=True):
        layer[:, : points.shape[1]] = points
    return stack


def _on_own_axes(points: Array, weights: Array) -> Array:
    """Turn each data set (n, d) onto its leading axes, to which a row's copies add nothing."""
    sets, count = np.arange(max(len(points), len(weights))), min(_AXES, points.shape[2])
    pairs = zip(by_set(points, sets), by_set(weights, sets) > 0, strict=True)
    return np.array([principal_scores(one, count, 1.0 * counted) for one, counted in pairs])


def _robust_columns(chunk: Chunk, name: str, unbounded: Callable[[Array], Array]) -> Array:
    """Return a block (n, p) centred and scaled, in single precision to spare memory."""
    points = np.empty((chunk.n_rows, chunk.width(name)), np.float32)
    for run, cells in chunk.column_slabs(name):
        if chunk.weights is not None:
            cells = np.where(chunk.weights[:, None] == 0, np.nan, cells)
        points[:, run] = _scaled(unbounded(cells))
    return points


def _without_shifts(points: Array, loadings: Array) -> Array:
    """Take each row's shift off scaled cells (n, p), in place. A missing cell stays 0."""
    for row in points:
        observed = loadings * (row != 0)
        row -= observed * (row @ observed / max(observed @ observed, 1e-12))
    return points


def _scaled(cells: Array) -> Array:
    """Standardise columns so that outliers count less, and modes more."""
    ordered = sorted_columns(cells)
    counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
    last = np.maximum(counts - 1, 0)
    low, high = (np.take_along_axis(ordered, at, 1) for at in (last // 10, last - last // 10))
    margin = np.where(high > low, (high - low) * (_CLIP / 2.56 - 0.5), np.inf)  # 2.56 sd apart
    low, high = low - margin, high + margin
    weights = _bimodality_weight(ordered.clip(low, high), counts)
    return standardised(cells.clip(low.T, high.T)) * weights


def _bimodality_weight(ordered: Array, counts: Array) -> Array:
    """Return a factor (p,) for sorted columns (p, n) that is above 1 where one has two clear modes.

    Standardising alone would leave a lone marker looking like any column of noise.
    """
    scores = standardised(ordered.T).T
    below = np.arange(1, ordered.shape[1] + 1)
    explained = scores.cumsum(axis=1) ** 2 / np.maximum(below * (counts - below), 1)
    left = np.maximum(1 - explained.max(axis=1), 1e-9)
    lag = max(4, ordered.shape[1] // 20)
    tied = (ordered[:, lag:] == ordered[:, :-lag]).any(axis=1)  # levels and spikes are no modes
    return np.where(tied, 1.0, np.sqrt(_UNIMODAL / left).clip(1, _MAX_WEIGHT))
