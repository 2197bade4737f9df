import re
from compression import gzip, zstd

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bgmm.io.tables import read_table

CLEAN = "gene,s1,s2\nA,1.5,-2\nB,NA,1200.25\n"
GEO = (
    '!Series_title\t"a 5" dish, 1, 2"\n\n!Sample_count\t"1"\t"2"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"s1"\t"s2"\n"A"\t1.5\t-2\n"B"\tnull\t1200.25\n!series_matrix_table_end\n'
)
GCT = "#1.2\n2\t2\nName\tDescription\ts1\ts2\nA\t1.1\t1.5\t-2\nB\t7\t\t1200.25\n"
SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'gene,s1,s2\nA,"1,5",-2\nB,,"1200,25"\n',
    "thousands": 'gene,s1,s2\nA,1.5,−2\nB,n/a,"1,200.25"\n',
    "thousands and decimal commas": "gene;s1;s2\nA;1,5;-2\nB;-;1.200,25\n",
    "title": "Results, March\n\n" + CLEAN,
    "padded title": "Results,,\n,,\nRun,7,\n" + CLEAN,
    "comments": '# a, b, c\n# "open\n' + CLEAN.replace("B,", "# checked\nB,") + "# end\n",
    "commented header": "# made today\n#" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": "gene,s1,s2\nA,1.5,-2,\nB,NA,1200.25,\n",
    "empty margin": ",gene,s1,s2\n,A,1.5,-2\n,B,NA,1200.25\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "ids last": "s1,s2,gene\n1.5,-2,A\nNA,1200.25,B\n",
    "r": '"s1" "s2"\n"A" 1.5 -2\n"B" NA 1200.25\n',
    "r with a title": 'Results\n"s1"\t"s2"\n"A"\t1.5\t-2\n"B"\tNA\t1200.25\n',
    "utf-16": CLEAN.encode("utf-16"),
    "soft": "^DATASET = GDS1\n#ID_REF = a\n!dataset_table_begin\n" + CLEAN + "!dataset_table_end",
    "r csv": '"","s1","s2"\n"A",1.5,-2\n"B",NA,1200.25\n',
    "geo": GEO,
    "geo, quoted": re.sub(r"(!\w+)", r'"\1"', GEO),
    "gct": GCT,
    "gct 1.3": "#1.3\n2\t2\t1\t1\nid\tx\ts1\ts2\nage\tna\t50\t61\nA\t1\t1.5\t-2\nB\t2\t\t1200.25\n",
    "quoted note": 'gene,note,s1,s2\nA,"a,\n\n""b""",1.5,-2\nB,5" dish,,1200.25\n',
    "lists in a note": "gene\tnote\ts1\ts2\nA\t1;2;3;4;5\t1.5\t-2\nB\t1;2;3;4;5\t\t1200.25\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert (list(table.index), list(table.columns)) == (["A", "B"], ["s1", "s2"])
    assert_array_equal(table.to_numpy(), [[1.5, -2], [np.nan, 1200.25]], strict=True)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "NA", "1-Mar", "SEPT2", "1e5", "Zoë", "基因", "#1", "'a", "TRUE", "null", "-"],
        ["007", "7", "1e5", "1.10", "NA"],
    ],
)
def test_ids_and_headers_stay_as_typed(read, ids):
    rows = [",".join([name, *["0.5"] * len(ids)]) for name in ids]
    table = read("\n".join([",".join(["id", *ids]), *rows]))
    assert list(table.index) == list(table.columns) == ids


