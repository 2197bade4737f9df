"""Files of one sample each, and pairs of methylation signals."""

import numpy as np
import pytest

from bgmm.io.tables import read_table

TOTALS = "".join(f"{name} 9 9 9\n" for name in ("N_unmapped", "N_multimapping", "N_noFeature"))
GDC = "gene_id gene_name unstranded stranded_first stranded_second tpm_unstranded"
# Each program's file name, and its text with the values to take left open.
PROGRAMS = {
    "{}_quant/quant.sf": "Name Length EffectiveLength TPM NumReads\nA 9 7.5 {} 3\nB 8 6.5 {} 4\n",
    "{}/out/abundance.tsv": "target_id length eff_length est_counts tpm\nA 9 7 3 {}\nB 8 6 4 {}\n",
    "{}.genes.results": (
        "gene_id transcript_id(s) length effective_length expected_count TPM FPKM\n"
        "A t1,t2 9.25 7.25 3.00 {} 1.5\nB t3 8.00 6.00 4.00 {} 2.5\n"
    ),
    "{}ReadsPerGene.out.tab": TOTALS + "A {} 0 3\nB {} 1 4\n",
    "{}.rna_seq.augmented_star_gene_counts.tsv": (
        f"#gene-model\n{GDC}\nN_unmapped  9 9 9 \nA a {{}} 0 3 1.5\nB b {{}} 1 4 2.5\n"
    ),
    "{}.htseq.counts": "A {}\nB {}\n__no_feature 9\n__ambiguous 9\n",
    "{}_counts.txt": "A TP53 {}\nB MYC {}\n__no_feature  9\n",
    "{}.rsem.genes.results": "gene_id transcript_id(s) TPM FPKM\nA 10904 {} 1\nB t1,t2 {} 2\n",
    "{}.txt": "A {}\nB {}\n",
    "{}.featureCounts.tsv": "Geneid Chr Start End Length x.bam\nA 1 1 9 9 {}\nB 1 1 8 8 {}\n",
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(" ", "\t"))
    return path


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_file_is_a_sample(tmp_path, name):
    expected = {"P.1": {"A": 10, "B": 0}, "knock_out": {"A": 25, "B": 70}}
    texts = {id_: PROGRAMS[name].format(*row.values()) for id_, row in expected.items()}
    paths = [write(tmp_path / name.format(id_), text) for id_, text in texts.items()]
    assert read_table(paths).to_dict() == expected


