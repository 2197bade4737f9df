import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bgmm
from bgmm.sklearn import BetaGaussianMixture
from bgmm.support.workers import Workers

EXPRESSION, METHYLATION, SUBTYPES = bgmm.datasets.make_synthetic(
    120, n_genes=6, n_cpgs=6, informative=1
)
TABLE, CPGS = EXPRESSION.join(METHYLATION), list(METHYLATION)
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weights equal repeats from the same start. The check shuffles the rows, which changes "
        "the random starts, and on its 15 rows of noise they end in different optima."
    )
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("n_components", [None, 2])
def test_check_estimator(n_components):
    outcomes = check_estimator(
        BetaGaussianMixture(n_components), expected_failed_checks=CANNOT_APPLY
    )
    assert sum(outcome["status"] == "passed" for outcome in outcomes) >= 40


def test_weights_equal_repeats_from_the_same_start():
    weights = pd.Series(np.arange(120) % 3 + 1, TABLE.index)
    weighted = BetaGaussianMixture(3, CPGS, init=SUBTYPES).fit(TABLE, sample_weight=weights)
    repeated = BetaGaussianMixture(3, CPGS, init=SUBTYPES.repeat(weights))
    repeated.fit(TABLE.loc[TABLE.index.repeat(weights)])
    assert_allclose(weighted.score_samples(TABLE), repeated.score_samples(TABLE), rtol=1e-7)


def test_it_takes_every_option_of_fit_that_is_not_data():
    data = {"sample_weight", "known_labels", "covariates", "custom"}
    expected = bgmm.fit.__kwdefaults__.keys() - data | {"beta_columns"}
    assert BetaGaussianMixture().get_params().keys() == expected


@pytest.mark.parametrize(
    "beta_columns",
    [
        CPGS,
        METHYLATION.columns,
        range(6, 12),
        [-1, -2, -3, -4, -5, -6],
        slice(6, None),
        np.arange(12) >= 6,
        make_column_selector("^cpg"),
    ],
)
def test_each_way_to_give_beta_columns_equals_fit(beta_columns):
    result = bgmm.fit(EXPRESSION, METHYLATION, n_components=3, method="BGMMn")
    estimator = BetaGaussianMixture(3, beta_columns, method="BGMMn")
    assert_array_equal(estimator.fit_predict(TABLE), result.labels)
    assert_allclose(estimator.predict_proba(TABLE), result.responsibilities, atol=1e-12)
    assert estimator.score(TABLE) * 120 == pytest.approx(result.log_likelihood)


def test_top_variable_acts_on_each_block_and_a_far_row_is_unassigned():
    estimator = BetaGaussianMixture(3, CPGS, top_variable=4).fit(TABLE)
    assert [len(columns) for columns in estimator.model_.columns.values()] == [4, 4]
    far = TABLE[:2].copy()
    far.iloc[1, :6] += 50
    assert estimator.predict(far).tolist() == [estimator.labels_[0], -1]


def test_only_beta_columns_with_gaps():
    values = METHYLATION.to_numpy(copy=True)
    values[::10, 0] = np.nan
    estimator = BetaGaussianMixture(3, slice(None)).fit(values)
    assert list(estimator.model_.parameters) == ["beta"]
    assert adjusted_rand_score(SUBTYPES, estimator.predict(values)) > 0.8


@pytest.mark.parametrize("beta_columns", [["cpg_9"], [12], [True, False], [0.5], slice("a", "b")])
def test_wrong_beta_columns_are_refused(beta_columns):
    with pytest.raises(ValueError, match="beta_columns"):
        BetaGaussianMixture(2, beta_columns).fit(TABLE)


def test_an_error_gives_the_column_of_x():
    with pytest.raises(ValueError, match=r"Beta block, column 4, row 0.*outside \[0, 1\]"):
        BetaGaussianMixture(2, [4, 7]).fit(TABLE.to_numpy())


def test_known_labels_go_by_position():
    known = SUBTYPES.map({0: "a", 1: "b", 2: "c"})
    partly = known.where(np.arange(120) < 40)
    labels = BetaGaussianMixture(3, CPGS).fit_predict(TABLE, known_labels=partly)
    assert (labels == known).mean() > 0.95


def test_a_pipeline_survives_clone_and_pickle():
    scale = make_column_transformer(
        (StandardScaler(), list(EXPRESSION)),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), BetaGaussianMixture(3, CPGS))
    assert adjusted_rand_score(SUBTYPES, pipeline.fit_predict(TABLE)) > 0.95
    for copy in (clone(pipeline).fit(TABLE), pickle.loads(pickle.dumps(pipeline))):
        assert_array_equal(copy.predict_proba(TABLE), pipeline.predict_proba(TABLE))


def test_grid_search_finds_the_number_of_subtypes():
    estimator = BetaGaussianMixture(beta_columns=CPGS, covariance="diag")
    search = GridSearchCV(estimator, {"n_components": [1, 2, 3, 8]}, cv=3, error_score="raise")
    assert search.fit(TABLE).best_params_ == {"n_components": 3}


@pytest.mark.parametrize(
    ("n_jobs", "config", "expected"),
    [(None, {}, 1), (None, {"n_jobs": 3}, 3), (2, {"n_jobs": 3}, 2), (-1, {}, 7)],
)
def test_threads_follow_scikit_learns_convention(monkeypatch, n_jobs, config, expected):
    counts, enter = [], Workers.__enter__
    monkeypatch.setattr("bgmm.support.workers.usable_cores", lambda: 7)
    monkeypatch.setattr(Workers, "__enter__", lambda self: counts.append(self.count) or enter(self))
    estimator = BetaGaussianMixture(3, covariance="diag", n_init=1, n_jobs=n_jobs)
    for step in (estimator.fit, estimator.predict, estimator.predict_proba, estimator.score):
        counts.clear()
        with joblib.parallel_config(**config):
            step(EXPRESSION)
        assert max(counts) == expected
    assert (estimator.n_jobs, Workers().count) == (n_jobs, 7)
