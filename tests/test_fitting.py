"""Starts, stopping rules, weights and known labels."""

import logging

import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.batch import fit_batch
from tests.helpers import clusters, frame, punch, same_partition

FIXED = {"covariance": "diag", "beta_precision": "free", "noise": False}


def flat(model):
    gaussian, beta = model.parameters["gaussian"], model.parameters["beta"]
    parts = model.weights, gaussian.means, gaussian.covariances, beta.alpha, beta.beta, beta.p_zero
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("init", ["auto", "gaussian_first", "gaussian_kmeans", "kmeans", "random"])
def test_every_start_finds_clear_clusters(init):
    gaussian, beta, labels = clusters()
    result = bgmm.fit(gaussian, beta, init=init)
    assert same_partition(result.labels, labels)
    assert (np.diff(result.model.weights) <= 0).all()
    assert len(result.starts) >= len(result.criteria)


@pytest.mark.parametrize("covariance", ["diag", "shifted_diag", "full"])
def test_a_model_resumes_its_run(covariance):
    gaussian, beta, _ = clusters(apart=0.4)
    blocks, options = (
        (punch(gaussian, 0.1), punch(beta, 0.03, fill=0.0)),
        FIXED | {"covariance": covariance},
    )
    start = np.arange(300) % 3
    whole = bgmm.fit(*blocks, init=start, tol=0, max_iter=12, **options)
    half = bgmm.fit(*blocks, init=start, tol=0, max_iter=5, **options)
    rest = bgmm.fit(*blocks, init=half.model, tol=0, max_iter=7)
    np.testing.assert_allclose(flat(rest.model), flat(whole.model), rtol=1e-8)
    np.testing.assert_allclose(np.r_[half.trace, rest.trace], whole.trace, rtol=1e-11)


def test_stopping_reasons():
    gaussian, beta, labels = clusters(apart=0.3)

    def fit(**options):
        return bgmm.fit(gaussian, beta, method="BGMMs", init=labels, **options)

    settled = fit()
    steps = np.diff(settled.trace) / 300
    assert (settled.stop_reason, settled.converged) == ("tolerance", True)
    assert steps[-1] < 1e-5 <= steps[-2]
    assert settled.trace[-1] == settled.log_likelihood
    still = fit(tol=0, responsibility_tol=0.01)
    before = [fit(tol=0, max_iter=still.n_iter - back).responsibilities for back in (0, 1, 2)]
    changes = np.abs(np.diff(before, axis=0)).max(axis=(1, 2))
    assert still.stop_reason == "responsibilities" and changes[0] < 0.01 <= changes[1]
    cut = fit(max_iter=2)
    assert (cut.stop_reason, cut.converged, cut.n_iter) == ("max_iter", False, 2)
    assert "max_iter" in " ".join(cut.notes)


@pytest.mark.parametrize("seed", range(3))
def test_slow_em_stops_near_the_top(seed):
    rng = np.random.default_rng(seed)
    values = np.r_[rng.normal(0, 1, 1600), rng.normal(2, 1, 400)]
    result = bgmm.fit(values, n_components=2)
    top = bgmm.fit(values, init=result.model, tol=1e-12, max_iter=100_000, accelerate=False)
    assert abs(top.log_likelihood - result.log_likelihood) < 0.05


def test_acceleration_saves_passes():
    gaussian, _, labels = clusters(1000, apart=0.2)
    fast, slow = (bgmm.fit(gaussian, init=labels, accelerate=on, **FIXED) for on in (True, False))
    assert fast.n_iter < slow.n_iter / 2
    assert fast.log_likelihood == pytest.approx(slow.log_likelihood, abs=0.01)


def test_iterations_are_logged(caplog):
    gaussian, _, labels = clusters()
    with caplog.at_level(logging.DEBUG, "bgmm"):
        bgmm.fit(gaussian, method="BGMMs", init=labels, tol=0, max_iter=3)
    assert [m.split(":")[0] for m in caplog.messages[:3]] == [f"iteration {i}" for i in (1, 2, 3)]


