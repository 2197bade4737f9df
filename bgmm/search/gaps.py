"""Rejecting the fits whose clusters are only cuts of a continuum."""

import numpy as np

from bgmm.em.fits import Fits, Status
from bgmm.search import moves
from bgmm.search.search import Search
from bgmm.search.split_merge import short_runs
from bgmm.search.valleys import GAP
from bgmm.support.arrays import Array


def require_gaps(search: Search, sets: Array, every_k: bool = False) -> None:
    """Reject each data set's best fit until a gap separates every pair of its clusters.

    The pair with the least of a gap is merged, as a start for K - 1. The lowest K is always left.
    With `every_k`, the best fit of each K is judged.
    """
    lowest = search.candidates[0]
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
    worst = search.valleys(fits.sample, responsibilities).max(axis=(1, 2))
    k = responsibilities.shape[2] - search.problem.product.n_spare
    is_lowest = k == search.candidates[0]
    return np.where((worst > GAP) & (not is_lowest), Status.NO_GAP.value, 0)


def _reject_and_merge(search: Search, k: int, sets: Array) -> Array:
    responsibilities = search.responsibilities(k, sets)
    found = search.valleys(sets, responsibilities).reshape(len(sets), -1)
    failed = found.max(axis=1) > GAP
    if failed.any():
        search.reject(k, sets[failed], Status.NO_GAP)
        if k > 2 and k - 1 in search.candidates:
            pairs = np.divmod(found[failed].argmax(axis=1), k)
            labels = responsibilities[failed].argmax(axis=2)
            partitions = moves.merged("merge without a gap", sets[failed], labels, *pairs)
            short_runs(search, k - 1, partitions)
    return sets[failed]
