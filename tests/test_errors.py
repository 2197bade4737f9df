import numpy as np
import pandas as pd
import pytest

import bgmm
from tests.helpers import clusters, frame

G, B = frame(clusters(40)[0], "g"), frame(clusters(40)[1], "b")


def changed(table, value):
    table = table.astype(object if isinstance(value, str) else float)
    table.iloc[7, 1] = value
    return table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"gaussian": G, "beta": changed(B, 1.2)},
            r"Beta block, column 'b1', row 's7': 1.2 is outside",
        ),
        (
            {"gaussian": changed(G, -np.inf)},
            r"Gaussian block, column 'g1', row 's7'.*infinite.*NaN.*not detected",
        ),
        ({"gaussian": changed(G, 1e200)}, r"row 's7'.*too large"),
        ({"gaussian": changed(G, "n.d.")}, r"column 'g1', row 's7': 'n.d.' is not a number"),
        ({"gaussian": G.to_numpy(), "beta": B.to_numpy()[:30]}, r"40 rows.*has 30"),
        ({"gaussian": G, "n_components": 41}, r"41 is above the number of rows, 40"),
        ({"beta": np.log2(B / (1 - B))}, r"range from -\d.*M-values"),
        ({"beta": 100 * B}, r"range from.*divide by 100"),
        ({"gaussian": B, "beta": G}, r"swapped"),
        ({"gaussian": G.rename({"s1": "s0"})}, r"duplicate row id, 's0'"),
        ({"gaussian": G.T, "beta": B.T}, r"no row id in common.*transposed"),
        ({"gaussian": G, "beta": B.T}, r"no row id in common.*transposed"),
        ({}, r"no data"),
        ({"gaussian": np.empty((0, 3))}, r"empty"),
        ({"gaussian": np.ones((9, 2))}, r"constant or empty"),
        ({"gaussian": np.ones((9, 2, 2))}, r"3 dimensions"),
        ({"gaussian": [[1, 2], [3]]}, r"differ in length"),
        ({"gaussian": G + 1j}, r"complex"),
        ({"gaussian": "expression.csv"}, r"read_table"),
        ({"gaussian": G, "n_components": 0}, r"at least 1"),
        ({"gaussian": G, "n_components": 2.5}, r"whole number"),
        ({"gaussian": G, "n_components": range(1, 10**12)}, r"limit"),
        ({"gaussian": G, "criterion": "DIC"}, r"criterion must be one of 'AIC'"),
        ({"gaussian": G, "tol": -1}, r"tol must be"),
        ({"gaussian": G, "n_jobs": "all"}, r"n_jobs"),
        ({"gaussian": G, "sample_weight": [1, 2]}, r"each of 40 rows"),
        ({"gaussian": G, "sample_weight": -np.ones(40)}, r"sample_weight is -1.0 for row 's0'"),
        ({"gaussian": G, "sample_weight": np.full(40, 1 / 40)}, r"add up to"),
        ({"gaussian": G, "init": np.arange(40) % 2, "n_components": 3}, r"init has 2 clusters"),
        ({"gaussian": G, "known_labels": pd.Series(["a"], ["nobody"])}, r"shares no id"),
        (
            {"gaussian": G, "known_labels": {"s0": "a", "s1": "b"}, "n_components": 1},
            r"at least that",
        ),
    ],
)
def test_bad_input_names_the_place_and_the_cure(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bgmm.fit(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"means": [[0, 0]], "covariances": [[1, 2.3], [2.3, 1.4]]},
            "cluster 0 is not positive definite",
        ),
        ({"means": [[0, 0]], "covariances": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"means": [[0, 0]], "variances": [[1, -1]]}, "cluster 0, column 1"),
        ({"means": [[0, 0]], "variances": [1, 1, 1]}, "shape"),
        ({"alpha": [1], "beta": [0]}, "beta is 0"),
        ({"alpha": [1], "beta": [1], "p_zero": 0.7, "p_one": 0.7}, "at most 1"),
        ({}, "give means"),
    ],
)
def test_bad_parameters(arguments, message):
    with pytest.raises(ValueError, match=message):
        bgmm.Mixture.from_parameters([1], **arguments)


def test_prediction_checks_its_input():
    model = bgmm.fit(beta=B, n_components=2).model
    with pytest.raises(ValueError, match="column 'b1', row 's7'"):
        model.predict(beta=changed(B, 7.0))
    with pytest.raises(ValueError, match="without the Gaussian block"):
        model.predict(B)


def test_raw_counts_get_a_hint_under_a_named_covariance():
    counts = np.random.default_rng(0).negative_binomial(1, 0.005, (60, 5))
    with pytest.warns(UserWarning, match="logs"):
        assert "logs" in bgmm.fit(counts, n_components=1, covariance="diag").summary()
