"""The tables that this field's programs write, each saved in several ways."""

import csv

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bgmm.io.tables import read_table

GENES = pd.Index(["TP53", "Gewebe-ä µ", "ESR1", "MYC"], name="gene")
CLEAN = pd.DataFrame(np.arange(12).reshape(4, 3) * 7 + 3, GENES, ["P-1", "P-2", "P-3"])
FLAT = CLEAN.reset_index()


def before(frame, **columns):
    return pd.concat([pd.DataFrame(columns), frame], axis=1)


def beside_each_sample(*headers):
    """Give each sample its values under the first header, and scores under the others."""
    columns = [
        (CLEAN[sample] * 0.001 if slot else CLEAN[sample]).rename(header.format(sample))
        for sample in CLEAN
        for slot, header in enumerate(headers)
    ]
    return pd.concat(columns, axis=1).reset_index(), [c.name for c in columns if c.dtype == float]


def with_rows(names):
    totals = pd.DataFrame(90_000, pd.Index(names, name="gene"), CLEAN.columns)
    return pd.concat([totals[:1], CLEAN, totals[1:]]).reset_index(), names


def with_columns(id_header, **columns):
    ids = {id_header: GENES}
    return before(CLEAN.reset_index(drop=True), **ids, **columns), list(columns)


def counted(*headers, numbers=(1, 2, 3, 4), frame=FLAT):
    counters = dict.fromkeys(headers, numbers)
    return before(frame, **counters), [header or "row numbers" for header in headers]


SPANS = {"Chr": ["1;1", "X", "2", "3"], "Start": ["5;90", 7, 8, 9], "End": ["9;99", 8, 9, 10]}
LAYOUTS = {
    "pandas": counted("", numbers=range(4)),
    "filtered and sorted": counted("", numbers=[9, 2, 40, 7]),
    "saved twice by pandas": counted("", "Unnamed: 0"),
    "saved twice by R": counted("", "X"),
    "as decimals": counted("", numbers=[0.0, 1.0, 2.0, 3.0]),
    "with a row added by hand": counted("", numbers=[1, 2, "new", 3]),
    "readr": counted("...1"),
    "reset_index": counted("index", numbers=[3, 5, 8, 9]),
    "spreadsheet": counted("No."),
    "any header that counts up": counted("S/N"),
    "ids of an unknown name": counted("", frame=FLAT.rename(columns={"gene": "Bezeichnung"})),
    "ids last": counted("", frame=FLAT[[*CLEAN, "gene"]]),
    "detection": beside_each_sample("{}", "{} Detection Pval"),
    "detection through R": beside_each_sample("{}", "{}.Detection.Pval"),
    "GenomeStudio": beside_each_sample("{}.AVG_Beta", "{}.Detection Pval", "{}.Signal_A"),
    "expression BeadChip": beside_each_sample("{}.AVG_Signal", "{}.BEAD_STDERR"),
    "Length": with_columns("Geneid", Length=[900, 4000, 22, 51]),
    "Length after row names": with_columns("", Length=[900, 4000, 22, 51]),
    "featureCounts": with_columns("Geneid", **SPANS, Strand=["+;+", *"-+-"], Length=[9, 8, 7, 6]),
    "HTSeq": with_rows(["__no_feature", "__ambiguous", "__alignment_not_unique"]),
    "STAR": with_rows(["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]),
}
SAVED = {
    "csv": lambda frame: frame.to_csv(index=False),
    "quoted": lambda frame: frame.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "utf-16": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows": lambda frame: frame.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    ).encode("cp1252"),
    "title and empty rows": lambda frame: (
        "Study 7, final\n\n" + frame.to_csv(index=False).replace("\n", "\n\n,,\n")
    ),
}


def assert_clean(table, set_aside):
    assert_frame_equal(table, CLEAN.astype(float), check_names=False)
    assert sorted(table.attrs["set_aside"]) == sorted(set_aside)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("frame", "set_aside"), LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_measurements_are_read_and_the_rest_is_listed(read, frame, set_aside, save):
    assert_clean(read(save(frame)), set_aside)


def test_repeated_detection_headers_are_listed_once(read):
    frame, _ = beside_each_sample("{}", "Detection Pval")
    assert_clean(read(frame.to_csv(index=False)), ["Detection Pval"])


def test_read_totals_are_set_aside_as_columns_too(read):
    table = read("sample,TP53,__no_feature\nP-1,3,900\n")
    assert (list(table), table.attrs["set_aside"]) == (["TP53"], ["__no_feature"])


@pytest.mark.parametrize(
    "index", [[9, 2, 40, 7], pd.Index([0, 1, 0, 1], name="__null_dask_index__")]
)
def test_parquets_row_numbers_are_not_its_ids(tmp_path, index):
    pytest.importorskip("pyarrow")
    FLAT.set_axis(index).to_parquet(tmp_path / "a.parquet")
    assert_clean(read_table(tmp_path / "a.parquet"), [getattr(index, "name", "row numbers")])


def test_a_workbooks_row_numbers_are_not_its_ids(tmp_path):
    pytest.importorskip("openpyxl")
    FLAT.to_excel(tmp_path / "a.xlsx")
    assert_clean(read_table(tmp_path / "a.xlsx"), ["row numbers"])


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (",group,x\n1,a,0.5\n2,a,0.6\n3,b,0.7\n4,b,0.8\n", ["1", "2", "3", "4"]),
        ("id,a,b,x\n1,p,u,1\n2,p,v,1\n3,q,u,1\n4,q,v,1\n5,q,v,1\n", ["1", "2", "3", "4", "5"]),
        ("patient,name,x\n1,a,0.5\n2,b,0.6\n3,c,0.7\n", ["1", "2", "3"]),
        (",symbol,x\n007,a,0.5\n008,b,0.6\n", ["007", "008"]),
        (",sample,x\n0,0101,0.5\n1,0205,0.6\n", ["0101", "0205"]),
    ],
)
def test_numbers_can_be_the_ids(read, text, ids):
    assert list(read(text).index) == ids


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("quote", ['"', ""])
def test_write_table_with_a_column_of_ids(read, separator, quote):
    text = '"gene" "s1"\n"3" "A" 1.5\n"7" "B" 2\n'.replace(" ", separator).replace('"', quote)
    for options in ({}, {"id_column": "gene"}):
        assert read(text, **options).to_dict() == {"s1": {"A": 1.5, "B": 2}}


