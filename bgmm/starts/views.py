"""Several low-dimensional views of the rows, so that some start sees whichever holds the signal."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.starts.points import Points, seeds_for, weights_with
from bgmm.starts.scaling import remove_shifts, robust_columns
from bgmm.support.arrays import Array
from bgmm.support.pca import standardised
from bgmm.support.workers import SERIAL, Workers

_AXES = 24  # a wider block is reduced to this many principal components
_POWER_STEPS = 3
_GROUP_ROWS, _MAX_GROUPS = 8, 24
_WORTH_A_THREAD = 2000  # rows, over all data sets
JOINT = "joint"


class View(NamedTuple):
    """Points, of which k-means may use only the leading axes: one fewer than it has clusters."""

    points: Points
    leading_only: bool = False


class Views:
    """The rows of S data sets as points: all blocks together, whitened, and each block alone.

    k-means meets the rows in order of their distance from the centre, so that its draws do not
    depend on the order that they came in.

    Attributes
    ----------
    coordinates : ndarray of shape (S, n, d)
        The joint view.
    weights : ndarray of shape (n,)
    named : dict
        Each view, by the name that the table of starts gives it.
    workers : Workers
        Those to share k-means among: one thread, if the rows are few.
    """

    def __init__(
        self,
        chunk: Chunk,
        families: Mapping[str, BlockFamily],
        blocks: Mapping[str, BlockSummary],
        workers: Workers = SERIAL,
    ) -> None:
        self.weights = weights_with(chunk, list(families)).reshape(-1, chunk.n_rows)[-1]
        columns = {name: _columns(chunk, name, family) for name, family in families.items()}
        lengths = sum(
            np.einsum("np,np->n", block[-1], block[-1], dtype=float) for block in columns.values()
        )
        self._order = np.argsort(lengths, kind="stable")
        self._places = np.argsort(self._order)
        axes, self.named = {}, dict[str, View]()
        for name, family in families.items():
            ordered = columns.pop(name)[:, self._order]
            if (loadings := family.row_loadings(blocks[name])) is not None:
                # Clusters may differ in their level alone.
                self._add(f"{name} with shifts", principal_axes(ordered[0])[None], self.weights)
                remove_shifts(ordered[0], loadings.astype(ordered.dtype))
            axes[name] = ordered if len(ordered) > 1 else principal_axes(ordered[0])[None]
        self._add_all(chunk, axes)
        self.workers = workers if self.coordinates[..., 0].size >= _WORTH_A_THREAD else SERIAL

    def kmeans(
        self, view: str, k: int, seeds: Array, sets: Array, tries: int, weights: Array | None = None
    ) -> Array:
        """Return a partition (B, n) of each of some data sets (B,); `weights` may pick rows."""
        points, leading_only = self.named[view]
        weights = None if weights is None else weights[..., self._order] * points.weights
        n_axes = k - 1 if leading_only else None
        labels = points.partition(
            k, seeds, sets, n_axes=n_axes, weights=weights, tries=tries, greedy=True
        )
        return labels[:, self._places]

    def _add_all(self, chunk: Chunk, axes: dict[str, Array]) -> None:
        n_sets = max(map(len, axes.values()))
        joint = np.dstack(
            [np.broadcast_to(block, (n_sets, *block.shape[1:])) for block in axes.values()]
        )
        if n_sets == 1:
            joint = principal_axes(joint[0])[None]
        self.coordinates = joint[:, self._places]
        self._add(JOINT, joint, self.weights)
        self._add("whitened", standardised(joint), self.weights)
        if n_sets == 1:  # several data sets are cut to their leading axes already
            self.named["principal components"] = View(self.named[JOINT].points, leading_only=True)
        for name, block in axes.items() if len(axes) > 1 else ():
            weights = weights_with(chunk, [name]).reshape(-1, chunk.n_rows)[-1]
            self._add(f"{name} block", block, weights)

    def _add(self, name: str, coordinates: Array, weights: Array) -> None:
        self.named[name] = View(Points([coordinates], weights[self._order]))


def small_groups(chunk: Chunk, name: str, loadings: Array) -> Array:
    """Cut rows into more groups (n,) than they have clusters, on a block's unshifted cells."""
    count = int(np.clip(chunk.n_rows // _GROUP_ROWS, 1, _MAX_GROUPS))
    chunk = chunk._replace(weights=None)
    columns = robust_columns(chunk, name)
    remove_shifts(columns, loadings.astype(columns.dtype))
    points = Points([principal_axes(principal_axes(columns))], weights_with(chunk, [name]))
    return points.partition(count, seeds_for(0, count), greedy=True)[0].clip(0)


def _columns(chunk: Chunk, name: str, family: BlockFamily) -> Array:
    """Return a block's centred and scaled coordinates (S or 1, n, d)."""
    if not family.has_coordinates:
        return robust_columns(chunk, name, family.unbounded)[None]
    coordinates = family.unbounded(chunk.cells(name))
    return coordinates.reshape(-1, *coordinates.shape[-2:])


def principal_axes(points: Array) -> Array:
    """Return centred points (n, p) on their leading principal axes, (n, at most _AXES)."""
    if points.shape[1] > 2 * _AXES:
        # The random directions are among rows, so flipping a column's sign changes nothing.
        basis = np.random.default_rng(0).standard_normal((len(points), _AXES + 8), points.dtype)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(points @ (points.T @ basis))[0]
        loadings = (points.T @ basis).astype(float)
        variances, rotation = np.linalg.eigh(loadings.T @ loadings)
        rotated = basis @ rotation * np.sqrt(np.maximum(variances, 0))
    else:
        points = points.astype(float)
        variances, rotation = np.linalg.eigh(points.T @ points)
        rotated = points @ rotation
    # Axes that hold only rounding error would be blown up by whitening.
    return rotated[:, variances >= 1e-9 * variances[-1]][:, ::-1][:, :_AXES]
