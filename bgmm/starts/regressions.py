"""A first partition of rows that carry the effects of covariates.

Regressing the covariates out takes a part of the clusters' differences with it, if batches are
unbalanced. Each cluster then falls into one piece for each batch, which a search cannot tell from
clusters. So the start estimates the effects anew at each K, going up from 1.
"""

from typing import NamedTuple

import numpy as np

from bgmm.support.arrays import Array

_MAX_CLUSTERS, _PATIENCE = 20, 2
_SHORT, _LONG = 15, 100  # passes of a trial, and of the best one
_TOLERANCE = 1e-5  # gain in log-likelihood for each row
_TRIALS = 12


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
    """Cut a cluster in two across one of its axes, for the axes that look most like two groups.

    The longest axes would not do, since they are often factors inside the clusters.
    """
    cuts = []
    for k, shares in enumerate(responsibilities.T):
        weights = shares / max(shares.sum(), 1e-300)
        centred = points - weights @ points
        scores = centred @ np.linalg.eigh(centred.T * weights @ centred)[1]
        scores /= np.sqrt(weights @ scores**2 + 1e-300)
        squares = scores**2
        # Kurtosis less squared skewness is 3 for a Gaussian and 1 for two points.
        shapes = weights @ squares**2 - (weights @ (squares * scores)) ** 2
        evidence = (3 - shapes) * np.sqrt(shares.sum())
        cuts += [(value, k, side) for value, side in zip(evidence, scores.T > 0, strict=True)]
    return [
        np.column_stack(
            [np.delete(responsibilities, k, axis=1), responsibilities[:, [k]] * np.c_[side, ~side]]
        )
        for _, k, side in sorted(cuts, key=lambda cut: -cut[0])[:_TRIALS]
    ]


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
        sums = joint.sum(axis=0)
        densities = np.log(sums) + highest - np.einsum("nq,nq->n", points, points) / 2
        total = weights @ densities - n_rows * np.log(np.diag(root)).sum()
        fit, gain = _Fit((joint / sums).T, residuals, total), total - fit.log_likelihood
        if gain < _TOLERANCE * n_rows:
            break
    return fit
