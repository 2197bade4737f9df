"""Fitting a starting partition to the labels that are known."""

import numpy as np

from bgmm.support.arrays import Array


def align_labels(labels: Array, known: Array | None, n_clusters: int) -> Array:
    """Renumber a partition (n,) to agree best with the known clusters, and impose those."""
    if known is None:
        return labels
    from scipy.optimize import linear_sum_assignment

    inside = (labels >= 0) & (labels < n_clusters)
    both = inside & (known >= 0)
    agreement = np.zeros((n_clusters, n_clusters))
    np.add.at(agreement, (labels[both], known[both]), 1)
    numbers = linear_sum_assignment(agreement, maximize=True)[1]
    renumbered = np.where(inside, numbers[np.where(inside, labels, 0)], labels)
    return np.where(known >= 0, known, renumbered)
