"""The default call finds the clusters in awkward data."""

import numpy as np
import pandas as pd
import pytest

import bgmm
from tests.helpers import assert_finds, clusters, frame, log_densities, punch, same_partition


def test_labels_ignore_units_and_orientation():
    gaussian, beta, _ = clusters(apart=0.45)
    gaussian, beta = punch(gaussian, 0.03), punch(beta, 0.03, fill=0.0)
    expected = bgmm.fit(gaussian, beta).labels
    for blocks in [
        (gaussian * [1e-6, 1e6, 3, 1e-3], beta),
        (gaussian + 1e8, beta),
        (gaussian, 1 - beta),
    ]:
        pd.testing.assert_series_equal(bgmm.fit(*blocks).labels, expected)


@pytest.mark.parametrize(("n", "repeats"), [(200, 100), (45_000, 4)])
def test_results_are_identical_at_any_n_jobs(n, repeats):
    gaussian, beta, _ = clusters(n, apart=0.2)
    gaussian = np.tile(gaussian, repeats) + np.random.default_rng(1).normal(0, 9, (n, 4 * repeats))
    one, three = (bgmm.fit(gaussian, beta, n_components=[2, 3], n_jobs=jobs) for jobs in (1, 3))
    pd.testing.assert_frame_equal(one.criteria, three.criteria, check_exact=True)
    pd.testing.assert_frame_equal(one.responsibilities, three.responsibilities, check_exact=True)


@pytest.mark.parametrize("seed", range(4))
def test_clear_clusters_ignore_seed_and_row_order(seed):
    gaussian, beta, labels = clusters()
    order = np.random.default_rng(seed).permutation(300)
    assert same_partition(
        bgmm.fit(gaussian[order], beta[order], random_state=seed).labels, labels[order]
    )


@pytest.mark.parametrize("size", [15, 1e3, 1e9])
def test_gross_outliers_become_noise(size):
    gaussian, beta, labels = clusters()
    gaussian[:6], labels[:6] = (
        np.random.default_rng(1).choice([-1, 1], (6, 4)) * size * np.arange(1, 7)[:, None],
        -1,
    )
    result = bgmm.fit(gaussian, beta)
    assert_finds(result, labels, 0.99)
    assert (result.labels[:6] == -1).all() and result.responsibilities.columns[-1] == -1
    assert result.model.weights.sum() + result.model.noise_weight == pytest.approx(1)


@pytest.mark.parametrize("n", [100, 1000])
def test_a_small_cluster_is_kept(n):
    gaussian, beta, labels = clusters(n, weights=(0.6, 0.4, 0))
    rare = clusters(3 * n // 100, 1, weights=(0, 0, 1))
    gaussian, beta, labels = map(np.concatenate, zip((gaussian, beta, labels), rare, strict=True))
    assert_finds(bgmm.fit(gaussian, beta), labels, 1)


@pytest.mark.parametrize("shape", [(300, 1), (300, 6), (80, 500)])
def test_no_clusters(shape):
    rng = np.random.default_rng(0)
    assert bgmm.fit(rng.normal(size=shape), rng.beta(0.7, 2, shape)).n_components == 1


@pytest.mark.parametrize("shape", [(30, 100), (120, 60), (400, 600)])
def test_chance_columns_make_no_clusters(shape):
    tables = np.random.default_rng(1).normal(size=(5, *shape))
    assert [bgmm.fit(table).n_components for table in tables] == [1] * 5


def test_a_few_rows_of_noise_seldom_make_clusters():
    tables = np.random.default_rng(2).normal(size=(30, 20, 10))
    assert sum(bgmm.fit(table).n_components > 1 for table in tables) <= 2


def test_wide_data_with_few_informative_columns():
    rng = np.random.default_rng(0)
    labels, values = np.arange(120) % 4, rng.normal(size=(120, 600))
    values[:, :60] += rng.normal(0, 0.7, (4, 60))[labels]
    result = bgmm.fit(values)
    assert_finds(result, labels)
    assert np.ptp(result.model.parameters["gaussian"].means[:, 60:], axis=0).astype(bool).sum() < 5


def test_parallel_elongated_clusters():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 450)
    values = (
        rng.normal(size=(450, 1)) * 6
        + rng.normal(size=(450, 3)) * 0.4
        + np.outer(labels, [2, -2, 0])
    )
    assert_finds(bgmm.fit(values), labels)


