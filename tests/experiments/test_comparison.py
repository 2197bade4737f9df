"""Our default beside mclust: what is stored apart, which arm counts, and what captions say."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from experiments.harness import provenance, study, tasks, workers
from experiments.harness.procedures import Bgmm
from experiments.harness.rivals import Rival
from experiments.harness.runner import run_apart
from experiments.harness.study import Arm
from experiments.mclust import rival
from experiments.paper import comparison
from experiments.paper.tables import lay_out
from experiments.scenarios import load_scenarios


@pytest.fixture(autouse=True)
def as_if_with_r(monkeypatch):
    for module in (comparison, rival):
        monkeypatch.setattr(module, "mclust_version", lambda: "6")


def summaries(names, auto_reps, mclust_reps, correct=None):
    """`correct` gives the replicates' outcomes by scenario and method; by default, both right."""

    def read(arm):
        right = (correct or {}).get((arm.scenario.name, arm.procedure.method), [True, True])
        return pd.DataFrame({"correct": right, "ari": 0.5, "n_components": 1, "collapsed": 0})

    scenarios = [scenario for name in names for scenario in load_scenarios(name)]
    arms = comparison.design_comparison({"all": scenarios}, auto_reps, mclust_reps)
    return comparison.summarise_comparison(arms, SimpleNamespace(read=read))


def test_each_wide_scenario_counts_mclusts_better_arm_whole():
    one, four = "factors/200x400-K1", "factors/200x400-K4"
    correct = {
        (one, rival.MCLUST): [True, True, False],
        (one, rival.ON_COMPONENTS): [False, False, True],
        (four, rival.MCLUST): [False, False, False],
        (four, rival.ON_COMPONENTS): [False, True, False],
    }
    table = summaries([one, four], 0, 30, correct)["default_accuracy"]
    assert table[["method", "reps", "correct"]].to_numpy().tolist() == [["mclust", 6, 3]]


@pytest.mark.parametrize("name", comparison.SUMMARIES)
@pytest.mark.parametrize(
    ("scenario", "reps", "expected"),
    [
        ("wide", (2, 0), {"auto"}),
        ("rare", (0, 2), {"mclust"}),
        ("wide", (2, 2), {"auto", "mclust", "principal"}),
    ],
)
def test_a_caption_describes_only_what_was_run(name, scenario, reps, expected):
    _, caption = lay_out(name, summaries([scenario], *reps)[name])
    assert {word for word in ("auto", "mclust", "principal") if word in caption} == expected


def test_an_earlier_releases_summary_is_not_credited_with_the_second_arm():
    table = summaries(["wide"], 2, 2)["default_ari"].drop(columns=comparison.TWO_ARMS)
    assert "principal" not in lay_out("default_ari", table)[1]


def test_a_change_to_bgmm_redoes_all_but_the_peers(tmp_path, monkeypatch):
    def spy(task):
        ran.append(task.arm.procedure.method)
        return tasks.run_task(task)

    [scenario], ran = load_scenarios("GB+GG"), []
    [peer] = rival.mclust_rivals()(scenario)
    users = Rival("user's", "experiments.peers:kmeans", "1")
    procedures = Bgmm("BGMMn"), users, replace(peer, function=users.function, options={})
    arms = [Arm(scenario, procedure, 1) for procedure in procedures]
    pytest.importorskip("sklearn")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workers, "run_task", spy)
    run_apart(arms, 0)
    monkeypatch.setattr(study, "software", lambda: provenance.software() | {"source": "edited"})
    stores = run_apart(arms, 0)
    assert ran == ["BGMMn", "user's", "mclust", "BGMMn", "user's"]
    assert stores.read(arms[-1])["n_components"].tolist() == [3]


@pytest.mark.parametrize(
    ("name", "old", "new", "matters"),
    [
        ("harness/tasks.py", "from bgmm.", "from bgmm.moved.", False),
        ("mclust/rival.py", "as a rival", "as a peer", False),
        ("mclust/rival.py", "FEW_COMPONENTS = 5", "FEW_COMPONENTS = 6", True),
        ("mclust/fit.R", "0.9", "0.8", True),
        ("scenarios/sampling.py", ">> 33", ">> 34", True),
    ],
)
def test_the_peers_digest_follows_their_code_alone(tmp_path, monkeypatch, name, old, new, matters):
    before = provenance.peer_software()
    path = shutil.copytree(provenance.ROOT / "experiments", tmp_path / "experiments") / name
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
    monkeypatch.setattr(provenance, "ROOT", tmp_path)  # which has no bgmm at all
    assert (provenance.peer_software.__wrapped__() != before) == matters
