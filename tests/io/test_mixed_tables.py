import numpy as np
import pandas as pd
import pytest

from bgmm.io.tables import read_mixed_table

CLINICAL = pd.DataFrame(
    {"stage": ["Stage 1", "None", None], "ER": ["-", "+", "-"], "age": [61.5, np.nan, 40.25]},
    pd.Index(["007", "P 2", "é"], name="sample"),
)
WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path),
    "counted.csv": lambda table, path: table.reset_index().to_csv(path, na_rep="NA"),
    "european.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16"),
    "spaces.txt": lambda table, path: table.to_csv(path, sep=" ", na_rep="NA"),
    "sheet.xlsx": lambda table, path: table.to_excel(path),
    "typed.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("columns", [["stage", "ER", "age"], ["stage"]])
@pytest.mark.parametrize("name", WRITERS)
def test_text_stays_and_numbers_are_read(tmp_path, name, columns):
    WRITERS[name](CLINICAL[columns], tmp_path / name)
    pd.testing.assert_frame_equal(read_mixed_table(tmp_path / name), CLINICAL[columns])


def test_the_ids_may_follow_a_column_of_levels(tmp_path):
    CLINICAL.reset_index()[["ER", "sample", "age"]].to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(read_mixed_table(tmp_path / "t.csv"), CLINICAL[["ER", "age"]])


def test_a_word_among_measurements_does_not_make_them_levels(tmp_path):
    rows = [f"s{i},{40 + i},{1 + i % 3}\n" for i in range(20)]
    (path := tmp_path / "t.csv").write_text("".join(["id,age,grade\n", *rows, "last,old,3a\n"]))
    with pytest.raises(ValueError, match="'old' in column 'age' at line 22"):
        read_mixed_table(path)
    table = read_mixed_table(path, missing=["old"])
    assert table.age.sum() == 990 and set(table.grade) == {"1", "2", "3", "3a"}


def test_tcgas_table_is_read_as_downloaded(tmp_path):
    (path := tmp_path / "biotab.txt").write_text(
        "bcr_patient_uuid\tbcr_patient_barcode\tage\tstage\n"
        "bcr_patient_uuid\tbcr_patient_barcode\tage_at_diagnosis\tpathologic_stage\n"
        "CDE_ID:\tCDE_ID:2003301\tCDE_ID:2006657\tCDE_ID:3203222\n"
        "u1\tTCGA-A1-0001\t61\t[Unknown]|[Unknown]\nu2\tTCGA-A1-0002\t[Not Applicable]\tII\n"
    )
    assert read_mixed_table(path).astype(object).fillna(0).to_dict("index") == {
        "TCGA-A1-0001": {"age": 61, "stage": 0},
        "TCGA-A1-0002": {"age": 0, "stage": "II"},
    }


@pytest.mark.parametrize(
    "keys",
    [
        "case_id,project_id,case_submitter_id",
        "project.project_id,cases.case_id,cases.submitter_id",
        "race,case_id,case_submitter_id",
    ],
)
def test_gdcs_rows_for_each_treatment_are_merged(tmp_path, keys):
    (path := tmp_path / "clinical.csv").write_text(
        f"{keys},days,stage,empty,treatment,diagnoses.diagnosis_is_primary_disease\n"
        "x,x,P1,'--,IV,'--,drug,false\nx,x,P1,'--,I,'--,drug,true\nx,x,P1,'--,I,'--,rays,true\n"
        "x,x,P2,90,II,'--,drug,'--\nx,x,P2,--,Not Reported,'--,rays,'--\n"
        "x,x,P3,70,II,'--,drug,true\nx,x,P3,70,III,'--,rays,true\n"
    )
    table = read_mixed_table(path)
    assert table[["days", "stage"]].astype(object).fillna(0).T.to_dict("list") == {
        "P1": [0, "I"],
        "P2": [90, "II"],
        "P3": [70, 0],
    }
    assert {"empty", "treatment"} < {*table.attrs["set_aside"]} - {*table}
    assert table.attrs["notes"][-1].endswith("missing: stage")


def test_a_table_of_aliquots_keeps_each_ones_plate(tmp_path):
    (path := tmp_path / "aliquot.csv").write_text(
        "bcr_patient_uuid,bcr_sample_barcode,bcr_aliquot_barcode,plate\n"
        "u,P-01A,P-01A-11R,A1\nu,P-01A,P-01A-11D,A2\n"
    )
    assert read_mixed_table(path).plate.to_dict() == {"P-01A-11R": "A1", "P-01A-11D": "A2"}


def test_levels_that_look_alike_are_merged_or_named(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,site\na,C\xe9u\nb,Ce\u0301u\nc,c\xe9u.\n", "utf-8")
    table = read_mixed_table(path)
    assert table.site.tolist() == ["Céu", "Céu", "céu."]
    assert table.attrs["notes"][0].startswith("'Céu' and 'céu.' are two levels of 'site'")
