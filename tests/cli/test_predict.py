from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bgmm

pytestmark = pytest.mark.usefixtures("quick_report")
PREDICT = "predict model.npz --gaussian e.csv --out new"


def saved_model(*blocks):
    model = bgmm.fit(*blocks, n_components=3, covariance="diag", n_init=1).model
    model.save("model.npz")
    return model


def assert_predicted(expected):
    assert_allclose(bgmm.read_table("new/responsibilities.csv"), expected, atol=1e-9)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_fits_features_are_used_whatever_varies_in_the_new_file(shell, tables, transposed):
    shell.succeed("fit --gaussian e.csv --beta m.csv --top-variable 3 -k 3 --out out")
    unused = tables[0].columns.difference(bgmm.load("out/model.npz").columns["gaussian"])
    changed = tables[0].assign(**{name: tables[0][name] * 100 for name in unused}).iloc[:, ::-1]
    (changed.T if transposed else changed).to_csv("e.csv")
    shell.succeed("predict out/model.npz --gaussian e.csv --beta m.csv --out new")
    assert shell.labels("new").equals(shell.labels("out"))
    assert_predicted(bgmm.read_table("out/responsibilities.csv"))


@pytest.mark.parametrize(
    ("names", "texts"),
    [
        ([7, 672, 7157, 2064, 1, 30], ["007", "672", "7157", "2064", "1", "30"]),
        ([0.5, 1.0, 2.0, 4.0, 8.0, 16.0], ["0.50", "1", "2", "4.0", "8", "16"]),
    ],
)
def test_a_model_with_numbers_for_names_matches_text(shell, tables, names, texts):
    table = tables[0].set_axis(names, axis=1)
    model = saved_model(table)
    tables[0].set_axis(texts, axis=1).iloc[:, ::-1].to_csv("e.csv")
    shell.succeed(PREDICT)
    assert_predicted(model.predict_proba(table))


def test_numbers_on_both_axes_need_the_flag(shell, tables):
    table = tables[0].set_axis(range(6), axis=1).reset_index(drop=True)
    model = saved_model(table)
    table.T.to_csv("e.csv")
    assert "--cluster columns" in shell.fail(PREDICT)
    shell.succeed(f"{PREDICT} --cluster columns")
    assert_predicted(model.predict_proba(table))


def test_a_model_without_names_matches_by_position(shell, tables):
    model = saved_model(tables[0].to_numpy())
    tables[0].T.to_csv("e.csv")
    assert "Change --cluster" in shell.fail(PREDICT)
    assert "by position" in shell.succeed(f"{PREDICT} --cluster columns")
    assert_predicted(model.predict_proba(tables[0]))


def test_absent_features_are_marginalised_only_on_request(shell, tables):
    model = saved_model(*tables[:2])
    tables[0].drop(columns="gene_2").to_csv("e.csv")
    assert "(gene_2). Add --allow-absent" in shell.fail(PREDICT)
    assert "count as missing" in shell.succeed(f"{PREDICT} --allow-absent")
    assert_predicted(model.predict_proba(tables[0].assign(gene_2=np.nan)))


def test_a_block_that_was_set_aside_whole(shell, tables):
    constant = tables[0] * 0
    model = saved_model(constant, tables[1])
    shell.succeed(f"{PREDICT} --beta m.csv")
    assert_predicted(model.predict_proba(constant, tables[1]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PREDICT} --cluster columns", "change --cluster"),
        (f"{PREDICT} --beta m.csv", "fitted without --beta"),
        ("predict model.npz --gaussian m.csv --allow-absent --out new", "not swapped"),
        ("predict e.csv --gaussian e.csv --out new", "e.csv is not a bgmm model"),
        ("predict . --gaussian e.csv --out new", "directory"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(shell, tables, line, message):
    saved_model(tables[0])
    assert message in shell.fail(line)
    assert not Path("new").exists()


def test_predictions_do_not_replace_a_fits_labels(shell):
    shell.succeed("fit --gaussian e.csv -k 2 --out out")
    assert "holds a fit" in shell.fail("predict out/model.npz --gaussian e.csv --out out")


def test_a_cohort_on_another_scale_needs_rescale(shell, tables):
    model = saved_model(tables[0])
    (cohort := (tables[0] * 3 - 20).drop(columns="gene_2")).to_csv("e.csv")
    message = shell.fail(f"{PREDICT} --allow-absent")
    assert "add --rescale" in message and "rescale=" not in message
    shell.succeed(f"{PREDICT} --allow-absent --rescale")
    assert_predicted(model.predict_proba(cohort, allow_absent=True, rescale=True))


def test_a_far_row_has_no_cluster_and_no_probability(shell, tables):
    saved_model(tables[0])
    tables[0].iloc[0] += 100
    tables[0].to_csv("e.csv")
    assert "far from every cluster (-1): 1" in shell.succeed(PREDICT)
    assert Path("new/labels.csv").read_text().splitlines()[1] == "synthetic_01,-1,"