def test_clusters_that_differ_only_in_spread_need_a_named_covariance():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 600)
    nested = rng.normal(size=(600, 6)) * (1 + 3 * labels[:, None])
    assert bgmm.fit(nested).n_components == 1
    assert_finds(bgmm.fit(nested, covariance="diag"), labels, 0.8)
    cross = rng.normal(size=(600, 1)) * np.c_[np.ones(600), 2 * labels - 1] + rng.normal(
        0, 0.1, (600, 2)
    )
    assert_finds(bgmm.fit(cross, covariance="full"), labels, 0.6)


def test_far_apart_clusters_keep_their_own_variance():
    gaussian, _, labels = clusters()
    gaussian[labels == 2] += 1e4
    result = bgmm.fit(gaussian)
    assert_finds(result, labels)
    np.testing.assert_allclose(
        result.model.parameters["gaussian"].variances / [1, 2.25, 4, 2.25], 1, atol=0.25
    )


def with_awkward(kind, gaussian, beta):
    rng = np.random.default_rng(7)
    n = len(gaussian)
    return {
        "two-valued": (np.c_[gaussian, rng.integers(0, 2, n)], np.c_[beta, rng.integers(0, 2, n)]),
        "two inner values": (
            gaussian,
            np.c_[beta, rng.choice([0.2, 0.7], n), rng.choice([0, 0.5], n)],
        ),
        "few levels": (np.c_[gaussian, rng.integers(0, 4, n), rng.poisson(1, n)], beta),
        "rare flag": (np.c_[gaussian, np.arange(n) < 4], beta),
        "spike": (punch(gaussian + 12, 0.25, fill=0.0), beta),
        "inner spike": (punch(gaussian, 0.2, fill=0.0), beta),
        "clipped": (gaussian, punch(punch(beta, 0.06, 1, 1e-4), 0.06, 2, 1 - 1e-4)),
        "integers": (np.round(gaussian).astype(np.int32), np.round(beta, 2)),
        "float32": (gaussian.astype("f4"), beta.astype("f4")),
        "nullable": (
            pd.DataFrame(punch(np.round(gaussian * 3), 0.05)).astype("Int64"),
            pd.DataFrame(beta).astype("Float64"),
        ),
        "duplicate column": (np.c_[gaussian, 2 * gaussian[:, 0]], beta),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "two-valued",
        "two inner values",
        "few levels",
        "rare flag",
        "spike",
        "inner spike",
        "clipped",
        "integers",
        "float32",
        "nullable",
        "duplicate column",
    ],
)
def test_awkward_columns_add_no_clusters(kind):
    gaussian, beta, labels = clusters(600)
    assert_finds(bgmm.fit(*with_awkward(kind, gaussian, beta)), labels)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_a_spike_is_a_point_mass(covariance):
    gaussian, _, labels = clusters()
    gaussian[:, 1] = punch(gaussian[:, 1], 0.3, fill=0.0)
    result = bgmm.fit(gaussian, init=labels, covariance=covariance)
    assert result.log_likelihood == pytest.approx(log_densities(result.model, gaussian).sum(), 1e-9)
    assert (result.model.sample(20_000)[0] == 0).mean(axis=0) == pytest.approx(
        [0, 0.3, 0, 0], abs=0.04
    )
    assert "point mass" in " ".join(result.notes)


