"""Several low-dimensional views of the rows, so that some start sees whichever holds the signal."""

import functools

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.packing import Chunk
from bgmm.search.points import Points, seeds_for, standardised, weights_with
from bgmm.search.scaling import remove_shifts, robust_columns

_AXES = 24  # a wider block is reduced to this many principal components
_POWER_STEPS = 3
_SHORTLIST = 2000
_GROUP_ROWS, _MAX_GROUPS = 8, 24


class Views:
    """The rows as points: each block alone, all together, and with the Gaussian block whitened.

    Parameters
    ----------
    chunk : Chunk
    names : list of str
        The blocks.
    loadings : ndarray of shape (p,), optional
        Take each row's shift off its Gaussian cells, which move by these.

    Attributes
    ----------
    points : dict of Points
    coordinates : ndarray of shape (n, d)
        The joint view, on principal axes in falling order of variance.
    """

    def __init__(self, chunk: Chunk, names: list[str], loadings: Array | None = None) -> None:
        self.weights = weights_with(chunk, names)
        axes, shortlists = {}, []
        for name in names:
            columns = robust_columns(chunk, name)
            if loadings is not None and name == "gaussian":
                remove_shifts(columns, loadings.astype(columns.dtype))
            axes[name] = principal_axes(columns)
            shortlists.append(_shortlist(columns, axes[name]))
        self._columns = np.hstack(shortlists)
        self.coordinates = principal_axes(np.hstack(list(axes.values())))
        self.points = {"joint": Points([self.coordinates], self.weights)}
        if len(names) > 1:
            for name, own in axes.items():
                self.points[name] = Points([own], weights_with(chunk, [name]))
        self._axes = axes

    @functools.cached_property
    def whitened(self) -> Points:
        """The Gaussian block with all its principal axes equally long."""
        weights = self.points.get("gaussian", self.points["joint"]).weights
        return Points([standardised(self._axes["gaussian"])], weights)

    @property
    def is_wide(self) -> bool:
        """Whether there are so many columns for the rows that noise blurs the principal axes."""
        n_rows, width = self._columns.shape
        return width > 2 * _AXES and 10 * width > n_rows

    def log_distances(self, rows: Array) -> Array:
        """Return the logs of some rows' mean squared distances from their centre."""
        cells = self._columns[rows]
        seen = cells != 0
        cells -= seen * (cells.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)).astype(cells.dtype)
        return np.log(np.einsum("np,np->n", cells, cells) / np.maximum(seen.sum(axis=1), 1) + 1e-12)

    def sparse(self, n_axes: int) -> Points:
        """Return the leading axes of the tenth of the columns that load on them most."""
        columns, axes = self._columns, self.coordinates[:, :n_axes].astype(np.float32)
        for count in np.geomspace(columns.shape[1] / 2, max(columns.shape[1] / 10, _AXES), 8):
            loadings = columns.T @ np.linalg.qr(axes)[0]
            strengths = np.einsum("pd,pd->p", loadings, loadings)
            loadings[np.argpartition(-strengths, int(count))[int(count) :]] = 0
            axes = columns @ loadings
        return Points([axes], self.weights)


def small_groups(chunk: Chunk, loadings: Array) -> Array:
    """Cut rows into more groups (n,) than they have clusters, on their unshifted Gaussian cells."""
    count = int(np.clip(chunk.n_rows // _GROUP_ROWS, 1, _MAX_GROUPS))
    points = Views(chunk._replace(weights=None), ["gaussian"], loadings).points["joint"]
    return points.partition(count, seeds_for(0, count), greedy=True)[0].clip(0)


def _shortlist(columns: Array, axes: Array) -> Array:
    """Return the columns that a sparse view may choose from."""
    if columns.shape[1] <= _SHORTLIST:
        return columns
    strengths = np.linalg.norm(columns.T @ axes.astype(columns.dtype), axis=1)
    return columns[:, np.sort(np.argsort(-strengths)[:_SHORTLIST])]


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
