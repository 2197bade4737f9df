"""Approximate message passing: a partition of a wide table, and the evidence for it.

The cells are taken for unit Gaussians. A column is either the same in all clusters, or higher in
some of them by one of a few steps, and how often each occurs is learned. Rows and columns pass
their expectations to each other, less the part that each got from the other, so a row cannot
vouch for itself as it does in EM.
"""

import math
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array

_STEPS = np.array([0.4, 0.6, 0.9, 1.4])  # in standard deviations
_USUAL = np.r_[0.9, np.full(len(_STEPS), 0.1 / len(_STEPS))]  # shares of no step, and of each
_USUAL_COLUMNS, _USUAL_ROWS = 4, 8  # the weight of those shares, and of equal cluster sizes
_LEARNING_STEPS = 3
_ROUNDS, _WORK = (30, 100), 2**24  # in cells: a large table settles sooner, if at all
_SETTLED = 0.01


class Belief(NamedTuple):
    """Where message passing ended. Both measures are natural logs of odds."""

    responsibilities: Array  # (n, K)
    evidence: float  # for K clusters against one, with their means integrated out
    clumping: float  # for those clusters against a Gaussian cloud along the same axes


def believe(cells: Array, labels: Array, n_clusters: int) -> Belief:
    """Pass messages over standardised cells (n, p), from a partition (n,)."""
    rows, columns = np.eye(n_clusters)[labels], _Columns(n_clusters, cells.shape[1])
    best, history = Belief(rows, -np.inf, -np.inf), list[float]()
    for _ in range(np.clip(_WORK // cells.size, *_ROUNDS)):
        if len(history) >= 8 and np.ptp(history[-4:]) < _SETTLED:
            break
        entropy = -(rows * np.log(rows + 1e-300)).sum()
        history.append(
            columns.listen(cells, rows) + log_chance_of_sizes(rows.sum(axis=0)) + entropy
        )
        fields = cells @ columns.means.T - (rows - rows.mean(axis=0)) @ columns.doubt
        products = columns.means @ columns.means.T
        following, gain = _assign(fields, products, rows.sum(axis=0))
        if history[-1] > best.evidence:
            best = Belief(rows, history[-1], gain - _gain_of_a_cloud(fields, products))
        rows = following
    return best


class _Columns:
    """What is believed of the columns' cluster means.

    Attributes
    ----------
    means : ndarray of shape (K, p)
    doubt : ndarray of shape (K, K)
        Their covariance, summed over the columns.
    """

    def __init__(self, n_clusters: int, width: int) -> None:
        high = np.arange(1, 2**n_clusters - 1)[:, None] >> np.arange(n_clusters) & 1
        steps = np.kron(_STEPS[:, None], high - high.mean(axis=1, keepdims=True))
        self._patterns = np.vstack([np.zeros(n_clusters), steps])
        kinds = np.r_[0, np.arange(1, len(_USUAL)).repeat(len(high))]
        self._mixes = np.eye(len(_USUAL))[:, kinds] / np.bincount(kinds)[:, None]
        self._shares = _USUAL
        self.means, self.doubt = np.zeros((n_clusters, width)), np.zeros((n_clusters, n_clusters))

    def listen(self, cells: Array, rows: Array) -> float:
        """Update from responsibilities (n, K). Return the columns' part of the evidence."""
        patterns, centred = self._patterns, rows - rows.mean(axis=0)
        row_doubt = np.diag(rows.sum(axis=0)) - rows.T @ rows
        echo = row_doubt @ self.means
        strengths = ((patterns @ (centred.T @ centred)) * patterns).sum(axis=1, keepdims=True)
        odds = patterns @ (centred.T @ cells - echo) - _log_mean_odds(strengths, len(cells))
        top = odds.max(axis=0)
        odds = np.exp(odds - top)
        totals = self._learn(self._mixes @ odds)
        chances = odds * (self._shares @ self._mixes)[:, None] / totals
        self.means = patterns.T @ chances
        self.doubt = patterns.T * chances.sum(axis=1) @ patterns - self.means @ self.means.T
        reaction = ((echo - 0.5 * row_doubt @ self.means) * self.means).sum()
        surprise = _USUAL_COLUMNS * _USUAL @ np.log(_USUAL / self._shares)
        return float((np.log(totals) + top).sum() + reaction - surprise)

    def _learn(self, odds: Array) -> Array:
        """Move the shares by EM on each step's odds (steps, p). Return the columns' odds (p,)."""
        for _ in range(_LEARNING_STEPS):
            counts = self._shares * (odds @ (1 / (self._shares @ odds))) + _USUAL_COLUMNS * _USUAL
            self._shares = counts / counts.sum()
        return self._shares @ odds


def _log_mean_odds(strengths: Array, n_rows: int) -> Array:
    """Return a pattern's normaliser: a little under strength / 2, as a column's length is fixed."""
    root = np.sqrt(1 + 4 * strengths / (n_rows - 1))
    return (n_rows - 1) / 2 * (root - 1 - np.log((1 + root) / 2))


def log_chance_of_sizes(sizes: Array) -> float:
    """Return the log-probability of labels with these sizes (K,), the weights integrated out."""
    before = np.full(len(sizes), _USUAL_ROWS)
    log_betas = [
        sum(map(math.lgamma, own)) - math.lgamma(own.sum()) for own in (before, before + sizes)
    ]
    return log_betas[1] - log_betas[0]


def _assign(fields: Array, products: Array, sizes: Array) -> tuple[Array, float]:
    """Return the responsibilities (n, K), and the fields' gain in log-likelihood over noise."""
    apart = np.eye(len(sizes)) - sizes / sizes.sum()
    weights = (sizes + _USUAL_ROWS) / (sizes + _USUAL_ROWS).sum()
    scores = fields @ apart.T - 0.5 * ((apart @ products) * apart).sum(axis=1) + np.log(weights)
    totals = np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return np.exp(scores - totals), float(totals.sum())


def _gain_of_a_cloud(fields: Array, products: Array) -> float:
    """Return what the fields gain over noise, whose covariance is `products`, as one Gaussian."""
    noise, axes = np.linalg.eigh(products)
    kept = noise > 1e-9 * noise[-1]
    white = fields @ axes[:, kept] / np.sqrt(noise[kept])
    variances = np.maximum(np.linalg.eigvalsh(white.T @ white / len(white)), 1)
    return float(len(white) / 2 * (variances - 1 - np.log(variances)).sum())
