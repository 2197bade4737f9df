"""The t model's E-step on scores with errors, against the textbook's formulas row by row."""

import numpy as np
import pytest
from scipy import stats

from bgmm.em.passes import in_strips
from bgmm.kernels.deconvolution import infer_with_errors, sum_with_errors
from bgmm.kernels.simd import LANES
from bgmm.kernels.student import DEGREES_OF_FREEDOM, infer_students, sum_students

N_ROWS, WIDTH, K = 19 * LANES, 5, 3
RANKS, SAMPLES = np.array([5, 2]), np.array([0, 0, 1, 0])


def matrices(rng, *shape):
    roots = rng.normal(size=(*shape, WIDTH, 2 * WIDTH))
    return roots @ roots.swapaxes(-1, -2) / WIDTH


def by_the_textbook(scores, errors, shares, mean, scatter):
    densities, moments = [], 0.0
    for score, error, share in zip(scores, errors, shares, strict=True):
        total, residual = scatter + error, score - mean
        densities.append(stats.multivariate_t(mean, total, DEGREES_OF_FREEDOM).logpdf(score))
        distance = residual @ np.linalg.solve(total, residual)
        scale = (DEGREES_OF_FREEDOM + len(mean)) / (DEGREES_OF_FREEDOM + distance)
        gain = scatter @ np.linalg.inv(total)
        expected = np.append(1, mean + gain @ residual)
        covariance = np.pad(scatter - gain @ scatter, (1, 0))
        moments += share * (scale * np.outer(expected, expected) + covariance)
    at_centre = stats.multivariate_t(mean, df=DEGREES_OF_FREEDOM).logpdf(mean)
    return np.array(densities) - at_centre, moments[np.tril_indices(len(moments))]


def by_kernels(scores, errors, shares, means, scatters):
    dimensions = np.broadcast_to(np.array([5.0, 2.0])[:, None, None], (2, N_ROWS, 1))
    cells = np.dstack([scores, dimensions, errors[..., *np.tril_indices(WIDTH)]])
    values = in_strips(lambda rows: [cells[:, rows]], 2, N_ROWS, 1 + cells.shape[2])
    pairs = np.column_stack(np.tril_indices(WIDTH + 1)[::-1]).astype(np.uint32)
    shares = shares.reshape(len(SAMPLES), K, -1, LANES).swapaxes(1, 2).copy()
    out, sums = np.zeros((2, *shares.shape)), np.zeros((len(SAMPLES), K, len(pairs)))
    infer_students(values, pairs, SAMPLES, RANKS, means, scatters, out)
    infer_with_errors(values, 1, SAMPLES, RANKS, means, scatters, out)
    sum_students(values, pairs, SAMPLES, RANKS, out[1], shares, K, 0, sums)
    sum_with_errors(values, 1, SAMPLES, RANKS, means, scatters, shares, 0, sums)
    return out[0].swapaxes(1, 2).reshape(len(SAMPLES), K, -1), sums


@pytest.mark.parametrize("with_errors", [0.0, 0.02, 0.4, 1.0])
def test_densities_and_moments(with_errors):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, N_ROWS, WIDTH))
    errors = matrices(rng, 2, N_ROWS) * (rng.random((2, N_ROWS, 1, 1)) < with_errors)
    shares = rng.random((len(SAMPLES), K, N_ROWS)) * (np.arange(N_ROWS) > 3 * LANES)
    means, scatters = rng.normal(size=(len(SAMPLES), K, WIDTH)), matrices(rng, len(SAMPLES), K)
    densities, sums = by_kernels(scores, errors, shares, means, scatters)
    for fit, k in np.ndindex(len(SAMPLES), K):
        own, q = SAMPLES[fit], RANKS[SAMPLES[fit]]
        rows = scores[own, :, :q], errors[own, :, :q, :q], shares[fit, k]
        expected, moments = by_the_textbook(*rows, means[fit, k, :q], scatters[fit, k, :q, :q])
        np.testing.assert_allclose(densities[fit, k], expected, rtol=1e-10)
        np.testing.assert_allclose(sums[fit, k, : len(moments)], moments, rtol=1e-9)
        assert not sums[fit, k, len(moments) :].any()
