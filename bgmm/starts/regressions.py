"""A first partition of rows that carry the effects of covariates.

Regressing the covariates out takes a part of the clusters' differences with it, if batches are
unbalanced. Each cluster then falls into one piece for each batch, which a search cannot tell from
clusters. So the start estimates the effects anew at each K, going up from 1.
"""

from typing import NamedTuple

import numpy as np

from bgmm.support.arrays import Array

_MAX_CLUSTERS, _PATIENCE = 20, 2
_SHORT, _LONG, _TOLERANCE = 6, 50, 1e-4  # passes of a trial and of the best one; gain for each row
_SPLIT_AXES = 2


class _Fit(NamedTuple):
    responsibilities: Array  # (n, K)
    residuals: Array  # (n, q): the scores less the effects
    log_likelihood: float


def partition_with_covariates(scores: Array, basis: Array, weights: Array) -> Array:
    """Return responsibilities (n, K) under a mixture of regressions, with K chosen by BIC.

    The clusters share the slopes of the `scores` (n, q) on the `basis` (n, r), and a covariance.
    """
    n_rows, width = scores.shape
    cost = (width + 1) * np.log(n_rows) / 2
    fit = best = _em(scores, basis, weights, np.ones((n_rows, 1)), 1)
    for k in range(2, min(_MAX_CLUSTERS, (n_rows - basis.shape[1]) // 5) + 1):
        starts = _splits(fit.responsibilities, fit.residuals)
        starts += _splits(fit.responsibilities, scores) if k == 2 else []
        trials = [_em(scores, basis, weights, start, _SHORT) for start in starts]
        leader = max(trials, key=lambda trial: trial.log_likelihood)
        fit = _em(scores, basis, weights, leader.responsibilities, _LONG)
        added = k - best.responsibilities.shape[1]
        if fit.log_likelihood - added * cost > best.log_likelihood:
            best = fit
        elif added >= _PATIENCE:
            break
    return best.responsibilities


def _splits(responsibilities: Array, points: Array) -> list[Array]:
    """Cut each cluster in two, across each of its longest axes."""
    starts = []
    for k, shares in enumerate(responsibilities.T):
        centred = points - shares @ points / max(shares.sum(), 1e-300)
        axes = np.linalg.eigh(centred.T * shares @ centred)[1][:, -_SPLIT_AXES:]
        others = np.delete(responsibilities, k, axis=1)
        for side in (centred @ axes > 0).T:
            starts.append(np.column_stack([others, shares * side, shares * ~side]))
    return starts


def _em(scores: Array, basis: Array, weights: Array, shares: Array, n_passes: int) -> _Fit:
    (n_rows, width), weighted = scores.shape, basis.T * weights
    gram, cross, squares = weighted @ basis, weighted @ scores, scores.T * weights @ scores
    floor = 1e-6 * np.trace(squares) / width * np.eye(width) + 1e-100 * np.eye(width)
    fit = _Fit(shares, scores, -np.inf)
    for _ in range(n_passes):
        memberships = fit.responsibilities.T * weights
        sizes, mixed = memberships.sum(axis=1) + 1e-9, memberships @ basis
        normal = np.block([[np.diag(sizes), mixed], [mixed.T, gram * (1 + 1e-9)]])
        right = np.vstack([memberships @ scores, cross])
        solution = np.linalg.solve(normal, right)
        means, residuals = solution[: len(sizes)], scores - basis @ solution[len(sizes) :]
        root = np.linalg.cholesky((squares - right.T @ solution + floor) / n_rows)
        whitening = np.linalg.inv(root).T
        points, centres = residuals @ whitening, means @ whitening
        joint = (
            centres @ points.T + (np.log(sizes / n_rows) - (centres**2).sum(axis=1) / 2)[:, None]
        )
        highest = joint.max(axis=0)
        joint = np.exp(joint - highest)
        totals = joint.sum(axis=0)
        densities = np.log(totals) + highest - np.einsum("nq,nq->n", points, points) / 2
        total = weights @ densities - n_rows * np.log(np.diag(root)).sum()
        fit, gain = _Fit((joint / totals).T, residuals, total), total - fit.log_likelihood
        if gain < _TOLERANCE * n_rows:
            break
    return fit
