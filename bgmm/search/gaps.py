"""Rejecting the fits whose clusters are only cuts of a continuum."""

import numpy as np

from bgmm.em.fits import Fits, Status
from bgmm.search import moves
from bgmm.search.search import Search
from bgmm.search.split_merge import short_runs
from bgmm.search.valleys import GAP
from bgmm.support.arrays import Array


def require_gaps(search: Search, sets: Array, every_k: bool = False) -> None:
    """Go down in K, and reject each data set's best fit until gaps separate all its clusters.

    The pair with the least of a gap is merged, as a start for K - 1. The fits with more clusters
    only cut a rejected one further, and go with it. With `every_k`, each K is judged on its own.
    The lowest K is always left.
    """
    for k in search.candidates[:0:-1]:
        judged = search.sound(k, sets if every_k else sets[search.best_k()[sets] == k])
        if len(judged) and len(failed := _reject_and_merge(search, k, judged)) and not every_k:
            search.reject(range(k + 1, max(search.candidates) + 1), failed, Status.NO_GAP)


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
        search.reject([k], sets[failed], Status.NO_GAP)
        if k > 2 and k - 1 in search.candidates:
            pairs = np.divmod(found[failed].argmax(axis=1), k)
            labels = responsibilities[failed].argmax(axis=2)
            partitions = moves.merged("merge without a gap", sets[failed], labels, *pairs)
            short_runs(search, k - 1, partitions)
    return sets[failed]
