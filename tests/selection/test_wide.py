"""Tables with more columns than rows: faint clusters are found, and none are invented."""

import itertools

import numpy as np
import pytest
from scipy import special

import bgmm
from bgmm.search.messages import believe
from tests.helpers import PLAIN, assert_finds, punch

SHAPE = (120, 600)


def markers(seed, step=0.75, k=3):
    """A tenth of the columns, each higher or lower in one cluster."""
    rng = np.random.default_rng(seed)
    labels, values = np.arange(SHAPE[0]) % k, rng.normal(size=SHAPE)
    values[:, :60] += (labels[:, None] == np.arange(60) % k) * rng.choice([-step, step], 60)
    return values, labels


@pytest.mark.parametrize("seed", range(4))
def test_faint_clusters_are_found(seed):
    values, labels = markers(seed)
    result = bgmm.fit(values)
    assert_finds(result, labels, 0.6)
    assert result.criteria.query("chosen").BIC.item() == result.criteria.BIC.min()
    assert result.model.score_samples(values).sum() == pytest.approx(result.log_likelihood)


def test_faint_clusters_are_found_with_gaps_and_a_given_k():
    values, labels = markers(0, step=0.85)
    padded = np.r_[punch(values, 0.05), np.full((5, 600), np.nan)]
    result = bgmm.fit(padded, n_components=3)
    assert result.starts.start.eq("message passing").any()
    assert bgmm.support.agreement.adjusted_rand_index(labels, result.labels[:120].to_numpy()) > 0.8


NOTHING = {
    "heavy tails": lambda rng: (rng.standard_t(4, SHAPE), None),
    "wild cells": lambda rng: (
        rng.normal(size=SHAPE) * (1 + 9 * (rng.random(SHAPE) < 0.005)),
        None,
    ),
    "heavy logits": lambda rng: (None, special.expit(0.5 * rng.standard_t(4, SHAPE) - 2.5)),
    "a weak gradient": lambda rng: (
        rng.normal(size=SHAPE) + rng.normal(size=(120, 1)) * rng.choice([-0.1, 0.1], 600),
        None,
    ),
}


@pytest.mark.parametrize("kind", NOTHING)
def test_no_clusters_are_invented(kind):
    tables = (NOTHING[kind](np.random.default_rng(seed)) for seed in range(3))
    assert [bgmm.fit(*blocks).n_components for blocks in tables] == [1, 1, 1]


def test_a_block_of_gaps_makes_no_clusters():
    tables = np.random.default_rng(0).normal(size=(20, 100, 600))
    tables[:, :50, :300] = np.nan
    assert {bgmm.fit(table).n_components for table in tables} == {1}


def test_two_levels_need_a_given_k():
    with pytest.raises(ValueError, match="Give one number as n_components"):
        bgmm.fit(markers(0)[0], select_columns="two_level")


@pytest.mark.parametrize(("shape", "share"), [((200, 100), 1), ((200, 100), 0.3), ((60, 300), 0.3)])
def test_clusters_that_differ_only_in_spread_are_found(shape, share):
    labels, wider = np.arange(shape[0]) % 2, np.arange(shape[1]) < share * shape[1]
    for table in np.random.default_rng(0).normal(size=(3, *shape)):
        assert_finds(bgmm.fit(table * (1 + 2 * np.outer(labels, wider))), labels)


def test_stray_rows_do_not_hide_clusters_that_differ_in_spread():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    values = rng.normal(size=(200, 40)) * (1 + (labels[:, None] == np.arange(40) % 2))
    values[:4], labels[:4] = rng.uniform(-60, 60, (4, 40)), -1
    assert_finds(bgmm.fit(values), labels)


def test_the_evidence_for_clear_clusters_is_their_integrated_likelihood():
    """Against a sum over every pattern, for labels that are certain."""
    n, rng = 2000, np.random.default_rng(0)
    labels = np.arange(n) % 2
    cells = rng.normal(size=(n, 400))
    cells[:, :200] = cells[:, :200] * np.sqrt(1 - 0.6**2 / 4) + 0.6 * (labels[:, None] - 0.5)
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0, ddof=1)
    explained = (cells.T @ (2 * labels - 1) / n) ** 2
    gains = -n / 2 * np.log1p(-explained[:200])  # of a mean for each cluster
    most = gains.sum() - n * np.log(2)
    belief = believe(cells, labels, 2)
    assert most - 200 * np.log(n) < belief.evidence < most
    assert (belief.responsibilities.argmax(axis=1) == labels).all()


def test_two_levels_take_the_best_of_all_groupings():
    rng, labels = np.random.default_rng(0), np.arange(200) % 4
    values = rng.normal(size=(200, 6)) + rng.normal(0, 3, (4, 6))[labels]
    options = PLAIN | {"select_columns": "two_level", "covariance": "tied_diag"}
    result = bgmm.fit(values, known_labels=labels, **options)

    def unexplained(column, high):
        return sum(column[side].var() * side.mean() for side in (high, ~high))

    groups = [np.isin(labels, own) for s in (1, 2) for own in itertools.combinations(range(4), s)]
    expected = [min(unexplained(column, high) for high in groups) for column in values.T]
    own = result.model.parameters["gaussian"]
    np.testing.assert_allclose(own.variances[0], expected)
    assert [len(set(column)) for column in own.means.T] == [2] * 6
    assert result.n_parameters == 3 + 6 * 3
