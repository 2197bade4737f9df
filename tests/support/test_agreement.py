from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bgmm.support.agreement import adjusted_rand_index, best_match_accuracy, contingency_table


def random_partitions(n_rows):
    rng = np.random.default_rng(n_rows)
    return rng.integers(-1, rng.integers(0, 4, (2, 60, 1)), (2, 60, n_rows))


def best_of_all_matchings(first, second):
    return max(
        np.mean(np.array(order)[first + 1] == second) for order in permutations(range(-1, 3))
    )


def test_contingency_table_sorts_groups_and_keeps_noise_apart():
    table = contingency_table(["b", "a", "b", "b"], [0, -1, 0, 1])
    assert table.tolist() == [[1, 0, 0], [0, 2, 1]]


@pytest.mark.parametrize("n_rows", [1, 2, 3, 40])
@pytest.mark.parametrize(
    ("measure", "reference"),
    [(adjusted_rand_index, adjusted_rand_score), (best_match_accuracy, best_of_all_matchings)],
)
def test_batches_and_single_pairs_match_a_reference(measure, reference, n_rows):
    first, second = random_partitions(n_rows)
    expected = list(map(reference, first, second, strict=True))
    np.testing.assert_allclose(measure(first, second), expected, atol=1e-12)
    np.testing.assert_allclose(list(map(measure, first, second, strict=True)), expected, atol=1e-12)


@pytest.mark.parametrize("measure", [adjusted_rand_index, best_match_accuracy])
def test_one_partition_broadcasts_against_many(measure):
    truth = [0, 0, 1, 1]
    scores = measure(truth, [[5, 5, 2, 2], [0, 1, 0, 1]])
    assert scores[0] == 1 > scores[1]
    assert isinstance(measure(truth, truth), float)


@pytest.mark.parametrize(
    ("first", "message"),
    [([0], "1 and 2 labels"), ([], "empty"), ([0, np.nan], "missing"), (["a", None], "missing")],
)
def test_bad_labels_are_refused(first, message):
    with pytest.raises(ValueError, match=message):
        contingency_table(first, [0, 1])
