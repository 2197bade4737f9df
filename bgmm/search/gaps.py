"""Whether a gap separates clusters, or they are only cuts of a continuum."""

import numpy as np

from bgmm.em.fits import Fits, Status
from bgmm.families.student import SHRINKAGE
from bgmm.kernels.student import VOLUME_ROWS
from bgmm.kernels.valleys import find_valleys
from bgmm.search import moves
from bgmm.search.search import Search
from bgmm.search.split_merge import short_runs
from bgmm.support.arrays import Array, by_set

# Two clusters have a gap if the density between them falls to this share of the lower peak.
GAP = 0.7


def valleys(points: Array, memberships: Array, n_known: int = 0) -> Array:
    """Return each pair's valley over its lower peak (K, K), above the diagonal.

    Parameters
    ----------
    points : ndarray of shape (n, d)
    memberships : ndarray of shape (n, K)
        Weighted responsibilities.
    n_known : int
        The first so many clusters are known to be distinct, and get 0.
    """
    points = np.ascontiguousarray(points[:, points.any(axis=0)])
    memberships = np.ascontiguousarray(memberships)
    sizes, width = memberships.sum(axis=0) + 1e-9, points.shape[1]
    means = memberships.T @ points / sizes[:, None]
    squares = (memberships.T[:, None] * points.T) @ points
    squares -= sizes[:, None, None] * means[:, None] * means[..., None]
    pooled = squares.sum(axis=0) / sizes.sum() + 1e-9 * np.diag(points.var(axis=0) + 1e-200)
    traces = np.einsum("ij,kij->k", np.linalg.inv(pooled), squares)
    volumes = (traces / width + VOLUME_ROWS) / (sizes + VOLUME_ROWS)
    rows = SHRINKAGE * width
    scatters = (squares + rows * volumes[:, None, None] * pooled) / (sizes + rows)[:, None, None]
    out = np.zeros((len(sizes), len(sizes)))
    find_valleys(points, memberships, sizes, means, scatters, out)
    out[:n_known, :n_known] = 0.0
    return out


def require_gaps(search: Search, sets: Array, every_k: bool = False) -> None:
    """Reject each data set's best fit until a gap separates every pair of its clusters.

    The pair with the least of a gap is merged, as a start for K - 1. The lowest K is always left.
    With `every_k`, the best fit of each K is judged.
    """
    lowest, search.needs_gaps = search.candidates[0], True
    # The score of the last fit that had gaps; a better one must be judged anew.
    passed = {k: np.full(len(search.problem.seeds), np.inf) for k in search.candidates}
    while True:
        best_k = search.best_k()[sets]
        waiting = {
            k: sets[(every_k | (best_k == k)) & (search.score(k)[sets] < passed[k][sets])]
            for k in passed
            if k > lowest
        }
        k = max((k for k in waiting if len(waiting[k])), default=0)
        if not k:
            return
        passed[k][waiting[k]] = search.score(k)[waiting[k]]
        failed = _reject_and_merge(search, k, waiting[k])
        passed[k][failed] = np.inf


def veto_without_gaps(search: Search, previous: Array, fits: Fits) -> Array:
    """Return the status (B,) of fits in which two clusters have no gap, and 0 for the others."""
    responsibilities = search.problem.rows.responsibilities(previous, fits)
    worst = _valleys(search, fits.sample, responsibilities).max(axis=(1, 2))
    k = responsibilities.shape[2] - search.problem.product.n_spare
    is_lowest = k == search.candidates[0]
    return np.where((worst > GAP) & (not is_lowest), Status.NO_GAP.value, 0)


def _reject_and_merge(search: Search, k: int, sets: Array) -> Array:
    responsibilities = search.responsibilities(k, sets)
    found = _valleys(search, sets, responsibilities).reshape(len(sets), -1)
    failed = found.max(axis=1) > GAP
    if failed.any():
        search.reject(k, sets[failed], Status.NO_GAP)
        if k > 2 and k - 1 in search.candidates:
            pairs = np.divmod(found[failed].argmax(axis=1), k)
            labels = responsibilities[failed].argmax(axis=2)
            partitions = moves.merged("merge without a gap", sets[failed], labels, *pairs)
            short_runs(search, k - 1, partitions)
    return sets[failed]


def _valleys(search: Search, sets: Array, responsibilities: Array) -> Array:
    problem, views = search.problem, search.views
    k = responsibilities.shape[2] - problem.product.n_spare
    memberships = responsibilities[..., :k] * by_set(views.weights, sets)[..., None]
    pairs = zip(by_set(views.coordinates, sets), memberships, strict=True)
    return np.array([valleys(points, shares, problem.n_known) for points, shares in pairs])
