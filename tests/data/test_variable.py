import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.data.table import Table
from bgmm.data.variable import most_variable_in
from bgmm.em.chunk import Chunk
from bgmm.support.workers import SERIAL
from tests.helpers import assert_finds


def most_variable(cells, count):
    return most_variable_in(Table(Chunk({"cells": cells})), ["cells"], count, SERIAL)["cells"]


def test_complete_columns_are_ranked_by_variance():
    rng = np.random.default_rng(0)
    cells = (rng.random((3000, 400)) * rng.uniform(1, 2, 400)).clip(0, 1)  # in several chunks
    expected = pd.DataFrame(cells).var().nlargest(30).index.sort_values()
    assert most_variable(cells, 30).tolist() == expected.tolist()
    model = bgmm.fit(beta=cells, top_variable=30, n_components=1).model
    assert model.columns["beta"].tolist() == expected.tolist()


def test_an_infinite_cell_stays_to_be_named():
    assert most_variable(np.array([[0, 1, np.nan], [9, np.inf, np.nan]]), 1).tolist() == [1]


def test_thin_columns_take_no_place_and_prediction_needs_only_the_kept():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    signal = rng.normal(size=(3, 60))[labels] + rng.normal(size=(200, 60))
    thin = np.where(rng.random((200, 2000)) < 0.05, rng.normal(0, 1.5, (200, 2000)), np.nan)
    table = pd.DataFrame(np.hstack([signal, thin, np.ones((200, 5))])).add_prefix("g")
    result = bgmm.fit(table, top_variable=50)
    assert_finds(result, labels)
    assert result.model.schemas["gaussian"].kept.max() < 60
    assert result.options.top_variable == 50 and result.set_aside.empty
    assert sum("50 most variable of the 2,065" in note for note in result.notes) == 1
    for new in table[result.model.columns["gaussian"]], table.to_numpy():
        assert list(result.model.predict(new)) == list(result.labels)


def test_only_continuous_blocks_are_cut():
    rng = np.random.default_rng(0)
    custom = {
        "mirna": (bgmm.Gaussian(), rng.normal(size=(40, 6))),
        "calls": (bgmm.Categorical(), rng.random((40, 6)) < 0.5),
    }
    model = bgmm.fit(rng.normal(size=(40, 2)), custom=custom, top_variable=3, n_components=1).model
    assert [len(columns) for columns in model.columns.values()] == [2, 3, 6]


@pytest.mark.parametrize("count", [0, 0.5, True])
def test_a_wrong_count_is_refused(count):
    with pytest.raises((TypeError, ValueError), match="top_variable must be"):
        bgmm.fit([1.0, 2, 3], top_variable=count)