@pytest.mark.parametrize("copies", [np.arange(300).repeat(2), np.r_[np.arange(300), [0] * 12]])
def test_duplicate_rows_add_no_clusters(copies):
    gaussian, beta, labels = clusters()
    assert_finds(bgmm.fit(gaussian[copies], beta[copies]), labels[copies], 0.9)


@pytest.mark.parametrize(("shape", "n_zero"), [((200, 5), 100), ((300, 5), 60), ((200, 30), 100)])
def test_all_zero_rows_are_one_cluster(shape, n_zero):
    labels = np.arange(shape[0]) < n_zero
    assert_finds(
        bgmm.fit(np.random.default_rng(0).normal(8, 1, shape) * ~labels[:, None]), labels, 1
    )


@pytest.mark.parametrize("weight", [3, 10])
def test_repeating_every_row_adds_no_clusters(weight):
    gaussian, beta, labels = clusters(150)
    result = bgmm.fit(gaussian, beta, sample_weight=np.full(150, weight))
    assert_finds(result, labels)
    assert "Copies" in " ".join(result.notes)


def test_counts_of_rounded_values_are_evidence():
    rng = np.random.default_rng(0)
    heights = np.r_[rng.normal(171, 5.6, 10_000), rng.normal(158, 5.1, 10_000)].round()
    levels, counts = np.unique(heights, return_counts=True)
    assert bgmm.fit(levels, sample_weight=counts).n_components == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [25, 200])
def test_a_lone_marker_is_found(seed, width):
    rng, labels = np.random.default_rng(seed), np.arange(200) % 2
    gaussian, beta = rng.normal(size=(200, width)), rng.beta(4, 4, (200, width))
    gaussian[:, 0] += 10 * labels
    beta[:, 0] = rng.beta(3 + 27 * labels, 30 - 27 * labels)
    assert_finds(bgmm.fit(gaussian), labels)
    assert_finds(bgmm.fit(beta=beta), labels)


@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_low_counts_make_no_clusters(rate):
    counts = np.random.default_rng(0).poisson(rate, (500, 10))
    assert bgmm.fit(np.log1p(counts)).n_components == 1


@pytest.mark.parametrize("shapes", [(1, 20), (2, 60), (5, 200)])
def test_small_proportions_with_two_decimals_make_no_clusters(shapes):
    values = np.random.default_rng(0).beta(*shapes, (2000, 6)).round(2)
    assert bgmm.fit(beta=values).n_components == 1


def test_linearly_dependent_columns_do_no_harm():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 400)
    values = rng.normal(size=(400, 12)) + rng.normal(0, 2, (3, 12))[labels]
    result = bgmm.fit(values - values.mean(axis=1, keepdims=True))
    assert_finds(result, labels)
    assert np.isfinite(result.log_likelihood)


def test_constant_and_empty_columns_are_set_aside():
    gaussian, beta, labels = clusters()
    blocks = frame(gaussian, "g").assign(flat=3.0), frame(beta, "b").assign(void=np.nan)
    result = bgmm.fit(*blocks)
    assert result.set_aside.to_numpy().tolist() == [
        ["gaussian", "flat", "constant"],
        ["beta", "void", "empty"],
    ]
    assert result.log_likelihood == bgmm.fit(gaussian, beta).log_likelihood
    assert "flat" in result.summary()
    assert same_partition(result.model.predict(*(block.to_numpy() for block in blocks)), labels)


def test_a_block_of_constants_is_set_aside_whole():
    gaussian, _, labels = clusters()
    result = bgmm.fit(gaussian, np.zeros((300, 2)))
    assert same_partition(result.model.predict(gaussian, np.zeros((300, 2))), labels)


