"""Tables with more columns than rows: no clusters are invented, and columns are selected."""

import itertools

import numpy as np
import pytest
from scipy import special

import bgmm
from tests.helpers import PLAIN

SHAPE = (120, 600)


def markers(seed, step=0.75, k=3):
    """A tenth of the columns, each higher or lower in one cluster."""
    rng = np.random.default_rng(seed)
    labels, values = np.arange(SHAPE[0]) % k, rng.normal(size=SHAPE)
    values[:, :60] += (labels[:, None] == np.arange(60) % k) * rng.choice([-step, step], 60)
    return values, labels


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
