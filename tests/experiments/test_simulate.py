import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bgmm
from experiments import simulate
from experiments.harness import tasks, workers
from experiments.harness.procedures import PAPER_METHODS, Bgmm
from experiments.harness.study import Arm
from experiments.harness.tasks import Task, run_task
from experiments.scenarios import draw_replicate, load_scenarios

[SCENARIO] = load_scenarios("BB+BGm")


def test_the_table_has_a_row_for_each_scenario_method_and_criterion(table_of, capsys):
    table = pd.read_csv(io.StringIO(table_of("out", "--scenario GG --reps 20")))
    assert len(table.drop_duplicates(["scenario", "method", "criterion"])) == len(table) == 32
    assert (table["accuracy"] == table["correct"] / 20).all()
    assert table["accuracy"].between(table["ci_low"], table["ci_high"]).all()
    assert (table["collapsed"] > 0).all()
    assert "BB+GG  BGMMh" in capsys.readouterr().out


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_a_replicate_chooses_what_bgmm_fit_chooses(method):
    outcomes = pd.DataFrame(run_task(Task(Arm(SCENARIO, Bgmm(method), 4), 3, np.arange(4))))
    for row in outcomes.query("criterion == 'BIC'").itertuples():
        data = draw_replicate(SCENARIO, 3, row.replicate)
        options = {"method": method, "criterion": "BIC", "random_state": data.fit_seed}
        result = bgmm.fit(data.gaussian, data.beta, n_components=range(1, 7), **options)
        assert row.n_components == result.n_components


def test_the_table_depends_on_the_seed_and_not_on_jobs_or_task_size(table_of, monkeypatch):
    arguments = "--scenario BB+BGm --reps 30"
    whole = table_of("whole", arguments)
    assert table_of("other seed", f"{arguments} --seed 1") != whole
    monkeypatch.setattr(tasks, "FULL_TASK", 7 * 4800)
    monkeypatch.setattr(workers, "WORTH_PROCESSES", 0)
    assert table_of("split", f"{arguments} --jobs 2") == whole


def test_a_replicate_with_no_candidate_left_counts_as_wrong():
    crowded = replace(SCENARIO, n=8, candidates=(3, 4))
    outcomes = run_task(Task(Arm(crowded, Bgmm("BGMMn"), 5, score_labels=True), 0, np.arange(5)))
    assert set(outcomes["n_components"]) == set(outcomes["ari"]) == {0}
    assert set(outcomes["collapsed"]) == {2}


def test_a_refused_data_set_does_not_spoil_its_batch(caplog):
    class Fussy(Bgmm):
        def choose(self, data, scenario, with_labels):
            if draw_replicate(SCENARIO, 0, 2).fit_seed in data.fit_seeds:
                raise ValueError("not this one")
            return super().choose(data, scenario, with_labels)

    plain, fussy = (
        pd.DataFrame(run_task(Task(Arm(SCENARIO, kind("BGMMn"), 5, True), 0, np.arange(5))))
        for kind in (Bgmm, Fussy)
    )
    pd.testing.assert_frame_equal(plain.query("replicate != 2"), fussy.query("replicate != 2"))
    assert set(fussy.query("replicate == 2")["n_components"]) == {0}
    assert "replicate 2 failed and counts as wrong: not this one" in caplog.text


def test_default_folders_are_named_for_the_configuration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for extra in (["--reps", "2"], ["--reps", "3"], ["--reps", "2", "--n", "50"]):
        simulate.main(["--scenario", "GB+GG", "--methods", "BGMMa", *extra])
    assert len(list(tmp_path.glob("results/GB+GG-seed0-*/accuracy.csv"))) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--scenario XX", "unknown scenario 'XX'"),
        ("--reps 0", "--reps: must be at least 1"),
        ("--reps 2000000", "--reps: must be at most"),
        ("--seed -1", "--seed: must be at least 0"),
        ("--methods kmeans", "invalid choice: 'kmeans'"),
        ("--methods absent_module:f", "cannot load the rival absent_module:f"),
        ("--methods math:pi", "math:pi is not a function"),
        ("--n 4", "n = 4 is below the largest of its candidates"),
        ("--config absent.toml", "cannot read the scenario file absent.toml"),
    ],
)
def test_bad_input_gets_a_short_message(refusal, tmp_path, arguments, message):
    assert message in refusal(simulate.main, *arguments.split(), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