def test_features_are_matched_by_name_under_any_version(tmp_path):
    first = write(tmp_path / "a.txt", "ENSG1.1 1\nENSG2.1 2\n")
    table = read_table([first, write(tmp_path / "b.txt", "ENSG3.1 5\nENSG1.2_3 4\n")])
    np.testing.assert_array_equal(table, [[1, 4], [2, np.nan], [np.nan, 5]])
    assert "missing in a, b" in table.attrs["notes"][-1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.txt", "id s1 s2\nA 1 2\n", "b.txt: each file is one sample"),
        ("b.txt", "C 1\nD 2\n", "b.txt shares no feature"),
        ("b.txt", PROGRAMS["{}_quant/quant.sf"].format(1, 2), "b.txt holds TPM"),
        ("a.tsv", "A 1\nB 2\n", "both the sample 'a'"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_table([write(tmp_path / "a.txt", "A 1\nB 2\n"), write(tmp_path / name, text)])


def test_another_quantity_can_be_taken(read):
    table = read(TOTALS + "A 3 0 3\nB 5 1 4\n", quantity="stranded_second")
    assert table.to_dict() == {"table": {"A": 3, "B": 4}}
    for name in list(PROGRAMS)[:3]:
        text = PROGRAMS[name].format(10, 20).replace(" ", "\t")
        assert read(text, quantity="counts").table.tolist() == [3, 4]


def test_reads_are_not_replaced_by_tpm(read):
    with pytest.raises(ValueError, match="no column 'counts'"):
        read("gene_id,FPKM,TPM\nA,1.5,2.5\n", quantity="counts")


def test_a_first_probe_without_a_value_is_no_header(read):
    table = read("cg00000029\tNA\ncg00000108\t0.25\n")
    np.testing.assert_array_equal(table, [[np.nan], [0.25]])


def test_gdcs_sample_sheet_names_the_files(tmp_path):
    names = [f"{digit * 8}-0000-4000-8000-000000000000.FPKM.txt" for digit in "abc"]
    paths = [write(tmp_path / f"{n}/{name}", f"A {n}\nB 5\n") for n, name in enumerate(names)]
    rows = f"1,{names[1]}.gz,TCGA-ZZ-0001-11A\n0,{names[0]}.gz,TCGA-ZZ-0001-01A\n"
    sheet = tmp_path / "gdc_sample_sheet.2025-01-01.tsv"
    sheet.write_text(f"File ID,File Name,Sample ID\n{rows}".replace(",", "\t"))
    table = read_table([sheet, *paths[:2]])
    assert table.loc["A"].to_dict() == {"TCGA-ZZ-0001-01A": 0, "TCGA-ZZ-0001-11A": 1}
    with pytest.raises(ValueError, match=f"{names[2]} is not in the sample sheet"):
        read_table([*paths, sheet])
    with pytest.warns(UserWarning, match="gdc_sample_sheet"):
        read_table(paths)


@pytest.mark.parametrize(
    ("u", "m", "p"),
    [
        ("{} Unmethylated Signal", "{} Methylated signal", "{} Detection Pval"),
        ("{}.Unmethylated.Signal", "{}.Methylated.Signal", "{}.Detection.Pval"),
        ("{}.Signal_A", "{}.Signal_B", "Detection Pval"),
        ("{}_unmeth", "{}_meth", "{}_detP"),
        ("{} Un-methylated intensities", "{} Methylated signal intensity", "{} p-value"),
        ("{}_Signal_Unmethylated", "{}_Signal_Methylated", "{}_Pval"),
        ("Unmethylated {}", "Methylated {}", "Detection Pval {}"),
    ],
)
def test_signals_become_proportions(read, u, m, p):
    header = f"ID_REF,{u},{m},{p},{m},{u}\n".format(*["S 1"] * (2 + ("{" in p)), 7, 7)
    table = read(header + "cg1,100,300,0,10,90\ncg2,0,0,1,50,-2\n")
    assert list(table) == ["S 1", "7"]
    np.testing.assert_array_equal(table, [[0.75, 0.1], [np.nan, 1]])


def test_a_lone_signal_is_refused_and_control_samples_are_no_signals(read):
    with pytest.raises(ValueError, match=r"'b\.Signal_A' is one of a pair"):
        read("ID_REF,a.Signal_A,a.Signal_B,b.Signal_A\ncg1,1,2,3\n")
    assert read("id,DNA methylated,DNA unmethylated,s1\ncg1,0.9,0.1,0.5\n").shape == (1, 3)


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        ("S1,S1 Pval,S2,S2 Pval", ["S1", "S2"]),
        ("TF1_pval,TF10_pval,TF2,TF3_pval", None),
        ("Methylated_1,Methylated_2,Unmethylated_1,Unmethylated_2", None),
        ("signal_a,signal_b,S1,S2", None),
        ("meth Unmethylated Signal,meth Methylated Signal,S1,S2", ["meth"]),
    ],
)
def test_only_scores_and_signals_are_taken_for_them(read, header, kept):
    assert list(read(f"id,{header}\nTP53,0.1,0.2,0.3,0.4\n")) == (kept or header.split(","))


def test_thousands_of_reads_are_not_taken_for_fractions(read):
    text = "A\t1.096\nB\t20\n__no_feature\t9\n"
    with pytest.raises(ValueError, match="no whole number of reads"):
        read(text)
    assert read(text, decimal=",").iloc[:, 0].tolist() == [1096, 20]