@pytest.mark.parametrize(
    ("text", "set_aside"),
    [
        ("Hugo_Symbol,Entrez_Gene_Id,s1\nA,7157,1\nB,,2\n", ["Entrez_Gene_Id"]),
        ("gene,s1,remark\nA,1,\nB,2,redo\n", ["remark"]),
        ("gene,passed,s1\nA,TRUE,1\nB,FALSE,2\n", ["passed"]),
        ("gene,Chr,Start,Length,s1\nA,1,100,9,1\nB,X,200,9,2\n", ["Chr", "Start", "Length"]),
        ("fish,length,BID,sample_id\nA,1,2,0.5\nB,2,3,0.7\n", []),
    ],
)
def test_annotation_is_set_aside_and_listed(read, text, set_aside):
    table = read(text)
    assert table.attrs["set_aside"] == set_aside
    assert list(table) == [name for name in text.split()[0].split(",")[1:] if name not in set_aside]


REFUSED = [
    ("gene,s1,s2\nA,1,2\n\nB,3,oops\n", "'oops' in column 's2' at line 4 (id 'B')"),
    ("gene,s1,s2\nA,low,2\nB,low,3\nC,1,4\n", "'low' in column 's1' at line 2"),
    ("gene,s1,s2\nA,12%,2\nB,<5,3\n", "'12%' in column 's1'"),
    ("gene,s1,s2\nunit,mg,mg\nA,1,2\n", "'mg' in column 's1' at line 2"),
    ("gene,s1,s2\nA,1,2\nB,3", "line 3 has 2 of the header's 3 cells"),
    ("gene,s1,s2\nA,1,2\nB,3,4,5\nC,6,7\n", "line 3 has a value in column 4"),
    ("gene,s1\nA,1,5\nB,2,5\n", "decimal comma"),
    (",0,1\nsample,P1,P2\nA,1.5,2\n", "'P1' in column '0'"),
    ("gene,,s2\nA,1,2\n", "column 2, which has no header"),
    ("gene,s1,s1\nA,1,2\n", "'s1' is at both column 2 and column 3"),
    ("gene,s1\nA,1\nB,2\nA,3\n", "'A' is at both line 2 and line 4"),
    ("gene,s1\nA,1\n,2\n", "line 3 has no id"),
    ('gene,s1\n"A,1\n"B",2\nC,3\n', "line 2 opens a quote"),
    ("gene;s1\nA;1,234\nB;987\n", "'1,234' on line 2"),
    ("gene;s1\nA;1.234\nB;987\n", "'1.234' on line 2"),
    ("gene\ts1\nA\t0.5\nB\t1,234\n", "pass decimal='.'"),
    ("gene\ts1\nA\t0.5\nB\t0,5\n", "one mark throughout"),
    ("A,1.5,2\nB,3,4\n", "header_line=0"),
    ("A,note,1.5,2\nB,note,3,4\n", "header_line=0"),
    ("s1,s2\n1.5,2\n3.5,4\n", "id_column=False"),
    ("s1,s2\n5,2\n3,4\n9,1\n", "id_column=False"),
    ("s1,s2\n1.5,2\noops,4\n2.5,1\n", "id_column=False"),
    ("s1,s2\nA,1,\nB,2,\n", "id_column='s1'"),
    ("gene,s1,s2\nA,1,2\nB,3,4\nTotal,4,6\n", "last row, 'Total'"),
    ("gene,s1,s2,Mean\nA,1,2,1.5\nB,3,4,3.5\n", "last column, 'Mean'"),
    ("gene,s1\nA,1,2,3\nB,4,5,6\n", "header could be line 1"),
    ("s1,s2\ncell,1,2\nB,4,5\n", "header could be line 1"),
    ("gene,kind\nA,x\n", "no column of numbers"),
    ("gene,s1\n", "no rows of data"),
    ("gene,s1\n__no_feature,1\n", "no rows of data"),
    ("", "no rows of data"),
    (GEO.removesuffix("!series_matrix_table_end\n"), "cut short"),
    ("!platform_table_begin\nID\tx\nA\t1\n!platform_table_end\n", "series matrix"),
    (GCT.replace("2\t2", "3\t2"), "promises 3 rows"),
    (b"gene,s1\nZo\x81,1\n", "encoding="),
    (CLEAN.encode("utf-16-le"), "encoding="),
]


