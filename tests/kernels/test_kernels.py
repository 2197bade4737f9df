import numba
import numpy as np
import pytest
from scipy import optimize, special

from bgmm.families.beta import BetaColumns
from bgmm.families.exponential import Moments
from bgmm.families.prior import SpreadPrior
from bgmm.kernels import logarithm
from bgmm.kernels.simd import LANES, load, store
from bgmm.kernels.special import exp, log, log_gamma, polygammas


@numba.njit
def evaluate(x, out):
    for at in range(0, len(x), LANES):
        value = load(x, at)
        digamma, trigamma = polygammas(value)
        store(out[0], at, exp(value))
        store(out[1], at, log(value))
        store(out[2], at, log_gamma(value))
        store(out[3], at, digamma)
        store(out[4], at, trigamma)


def computed(x):
    out = np.empty((5, len(x)))
    evaluate(x, out)
    return out


def test_exp_matches_numpy():
    x = np.linspace(-700, 700, 4096)
    np.testing.assert_allclose(computed(x)[0], np.exp(x), rtol=1e-14)


def test_log_and_gamma_functions_match_scipy():
    x = np.geomspace(1e-8, 1e9, 4096)
    expected = [np.log(x), special.gammaln(x), special.digamma(x), special.polygamma(1, x)]
    np.testing.assert_allclose(computed(x)[1:], expected, rtol=2e-14, atol=2e-14)


@pytest.mark.parametrize(("plus_one", "reference"), [(False, np.log), (True, np.log1p)])
@pytest.mark.parametrize("order", "CF")
def test_the_logarithm_of_an_array_matches_numpy_on_every_kind_of_double(
    plus_one, reference, order
):
    edges = [0.0, -0.0, 1.0, -1.0, -2.0, 5e-324, 1e-310, np.inf, -np.inf, np.nan, 1 - 2**-53]
    sizes = np.geomspace(1e-300, 1e300, 500)
    values = np.concatenate([edges, sizes, -sizes, np.linspace(-1, 2, 999)])
    table = np.array(np.random.default_rng(0).permutation(values).reshape(-1, 10), order=order)
    with np.errstate(all="ignore"):
        expected = reference(table)
    np.testing.assert_allclose(logarithm.log(table, plus_one), expected, rtol=1e-14)
    for part in np.s_[:0], np.s_[0, :3], np.s_[::2, 1::3]:
        np.testing.assert_allclose(logarithm.log(table[part], plus_one), expected[part], rtol=1e-14)


def exact_moments(alpha, beta, counts=1.0, tied=False):
    means = special.digamma([alpha, beta]) - special.digamma(alpha + beta)
    return Moments(np.ones((1, *alpha.shape)) * counts, means[:, None], np.array([tied]))


def test_solver_recovers_shapes_from_exact_statistics():
    alpha, beta = np.meshgrid(*[np.geomspace(0.05, 1e5, 40)] * 2)
    found = BetaColumns(SpreadPrior.none(40)).estimate(exact_moments(alpha, beta))
    np.testing.assert_allclose(np.concatenate(found), [alpha, beta], rtol=1e-6)


@pytest.mark.parametrize("strength", [0.0, 2.0])
def test_tied_precision_matches_a_general_optimiser(strength):
    alpha, beta, counts = np.array(
        [[[0.4], [6.0], [30.0]], [[2.0], [0.7], [9.0]], [[5], [20], [9]]]
    )
    moments = exact_moments(alpha, beta, counts, tied=True)

    def loss(x):
        precision, share = np.exp(x[0]), special.expit(x[1:, None])
        a, b = share * precision, (1 - share) * precision
        fit = (
            counts * (a * moments.means[0, 0] + b * moments.means[1, 0] - special.betaln(a, b))
        ).sum()
        return -fit - strength / 2 * (x[0] - precision * 0.01)

    best = optimize.minimize(loss, np.zeros(4), method="BFGS", jac="3-point", tol=1e-10).x
    prior = SpreadPrior(strength, np.array([0.01]), np.array([1e-8]))
    found = BetaColumns(prior).estimate(moments)
    np.testing.assert_allclose(found.alpha.ravel(), np.exp(best[0]) * special.expit(best[1:]), 1e-6)
    np.testing.assert_allclose(found.alpha + found.beta, np.exp(best[0]), rtol=1e-6)


def test_identical_values_stop_at_the_cap():
    means = np.log([0.3, 0.7]).reshape(2, 1, 1, 1)
    alpha, beta = BetaColumns(SpreadPrior.none(1)).estimate(
        Moments(np.ones((1, 1, 1)), means, np.array([False]))
    )
    np.testing.assert_allclose([alpha.item(), beta.item()], [3e7, 7e7], rtol=1e-6)
