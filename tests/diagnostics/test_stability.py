"""Stability: refits from scratch, and the single cloud to beat."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import bgmm
from bgmm.diagnostics import refits
from bgmm.diagnostics.resampling import match_clusters
from bgmm.diagnostics.stability import STABLE
from experiments.support import Design
from tests.diagnostics.cases import fitted


@pytest.mark.parametrize("k", [3, 8])
def test_clusters_are_matched_for_the_most_overlap(k):
    codes, *others = np.random.default_rng(0).integers(k, size=(6, 200))
    _, found = match_clusters(codes, np.array(others), k, np.ones(200))
    for labels, jaccard in zip(others, found, strict=True):
        ours, theirs = (codes == np.arange(k)[:, None])[:, None], labels == np.arange(k)[:, None]
        table = (ours & theirs).sum(axis=2) / (ours | theirs).sum(axis=2)
        assert jaccard.sum() == pytest.approx(table[linear_sum_assignment(-table)].sum())


@pytest.mark.parametrize("covariance", ["tied_diag", "factor"])
@pytest.mark.parametrize("width", [8, 200])
def test_real_clusters_are_stable_and_forced_ones_are_not(width, covariance):
    cells = np.random.default_rng(0).normal(size=(150, width))
    options = {"n_components": 3, "covariance": covariance, "select_columns": False}
    assert bgmm.fit(cells, **options).stability(20).clusters.jaccard.mean() < 0.6
    cells += 10 * np.linalg.qr(cells[:3].T)[0].T[np.arange(150) % 3]
    real = bgmm.fit(cells, **options).stability(20)
    assert (real.clusters.verdict == "stable").all()
    assert real.rows.mean() > 0.95


def test_cuts_of_a_gradient_come_back_and_yet_are_not_stable():
    gaussian, beta, _ = Design(400, 20, n_factors=1, loading=1.5).draw(0)
    clusters = bgmm.fit(gaussian, beta, n_components=2, covariance="diag").stability(30).clusters
    assert (clusters.jaccard > STABLE).all()
    assert (clusters.verdict == "doubtful").all()


def test_the_indices_are_those_of_separate_fits_to_resamples():
    gaussian, beta, _ = Design(150, 200, 3, 4.5, n_factors=1, loading=0.3).draw(1)
    options, rng = {"n_components": 3, "covariance": "factor"}, np.random.default_rng(0)
    result, refits = bgmm.fit(gaussian, beta, **options), []
    options["n_factors"] = result.model.n_factors
    for rows in (np.unique(rng.integers(150, size=150)) for _ in range(40)):
        labels = bgmm.fit(gaussian[rows], beta[rows], **options).model.predict(gaussian, beta)
        ours, theirs = (np.eye(3, dtype=bool)[z].T for z in (result.labels.to_numpy(), labels))
        table = (ours[:, None] & theirs).sum(axis=2) / (ours[:, None] | theirs).sum(axis=2)
        refits.append(table[linear_sum_assignment(-table)].mean())
    assert 0.5 < np.mean(refits) < 0.9
    assert result.stability(50).clusters.jaccard.mean() == pytest.approx(np.mean(refits), abs=0.1)


def test_the_refits_know_nothing_of_the_fitted_clusters():
    cells = np.random.default_rng(0).normal(size=(60, 400))
    arbitrary = bgmm.fit(cells, init=np.arange(60) % 2, covariance="diag", select_columns=False)
    assert (arbitrary.labels.to_numpy() == np.arange(60) % 2).mean() in (0, 1)
    assert arbitrary.stability(20).clusters.jaccard.max() < 0.5


def test_the_consensus_counts_the_refits_that_join_two_rows():
    result = fitted("messy")
    found = result.stability(12)
    labels, consensus = found.labels, found.consensus
    expected = ((labels[:, :, None] == labels[:, None]) & (labels < 3)[:, None]).mean(axis=0)
    np.fill_diagonal(expected, 1)
    np.testing.assert_allclose(consensus, expected, atol=1e-6)
    assert consensus.index.equals(found.rows.index)
    assert consensus.columns.equals(found.rows.index)
    with pytest.raises(ValueError, match="consensus"):
        _ = replace(found, rows=pd.Series(np.zeros(10**6))).consensus


def test_stability_across_k_peaks_at_the_true_k():
    result = bgmm.fit(*Design(200, 20, 3, 9, n_factors=2).draw(0)[:2])
    table = result.stability_by_k([4, 2, 3], 12).set_index("n_components")
    assert table.columns.tolist() == ["jaccard", "lowest", "single_cloud"]
    assert table.index.tolist() == [2, 3, 4]
    assert table.lowest[3] > 0.95 > 0.75 > table.lowest[4]
    assert (table.jaccard - table.single_cloud).idxmax() == 3


@pytest.mark.parametrize(("covariance", "size"), [("diag", 20), ("factor", 200)])
def test_clusters_survive_the_search_of_part_of_a_table(covariance, size, monkeypatch):
    monkeypatch.setattr(refits, "_SEARCHED_ROWS", 60)
    truth = np.repeat([0, 1, 2], [500, 500 - size, size])
    cells = np.random.default_rng(0).normal(size=(1000, 4)) + 12 * np.eye(4)[truth]
    result = bgmm.fit(cells, init=truth, covariance=covariance)
    assert result.stability(8).clusters.jaccard.min() > 0.95


def test_the_answer_does_not_depend_on_the_threads():
    one, two = (fitted("factors").stability(8, n_jobs=count) for count in (1, 2))
    pd.testing.assert_frame_equal(one.clusters, two.clusters)


@pytest.mark.parametrize(
    ("values", "message"), [([], "is empty"), ([0], "at least 1"), ([500], "at most 60")]
)
def test_impossible_values_of_k_are_explained(values, message):
    with pytest.raises(ValueError, match=message):
        fitted("searched").stability_by_k(values)


def test_a_cluster_of_the_least_size_does_not_collapse_in_every_other_resample():
    cells = np.random.default_rng(0).normal(size=(6, 50)) + 8 * (np.arange(6) % 2)[:, None]
    assert bgmm.fit(cells, n_components=2).stability(40).clusters.jaccard.min() > STABLE


def test_the_stability_of_one_k_does_not_depend_on_the_others_listed():
    result = fitted("factors")
    tables = (result.stability_by_k(listed, 6) for listed in ([4], [2, 3, 4], [4, 6]))
    alone, *others = (table.set_index("n_components").loc[4].tolist() for table in tables)
    assert others == [alone, alone]


@pytest.mark.parametrize("n", [21_000])
def test_resamples_are_independent_of_the_choice_of_rows(n):
    gaussian, beta, _ = Design(n, 12, 2, 9, n_factors=1).draw(0)
    assert bgmm.fit(gaussian, beta, n_factors=3).stability(4).clusters.jaccard.min() > 0.95


def test_refits_find_a_rare_cluster_again():
    rng, is_rare = np.random.default_rng(0), np.arange(1000) < 10
    cloud = rng.normal(size=(1000, 3)) @ rng.normal(0, 0.3, (3, 100)) + rng.normal(size=(1000, 100))
    result = bgmm.fit(cloud + np.outer(is_rare, rng.normal(0, 1.4, 100)))
    assert result.labels.value_counts().tolist() == [990, 10]
    assert result.stability(20).clusters.jaccard.min() > 0.7
