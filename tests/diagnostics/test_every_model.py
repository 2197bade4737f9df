"""Every question has a sound answer for every kind of model."""

import subprocess
import sys

import numpy as np
import pytest

import bgmm
from bgmm.diagnostics import sample
from tests.diagnostics.cases import MAKERS, fitted, tables


@pytest.fixture(params=MAKERS)
def result(request):
    return fitted(request.param)


def test_tables_cover_the_modelled_features(result):
    features = {(b, name) for b, names in result.model.columns.items() for name in names}
    for table in (result.rank_features(), result.goodness_of_fit(), result.profiles()):
        assert set(zip(table.block, table.feature, strict=True)) == features
    assert len(result.profiles()) == result.n_components * len(features)
    assert result.rank_features().effect_size.between(0, 1).all()
    assert result.residual_correlation().strongest.between(-1, 1).all()
    if result.n_components > 1:
        assert result.block_shares().share.sum() == pytest.approx(1)
        assert set(result.markers(2).cluster) == set(result.model.cluster_names)
    assert result.goodness_of_fit().distance.between(0, 0.3).all()
    assert result.gaps().valley.between(0, 1).all()
    assert set(result.labels_at(1)) - {-1} == {0}
    assert all(name in result.summary().lower() for name in result.model.columns)


@pytest.mark.filterwarnings("ignore:.*lost a cluster")
def test_no_interval_is_degenerate(result):
    table = result.intervals(99).table
    assert set(table.cluster) == set(result.model.component_names)
    table = table.iloc[1:] if len(result.model.component_names) == 1 else table
    assert (table.low < table.high).all()
    assert ((table.low <= table.estimate) & (table.estimate <= table.high)).mean() > 0.97


@pytest.mark.parametrize(
    "kind", ["one cluster", "weighted", "hard", "shifted", "named", "custom", "many blocks"]
)
def test_stability_and_test(kind):
    result = fitted(kind)
    stability, test = result.stability(6), result.likelihood_ratio_test(n_simulations=9)
    assert list(stability.clusters.index) == list(result.model.cluster_names)
    assert stability.clusters.jaccard.between(0.6, 1).all()
    assert stability.rows.index.isin(result.labels.index).all()
    assert np.isfinite(test.simulated).all() and len(set(test.simulated)) > 1
    assert np.isfinite(test.simulated).all()


def test_answers_depend_on_the_seed_and_not_on_threads():
    result = bgmm.fit(*tables(informative=0.3)[:2], n_components=3, covariance="diag")

    def answers(**options):
        return [
            result.intervals(40, **options).table.low.to_numpy(),
            result.stability(8, **options).jaccard.to_numpy(),
            result.likelihood_ratio_test(n_simulations=8, **options).simulated,
        ]

    every = answers(n_jobs=1), answers(n_jobs=3), answers(random_state=1)
    for serial, threaded, reseeded in zip(*every, strict=True):
        np.testing.assert_array_equal(serial, threaded)
        assert not np.array_equal(serial, reseeded)


def test_a_subsample_is_stated_and_gives_the_whole_tables_intervals(monkeypatch):
    data = tables(2000)[:2]
    whole = bgmm.fit(*data, n_components=3).intervals(199).table
    monkeypatch.setattr(sample, "MAX_ROWS", 500)
    result = bgmm.fit(*data, n_components=3)
    part = result.intervals(199).table
    assert "a random subsample of 500 rows" in result.summary()
    np.testing.assert_allclose(part.estimate, whole.estimate)
    assert (part.std_error / whole.std_error).median() == pytest.approx(1, abs=0.1)


def test_lazy_rows_are_read_by_diagnostics_and_not_by_the_summary(tmp_path):
    dask, array = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    genes, _, truth = tables()
    result = bgmm.fit(array.from_array(genes.to_numpy(), chunks=(50, -1)), n_components=3)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("the rows were read")):
        assert "3 clusters in 150 rows" in result.summary()
    doubt = result.uncertainty
    in_memory = bgmm.fit(genes.to_numpy(), n_components=3)
    # Lazy rows get the cross-fits' average correction, and rows in memory each their own.
    assert np.abs(doubt.compute() - in_memory.uncertainty).mean() < 0.01
    np.testing.assert_allclose(
        result.intervals(40).table.low, in_memory.intervals(40).table.low, rtol=1e-4
    )
    result.report(tmp_path / "report.html", classes=truth.to_numpy())
    assert in_memory.agreement(truth).describe() in (tmp_path / "report.html").read_text("utf-8")


def test_a_fit_and_its_summary_load_nothing_heavy():
    script = (
        "import sys, bgmm; bgmm.fit(*bgmm.datasets.make_synthetic(60)[:2]).summary();"
        "print({'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
