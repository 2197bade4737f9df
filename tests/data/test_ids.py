"""Ids that differ only in spelling."""

import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.data.alignment import align, per_row
from bgmm.data.blocks import Block
from bgmm.data.dataset import encode_labels, read_blocks
from bgmm.model.schema import Schema
from tests.helpers import clusters, frame, same_partition

SAME = [
    ("P-1", "P.1"),
    ("P-1", "p_1 "),
    ("P-01", "P1"),
    ("1-a", "X1.a"),
    ("007", 7),
    ("ENSG00000141510.18", "ENSG00000141510.9"),
    ("ENST01.2|ENSG05.3|-|TP53-201|", "ENST01.4"),
    ("/data/S1.sorted.bam", "S1"),
    ("star/S1/Aligned.sortedByCoord.out.bam", "S1"),
    ("CD4+ 1", "CD4..1"),
    ("TCGA-A1-A0SB-01A-11R-A144-07", "TCGA-A1-A0SB-01A-11D-A145-05"),
    ("TCGA-A1-A0SB-01A-11R-A144-07", "TCGA.A1.A0SB.01"),
    ("TCGA-A1-A0SB-01", "tcga-a1-a0sb"),
]
DIFFERENT = [
    ("P-1", "P-10"),
    ("1-12", "11-2"),
    ("1.05", "1.5"),
    ("CD4+", "CD4-"),
    ("Xa", "a"),
    ("ENSG01.2_PAR_Y", "ENSG01.2"),
    ("ENSG01.2|exon1", "ENSG01.2|exon2"),
    ("TCGA-A1-A0SB-01A", "TCGA-A1-A0SB-11A"),
    ("TCGA-A1-A0SB", "TCGA-A1-A0SD-01"),
]


def matched(ids, values):
    notes = []
    return per_row("table", values, pd.Index(ids), len(ids), notes).tolist(), notes


@pytest.mark.parametrize(("first", "second"), [*SAME, *(pair[::-1] for pair in SAME)])
def test_another_spelling_is_matched_and_told(first, second):
    values, notes = matched([first, "other"], {"other": 2, second: 1})
    assert values == [1, 2]
    assert notes == [f"Matched 1 id of table despite another spelling: {second!r} is {first!r}."]


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_different_ids_stay_apart(first, second):
    values, notes = matched([first, "other"], {"other": 2, second: 1})
    assert np.isnan(values[0])
    assert notes == [f"The data lack 1 of the 2 ids of table, such as {second!r}."]


def test_equal_spelling_and_the_longer_barcode_win():
    assert matched(["a", "A"], {"A": 1, "a": 2}) == ([2, 1], [])
    vials = ["TCGA-A1-A0SB-01A-11R", "TCGA-A1-A0SB-01B-11R", "TCGA-A1-A0SB-11A-11R"]
    given = {"TCGA-A1-A0SB-11": 3, "TCGA-A1-A0SB-01B": 2, "TCGA-A1-A0SB-01A": 1}
    assert matched(vials, given)[0] == [1, 2, 3]


@pytest.mark.parametrize(
    ("two", "one"),
    [(["P-1", "P_1"], "P.1"), (["TCGA-A1-A0SB-01", "TCGA-A1-A0SB-06"], "TCGA-A1-A0SB")],
)
def test_an_ambiguous_id_is_refused_with_its_spellings(two, one):
    message = f"'{one}' could be '{two[0]}' or '{two[1]}'"
    with pytest.raises(ValueError, match=message):
        matched([one], dict.fromkeys(two, 1))
    with pytest.raises(ValueError, match=message):
        align([block([one]), block(two)])


def block(ids):
    return Block("gaussian", np.arange(len(ids), dtype=float)[:, None], pd.Index(ids))


PATIENTS = {"TCGA-A1-A0SB": 61, "TCGA-A1-A0SD": 47}
SAMPLES = ["TCGA-A1-A0SB-11A", "TCGA-A1-A0SB-01A", "TCGA-A1-A0SB-06A", "TCGA.A1.A0SD.10A"]