@pytest.mark.parametrize("method", ["auto", "BGMMn"])
def test_blocks_are_matched_by_id(method):
    gaussian, beta, labels = clusters()
    blocks = frame(gaussian, "g").iloc[:260], frame(beta, "b").iloc[:29:-1]
    copies = [block.copy() for block in blocks]
    result = bgmm.fit(*blocks, method=method, criterion="BIC", n_init=3)
    order = [*range(260), *range(299, 259, -1)]
    assert list(result.labels.index) == [f"s{i}" for i in order]
    assert_finds(result, labels[order])
    assert "230" in result.summary()
    assert all(block.equals(copy) for block, copy in zip(blocks, copies, strict=True))


def test_rows_without_data_change_nothing():
    gaussian, _, _ = clusters()
    plain, padded = bgmm.fit(gaussian), bgmm.fit(np.r_[gaussian, np.full((50, 4), np.nan)])
    assert padded.criteria.BIC.min() == pytest.approx(plain.criteria.BIC.min(), abs=1e-4)
    np.testing.assert_allclose(padded.responsibilities.iloc[-1], padded.model.weights)


def test_weights_are_free_where_k_is_clear():
    gaussian, beta, labels = clusters(150, weights=(0.36, 0.34, 0.3))
    expected = np.sort(np.bincount(labels))[::-1] / 150
    np.testing.assert_allclose(bgmm.fit(gaussian, beta).model.weights, expected, atol=1e-4)


def test_noise_cannot_leave_a_single_cluster_too_small():
    assert bgmm.fit([[1, 1], [2, 0], [3, 7]], n_components=1).model.noise_weight == 0


@pytest.mark.parametrize("seed", [7, 23, 40])
def test_more_clusters_than_the_data_hold_can_be_forced(seed):
    result = bgmm.fit(np.random.default_rng(seed).normal(size=(300, 2)), n_components=3)
    assert result.n_components == 3 and result.responsibilities.sum()[[0, 1, 2]].min() > 2.5


def test_many_clusters_can_be_forced_on_few_uneven_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 6)) ** 3 @ rng.normal(size=(6, 300)) + rng.normal(size=(40, 300))
    result = bgmm.fit(values, n_components=9)
    assert result.labels.value_counts().drop(-1, errors="ignore").min() >= 3


def test_zeros_barely_move_the_shapes():
    values = np.random.default_rng(0).beta(2, 5, 2000)
    clean, zeroed = (
        bgmm.fit(beta=y).model.parameters["beta"] for y in (values, punch(values, 0.05, fill=0.0))
    )
    np.testing.assert_allclose([zeroed.alpha, zeroed.beta], [clean.alpha, clean.beta], rtol=0.1)
    assert zeroed.p_zero.item() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("k", "n"), [(20, 3000), (40, 4000)])
def test_a_given_large_k_is_fitted_as_well_as_from_the_truth(k, n):
    rng = np.random.default_rng(3)
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 8)))
    values = rng.normal(0, 2.5, (k, 10))[labels] + rng.normal(size=(n, 10))
    found, truth = (
        bgmm.fit(values, covariance="tied_diag", **start)
        for start in ({"n_components": k}, {"init": labels})
    )
    assert found.criteria.BIC.min() < truth.criteria.BIC.min() + 1


def test_an_outlier_that_the_subsample_misses_does_no_harm():
    gaussian, _, labels = clusters(200_000)
    gaussian[0, 0], labels[0] = 1e6, -1
    result = bgmm.fit(gaussian)
    assert_finds(result, labels, 0.999)
    assert result.labels[0] == -1
    assert set(result.criteria.n_components) == {1, 2, 3, 4, 5, 6}


def test_the_search_extends_upward_and_says_when_it_is_cut_short():
    rng = np.random.default_rng(0)
    labels = np.arange(700) % 14
    values = rng.normal(size=(700, 6)) + rng.normal(0, 8, (14, 6))[labels]
    result = bgmm.fit(values)
    assert_finds(result, labels)
    assert result.criteria.n_components.max() == 17 and not result.notes
    assert "top of the range" in " ".join(bgmm.fit(values, n_components=range(1, 5)).notes)
