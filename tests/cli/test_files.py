"""Files as they come: one for each sample, a portal's clinical table, and AnnData's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bgmm
from tests.helpers import same_partition

pytestmark = pytest.mark.usefixtures("quick_report")
QUICK = "--resamples 0 --jobs 1 -k 3"


def test_a_file_for_each_sample_is_the_same_as_their_table(shell, tables):
    for id_, row in tables[0].iterrows():
        Path(id_).mkdir()
        names = pd.Index([f"ENST0{j}.1" for j in range(len(row))], name="Name")
        table = pd.DataFrame({"Length": 900, "TPM": row.to_numpy(), "NumReads": 5}, names)
        table.to_csv(f"{id_}/quant.sf", sep="\t")
    *others, last = (f"{id_}/quant.sf" for id_ in tables[0].index)
    shell.succeed(f"fit --gaussian e.csv --out whole {QUICK}")
    shell.succeed(f"fit --gaussian {' '.join(others)} --gaussian {last} --out each {QUICK}")
    assert shell.labels("each").equals(shell.labels("whole"))
    shell.succeed(f"fit --block rna=gaussian:*/quant.sf --out block {QUICK}")
    assert same_partition(shell.labels("block")[tables[0].index], shell.labels("whole"))
    Path(last).write_text(Path(last).read_text().replace(".1\t900", ".2\t900"))
    shell.succeed(f"predict --gaussian {last} each/model.npz --out new")
    assert shell.labels("new").equals(shell.labels("whole").tail(1))


def test_a_model_of_counts_takes_a_new_files_reads(shell, tables):
    rng = np.random.default_rng(0)
    reads = rng.poisson(rng.lognormal(4, 1, (3, 40))[tables[2].to_numpy()])
    for id_, row in zip(tables[0].index, reads, strict=True):
        table = pd.DataFrame({"TPM": row[::-1] / 7, "NumReads": row}).add_prefix("g", axis=0)
        table.to_csv(f"{id_}.sf", sep="\t", index_label="Name")
    shell.succeed(f"fit --gaussian *.sf --quantity counts --beta m.csv --out o {QUICK}")
    assert "NumReads" in shell.succeed(f"predict o/model.npz --gaussian {id_}.sf --out new")
    assert shell.labels("new").equals(shell.labels("o").tail(1))


def test_a_second_file_is_never_dropped(shell):
    assert "--gaussian-quantity" in shell.fail("fit --gaussian e.csv --gaussian m.csv --out o")
    twice = "--covariates e.csv --covariates m.csv"
    assert "takes one file" in shell.fail(f"fit --gaussian e.csv {twice} --out o")


def test_a_patients_row_serves_each_sample(shell, tables):
    patients = [f"TCGA-ZZ-{i:04}" for i in range(20)]
    samples = [f"{patient}-{kind}A" for patient in patients for kind in ("01", "06", "11")]
    tables[0].set_axis(samples).to_csv("e.csv")
    clinical = {"case_id": range(20), "case_submitter_id": patients, "sex": ["f", "m"] * 10}
    rows = [pd.DataFrame(clinical | {"treatment": kind}) for kind in ("drug", "rays")]
    pd.concat(rows).to_csv("gdc.csv", index=False)
    out = shell.succeed(f"fit --gaussian e.csv --annotation-table gdc.csv --out o {QUICK}")
    assert pd.read_csv("o/associations.csv")[["annotation", "n_rows"]].to_numpy().tolist() == [
        ["sex", 60]
    ]
    assert "20 samples of normal tissue" in out


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_anndata_and_mudata_files_give_the_same_as_tables(shell, tables):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    from scipy.sparse import csr_matrix

    rna, methylation = anndata.AnnData(tables[0]), anndata.AnnData(tables[1])
    rna.layers["logs"], rna.X = csr_matrix(rna.X), rna.X * 0
    rna.obs["plate"] = pd.Categorical(["a", "b", None] * 20)
    rna.write_h5ad("rna.h5ad")
    mudata.MuData({"rna": rna, "beta": methylation}).write("both.h5mu")
    shell.succeed(f"fit --gaussian e.csv --beta m.csv --out text {QUICK}")
    files = "--gaussian rna.h5ad --gaussian-layer logs --beta both.h5mu --annotation-table rna.h5ad"
    shell.succeed(f"fit {files} --out h5 {QUICK}")
    assert shell.labels("h5").equals(shell.labels("text"))
    assert pd.read_csv("h5/associations.csv").n_rows.tolist() == [40]
    error = shell.fail("fit --gaussian both.h5mu --out o")
    assert "--gaussian-modality with one of ['beta', 'rna']" in error
    Path("cut.h5ad").write_bytes(Path("rna.h5ad").read_bytes()[:3000])
    assert "cut.h5ad: this is not a whole" in shell.fail("fit --gaussian cut.h5ad --out o")


def test_counts_and_p_values_are_fitted_and_predicted_as_in_python(shell, tables):
    rng, ids, truth = np.random.default_rng(0), tables[0].index, tables[2].to_numpy()
    means = rng.lognormal(4, 1, (3, 40))[truth] * rng.uniform(0.3, 3, (60, 1))
    counts = pd.DataFrame(rng.poisson(means), ids).add_prefix("g")
    p_values = pd.DataFrame(rng.random((60, 3)) * 1e-6 ** np.eye(3)[truth], ids).add_prefix("tf")
    counts.to_csv("c.csv")
    p_values.to_csv("p.csv")
    blocks = "--block rna=counts:c.csv --block binding=pvalues:p.csv"
    shell.succeed(f"fit {blocks} --rna-top-variable 5 --out o {QUICK}")
    assert same_partition(shell.labels("o"), truth)
    model = bgmm.load("o/model.npz")
    assert [type(link) for link in model.links.values()] == [bgmm.Counts, bgmm.PValues]
    (5 * counts).to_csv("deep.csv")
    for files in (blocks, "--block rna=deep.csv", "--block binding=p.csv"):
        shell.succeed(f"predict o/model.npz {files} --out new")
        assert shell.labels("new").equals(shell.labels("o"))
