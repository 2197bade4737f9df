import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bgmm
from tests.helpers import (
    ALPHA,
    BETA,
    MEANS,
    clusters,
    frame,
    joint_log_densities,
    log_densities,
    punch,
)

COVARIANCE = np.array([[1, 0.5, 0, 0], [0.5, 2, 0.3, 0], [0, 0.3, 4, -1], [0, 0, -1, 2]])


@pytest.fixture
def model():
    shapes = {"alpha": ALPHA, "beta": BETA, "p_zero": [0.1, 0, 0], "p_one": [0.05, 0.2, 0]}
    return bgmm.Mixture.from_parameters([5, 3, 2], means=MEANS, covariances=COVARIANCE, **shapes)


def test_samples_follow_the_parameters(model):
    gaussian, beta, labels = model.sample(60_000, random_state=1)
    np.testing.assert_allclose(np.bincount(labels) / 60_000, [0.5, 0.3, 0.2], atol=0.01)
    np.testing.assert_allclose(gaussian[labels == 1].mean(axis=0), MEANS[1], atol=0.05)
    np.testing.assert_allclose(np.cov(gaussian[labels == 1].T), COVARIANCE, atol=0.1)
    np.testing.assert_allclose(
        [(beta == end).mean(axis=0) for end in (0, 1)], [[0.1, 0, 0], [0.05, 0.2, 0]], atol=0.01
    )
    assert stats.kstest(beta[labels == 2, 2], stats.beta(26, 5).cdf).pvalue > 0.001
    np.testing.assert_array_equal(model.sample(60_000, random_state=1)[0], gaussian)


def test_a_block_left_out_is_marginalised(model):
    gaussian, beta, _ = model.sample(40)
    gaussian = punch(gaussian, 0.3)
    for blocks in [(gaussian, beta), (gaussian, None), (None, beta)]:
        joint = joint_log_densities(model, *blocks)
        np.testing.assert_allclose(
            model.score_samples(*blocks), log_densities(model, *blocks), atol=1e-10
        )
        np.testing.assert_allclose(
            model.predict_proba(*blocks), special.softmax(joint, 1), atol=1e-10
        )
        np.testing.assert_array_equal(model.predict(*blocks), joint.argmax(axis=1))


def test_one_column():
    model = bgmm.Mixture.from_parameters([0.5, 0.5], means=[0, 4], variances=[1, 4])
    expected = np.log(0.5 * stats.norm.pdf([1, 5]) + 0.5 * stats.norm.pdf([1, 5], 4, 2))
    np.testing.assert_allclose(model.score_samples([1, 5]), expected)
    assert model.sample(3)[1] is None


def test_named_columns_are_matched_by_name():
    gaussian, beta, _ = clusters()
    gaussian, beta = frame(gaussian, "g"), frame(beta, "b")
    result = bgmm.fit(gaussian, beta)
    shuffled = gaussian.iloc[:, ::-1].assign(extra=1.0), beta.iloc[::-1]
    pd.testing.assert_series_equal(result.model.predict(*shuffled), result.labels)
    pd.testing.assert_frame_equal(result.model.predict_proba(*shuffled), result.responsibilities)
    assert list(result.model.sample(2)[0]) == list(gaussian)
    with pytest.raises(ValueError, match="'g2'"):
        result.model.predict(gaussian.drop(columns="g2"))


def test_a_new_zero_or_one_goes_to_the_cluster_at_that_end():
    rng = np.random.default_rng(0)
    model = bgmm.fit(beta=np.r_[rng.beta(2, 30, 300), rng.beta(30, 2, 100)]).model
    assert list(model.predict(beta=[0.0, 1.0])) == [0, 1]
    scores = model.score_samples(beta=[0.0, 1.0, 0.1])
    assert np.isfinite(scores).all() and scores[2] == pytest.approx(
        model.score_samples(beta=[0.1])[0]
    )
