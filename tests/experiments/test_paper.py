import shutil
import subprocess

import pandas as pd
import pytest

from experiments.harness import runner
from experiments.harness.store import read_results
from experiments.paper import figures, rendering, tables
from experiments.paper.__main__ import main
from experiments.paper.descriptions import describe_scenarios
from experiments.paper.files import (
    MAIN,
    gather_supplement,
    read_summary,
    read_summary_names,
    stale_files,
    write_summaries,
)
from experiments.paper.markup import to_latex, to_markdown
from experiments.scenarios import load_scenarios

NAME = "a_b & 50%"
HOSTILE = r"=[$\x{#^~|<b>*$"
CONFIG = f"""
n = 40
candidates = [1, 2, 3]
gaussian.G = {{ mean = [[0, 0], [-4, 4]], covariance = [[1, 0.5], [0.5, 1]] }}
beta.'{HOSTILE}' = {{ alpha = [[2], [9]], beta = [[9], [2]] }}
scenario."{NAME}" = {{ gaussian = "G", beta = '{HOSTILE}' }}
scenario.'{HOSTILE}' = {{ beta = '{HOSTILE}', weights = [2, 1], zeros = 0.01 }}
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "own.toml").write_text(CONFIG)
    paths = {"--config": "own.toml", "--out": "out", "--results": "results"}
    main(["--reps=50", "--jobs=1", *(f"{flag}={folder / name}" for flag, name in paths.items())])
    return folder / "out"


def test_every_table_and_figure_is_written(out):
    expected = {f"{name}.{kind}" for name in tables.LAYOUTS for kind in ("csv", "md", "tex")}
    pictures = [*figures.DRAWINGS, "covariance_shapes"]
    expected |= {f"{name}.{kind}" for name in pictures for kind in ("pdf", "png")}
    assert {path.name for path in out.rglob("*.*")} == expected | {"samples.csv", "provenance.json"}
    assert {path.stem for path in out.iterdir()} == MAIN | {"provenance", "supplement"}


def test_table_1_lists_a_block_once_however_many_scenarios_share_it():
    table = describe_scenarios(load_scenarios("all"), 0)["table1_parameters"]
    blocks = ["GB", "BB", "GG", "BGm", "BGv"]
    assert table["block"].tolist() == [block for block in blocks for _ in range(3)]


def test_table_1_gives_every_kind_of_variation_in_words(tmp_path):
    kinds = {
        "factors = { count = 1, strength = 0.8, skewness = 1.5 }": (
            "count 1, strength 0.8, skewness 1.5"
        ),
        "batches = { count = 3, strength = 0.5 }": "count 3, strength 0.5",
        "purity = { lowest = 0, distance = 5 }": "lowest 0, distance 5",
        "runs = { length = 4, correlation = 0.8 }": "length 4, correlation 0.8",
        "cells = { degrees_of_freedom = 3 }": "degrees of freedom 3",
        "row_noise = 0.35": 0.35,
        "copies = 0.1": 0.1,
    }
    blocks = "n = 9\ncandidates = [1]\ngaussian.G = { mean = [[0, 0]], sd = [1, 1] }\n"
    scenario = '\nscenario.s = { gaussian = "G" }'
    (path := tmp_path / "own.toml").write_text(blocks + "\n".join(kinds) + scenario)
    row = describe_scenarios(load_scenarios("all", path), 0)["table1_scenarios"].iloc[0]
    assert {line: row[line.split()[0]] for line in kinds} == kinds


def test_table_2_has_the_four_methods_under_one_criterion(out):
    table = read_summary(out, "table2_accuracy")
    assert table["scenario"].tolist() == [NAME] * 4 + [HOSTILE] * 4
    assert set(zip(table["criterion"], table["reps"], strict=True)) == {("AIC", 50)}


def test_the_default_is_redone_alone_and_the_rest_is_kept(out, tmp_path):
    assert read_summary(out, "default_accuracy")["reps"].tolist() == [5, 5, 10]
    copy = shutil.copytree(out, tmp_path / "out")
    paths = f"--config={out.parent / 'own.toml'}", f"--out={copy}", f"--results={tmp_path / 'r'}"
    main(["--default-only", "--auto-reps=2", "--jobs=1", *paths])
    assert read_summary(copy, "default_accuracy")["reps"].tolist() == [2, 2, 4]
    assert set(read_results(tmp_path / "r")["method"]) == {"auto"}
    changed = {
        p.stem
        for p in out.rglob("*.*")
        if p.read_bytes() != (copy / p.relative_to(out)).read_bytes()
    }
    assert changed - {"provenance"} == {"default_accuracy", "default_ari"}
    assert sorted(read_summary_names(copy)) == sorted(read_summary_names(out))


def test_the_summaries_agree_with_each_other(out):
    key = ["scenario", "method", "criterion"]
    correct = read_summary(out, "criteria").set_index(key)["correct"]
    right_k = read_summary(out, "chosen_k").query("n_components == 2")
    assert right_k["count"].tolist() == correct.tolist()
    leads = read_summary(out, "method_differences").query("scenario != 'all pooled'")
    assert len(leads) == 24
    for row in leads.itertuples():
        first, second = (correct[row.scenario, m, row.criterion] for m in (row.of, row.over))
        assert row.wins - row.losses == first - second == round(50 * row.difference)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(out, tmp_path):
    body = "\\clearpage\n".join(path.read_text() for path in out.rglob("*.tex"))
    assert r"a\_b \& 50\%" in body
    (tmp_path / "all.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}" + body + r"\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout


def test_rendering_alone_simulates_nothing_and_gives_the_same_files(out, tmp_path, monkeypatch):
    shutil.copytree(out, tmp_path / "out", ignore=shutil.ignore_patterns("*.tex", "*.pdf"))
    monkeypatch.setattr(runner, "run_tasks", None)
    monkeypatch.setattr(rendering, "DRAWINGS", {"accuracy": figures.DRAWINGS["accuracy"]})
    main(["--render-only", "--out", str(tmp_path / "out")])
    for name in ("accuracy.pdf", "table2_accuracy.tex"):
        assert (tmp_path / "out" / name).read_bytes() == (out / name).read_bytes()


def test_a_rival_stands_in_the_tables_of_methods(out, tmp_path, monkeypatch):
    (tmp_path / "_halves.py").write_text("def f(g, beta, *rest): return beta[:, 0] > 0.5")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(rendering, "DRAWINGS", {"accuracy": figures.DRAWINGS["accuracy"]})
    paths = f"--config={out.parent / 'own.toml'}", f"--out={tmp_path}", f"--results={tmp_path}/r"
    main(["--reps=10", "--auto-reps=0", "--jobs=1", *paths, "--methods", "_halves:f"])
    for name in ("table2_accuracy", "ari", "supplement/sample_size", "supplement/separation"):
        text = (tmp_path / f"{name}.tex").read_text()
        assert r"& BGMMn & \_halves:f \\" in text and r"own rules: \_halves:f." in text
    leads = read_summary(tmp_path, "method_differences").query("scenario != 'all pooled'")
    ours = read_summary(tmp_path, "criteria").query("method == 'BGMMn'")
    assert (leads["wins"] - leads["losses"]).tolist() == (ours["correct"] - 10).tolist()


def test_a_long_table_continues_in_further_floats():
    latex = to_latex(pd.DataFrame({"row": range(100)}), "Caption", "label")
    assert [latex.count(word) for word in ("toprule", "Caption", r" \\")] == [3, 1, 103]


def test_rendering_needs_an_earlier_run(refusal, tmp_path):
    assert "run without --render-only" in refusal(main, "--render-only", "--out", tmp_path)


def test_only_an_earlier_runs_own_files_are_stale(tmp_path):
    write_summaries(dict.fromkeys(["blocks", "ari"], pd.DataFrame({"a": [1]})), {}, tmp_path)
    (tmp_path / "notes.md").write_text("mine")
    assert stale_files(tmp_path, ["ari"]) == []  # not where a run puts it
    gather_supplement(tmp_path, [])
    assert stale_files(tmp_path, ["ari"]) == [tmp_path / "supplement/blocks.csv"]
    assert {path.stem for path in tmp_path.glob("*.*")} == {"ari", "notes", "provenance"}


def test_cells_stay_text():
    table = pd.DataFrame({"name": ["<b>|\n*", r"[1]\x"], "gain": ["-1.5", "2"]})
    assert r"| \<b\>\| \* | -1.5 |" in to_markdown(table, "")
    latex = to_latex(table, "", "label")
    assert r"{[}1]\textbackslash{}x & 2 \\" in latex
    assert r"& $-$1.5 \\" in latex
