"""Any number of named blocks."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from tests.helpers import clusters, frame, punch


@pytest.mark.parametrize(
    "options", [{"covariance": "diag"}, {"method": "BGMMn"}, {"method": "BGMMa"}]
)
def test_a_diagonal_block_cut_in_two_has_the_likelihood_of_the_whole(options):
    gaussian, beta, _ = clusters()
    gaussian = punch(gaussian, 0.05)
    whole = bgmm.fit(gaussian, beta, n_components=3, **options)
    parts = {
        "left": (bgmm.Gaussian(), gaussian[:, :1]),
        "right": (bgmm.Gaussian(), gaussian[:, 1:]),
    }
    cut = bgmm.fit(beta=beta, custom=parts, n_components=3, **options)
    assert (cut.log_likelihood, cut.n_parameters) == pytest.approx(
        (whole.log_likelihood, whole.n_parameters), rel=1e-8
    )


def test_a_named_block_equals_the_gaussian_one_in_the_datas_units():
    gaussian, beta, labels = clusters()
    gaussian = 1000 + 30 * gaussian
    expected = bgmm.fit(gaussian, beta, covariance="full")
    for family, options in [(bgmm.Gaussian("full"), {}), (bgmm.Gaussian(), {"covariance": "full"})]:
        result = bgmm.fit(beta=beta, custom={"mirna": (family, gaussian)}, **options)
        found = result.model.parameters["mirna"]
        np.testing.assert_allclose(
            found.covariances, expected.model.parameters["gaussian"].covariances, rtol=1e-6
        )
        np.testing.assert_allclose(found.means[0], gaussian[labels == 0].mean(axis=0), rtol=1e-6)


def test_two_full_blocks_both_marginalise_their_missing_cells():
    first, second = (
        punch(clusters(seed=0)[0] + noise, 0.1, seed)
        for seed, noise in enumerate(np.random.default_rng(1).normal(size=(2, 300, 4)))
    )
    model = bgmm.fit(
        first,
        custom={"more": (bgmm.Gaussian(), second)},
        covariance="full",
        n_components=1,
        noise=False,
    ).model
    apart = model.score_samples(first) + model.score_samples(more=second)
    np.testing.assert_allclose(model.score_samples(first, more=second), apart)


@pytest.mark.parametrize("covariance", ["auto", "factor"])
@pytest.mark.parametrize("seed", range(3))
def test_an_unrelated_category_does_not_move_the_clusters(seed, covariance):
    gaussian, beta, _ = clusters(seed=seed, apart=0.3 if covariance == "auto" else 0.6)
    stage = np.random.default_rng(9).choice(["I", "II", "III"], 300)
    alone = bgmm.fit(gaussian, beta, covariance=covariance)
    joined = bgmm.fit(
        gaussian, beta, covariance=covariance, custom={"clinical": (bgmm.Categorical(), stage)}
    )
    assert alone.n_components > 1 and adjusted_rand_index(alone.labels, joined.labels) > 0.9


def test_categorical_cells_are_text_booleans_or_numbers():
    gaussian, _, labels = clusters()
    lots = np.random.default_rng(5).random((3, 300))
    table = pd.DataFrame(
        {
            "stage": np.where(lots[0] < 0.3 * labels, "late", "early"),
            "mutant": lots[1] < 0.5,
            "grade": 1 + (lots[2] < 0.2),
        },
        frame(gaussian, "g").index,
    )
    table.loc["s0", "stage"] = None
    result = bgmm.fit(
        frame(gaussian, "g"),
        custom={"clinical": (bgmm.Categorical(), table)},
        known_labels=labels,
        prior_strength=0,
    )
    found = result.model.parameters["clinical"]
    late = found.probabilities[:, list(found.levels).index("late"), 0]
    np.testing.assert_allclose(
        late, (table.stage == "late")[1:].groupby(labels[1:]).mean(), atol=1e-8
    )
    joint = np.log(result.model.weights) + np.log(late.clip(1e-10))
    alone = pd.DataFrame({"stage": ["late"], "mutant": [None], "grade": [None]})
    np.testing.assert_allclose(
        result.model.predict_proba(clinical=alone).iloc[0], special.softmax(joint), atol=1e-8
    )
    with pytest.raises(ValueError, match=r"column 'stage', row 's0'.*none of the levels"):
        result.model.predict(clinical=table.assign(stage="Late"))