@pytest.mark.parametrize(
    "options", [{}, {"method": "BGMMs"}, {"covariance": "full", "noise": True}]
)
def test_weights_equal_copies(options):
    gaussian, beta, labels = clusters(120, apart=0.5)
    gaussian, beta = punch(gaussian, 0.05), punch(beta, 0.05, fill=0.0)
    weights = np.random.default_rng(0).integers(0, 4, 120)
    gaussian[weights == 0] = 1e6
    weighted = bgmm.fit(gaussian, beta, init=labels, sample_weight=weights, **options)
    gaussian, beta, labels = (own.repeat(weights, axis=0) for own in (gaussian, beta, labels))
    copied = bgmm.fit(gaussian, beta, init=labels, **options)
    np.testing.assert_allclose(flat(weighted.model), flat(copied.model), rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(weighted.criteria.BIC, copied.criteria.BIC, rtol=1e-9)


def test_fully_known_labels_give_the_classes_own_estimates():
    gaussian, _, labels = clusters(apart=0.2)
    names = np.array(["c", "a", "b"])[labels]
    result = bgmm.fit(gaussian, known_labels=names, covariance="diag", prior_strength=0)
    groups, own = pd.DataFrame(gaussian).groupby(names), result.model.parameters["gaussian"]
    assert list(result.labels) == list(names) and list(result.responsibilities) == ["a", "b", "c"]
    np.testing.assert_allclose(own.means, groups.mean())
    np.testing.assert_allclose(own.variances, groups.var(ddof=0))
    np.testing.assert_allclose(result.model.weights, groups.size() / 300)


@pytest.mark.parametrize("method", ["auto", "BGMMn"])
def test_partly_known_labels_keep_their_names(method):
    gaussian, beta, labels = clusters()
    known = {f"s{i}": ["big", 0][k] for k in (0, 1) for i in np.flatnonzero(labels == k)[:4]}
    blocks = frame(gaussian, "g"), frame(beta, "b")
    result = bgmm.fit(*blocks, known_labels=known, method=method, criterion="BIC")
    assert list(result.labels) == [["big", 0, 1][k] for k in labels]
    assert list(result.model.predict(*blocks)) == list(result.labels)


@pytest.mark.parametrize("names", ["abc", "bca", "cab"])
def test_known_labels_find_their_clusters_in_a_starting_model(names):
    gaussian, _, labels = clusters()
    named = np.array(list(names), object)[labels]
    known = np.where(np.arange(300) < 30, named, None)
    result = bgmm.fit(gaussian, init=bgmm.fit(gaussian).model, known_labels=known)
    assert list(result.labels) == list(named)
    assert list(bgmm.fit(gaussian, init=result.model).labels) == list(named)


def test_keys_are_row_numbers_where_the_data_have_no_ids():
    gaussian, _, labels = clusters()
    known = {row: labels[row] for row in range(299, -1, -1)}
    assert list(bgmm.fit(gaussian, known_labels=known).labels) == list(labels)
    with pytest.raises(ValueError, match="shuffled row numbers"):
        bgmm.fit(gaussian, known_labels=pd.Series(known))


def test_a_known_label_overrules_the_data():
    gaussian, _, labels = clusters()
    known = np.where(np.arange(300) < 60, labels, np.nan)
    known[0] = (labels[0] + 1) % 3
    result = bgmm.fit(gaussian, known_labels=known, n_components=3)
    assert result.responsibilities.iloc[0][known[0]] == 1
    assert (result.labels[1:] == labels[1:]).all()


def test_collapsed_candidates_are_listed_and_never_chosen():
    gaussian, beta, _ = clusters(24)
    result = bgmm.fit(gaussian, beta, method="BGMMn")
    collapsed = result.criteria.query("status == 'collapsed'")
    assert list(result.criteria.n_components) == list(range(1, 10))
    assert 9 in set(collapsed.n_components) and not collapsed.chosen.any()
    with pytest.raises(ValueError, match=r"collapsed.*fewer clusters"):
        bgmm.fit(gaussian, beta, method="BGMMn", n_components=9)


@pytest.mark.parametrize("method", ["BGMMn", "BGMMs", "BGMMa", "BGMMh", "auto"])
def test_a_batch_gives_what_single_fits_give(method):
    sets = [clusters(90, seed, apart=0.5) for seed in range(4)]
    gaussian, beta = (np.array([own[i] for own in sets]) for i in (0, 1))
    gaussian[1], beta[2, 0, 0] = punch(gaussian[1], 0.1), 0.0
    options = {"method": method, "n_components": [1, 2, 3, 4]}
    batch = fit_batch(gaussian, beta, seeds=[5, 6, 7, 8], with_labels=True, **options)
    for i in range(4):
        single = bgmm.fit(gaussian[i], beta[i], random_state=5 + i, **options)
        best = single.criteria.groupby("n_components").BIC.min().fillna(np.inf)
        np.testing.assert_allclose(batch.criteria["BIC"][i], best, rtol=1e-9)
        assert same_partition(batch.labels[i, single.n_components - 1], single.labels)
