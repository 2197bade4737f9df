import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bgmm

pytestmark = pytest.mark.usefixtures("quick_report")
BOTH = "fit --gaussian e.csv --beta m.csv --out out"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def fitted_columns(block="gaussian"):
    return bgmm.load("out/model.npz").columns[block].tolist()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("-k 2,4-5 --method bgmms --seed 3", {"n_components": [2, 4, 5], "method": "BGMMs"}),
        (
            "-k 3 --noise yes --covariance full --beta-precision tied --no-accelerate --tol 0.1",
            {"n_components": 3, "noise": True, "covariance": "full", "beta_precision": "tied"}
            | {"accelerate": False, "tol": 0.1},
        ),
    ],
)
def test_the_files_hold_the_python_result(shell, tables, flags, options):
    printed = shell.succeed(f"{BOTH} {flags}")
    result = bgmm.fit(*tables[:2], random_state=3 if "seed" in flags else 0, **options)
    labels = pd.read_csv("out/labels.csv")
    assert list(labels) == ["id", "cluster", "probability"]
    assert labels.set_index("id").cluster.to_dict() == result.labels.to_dict()
    assert_allclose(labels.probability, 1 - result.uncertainty)
    assert_allclose(bgmm.read_table("out/responsibilities.csv"), result.responsibilities, atol=1e-9)
    assert_allclose(pd.read_csv("out/criteria.csv").BIC, result.criteria.BIC)
    assert bgmm.load("out/model.npz").structure == result.model.structure
    assert Path("out/summary.txt").read_text() in printed


def test_tcga_brca_gets_the_labels_of_the_python_call(shell, real_data):
    paths = [real_data / "tcga_brca" / f"{block}.csv.gz" for block in ("gaussian", "beta")]
    shell.succeed(f"fit --gaussian '{paths[0]}' --beta '{paths[1]}' --out out")
    result = bgmm.fit(*(pd.read_csv(path, index_col=0) for path in paths))
    assert shell.labels("out").to_dict() == result.labels.to_dict()


def test_cbioportal_samples_are_matched_and_all_kept(shell, real_data):
    prefix = real_data / "formats" / "cbioportal_data"
    line = f"fit --gaussian '{prefix}_expression_median.txt' --out out"
    line += f" --beta '{prefix}_methylation_hm27.txt'"
    assert "add --cluster columns" in shell.fail(line)
    printed = shell.succeed(f"{line} --cluster columns")
    assert "311 are in both" in printed and "annotation: Entrez_Gene_Id" in printed
    assert len(shell.labels("out")) == 526


def test_each_file_can_have_its_own_layout(shell, tables):
    tables[0].T.to_csv("t.csv")
    line = "fit --gaussian t.csv --beta m.csv -k 3 --out out"
    assert "--gaussian-cluster columns" in shell.fail(line)
    shell.succeed(f"{line} --gaussian-cluster columns")
    assert shell.labels("out").to_dict() == bgmm.fit(*tables[:2], n_components=3).labels.to_dict()


def test_ids_and_labels_stay_text_and_come_back(shell, tables):
    ids = ["=1+1", "@x", "-3", "+a", "007", "NA", "1-Mar", "基因", *tables[0].index[8:]]
    tables[0].set_axis(ids).to_csv("e.csv")
    Path("known.csv").write_text("id,type\n=1+1,=2+2\n")
    shell.succeed("fit --gaussian e.csv -k 2 --known-labels known.csv --out out")
    shell.succeed("predict out/model.npz --gaussian e.csv --out new")
    for path in (f"{d}/{n}.csv" for d in ("out", "new") for n in ("labels", "responsibilities")):
        rows = list(csv.reader(Path(path).read_text("utf-8").splitlines()))
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+"))]
        names = ["cluster"] if "labels" in path else []
        assert bgmm.read_table(path, annotations=names).index.tolist() == ids


def test_the_most_variable_features_are_kept_in_order(shell):
    steps = np.random.default_rng(0).permuted(np.tile(np.arange(-24, 25), (7, 1)), axis=1)
    values = steps.T * [1, 5, 0, 3, 3, 9, np.nan]
    pd.DataFrame(values, columns=list("abcdefg")).T.to_csv("t.csv")
    printed = shell.succeed("fit --gaussian t.csv --cluster columns --top-variable 3 -k1 --out out")
    assert fitted_columns() == ["b", "d", "f"]
    assert "3 most variable of the 7" in printed


def test_filtering_does_not_hide_an_infinite_cell(shell, tables):
    tables[0].iloc[4, 2] = -np.inf
    tables[0].to_csv("e.csv")
    assert "gene_3" in shell.fail(f"{BOTH} --top-variable 1")


