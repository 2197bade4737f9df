"""The default misses no plain cluster, and its answer ignores what should not matter."""

import numpy as np
import pytest
from scipy import special

import bgmm
from bgmm.batch import choose_batch
from bgmm.search.valleys import GAP, valleys, without_gradients
from experiments.scenarios import draw_replicates, load_scenarios
from tests.helpers import assert_finds, clusters, same_partition, with_factors

MODELS = {"factors": with_factors, "independent": clusters}


def cloud(rng, n, width, n_factors=2):
    factors = rng.normal(size=(n, n_factors)) @ rng.normal(0, 0.3, (n_factors, width))
    return factors + rng.normal(size=(n, width))


def beside(gaussian, levels):
    return bgmm.fit(gaussian, custom={"other": (bgmm.Categorical(), levels)})


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_rows_and_columns_does_not_matter(seed):
    gaussian, beta, _ = with_factors(150, seed=seed, apart=6)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(150), np.argsort(gaussian[0])
    shuffled = bgmm.fit(gaussian[rows][:, columns], beta[rows][:, ::-1])
    assert same_partition(shuffled.labels, bgmm.fit(gaussian, beta).labels[rows])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("added", ["noise columns", "unrelated block"])
def test_clear_clusters_survive_what_is_unrelated(added, model, seed):
    gaussian, beta, labels = MODELS[model](seed=seed)
    rng, custom = np.random.default_rng(100 + seed), {}
    if added == "noise columns":
        gaussian = np.hstack([gaussian, rng.normal(size=(len(labels), 100))])
    else:
        custom = {"other": (bgmm.Beta(), special.expit(cloud(rng, len(labels), 100)))}
    assert_finds(bgmm.fit(gaussian, beta, custom=custom), labels, 0.9)


@pytest.mark.parametrize("width", [1200, 1201, 5001])
def test_a_few_markers_are_found_at_any_width(width):
    labels, cells = np.arange(60) % 3, np.random.default_rng(0).normal(size=(60, width))
    cells[:, :30] += 5 * (labels[:, None] == np.arange(30) % 3)
    assert_finds(bgmm.fit(cells), labels)


def test_a_rare_cluster_far_away_is_found():
    rng, labels = np.random.default_rng(0), 1 * (np.arange(800) < 10)
    assert_finds(bgmm.fit(cloud(rng, 800, 80) + 1.6 * labels[:, None]), labels)


def test_rows_without_evidence_are_near_chance():
    rng, labels = np.random.default_rng(0), np.arange(300) % 4
    beta = special.expit(rng.normal(size=(4, 80))[labels] + cloud(rng, 300, 80))
    beta[150:] = np.nan
    result = bgmm.fit(cloud(rng, 300, 150), beta)
    assert same_partition(result.labels[:150], labels[:150])
    assert 1 - result.uncertainty[150:].mean() == pytest.approx(0.25, abs=0.15)


@pytest.mark.parametrize("kind", ["passengers", "segments"])
def test_unrelated_categories_do_not_erase_the_clusters(kind):
    (gaussian, _, labels), rng = with_factors(160, 200, apart=20), np.random.default_rng(1)
    levels = {
        "passengers": 1 * (rng.random((160, 100)) < 0.05),
        "segments": rng.integers(3, size=(160, 8)).repeat(20, axis=1),
    }
    assert_finds(beside(gaussian, levels[kind]), labels)


def test_two_flags_that_agree_make_no_clusters():
    rng = np.random.default_rng(0)
    flag = rng.random(300) < 0.5
    assert (
        beside(cloud(rng, 300, 80), np.c_[flag, flag ^ (rng.random(300) < 0.1)]).n_components == 1
    )


def test_a_gradient_inside_far_clusters_is_not_cut():
    (scenario,) = (one for one in load_scenarios("realistic") if one.name == "purity/150x10-K4")
    data = draw_replicates(scenario, 0, range(10))
    chosen = [
        bgmm.fit(*blocks).n_components for blocks in zip(data.gaussian, data.beta, strict=True)
    ]
    assert chosen.count(4) >= 6


@pytest.mark.parametrize("model", MODELS)
def test_a_batch_chooses_as_separate_fits_do(model):
    gaussian, beta, _ = map(
        np.array, zip(*(MODELS[model](120, seed=s) for s in range(3)), strict=True)
    )
    options = {"n_components": range(1, 7)}
    chosen, labels = choose_batch(gaussian, beta, seeds=range(3), criteria=[None, "AIC"], **options)
    for seed in range(3):
        for at, criterion in enumerate([None, "AIC"]):
            alone = bgmm.fit(
                gaussian[seed], beta[seed], criterion=criterion, random_state=seed, **options
            )
            assert alone.n_components == chosen[seed, at]
            assert same_partition(alone.labels, labels[seed, at])


def test_a_chance_dip_in_a_flat_stretch_is_seldom_a_gap():
    def is_gap(places):
        halves = np.eye(2)[1 * (places > np.median(places))]
        found = valleys(places[:, None], halves)
        return found.max() <= GAP, without_gradients(found, places[:, None], halves).max() <= GAP

    rng = np.random.default_rng(0)
    dips, gaps = np.mean([is_gap(rng.random(50)) for _ in range(200)], axis=0)
    assert dips > 0.15 and gaps < dips / 3
    apart = [is_gap(rng.normal(size=120) + 5 * (np.arange(120) % 2))[1] for _ in range(50)]
    assert np.mean(apart) > 0.95


def test_rows_of_uneven_noise_add_no_factors_to_a_wide_table():
    rng, truth = np.random.default_rng(0), np.arange(100) % 3
    noise = rng.normal(size=(100, 5000)) * rng.uniform(0.7, 1.3, (100, 1))
    result = bgmm.fit(rng.normal(0, 0.4, (3, 5000))[truth] + noise, covariance="factor")
    assert_finds(result, truth)
    assert result.model.n_factors == 2
