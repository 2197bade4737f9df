import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.diagnostics.cases import fitted, tables


@pytest.fixture
def annotations():
    truth, rng = tables()[2], np.random.default_rng(0)
    return pd.DataFrame(
        {
            "plate": np.where(rng.random(150) < 0.8, truth.map({0: 7, 1: 2, 2: 5}), 9),
            "age": (rng.normal(size=150) + (truth == 2)).round(1).mask(rng.random(150) < 0.1),
            "sex": rng.choice(["f", "m"], 150),
            "subtype": truth.map({0: "a", 1: "b", 2: "c"}).astype("category"),
            "day": pd.Timestamp(2020, 1, 1) + pd.to_timedelta(rng.permutation(150), "D"),
            "name": truth.index,
            "site": "one",
            "empty": np.nan,
        }
    )


def test_the_tests_are_scipys_whatever_the_order_of_the_rows(annotations):
    result, given = fitted("searched"), annotations.iloc[:9:-1]
    found, labels = result.associations(given), result.labels[given.index]
    counts = pd.crosstab(labels, given.plate)
    assert found.p_value["plate"] == pytest.approx(stats.chi2_contingency(counts).pvalue, abs=0)
    cramer = stats.contingency.association(counts)
    assert cramer - 0.02 < found.strength["plate"] < cramer
    ages = [group.dropna() for _, group in given.age.groupby(labels)]
    assert found.p_value["age"] == pytest.approx(stats.kruskal(*ages).pvalue)
    assert found.loc["age", ["n_rows", "cluster", "marked_by"]].tolist() == [
        given.age.count(),
        2,
        "high",
    ]


def test_only_real_relations_are_strong(annotations):
    found = fitted("searched").associations(annotations)
    assert list(found.index[:3]) == ["subtype", "plate", "age"]
    assert (found.strength[["sex", "day", "name"]] < 0.15).all()
    assert found.strength[["site", "empty"]].isna().all()


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ([1, 2], TypeError, "DataFrame or Series"),
        (pd.DataFrame(), ValueError, "is empty"),
        (pd.Series({"stranger": 1}), ValueError, "no id"),
    ],
)
def test_bad_tables_are_explained(table, error, message):
    with pytest.raises(error, match=message):
        fitted("searched").associations(table)