@pytest.mark.parametrize("separator", " \t,")
def test_r_escapes_quotes_with_a_backslash(read, separator):
    rows = [['"s\\"1"'], ['"5\\" dish"', "1"], ['"\\"b\\""', "2"], ['"C:\\"', "3"]]
    table = read("\n".join(map(separator.join, rows)))
    assert table.to_dict() == {'s"1': {'5" dish': 1, '"b"': 2, "C:\\": 3}}


def firehose(quantities, cells):
    samples = [sample for sample in ("P-1", "P-2") for _ in quantities]
    rows = [["Hybridization REF", *samples], ["gene_id", *quantities * 2], ["A", *cells * 2]]
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("quantities", "cells"),
    [
        (["normalized_count"], ["0.5"]),
        (["Beta_value", "Gene_Symbol", "Chromosome", "Genomic_Coordinate"], ["0.5", "A", "1", "9"]),
    ],
)
def test_firehoses_second_header_tells_the_measurement(read, quantities, cells):
    table = read(firehose(quantities, cells))
    assert table.to_dict() == {"P-1": {"A": 0.5}, "P-2": {"A": 0.5}}
    assert table.attrs["set_aside"] == quantities[1:]


def test_several_measurements_for_each_sample_need_a_choice(read):
    text = firehose(["raw_count", "scaled_estimate", "transcript_id"], ["12", "0.5", "uc001"])
    with pytest.raises(ValueError, match=r"annotations=\['raw_count'\]"):
        read(text)
    assert read(text, annotations="raw_count").loc["A"].to_dict() == {"P-1": 0.5, "P-2": 0.5}


def test_a_full_soft_file_has_annotation_after_its_samples(read):
    table = read(
        "^SUBSET = GDS1_1\n!subset_type = tissue\n" * 50 + "!dataset_table_begin\n"
        "ID_REF\tIDENTIFIER\tGSM1\tGI\n1_at\tA\t1.5\t77\n2_at\t7\tnull\t8///9\n!dataset_table_end\n"
    )
    assert table.to_csv().split() == ["ID_REF,GSM1", "1_at,1.5", "2_at,"]
    assert table.attrs["set_aside"] == ["IDENTIFIER", "GI"]


@pytest.mark.parametrize("unique_ids", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("keys", [("gene", "sample"), ("Var1", "Var2")])
def test_a_long_table_is_refused_even_where_repeats_may_be_merged(read, keys, index, unique_ids):
    long = CLEAN.stack().rename_axis(keys).reset_index(name="value")
    with pytest.raises(ValueError, match=f"long table, with a row for each {keys[0]!r}.*pivot"):
        read(long.to_csv(index=index), unique_ids=unique_ids)


def test_repeated_symbols_do_not_make_a_table_long(read):
    table = read("gene,probe,x\nA,p1,1\nA,p2,2\nB,p3,3\nB,p4,4\n", unique_ids=False)
    assert list(table.index) == ["A", "A", "B", "B"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "µ", "–€“", "Zoë ±1°"])
@pytest.mark.parametrize("n_rows", [0, 3000])
def test_one_unusual_id_is_decoded(read, encoding, name, n_rows):
    rows = "".join(f"g{i},{i}\n" for i in range(n_rows))
    assert read(f"gene,s1\n{rows}{name},1\n".encode(encoding)).index[-1] == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "line", ["encoding: windows-1252", "# charset=cp1252", "# coding: utf-8", "encoding: utf-16"]
)
@pytest.mark.parametrize("padding", ["", " "])  # any even number of bytes could be UTF-16
def test_a_line_that_names_an_encoding_is_not_trusted(read, encoding, line, padding):
    assert list(read(f"{line}{padding}\ngene,s1\nZoë,1\n".encode(encoding)).index) == ["Zoë"]


@pytest.mark.parametrize("marked", [True, False], ids=["soft", "table alone"])
@pytest.mark.parametrize("value", ["VALUE", "Value"])
def test_a_geo_sample_has_one_column_of_values(read, marked, value):
    text = f"ID_REF\tCH1_MEAN\t{value}\tFLAG\tCALL\n1\t812.5\t-0.5\t0\tP\n2\t90\tnull\t-50\tA\n"
    text = f"^SAMPLE = GSM1\n!sample_table_begin\n{text}!sample_table_end\n" if marked else text
    table = read(f"#ID_REF = \n#VALUE = log ratio\n{text}")
    assert table.to_csv().split() == [f"ID_REF,{value}", "1,-0.5", "2,"]
    assert table.attrs["set_aside"] == ["CH1_MEAN", "FLAG", "CALL"]


def test_a_column_named_value_is_not_special_outside_geo(read):
    assert list(read("id,VALUE,weight\nA,1.5,2\n")) == ["VALUE", "weight"]
