"""Further blocks, covariates, annotations and the tidy tables."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bgmm

pytestmark = pytest.mark.usefixtures("quick_report")
FIT = "fit --gaussian e.csv -k 3 --resamples 0 --out out"
BLOCKS = "--block mirna=gaussian:mirna.csv --block clinical=categorical:clinical.csv"
TIDY = ["markers.csv", "parameters.csv", "stability.csv", "associations.csv"]


@pytest.fixture
def study(shell, tables):
    rng, (gaussian, _, subtypes) = np.random.default_rng(0), tables
    mirna = pd.DataFrame(rng.normal(subtypes, size=(3, 60)).T, gaussian.index).add_prefix("miR-")
    clinical = pd.DataFrame(
        {"stage": subtypes.map({0: "Stage 1", 1: "Stage 2", 2: "None"}), "ER": ["+", "-"] * 30}
    )
    clinical.iloc[3, 0] = None
    design = pd.DataFrame(
        {"plate": np.arange(60) % 3 + 1, "age": rng.normal(60, 9, 60).round(1)}, gaussian.index
    )
    for name, table in (("mirna", mirna), ("clinical", clinical), ("design", design)):
        table[::-1].to_csv(f"{name}.csv")
    return mirna, clinical, design


def assert_responsibilities(folder, expected):
    assert_allclose(bgmm.read_table(f"{folder}/responsibilities.csv"), expected, atol=1e-6)


@pytest.mark.parametrize("transposed", [False, True])
def test_further_blocks_fit_and_predict_as_in_python(shell, tables, study, transposed):
    mirna, clinical, _ = study
    if transposed:
        mirna.T.to_csv("mirna.csv")
        clinical.T.to_csv("clinical.csv")
    shell.succeed(f"{FIT} {BLOCKS} {'--mirna-cluster columns' * transposed}")
    custom = {"mirna": (bgmm.Gaussian(), mirna), "clinical": (bgmm.Categorical(), clinical)}
    result = bgmm.fit(tables[0], custom=custom, n_components=3)
    assert_responsibilities("out", result.responsibilities)
    blocks = "--block mirna=mirna.csv --block clinical=categorical:clinical.csv"
    shell.succeed(f"predict out/model.npz --gaussian e.csv {blocks} --out new")
    assert_responsibilities("new", result.responsibilities)


def test_covariates_fit_and_predict_as_in_python(shell, tables, study):
    shell.succeed(f"{FIT} --covariates design.csv --covariates-categorical plate")
    result = bgmm.fit(tables[0], covariates=study[2].astype({"plate": str}), n_components=3)
    assert_responsibilities("out", result.responsibilities)
    line = "predict out/model.npz --gaussian e.csv --out new"
    assert "--covariates" in shell.fail(line)
    shell.succeed(f"{line} --covariates design.csv")
    assert_responsibilities("new", result.responsibilities)


def test_the_tidy_tables_hold_the_python_result(shell, tables, study):
    study[1].rename(str.upper).to_csv("clinical.csv")
    flags = "--beta m.csv --annotation-table clinical.csv --markers 2 --resamples 5"
    assert "60 ids of clinical.csv despite" in shell.succeed(f"{FIT} {flags}")
    result = bgmm.fit(*tables[:2], n_components=3)
    markers, parameters, stability, associations = (pd.read_csv(f"out/{name}") for name in TIDY)
    pd.testing.assert_frame_equal(markers, result.markers(2), check_dtype=False)
    assert_allclose(stability.jaccard, result.stability(5).clusters.jaccard)
    assert associations.annotation.tolist() == ["stage", "ER"]
    assert_allclose(associations.strength, result.associations(study[1]).strength)
    means = parameters.query("block == 'gaussian' and parameter == 'mean'")
    means = means.pivot(index="cluster", columns="feature", values="value")
    assert_allclose(means, result.model.parameters["gaussian"].means)
    assert_allclose(parameters.query("parameter == 'weight'").value, result.model.weights)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_the_tidy_tables_without_mangling(shell, study):
    shell.succeed(f"{FIT} {BLOCKS} --annotation-table design.csv --resamples 5")
    script = "for (f in commandArgs(TRUE)) {t <- read.csv(f); cat(names(t), nrow(t), '\\n')}"
    paths = [f"out/{name}" for name in [*TIDY, "labels.csv", "criteria.csv"]]
    printed = subprocess.check_output(["Rscript", "-e", script, *paths], text=True)
    for line, table in zip(printed.splitlines(), map(pd.read_csv, paths), strict=True):
        assert line.split() == [*table, str(len(table))]


def test_a_fit_outlives_a_refused_stability(shell, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("too large")

    monkeypatch.setattr(bgmm.FitResult, "stability", refuse)
    run = shell.run(f"{FIT} --resamples 5")
    assert run.status == 0 and "stability.csv was not written: too large" in run.err
    assert "stability.csv" not in run.out and len(shell.labels("out")) == 60


def test_stale_tables_go_and_the_users_stay(shell, study):
    shell.succeed(f"{FIT} --annotation-table design.csv")
    Path("out/stability.csv").write_text("mine\n")
    shell.succeed(FIT)
    assert not Path("out/associations.csv").exists()
    assert "stability.csv would be replaced" in shell.fail(f"{FIT} --resamples 5")
    assert Path("out/stability.csv").read_text() == "mine\n"


def test_each_file_can_keep_another_number_of_features(shell, study, monkeypatch):
    monkeypatch.setattr(
        bgmm.FitResult, "report", lambda result, path, **_: path.write_text(result.methods())
    )
    shell.succeed(f"{FIT} --beta m.csv {BLOCKS} --top-variable 1 --beta-top-variable 3")
    widths = {name: len(names) for name, names in bgmm.load("out/model.npz").columns.items()}
    assert widths == {"gaussian": 1, "beta": 3, "mirna": 1, "clinical": 2}
    paragraph = Path("out/report.html").read_text()
    assert "3 most variable of the 4 features of the Beta block" in paragraph


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_labels_behind_a_row_counter_in_another_spelling(shell, tables, encoding):
    known = tables[2].map("Typ ä {}".format).rename(lambda id_: id_.replace("_", "."))
    known.reset_index().to_csv("known.csv", encoding=encoding)
    printed = shell.succeed(f"{FIT} --known-labels known.csv")
    assert "60 of 60 rows have a known label" in printed
    assert shell.labels("out").tolist() == known.tolist()


def test_one_cloud_is_summarised_in_flags(shell):
    pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"]).to_csv("e.csv")
    printed = shell.succeed("fit --gaussian e.csv --resamples 5 --out out")
    assert "no distinct clusters" in printed and "--n-components" in printed
    assert "labels_at" not in printed and "n_components" not in printed
    written = {path.name for path in Path("out").iterdir()}
    assert "factor_scores.csv" in written and not written & {"markers.csv", "stability.csv"}


def test_survival_and_factors_are_written(shell, tables):
    rng = np.random.default_rng(0)
    time, dead = rng.exponential(1 + tables[2]), rng.random(60) < 0.7
    spelled = {"T": time, "E": np.where(dead, "1:DECEASED", "0:LIVING")}
    pd.DataFrame(spelled, tables[0].index).to_csv("c.csv")
    assert "add --annotation-table" in shell.fail(f"{FIT} --survival T E")
    assert "no column 'X'" in shell.fail(f"{FIT} --annotation-table c.csv --survival T X")
    assert "Log-rank test" in shell.succeed(f"{FIT} --annotation-table c.csv --survival T E")
    result = bgmm.fit(tables[0], n_components=3)
    expected = result.survival(time, dead)
    assert_allclose(pd.read_csv("out/survival.csv")["median"], expected.table["median"])
    for name in ("survival", "associations"):
        assert_allclose(pd.read_csv(f"out/{name}.csv").p_value, expected.p_value)
    assert_allclose(pd.read_csv("out/factor_scores.csv", index_col="id"), result.factors().scores)
    shell.succeed(FIT)
    assert not Path("out/survival.csv").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--block mirna.csv", "NAME=FAMILY:FILE"),
        ("--block mirna=poisson:mirna.csv", "one of gaussian, beta, counts, pvalues"),
        ("--block beta=beta:m.csv", "a name that no other block"),
        ("--heatmap figure.doc", "name a .pdf"),
        (f"{BLOCKS} --clinical-top-variable 1", "--top-variable takes Gaussian and Beta"),
        ("--annotations clinical.csv", "use --annotation-table"),
        ("--covariates design.csv --covariates-columns sex", "no column 'sex'"),
        ("--covariates design.csv --covariates-categorical sex", "no column 'sex'"),
        ("--annotation-table clinical.csv --cluster columns", "--annotation-table-id-column"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(shell, study, flags, message):
    assert message in shell.fail(f"{FIT} {flags}")
    assert not Path("out").exists()
