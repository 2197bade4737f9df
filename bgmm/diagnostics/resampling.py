"""The nonparametric bootstrap: resampled rows as weights, and refitted clusters matched back."""

import itertools

import numpy as np

from bgmm.support.arrays import Array

_FEWEST_DRAWS = 2
_FEW_CLUSTERS = 6  # for which trying every pairing is quicker than importing SciPy's solver


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` weightings (B, n), each a draw with replacement of the total weight.

    Where a subsample's weights stand for a whole table, they give that table's sampling error.
    """
    total = weights.sum()
    n_draws = max(round(total), _FEWEST_DRAWS)
    if n_draws == len(weights) and (weights == weights[0]).all():  # several times faster
        counts = _count_by_row(rng.integers(n_draws, size=(count, n_draws)), n_draws)
    else:
        counts = rng.multinomial(n_draws, weights / total, count)
    return counts * (total / n_draws)


def match_clusters(codes: Array, labels: Array, k: int, weights: Array) -> tuple[Array, Array]:
    """Pair the K clusters of a partition (n,) with those of B others (B, n), for the most overlap.

    Returns
    -------
    partners, jaccard : ndarray of shape (B, K)
        Each cluster's partner, and the Jaccard index of the two.
    """
    cells = codes.astype(int) * (k + 1) + labels
    shared = _count_by_row(cells, (k + 1) ** 2, weights).reshape(-1, k + 1, k + 1)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=2, keepdims=True) - shared
    jaccard = (shared / np.where(either, either, 1))[:, :k, :k]
    partners = _assign(jaccard)
    return partners, np.take_along_axis(jaccard, partners[..., None], axis=2)[..., 0]


def _assign(similarity: Array) -> Array:
    """Solve B assignment problems (B, K, K). Where no two rows want one column, each gets it."""
    partners, k = similarity.argmax(axis=2), similarity.shape[1]
    contested = np.flatnonzero((np.diff(np.sort(partners), axis=1) == 0).any(axis=1))
    if k <= _FEW_CLUSTERS:
        orders = np.array(list(itertools.permutations(range(k))))
        overlaps = similarity[contested][:, np.arange(k), orders].sum(axis=2)
        partners[contested] = orders[overlaps.argmax(axis=1)]
        return partners
    for at in contested:
        from scipy.optimize import linear_sum_assignment

        partners[at] = linear_sum_assignment(similarity[at], maximize=True)[1]
    return partners


def _count_by_row(codes: Array, n_codes: int, weights: Array | None = None) -> Array:
    """Count the codes in each row of (B, n), as (B, n_codes)."""
    places = codes + np.arange(len(codes))[:, None] * n_codes
    weights = None if weights is None else np.tile(weights, len(codes))
    return np.bincount(places.ravel(), weights, len(codes) * n_codes).reshape(-1, n_codes)
