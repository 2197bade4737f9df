from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bgmm.support.agreement import adjusted_rand_index
from experiments.mclust import fit_mclust, mclust_version
from experiments.mclust.__main__ import main
from experiments.mclust.rival import DIAGONAL, mclust, mclust_rivals, practical_models
from experiments.peers.inputs import side_by_side
from experiments.scenarios import draw_replicate, draw_replicates, load_scenarios

needs_mclust = pytest.mark.skipif(mclust_version() is None, reason="needs R with mclust")


def test_zeros_ones_and_gaps_are_replaced_as_documented():
    data = side_by_side(np.c_[[1, 2, 3, 6, np.nan]], np.c_[[0, 0.2, 0.5, 1, np.nan]])
    odds = np.log2([1 / 9, 1 / 4, 1, 3])
    np.testing.assert_allclose(data.T, [[1, 2, 3, 6, 3], [*odds, odds.mean()]])


@needs_mclust
def test_labels_come_back_in_row_order():
    data = draw_replicate(load_scenarios("GB+GG")[0], 0, 0)
    fit = fit_mclust(data.gaussian, data.beta, range(1, 5), models=["EEI"])
    assert (fit.n_components, fit.model) == (3, "EEI")
    assert adjusted_rand_index(fit.labels, data.labels) == 1


@needs_mclust
def test_the_command_writes_an_accuracy_table(tmp_path):
    main(["--scenario", "GB+GG", "--reps", "3", "--models", "EEI", "--out", str(tmp_path)])
    table = pd.read_csv(tmp_path / "accuracy.csv")
    assert table[["method", "criterion", "correct"]].to_numpy().tolist() == [["mclust", "BIC", 3]]


@needs_mclust
def test_it_gets_its_noise_component_only_where_there_are_outliers():
    [scenario], rivals = load_scenarios("outliers"), mclust_rivals(["EEI"])
    data = draw_replicates(scenario, 0, [0])
    choices = rivals(scenario)[0].choose(data, scenario, with_labels=True)
    assert choices.n_components.item() == 3
    assert set(choices.labels[0][data.labels == -1]) == {-1}
    assert not rivals(load_scenarios("rare")[0])[0].options["noise"]


@needs_mclust
def test_the_seed_reaches_r():
    cloud = np.random.default_rng(0).random((2100, 2))  # over 2,000 rows, it starts from a subset
    first, again, other = (mclust(cloud, None, [7], seed, ["EII"]) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


@needs_mclust
def test_a_wide_scenario_adds_an_arm_on_principal_components():
    [narrow], [wide] = load_scenarios("rare"), load_scenarios("factors/200x400-K4")
    assert len(mclust_rivals()(narrow)) == 1
    data, wide = draw_replicates(wide, 0, [0]), replace(wide, candidates=(3, 4, 5))
    raw, reduced = (rival.choose(data, wide, False) for rival in mclust_rivals()(wide))
    assert (raw.n_components.item(), reduced.n_components.item()) == (5, 4)


def test_slow_models_are_dropped_as_stated():
    def models(rows, columns):
        return practical_models(np.empty((rows, columns - 1)), np.empty((rows, 1)))

    assert models(300, 15) == ()
    assert "VVV" in models(300, 16) and "VVE" not in models(300, 16)
    assert models(3000, 60) == (*DIAGONAL, "EEE")
    assert models(300, 111) == models(19, 10) == DIAGONAL


def test_without_r_the_command_says_what_to_install(refusal, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "r-cran-mclust" in refusal(main)
