"""paper_figures/ is what the code gives, and docs/paper.md says what paper_figures/ holds."""

import json
import re
from pathlib import Path

import pytest

from experiments.harness.procedures import PAPER_METHODS, Bgmm
from experiments.harness.runner import run_study
from experiments.harness.study import Arm, Study
from experiments.paper.files import read_summary
from experiments.scenarios import load_scenarios

ROOT = Path(__file__).parents[2]
FIGURES = ROOT / "paper_figures"
ROUNDING = 2  # replicates: a near-tie may fall the other way on another processor


def committed(name, rows):
    table = read_summary(FIGURES, name).query(rows)
    assert len(table)
    return table


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("criteria", "scenario == 'GB+GG' and method == 'BGMMa'"),
        *(
            ("sample_size", f"scenario == 'BB+BGm' and n == 100 and method == '{method}'")
            for method in PAPER_METHODS
        ),
    ],
)
def test_a_rerun_with_the_recorded_seed_gives_the_committed_counts(tmp_path, name, rows):
    expected = committed(name, rows)
    scenario, method, reps = expected.iloc[0][["scenario", "method", "reps"]]
    arm = Arm(load_scenarios(scenario)[0], Bgmm(method), reps)
    seed = json.loads((FIGURES / "provenance.json").read_text())["seed"]
    correct = (
        run_study(Study([arm], seed), tmp_path).read(arm).groupby("criterion")["correct"].sum()
    )
    assert correct.tolist() == pytest.approx(expected["correct"].tolist(), abs=ROUNDING)


def test_the_pages_tables_are_the_committed_ones():
    page = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    quoted = re.findall(r"paper_figures/([\w/]+\.md)\)\):\n\n((?:\|.*\n)+)", page)
    assert len(quoted) == 5
    for name, table in quoted:
        source = (FIGURES / name).read_text()
        assert [row for row in table.splitlines() if row not in source] == [], name


def test_the_pages_verdicts_on_the_methods():
    leads = committed("method_differences", "criterion == 'AIC' or scenario == 'all pooled'")
    assert (leads["ci_low"] > 0).all()
    by_block = leads[leads["scenario"].str.fullmatch("(GG|BG.) pooled")]
    lead = by_block.set_index(["over", "scenario"])["difference"]
    assert {lead["BGMMs"].idxmax(), lead["BGMMa"].idxmin(), lead["BGMMh"].idxmin()} == {"GG pooled"}
    large = committed("sample_size", "criterion == 'AIC' and n == 400")
    accuracy = large.pivot(index="scenario", columns="method", values="accuracy")
    assert (accuracy["BGMMh"] > accuracy["BGMMn"]).all()


def test_the_pages_verdict_on_the_start():
    steps = committed("start_differences", "scenario == 'all pooled'")
    gains = steps.pivot(index="criterion", columns="of", values="difference")
    stage = gains["Gaussian EM first"]
    assert 0.25 < stage["AIC"] / gains.loc["AIC"].sum() < 0.4
    assert stage.drop("AIC").abs().max() < 0.005


def test_the_pages_verdict_on_the_criterion():
    assert (committed("criterion_differences", "over == 'AIC3'")["ci_high"] < 0).all()
    pooled = committed("settings", "scenario == 'all pooled'")
    accuracy = pooled.pivot(index="setting", columns="criterion", values="accuracy")
    assert (accuracy["AIC3"] > accuracy["AIC"]).all()
