import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bgmm

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:mudata")

EXPRESSION, METHYLATION, SUBTYPES = bgmm.datasets.make_synthetic(
    90, n_genes=6, n_cpgs=4, informative=1
)
EXPRESSION = (EXPRESSION - EXPRESSION.quantile(0.2)).clip(lower=0).astype(np.float32)
QUICK = {"n_components": 3, "covariance": "diag", "n_init": 1}
LAYOUTS = [np.asarray, sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array]


def as_anndata(table, layout=np.asarray):
    data = anndata.AnnData(table.copy())
    data.X = layout(data.X)
    return data


@pytest.fixture(scope="module")
def result():
    return bgmm.fit(EXPRESSION, METHYLATION, **QUICK)


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_anndata_fits_and_predicts_as_its_table_does(result, tmp_path, layout, backed):
    data = as_anndata(EXPRESSION, layout)
    if backed:
        data.write_h5ad(tmp_path / "data.h5ad")
        data = anndata.read_h5ad(tmp_path / "data.h5ad", backed="r")
    own = bgmm.fit(data, as_anndata(METHYLATION.iloc[::-1]), **QUICK)
    pd.testing.assert_frame_equal(own.responsibilities, result.responsibilities)
    pd.testing.assert_series_equal(
        result.model.score_samples(data[10:20]), result.model.score_samples(EXPRESSION[10:20])
    )


def test_annotate_matches_by_id_and_survives_h5ad(result, tmp_path):
    ids = [*EXPRESSION.index[:9:-1], "stranger"]
    data = as_anndata(EXPRESSION.reindex(ids))
    bgmm.annotate(data, result)
    data.write_h5ad(tmp_path / "data.h5ad")
    saved, expected = anndata.read_h5ad(tmp_path / "data.h5ad"), result.responsibilities
    assert saved.obs["bgmm"].tolist()[:-1] == [str(k) for k in result.labels[ids[:-1]]]
    assert pd.isna(saved.obs.loc["stranger", "bgmm"])
    assert_array_equal(saved.obsm["bgmm_responsibilities"], expected.reindex(ids))
    assert_array_equal(saved.obs["bgmm_probability"], expected.max(axis=1).reindex(ids))


def test_named_numbered_and_noise_clusters_survive_h5ad(tmp_path):
    table = EXPRESSION.copy()
    table.iloc[0] = 500
    data = as_anndata(table)
    known = dict.fromkeys(SUBTYPES.index[SUBTYPES == 1][1:9], "ER+/HER2-")
    result = bgmm.fit(data, METHYLATION, known_labels=known, noise=True, **QUICK)
    bgmm.annotate(data, result, key="subtype")
    data.write_h5ad(tmp_path / "data.h5ad")
    saved = anndata.read_h5ad(tmp_path / "data.h5ad")
    names = saved.uns["subtype"]["clusters"]
    assert list(names) == ["ER+/HER2-", "0", "1", "-1"]
    assert saved.obs["subtype"].tolist() == [str(name) for name in result.labels]
    assert_array_equal(names[saved.obsm["subtype_responsibilities"].argmax(1)], saved.obs.subtype)


def test_modalities_with_different_cells(tmp_path):
    tables = EXPRESSION[:80], METHYLATION[:19:-1]
    rna = as_anndata(tables[0], sparse.csr_matrix)
    data = mudata.MuData({"rna": rna, "methylation": as_anndata(tables[1])})
    result = bgmm.fit(data["rna"], data["methylation"], **QUICK)
    assert_allclose(result.responsibilities, bgmm.fit(*tables, **QUICK).responsibilities)
    bgmm.annotate(data, result)
    bgmm.annotate(data["methylation"], result)
    data.write_h5mu(tmp_path / "data.h5mu")
    saved = mudata.read_h5mu(tmp_path / "data.h5mu")
    for own in (saved, saved["methylation"]):
        assert own.obs["bgmm"].astype(int).tolist() == result.labels[own.obs_names].tolist()
        assert own.obsm["bgmm_responsibilities"].shape[0] == own.n_obs
    with pytest.raises(TypeError, match=r"mdata\['rna'\]"):
        bgmm.fit(data)


def test_results_from_arrays_and_from_numbered_rows():
    data, result = as_anndata(EXPRESSION), bgmm.fit(EXPRESSION.to_numpy(), **QUICK)
    bgmm.annotate(data, result)
    assert_array_equal(data.obs["bgmm"].astype(int), result.labels)
    with pytest.raises(ValueError, match="90 rows without ids"):
        bgmm.annotate(data[:50], result)
    numbered = bgmm.fit(EXPRESSION.set_axis(range(89, -1, -1)), **QUICK)
    bgmm.annotate(data := anndata.AnnData(EXPRESSION.to_numpy()), numbered)
    assert_array_equal(data.obs["bgmm"].astype(int), numbered.labels.sort_index())


def test_a_refused_call_writes_nothing(result):
    data = as_anndata(EXPRESSION.T)
    with pytest.raises(ValueError, match="They are in var_names"):
        bgmm.annotate(data, result)
    with pytest.raises(ValueError, match="without '/'"):
        bgmm.annotate(data, result, key="a/b")
    with pytest.raises(TypeError, match="and then the result"):
        bgmm.annotate(result, data)
    assert data.obs.columns.empty and not data.obsm and not data.uns


def test_a_backed_view_is_refused_with_cures_that_work(result, tmp_path):
    as_anndata(EXPRESSION).write_h5ad(tmp_path / "data.h5ad")
    whole = anndata.read_h5ad(tmp_path / "data.h5ad", backed="r")
    with pytest.raises(ValueError, match=r"whole object.*to_memory"):
        bgmm.annotate(whole[:20], result)
    for data in (whole[:20].to_memory(), whole):
        bgmm.annotate(data, result)
        assert_array_equal(data.obs["bgmm"].astype(int), result.labels[: data.n_obs])


def test_annotate_matches_other_spellings(result):
    data = as_anndata(EXPRESSION.rename(str.upper)[::-1])
    with pytest.warns(UserWarning, match="90 ids of obs_names"):
        bgmm.annotate(data, result)
    assert_array_equal(data.obs["bgmm"].astype(int), result.labels[::-1])


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_result_from_dask_input_annotates_as_one_from_memory(kind):
    table = EXPRESSION.to_numpy() if kind == "array" else EXPRESSION[:9:-1]
    lazy = da.from_array(table, 40) if kind == "array" else dd.from_pandas(table, 3, sort=False)
    found, expected = as_anndata(EXPRESSION), as_anndata(EXPRESSION)
    bgmm.annotate(found, bgmm.fit(lazy, **QUICK))
    bgmm.annotate(expected, bgmm.fit(table, **QUICK))
    pd.testing.assert_frame_equal(found.obs, expected.obs)
    assert_allclose(*(data.obsm["bgmm_responsibilities"] for data in (found, expected)), atol=1e-9)


def test_the_repeated_ids_of_a_dask_frame_are_refused():
    table = EXPRESSION.set_axis([*range(45)] * 2)
    result = bgmm.fit(dd.from_pandas(table, 2, sort=False), **QUICK)
    with pytest.raises(ValueError, match="the id '0' more than once"):
        bgmm.annotate(anndata.AnnData(EXPRESSION.to_numpy()), result)
