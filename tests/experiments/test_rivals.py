import io
import sys
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments import simulate
from experiments.harness import tasks, workers
from experiments.harness.procedures import OWN, Auto
from experiments.harness.rivals import Rival
from experiments.harness.study import Arm
from experiments.harness.tasks import Task, run_task
from experiments.paper.figures import study_plot
from experiments.paper.style import STYLE
from experiments.scenarios import draw_replicate, load_scenarios
from experiments.scenarios.model import FurtherBlock

[SCENARIO] = load_scenarios("BB+BGm")
MODULE = """
import numpy as np

calls = []

def thirds(gaussian, beta, candidates, random_state):
    calls.append((gaussian, beta, candidates, random_state))
    return np.resize([7, -1, 20, 3], len(gaussian))

def words(gaussian, *rest):
    return ["a", "b"] * (len(gaussian) // 2)

def moody(*arguments):
    return thirds(*arguments) if arguments[3] % 2 else 1 / 0

def short(*arguments):
    return [0, 1, 2]
"""


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (path := tmp_path / "my_rivals.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield path
    sys.modules.pop("my_rivals", None)


def outcomes(procedure, reps, scenario=SCENARIO):
    return pd.DataFrame(run_task(Task(Arm(scenario, procedure, reps, True), 0, np.arange(reps))))


def test_a_rival_gets_our_data_sets_once_each():
    outcomes(Rival.named("my_rivals:thirds"), 3)
    expected = [draw_replicate(SCENARIO, 0, index) for index in range(3)]
    np.testing.assert_equal(
        sys.modules["my_rivals"].calls,
        [(data.gaussian, data.beta, [1, 2, 3, 4, 5, 6], data.fit_seed) for data in expected],
    )


@pytest.mark.parametrize(("function", "k"), [("thirds", 3), ("words", 2), ("short", 0)])
def test_its_k_is_the_number_of_labels_other_than_noise(function, k):
    assert outcomes(Rival.named(f"my_rivals:{function}"), 1)["n_components"].item() == k


def test_a_rival_that_raises_fails_only_that_replicate(table_of, caplog):
    text = table_of("out", "--scenario BB+BGm --reps 10 --methods BGMMn my_rivals:moody")
    row = pd.read_csv(io.StringIO(text)).set_index("method").loc["my_rivals:moody"]
    odd = sum(draw_replicate(SCENARIO, 0, index).fit_seed % 2 for index in range(10))
    assert 0 < odd < 10
    assert (row["correct"], row["failed"]) == (odd, 10 - odd)
    assert "ZeroDivisionError" in caplog.text


@matplotlib.rc_context(STYLE)
def test_a_rivals_ari_is_printed_and_set_in_latex_and_drawn(table_of, tmp_path, capsys):
    metrics = pytest.importorskip("sklearn.metrics")
    text = table_of("out", "--scenario BB+BGm --reps 5 --methods BGMMn my_rivals:words")
    truths = [draw_replicate(SCENARIO, 0, index).labels for index in range(5)]
    scores = [metrics.adjusted_rand_score(truth, [0, 1] * 50) for truth in truths]
    mean, margin = np.mean(scores), 1.96 * np.std(scores, ddof=1) / 5**0.5
    cell = f"{mean:z.3f} ({mean - margin:z.3f}, {mean + margin:z.3f})"
    assert cell in capsys.readouterr().out
    row = r"BB+BGm & my\_rivals:words & own & 0.0 (0.0, 43.4) & " + cell.replace("-", "$-$")
    assert row in (tmp_path / "out/accuracy.tex").read_text()
    assert (tmp_path / "out/accuracy.pdf").read_bytes().startswith(b"%PDF")

    names = ["_private:" + "long_" * 6, "experiments.peers:consensus"]
    figure = study_plot(pd.read_csv(io.StringIO(text)).iloc[[0, -1]].assign(method=names))
    [legend] = figure.legends
    assert [label.get_text().split()[0] for label in legend.texts] == names
    assert legend.get_window_extent().width <= figure.bbox.width


def test_a_rival_resumes_until_its_source_changes(table_of, refusal, module, tmp_path):
    arguments = "--scenario BB+BGm --methods my_rivals:thirds --reps"
    table_of("out", f"{arguments} 2")
    table_of("out", f"{arguments} 5")
    assert len(sys.modules["my_rivals"].calls) == 5
    module.write_text(MODULE + "# edited\n")
    said = refusal(simulate.main, *arguments.split(), 5, "--out", tmp_path / "out")
    assert "another configuration" in said


def test_worker_processes_import_the_rival(table_of, monkeypatch):
    arguments = "--scenario BB+BGm --methods my_rivals:moody --reps 4"
    alone = table_of("alone", arguments)
    monkeypatch.setattr(tasks, "FULL_TASK", 1)
    monkeypatch.setattr(workers, "WORTH_PROCESSES", 0)
    assert table_of("pool", f"{arguments} --jobs 2") == alone


def test_auto_reports_what_bgmm_fit_returns():
    for row in outcomes(Auto((OWN, "AIC")), 2).itertuples():
        data = draw_replicate(SCENARIO, 0, row.replicate)
        options = {} if row.criterion == OWN else {"criterion": row.criterion}
        result = bgmm.fit(
            *data[:2], n_components=range(1, 7), random_state=data.fit_seed, **options
        )
        assert row.n_components == result.n_components
        assert row.ari == pytest.approx(adjusted_rand_index(data.labels, result.labels))


@pytest.mark.parametrize(
    ("option", "criteria"), [("", [OWN, "AIC", "AIC3", "BIC", "ICL"]), ("--criterion own", [OWN])]
)
def test_auto_has_a_row_for_each_criterion_asked_for(table_of, option, criteria):
    text = table_of("out", f"--scenario GB+GG --reps 1 --methods auto {option}")
    assert pd.read_csv(io.StringIO(text))["criterion"].tolist() == criteria


def test_auto_gets_the_replicates_seed_and_further_blocks_apart(monkeypatch):
    def fit(**arguments):
        given.update(arguments)
        return SimpleNamespace(n_components=1, labels=np.zeros(SCENARIO.n, int))

    given = {}
    monkeypatch.setattr(bgmm, "fit", fit)
    monkeypatch.setattr(bgmm, "Gaussian", lambda: "family", raising=False)
    outcomes(Auto(), 1, replace(SCENARIO, further=(FurtherBlock("mirna", "gaussian", 3, 4),)))
    cells, *_, seed = draw_replicate(SCENARIO, 0, 0)
    assert given["random_state"] == seed
    np.testing.assert_equal(given["gaussian"], cells[:, :3])
    np.testing.assert_equal(given["custom"], {"mirna": ("family", cells[:, 3:])})