@pytest.mark.parametrize(("rule", "expected"), [("mean", 3.5), ("first", 2.0)])
def test_repeated_and_blank_gene_symbols(shell, rule, expected):
    Path("t.tsv").write_text(
        "gene\ta\tb\tc\nTP53\t1\t2\t3\n\t0\t1\t0\nMYC\t1\t0\t7\nTP53\t4\t5\t6\n"
    )
    line = "fit --gaussian t.tsv --cluster columns -k 1 --noise no --out out"
    assert "--duplicates mean" in shell.fail(line)
    printed = shell.succeed(f"{line} --duplicates {rule}")
    assert "repeat TP53" in printed and "dropped 1 rows" in printed
    assert fitted_columns() == ["TP53", "MYC"]
    assert bgmm.load("out/model.npz").parameters["gaussian"].means[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cure", "flags"),
    [
        ("id,x\na,1\nb,n.d.\nc,2\nd,4\n", "--gaussian-missing='n.d.' if", None),
        ("id,x,y\na,1,1\nb,2,low\nc,2,3\nd,4,1\n", "--gaussian-annotations='y' if", None),
        ("x,y\n1.5,1\n2.5,3\n0.5,2\n7.5,9\n", "--gaussian-no-ids if", None),
        ("x,y\n1.5,1\n2.5,3\n0.5,2\n7.5,9\n", "--gaussian-id-column='x' if", None),
        ("a,1.5\nb,2.5\nc,0.5\nd,7.5\n", "--gaussian-header-line=0 if", None),
        ("id,x\na,1\nb,2\na,2\nd,4\n", "--duplicates mean (or", "--duplicates mean"),
    ],
)
def test_the_cure_in_a_message_is_a_flag_that_works(shell, text, cure, flags):
    Path("t.csv").write_text(text)
    line = "fit --gaussian t.csv -k 1 --out out"
    assert cure in shell.fail(line)
    shell.succeed(f"{line} {flags or cure.split()[0]}")


def test_windows_text_is_read_and_another_encoding_has_a_flag(shell):
    text, line = "id,x\né,1\nb,2\nc,2\nd,4\n", "fit --gaussian t.csv -k 1 --out out"
    Path("t.csv").write_text(text, "cp1252")
    shell.succeed(line)
    assert shell.labels("out").index[0] == "é"
    Path("t.csv").write_text(text, "utf-32-le")
    assert "--gaussian-encoding," in shell.fail(line)
    shell.succeed(f"{line} --gaussian-encoding utf-32-le")


def test_files_without_ids_must_have_the_same_rows(shell, tables):
    tables[0].to_csv("e.csv", index=False)
    tables[1][1:].to_csv("m.csv", index=False)
    assert "60 and 59 rows" in shell.fail(f"{BOTH} --no-ids")


def test_known_labels_and_weights_are_matched_by_id(shell, tables):
    gaussian, beta, subtypes = tables
    known = subtypes.map({0: "Lum A", 1: 0})[:20]
    weights = pd.Series(np.arange(60) % 3 + 1, subtypes.index, name="weight")
    text = known[::-1].to_csv(sep=";", na_rep="NA", header=False)
    Path("known.csv").write_text(text.replace(" ", "\N{NO-BREAK SPACE}", 1), "utf-8-sig")
    weights[::-1].to_csv("weights.csv")
    shell.succeed(f"{BOTH} -k 3 --known-labels known.csv --sample-weight weights.csv")
    result = bgmm.fit(gaussian, beta, n_components=3, known_labels=known, sample_weight=weights)
    model = bgmm.load("out/model.npz")
    assert model.cluster_names == result.model.cluster_names == (0, "Lum A", 1)
    assert_allclose(model.weights, result.model.weights)


@pytest.mark.parametrize("start", ["out/model.npz", "out/labels.csv"])
def test_a_fit_continues_from_an_earlier_one(shell, start):
    shell.succeed(f"{BOTH} -k 2")
    earlier = shell.labels("out")
    shell.succeed(f"{BOTH} --init {start}")
    assert shell.labels("out").equals(earlier)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --out out", "give --gaussian FILE"),
        ("fit --gaussian absent.csv --out out", "absent.csv: No such file"),
        ("fit --gaussian m.csv --beta e.csv --out out", "swapped"),
        ("fit --gaussian e.csv --out e.csv", "e.csv is not a folder"),
        (f"{BOTH} -k 9-2", "4, 1-9 or 2,4,6"),
        (f"{BOTH} -k 61", "--n-components 61 is above"),
        (f"{BOTH} --covariance round", "--covariance must be one of"),
        (f"{BOTH} --max-iter -1", "--max-iter must be at least 0"),
        (f"{BOTH} --init kmean", "--init takes auto"),
        (f"{BOTH} --sample-weight e.csv", "Keep only the weights"),
        (f"{BOTH} --cluster columns", "no row id in common"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(shell, line, message):
    assert message in shell.fail(line)
    assert not Path("out").exists()


@pytest.mark.parametrize(("fault", "status"), [(OSError("disk full"), 2), (KeyboardInterrupt, 130)])
def test_a_failure_while_writing_leaves_earlier_results_whole(shell, monkeypatch, fault, status):
    def fail(*_, **__):
        raise fault

    shell.succeed(f"{BOTH} -k 2")
    earlier = contents("out")
    monkeypatch.setattr(bgmm.FitResult, "report", fail)
    assert shell.run(f"{BOTH} -k 3").status == status
    assert contents("out") == earlier


def test_a_users_own_labels_file_is_not_replaced(shell, tables):
    tables[2].to_csv("labels.csv")
    earlier = contents(".")
    assert "labels.csv would be replaced" in shell.fail("fit --gaussian e.csv --out .")
    assert contents(".") == earlier