@pytest.mark.parametrize(("content", "message"), REFUSED)
def test_a_faulty_or_ambiguous_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.txt: .*{re.escape(message)}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("id;x\nA;1,234\n", {"decimal": ","}, "A,1.234"),
        ("id;x\nA;1,234\n", {"decimal": "."}, "A,1234.0"),
        ("A,1.5\nB,2\n", {"header_line": 0}, "A,1.5 B,2.0"),
        ("a,b\nid,x\nA,1\n", {"header_line": 2}, "A,1.0"),
        ("x,y\n1.5,2\n", {"id_column": False}, "0,1.5,2.0"),
        ("x\n1.5\n2\n", {"id_column": False}, "0,1.5 1,2.0"),
        ("x,y\n1.50,2\n", {"id_column": "x"}, "1.50,2.0"),
        (",gene,x\n1,A,2\n", {"id_column": "gene"}, "A,2.0"),
        ("id,batch,x\nA,3,2\n", {"annotations": "batch"}, "A,2.0"),
        ("id,x,y\nA,ND,1\nB,2,-999\n", {"missing": ["ND", -999]}, "A,,1.0 B,2.0,"),
        ("id,x,x\nA,1,2\nA,3,4\n", {"unique_ids": False}, "A,1.0,2.0 A,3.0,4.0"),
        ("id,x\nZoë,1\n".encode("utf-16"), {"encoding": "utf-16"}, "Zoë,1.0"),
        ("mouse,x\n12,0.5\n40,1\n7,2\n", {}, "12,0.5 40,1.0 7,2.0"),
        ("gene,0,7.5\nA,1,2\n", {}, "A,1.0,2.0"),
        ("id,x,y\nA,,-Inf\n", {}, "A,,-inf"),
    ],
)
def test_what_was_open_is_settled(read, content, options, expected):
    assert read(content, **options).to_csv(header=False).split() == expected.split()


@pytest.mark.parametrize("other", ["1", " NA "])
def test_a_tiny_fixed_point_value_keeps_its_digits(read, other):
    table = read(f"id,p\nA,{other}\nB,0.000000000000000000123\n")
    assert table.at["B", "p"] == pytest.approx(1.23e-19, rel=1e-12, abs=0)


@pytest.mark.parametrize("padding", ["", "\N{NO-BREAK SPACE}"], ids=["by pandas", "cell by cell"])
def test_numbers_are_read_to_the_last_bit(read, padding):
    values = np.random.default_rng(0).lognormal(0, 20, 500).tolist()
    rows = "".join(f"g{i},{value!r}{padding}\n" for i, value in enumerate(values))
    assert read(f"id,x\n{rows}")["x"].tolist() == values


@pytest.mark.parametrize(
    ("module", "name", "kind"), [(gzip, "a.csv.gz", "gzip"), (zstd, "a.csv.ZST", "Zstandard")]
)
def test_a_compressed_file_is_read_whole_or_not_at_all(read, module, name, kind):
    data = CLEAN.encode()
    packed = module.compress(data[:20]) + module.compress(data[20:])  # as bgzip and pzstd write
    assert read(packed, name).equals(read(CLEAN))
    for damaged in (packed[:-6], data):
        with pytest.raises(ValueError, match=f"not a whole {kind}"):
            read(damaged, name)


@pytest.mark.parametrize(
    ("name", "shape", "n_missing"),
    [
        ("GSE51280_series_matrix.txt.gz", (123, 24), 29),
        ("cbioportal_data_expression_median.txt", (6, 526), 0),
        ("cbioportal_data_methylation_hm27.txt", (8, 311), 0),
        ("r_write_table_brca_methylation.txt", (20, 802), 0),
    ],
)
def test_real_files(real_data, name, shape, n_missing):
    table = read_table(real_data / "formats" / name)
    assert (table.shape, table.isna().to_numpy().sum()) == (shape, n_missing)
