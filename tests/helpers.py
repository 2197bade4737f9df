"""Data, and densities by SciPy alone."""

import numpy as np
import pandas as pd
from scipy import special, stats

from bgmm.support.agreement import adjusted_rand_index

MEANS = np.array([[4, -3, 6, 2], [-1, 3, 0, -4], [-5, -2, -5, 5]], float)
ALPHA = np.array([[18, 6, 4], [14, 16, 20], [4, 15, 26]], float)
BETA = np.array([[5, 16, 24], [14, 12, 18], [17, 6, 5]], float)
COVARIANCES = [
    "tied_diag",
    "diag",
    "spherical",
    "shifted_tied_diag",
    "shifted_diag",
    "tied",
    "full",
]
PLAIN = {"prior_strength": 0, "noise": False, "select_columns": False, "equal_weights": False}


def clusters(n=300, seed=0, apart=1.0, weights=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=weights)
    gaussian = apart * MEANS[labels] + rng.normal(size=(n, 4)) * [1, 1.5, 2, 1.5]
    alpha, beta = (s.mean(0) + apart * (s - s.mean(0)) for s in (ALPHA, BETA))
    return gaussian, rng.beta(alpha[labels], beta[labels]), labels


def punch(values, share, seed=1, fill=np.nan):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, fill, values)


def frame(values, prefix):
    ids = [f"s{i}" for i in range(len(values))]
    return pd.DataFrame(values, ids, [f"{prefix}{j}" for j in range(values.shape[1])])


def same_partition(first, second):
    pairs = set(zip(np.asarray(first), np.asarray(second), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def assert_finds(result, labels, agreement=0.95):
    assert result.n_components == len(set(labels) - {-1})
    assert adjusted_rand_index(labels, result.labels.to_numpy()) >= agreement


def gaussian_log_density(own, k, row):
    spiked = row == own.spikes
    ordinary = ~np.isnan(row) & ~spiked.any(axis=0)
    total = (
        np.log(own.p_spikes[k][spiked]).sum() + np.log1p(-own.p_spikes[k].sum(0))[ordinary].sum()
    )
    if not ordinary.any():
        return total
    covariance = own.covariances[k][np.ix_(ordinary, ordinary)]
    return total + stats.multivariate_normal(own.means[k, ordinary], covariance).logpdf(
        row[ordinary]
    )


def beta_log_density(own, k, rows):
    with np.errstate(all="ignore"):
        inside = np.log1p(-own.p_zero[k] - own.p_one[k]) + stats.beta.logpdf(
            rows, own.alpha[k], own.beta[k]
        )
        cells = np.select(
            [rows == 0, rows == 1], [np.log(own.p_zero[k]), np.log(own.p_one[k])], inside
        )
    return np.where(np.isnan(rows), 0, cells).sum(axis=1)


def joint_log_densities(model, gaussian=None, beta=None):
    """Return log(weight * density), rows by components."""
    components = [(w, model.parameters, k) for k, w in enumerate(model.weights)]
    components += [(model.noise_weight, model.background, 0)] if model.noise_weight else []
    columns = []
    for weight, parameters, k in components:
        column = np.log(weight)
        if gaussian is not None:
            column += np.array(
                [gaussian_log_density(parameters["gaussian"], k, x) for x in gaussian]
            )
        if beta is not None:
            column += beta_log_density(parameters["beta"], k, beta)
        columns.append(column)
    return np.column_stack(columns)


def log_densities(model, gaussian=None, beta=None):
    return special.logsumexp(joint_log_densities(model, gaussian, beta), axis=1)


def with_factors(n=300, width=60, k=4, seed=0, apart=12.0):
    """Clusters with three continuous factors inside them, half Gaussian and half Beta."""
    rng = np.random.default_rng(seed)
    labels, centres = np.arange(n) % k, np.linalg.qr(rng.normal(size=(width, k)))[0].T
    line = rng.normal(size=(n, width)) + rng.normal(size=(n, 3)) @ rng.normal(0, 0.8, (3, width))
    line += apart / np.sqrt(2) * centres[labels]
    return 8 + line[:, : width // 2], special.expit(line[:, width // 2 :] / 2), labels
