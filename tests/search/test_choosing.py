"""The default finds clusters under continuous variation, and invents none."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bgmm
from experiments.corpus import read_labelled
from experiments.scenarios import load_scenarios
from experiments.scenarios.sampling import draw_replicate
from tests.helpers import assert_finds, clusters, punch, same_partition, with_factors


def test_realistic_scenarios():
    missed = []
    for scenario in (one for one in load_scenarios("realistic") if one.n < 1000):
        data = draw_replicate(scenario, 0, 0)
        if bgmm.fit(data.gaussian, data.beta).n_components != scenario.n_clusters:
            missed.append(scenario.name)
    assert len(missed) <= 3, missed  # of 28; on 150 x 10 a short gradient can pass for clusters


def test_a_result_has_the_rules_that_were_used():
    factor, independent = bgmm.fit(*with_factors()[:2]), bgmm.fit(*clusters()[:2])
    assert independent.options.rules.accelerate
    assert not factor.options.rules.accelerate
    assert "SQUAREM" not in factor.methods()


def test_the_summary_says_which_model_and_why():
    factor, independent = bgmm.fit(*with_factors()[:2]), bgmm.fit(*clusters()[:2])
    assert (factor.model.structure.covariance, factor.options.criterion) == ("factor", "BIC")
    assert "vary together" in factor.summary()
    assert (independent.model.n_factors, independent.options.criterion) == (0, "EBC")
    for result in (factor, independent):
        scores = result.criteria[result.options.criterion]
        assert scores[result.criteria.chosen].item() == scores.min()


def test_a_gradient_is_one_cloud_and_its_cuts_say_why_they_were_rejected():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=(2000, 1)) ** 1.5 * rng.normal(size=20) + 0.3 * rng.normal(
        size=(2000, 20)
    )
    result = bgmm.fit(values)
    assert result.n_components == 1 and "no gap" in set(result.criteria.status)
    assert bgmm.fit(values, n_components=3).n_components == 3


@pytest.mark.parametrize("correlation", [0.9, 0.999, 1])
@pytest.mark.parametrize("width", [10, 200])
def test_one_correlated_pair_makes_no_clusters(correlation, width):
    values = np.random.default_rng(0).normal(size=(200, width))
    values[:, 1] = correlation * values[:, 0] + np.sqrt(1 - correlation**2) * values[:, 1]
    assert bgmm.fit(values).n_components == 1


def test_copies_of_a_column_count_once():
    gaussian, beta, _ = with_factors()
    padded = (
        np.hstack([gaussian, 5 - 2 * gaussian[:, [0] * 40]]),
        np.hstack([beta, 1 - beta[:, :3]]),
    )
    result = bgmm.fit(*padded)
    assert result.log_likelihood == pytest.approx(bgmm.fit(gaussian, beta).log_likelihood)
    assert result.set_aside.reason.tolist() == ["a copy of another column"] * 43


def test_a_wide_block_does_not_outvote_a_narrow_one():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    wide = rng.normal(size=(200, 2000)) + rng.normal(size=(200, 20)) @ rng.normal(
        0, 0.3, (20, 2000)
    )
    assert_finds(
        bgmm.fit(wide, rng.beta(3 + 9 * labels[:, None], 12 - 9 * labels[:, None], (200, 6))),
        labels,
    )


@pytest.mark.parametrize("n", [12, 14])
def test_two_small_groups_with_many_genes(n):
    labels, values = np.arange(n) % 2, np.random.default_rng(0).normal(size=(n, 4000))
    values += np.random.default_rng(1).normal(0, 0.3, (n, 1))
    values[:, :1000] += 3 * labels[:, None]
    assert_finds(bgmm.fit(values), labels, 1)


def test_unlogged_values_get_a_log_scale():
    gaussian, _, labels = with_factors(width=200, apart=25)
    for values in (2**gaussian, np.random.default_rng(0).poisson(2 ** (gaussian - 3))):
        result = bgmm.fit(values)
        assert_finds(result, labels)
        assert "log scale" in result.summary() and same_partition(
            result.model.predict(values), result.labels
        )


def test_sequencing_depth_makes_no_clusters():
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    logits = rng.normal(0, 2, 1000) + rng.normal(0, 0.4, (100, 1000))
    logits[:, :150] += rng.normal(0, 1.5, (2, 150))[labels]
    depths = 1 + rng.poisson(rng.choice([5, 34], (100, 1)), logits.shape)
    assert_finds(bgmm.fit(beta=rng.binomial(depths, special.expit(logits)) / depths), labels)


def test_rows_may_lack_either_block():
    gaussian, beta, labels = with_factors(400, 200, apart=16)
    lots = np.random.default_rng(1).random(400)
    gaussian[lots < 0.2], beta[lots > 0.7] = np.nan, np.nan
    assert_finds(bgmm.fit(gaussian, beta), labels)


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("kind", ["flag", "zeros", "spike"])
def test_coarse_columns_add_no_clusters_under_factors(kind, k):
    gaussian, beta, _ = with_factors(400, 14, k, apart=16)
    flag = np.random.default_rng(2).integers(0, 2, (400, 1))
    blocks = {
        "flag": (np.hstack([gaussian, flag]), beta),
        "zeros": (gaussian, punch(beta, 0.05, fill=0.0)),
        "spike": (np.hstack([gaussian[:, :1] * flag + 9 * flag, gaussian[:, 1:]]), beta),
    }
    assert bgmm.fit(*blocks[kind]).n_components == k


def test_factor_labels_ignore_units_seed_order_and_threads():
    gaussian, beta, _ = with_factors(apart=6)
    gaussian, beta = punch(gaussian, 0.02), punch(beta, 0.02, fill=0.0)
    expected = bgmm.fit(gaussian, beta, n_jobs=1)
    assert expected.model.n_factors and expected.n_components > 1
    units, order = 10 ** np.linspace(-6, 6, 30), np.random.default_rng(0).permutation(300)
    for blocks in [(gaussian * units, beta), (gaussian + 1e8, 1 - beta)]:
        pd.testing.assert_series_equal(bgmm.fit(*blocks).labels, expected.labels)
    shuffled = bgmm.fit(gaussian[order], beta[order])
    assert list(shuffled.labels) == list(expected.labels[order])
    assert_finds(bgmm.fit(gaussian, beta, random_state=5), expected.labels, 0.9)
    pd.testing.assert_frame_equal(
        bgmm.fit(gaussian, beta, n_jobs=3).criteria, expected.criteria, check_exact=True
    )


def test_equal_clusters_are_numbered_alike_in_any_order():
    labels = np.arange(120) % 4
    values = np.random.default_rng(0).normal(size=(120, 4)) + 30 * np.eye(4)[labels]
    expected = bgmm.fit(values).labels
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(120)
        assert list(bgmm.fit(values[order]).labels) == list(expected[order])


@pytest.mark.parametrize(
    "blocks", [with_factors(150, k=6, apart=7)[:2], clusters(100, apart=0.25)[:2]]
)
def test_more_starts_never_give_a_worse_criterion(blocks):
    results = [bgmm.fit(*blocks, n_init=n_init) for n_init in ("auto", 1, 4, 16)]
    scores = [result.criteria[result.options.criterion].min() for result in results]
    assert (np.diff(scores) < 1e-3).all() and len(results[-1].starts) > len(results[0].starts) + 16


def test_a_few_rows_of_wide_noise_make_no_clusters():
    tables = np.random.default_rng(0).normal(size=(20, 14, 2000))
    assert sum(bgmm.fit(table).n_components > 1 for table in tables) <= 1


def test_a_given_k_follows_a_signal_too_faint_for_any_column():
    rng, labels = np.random.default_rng(0), np.arange(150) % 2
    values = rng.normal(size=(150, 600)) + np.outer(labels, rng.choice([-0.2, 0.2], 600))
    assert_finds(bgmm.fit(values, n_components=2), labels, 0.7)


def test_the_seed_reaches_the_default_starts():
    cloud = np.random.default_rng(0).normal(size=(200, 6))
    first, again, other = (bgmm.fit(cloud, random_state=seed).starts for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("k", [3, 4, 5])
def test_the_winner_is_never_an_abandoned_run(real_data, k):
    table = read_labelled(real_data, "tcga_brca", "pam50", "tcga_brca")
    result = bgmm.fit(table.gaussian, table.beta, n_components=k)
    assert result.converged
    assert result.model.structure.noise == (result.labels == -1).any()
