"""What every family must do, whatever its cells are."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bgmm
from tests.helpers import COVARIANCES, frame, same_partition

N = 240
LABELS = np.arange(N) % 2


def poisson():
    page, names = (Path(__file__).parents[2] / "docs" / "families.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n([^`]*class Poisson.*?)```", page, re.S)[1], names)
    return names["Poisson"]()


def real(rng):
    return 50 + rng.normal(size=(N, 6)) + rng.normal(size=(N, 1)) + np.outer(LABELS, [6, -6] * 3)


def proportions(rng):
    return special.expit((real(rng) - 50) / 4)


def levels(rng):
    typical = rng.random((N, 12)) < 0.95
    return np.where(typical, np.array(["low", "high"], object)[LABELS, None], "other")


def counts(rng):
    return rng.poisson(np.array([[2, 30, 4], [30, 3, 40]])[LABELS])


CASES = {
    **{name: (bgmm.Gaussian(name), real) for name in (*COVARIANCES, "factor")},
    "beta": (bgmm.Beta(), proportions),
    "categorical": (bgmm.Categorical(), levels),
    "poisson": (poisson(), counts),
}


def fit(family, table, **options):
    return bgmm.fit(
        custom={"mine": (family, table)}, **{"n_components": 2, "noise": False} | options
    )


@pytest.fixture(scope="module", params=CASES)
def case(request):
    family, draw = CASES[request.param]
    rng = np.random.default_rng(0)
    table = frame(draw(rng), "x")
    table = table.mask(rng.random(table.shape) < 0.03)
    return family, table, fit(family, table)


def test_it_finds_clear_clusters_and_predicts_them(case):
    _, table, result = case
    assert same_partition(result.labels, LABELS)
    pd.testing.assert_frame_equal(
        result.model.predict_proba(mine=table), result.responsibilities, atol=1e-7
    )


def test_its_likelihood_is_the_sum_of_its_rows_scores(case):
    _, table, result = case
    assert result.model.score_samples(mine=table).sum() == pytest.approx(
        result.log_likelihood, rel=1e-7
    )


def test_a_row_without_cells_gets_the_weights(case):
    _, table, result = case
    blanked = table.copy()
    blanked.iloc[0] = np.nan
    np.testing.assert_allclose(
        result.model.predict_proba(mine=blanked).iloc[0], result.model.weights, atol=1e-4
    )


def test_it_recovers_itself_from_its_own_draws(case):
    family, _, result = case
    blocks, labels = result.model.sample_blocks(600)
    assert (result.model.predict_proba(**blocks).idxmax(axis=1) == labels).mean() > 0.98
    again = fit(family, blocks["mine"], known_labels=labels).model
    assert again.score(**blocks) == pytest.approx(result.model.score(**blocks), abs=0.6)


def test_a_weight_counts_as_copies(case):
    family, table, _ = case
    weights = 1 + np.arange(N) % 3
    weighted = fit(family, table, init=LABELS, sample_weight=weights)
    copied = fit(family, table.to_numpy().repeat(weights, axis=0), init=LABELS.repeat(weights))
    assert weighted.log_likelihood == pytest.approx(copied.log_likelihood, rel=1e-6)


def test_it_takes_a_noise_component(case):
    family, table, _ = case
    result = fit(family, table, noise=True)
    assert list(result.responsibilities) == [0, 1, -1] and (result.labels == -1).mean() < 0.05
    assert result.model.score_samples(mine=table).sum() == pytest.approx(
        result.log_likelihood, rel=1e-7
    )


def test_it_is_saved_and_loaded(case, tmp_path):
    family, table, result = case
    result.model.save(tmp_path / "model.npz")
    own = {"families": {"mine": family}} if isinstance(family, bgmm.Family) else {}
    loaded = bgmm.load(tmp_path / "model.npz", **own)
    assert loaded.score_samples(mine=table).equals(result.model.score_samples(mine=table))


def test_its_block_is_named_in_the_diagnostics(case):
    result = case[2]
    assert "mine" in result.summary() and set(result.rank_features().block) == {"mine"}
    assert result.goodness_of_fit().distance.between(0, 0.2).all()