def test_a_patients_row_serves_all_samples_but_a_label_only_tumours():
    ages, notes = matched(SAMPLES, PATIENTS)
    assert ages == [61, 61, 61, 47] and "also describe 2 samples of normal tissue" in notes[0]
    codes, names = encode_labels("known_labels", PATIENTS, pd.Index(SAMPLES), 4, notes)
    assert (codes.tolist(), names) == ([-1, 0, 0, -1], [61])
    assert matched(SAMPLES, PATIENTS | {"TCGA-A1-A0SB-06": 64})[0] == [61, 61, 64, 47]


def test_a_patients_measurements_are_those_of_the_tumour():
    notes = []
    (_, second), ids = align([block(list(PATIENTS)), block([*SAMPLES[:2], SAMPLES[3]])], notes)
    assert list(ids) == [*PATIENTS, SAMPLES[0], SAMPLES[3]]
    np.testing.assert_array_equal(second.values[:, 0], [1, np.nan, 0, 2])
    assert "not matched to 2 samples of normal tissue" in notes[0]
    with pytest.raises(ValueError, match="stands for the tumour"):
        align([block(list(PATIENTS)), block(SAMPLES[:1])], [])


def test_the_portals_words_for_missing_are_missing():
    ages = matched(["a", "b", "c"], {"a": "[Unknown]", "b": "61", "c": "'--"})[0]
    np.testing.assert_array_equal(ages, [np.nan, 61, np.nan])
    table = pd.DataFrame({"ER": ["+", "[Not Evaluated]", "-"]})
    (read,), _ = read_blocks({"flags": (bgmm.Categorical(), table)})
    assert np.isnan(read.values[:, 0]).tolist() == [False, True, False]


def test_features_are_found_under_another_version():
    names = pd.Index(["ENSG01.4", "ENSG02.1", "ENSG02.1_PAR_Y", "NM_03.2", "HLA-A"])
    schema, cells = Schema(names, True, np.arange(5)), np.zeros((1, 5))
    given = ["HLA-A", "NM_03.3", "ENSG02.7_PAR_Y", "ENSG02.7", "ENSG01"]
    found = schema.match(Block("gaussian", cells, None, pd.Index(given)))
    assert found.kept.tolist() == [4, 3, 2, 1, 0]
    for others, cure in ((["HLA.A", *given[1:]], "'HLA.A' for"), (["HLA-A", *"abcd"], "kind of")):
        with pytest.raises(ValueError, match=cure) as error:
            schema.match(Block("gaussian", cells, None, pd.Index(others)))
        assert "allow_absent" not in str(error.value)


def test_row_numbers_are_not_taken_for_text():
    with pytest.raises(ValueError, match="shares no id"):
        per_row("table", pd.Series([1, 2, 3], ["1", "2", "3"]), pd.RangeIndex(3), 3)


def test_every_table_of_a_fit_is_matched():
    gaussian, beta, truth = clusters(60)
    z, y = frame(gaussian, "g"), frame(beta, "b")
    labels = pd.Series(truth, z.index)
    options = {"known_labels": labels[:9], "sample_weight": labels + 1, "init": labels}
    expected = bgmm.fit(z, y, **options)
    shouted = {name: values.rename(str.upper)[::-1] for name, values in options.items()}
    result = bgmm.fit(z, y.rename(lambda id_: f"s.{id_[1:]}")[::-1], **shouted)
    assert result.labels.equals(expected.labels)
    assert same_partition(result.labels, truth)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood)
    for name in ("the Beta block", *options):
        assert sum(f"ids of {name} despite" in note for note in result.notes) == 1
    with pytest.warns(UserWarning, match="60 ids of classes"):
        assert result.agreement(labels.rename(str.upper)).ari == 1
