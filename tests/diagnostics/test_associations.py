import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bgmm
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


GENES = {0: ["TP53", "PIK3CA"], 1: ["TP53"], 2: []}


@pytest.mark.parametrize("kind", [list, tuple, set, np.array, dict.fromkeys, "arrow", "category"])
def test_a_collection_in_a_cell_is_one_level(kind):
    result, truth = fitted("searched"), tables()[2]
    column = truth.map(lambda k: (kind if callable(kind) else tuple)(GENES[k]))
    column.iloc[:5] = None
    if kind == "arrow":
        pa = pytest.importorskip("pyarrow")
        column = pd.Series(column.tolist(), column.index, pd.ArrowDtype(pa.list_(pa.string())))
    column = column.astype("category") if kind == "category" else column
    found, expected = result.associations(column), result.associations(truth[5:].astype(str))
    for name in ("n_rows", "strength", "p_value"):
        assert found[name].item() == pytest.approx(expected[name].item(), abs=0)


@pytest.mark.parametrize("kind", [list, tuple])
def test_labels_and_covariates_that_hold_collections_are_explained(kind):
    gaussian, _, truth = tables()
    column = truth.map(lambda k: kind(GENES[k]))
    with pytest.raises(TypeError, match="classes must hold one number or string"):
        fitted("searched").agreement(column)
    for option in ("known_labels", "covariates", "sample_weight"):
        with pytest.raises(TypeError, match=f"{option} must hold one number or string"):
            bgmm.fit(gaussian, **{option: column})
