import numpy as np
import pytest

from bgmm.batch import fit_batch
from bgmm.search.kmeans import Points, seeds_for
from bgmm.support.pca import standardised
from experiments.scenarios import draw_replicates, load_scenarios
from tests.reference.plain_bgmmn import bgmmn_criteria

REPLICATES = 40  # of each of the six scenarios
NEAR_TIE = 0.01


def reference_criteria(data, k):
    points = Points([standardised(data.gaussian)], np.ones(data.gaussian.shape[1]))
    start = points.partition(k, seeds_for(data.fit_seeds, k))
    return bgmmn_criteria(data.gaussian, data.beta, start, k)


@pytest.mark.parametrize("scenario", load_scenarios("all"), ids=lambda scenario: scenario.name)
def test_a_plain_bgmmn_chooses_the_same_k_from_the_same_starts(scenario):
    data = draw_replicates(scenario, seed=0, indices=range(REPLICATES))
    candidates = list(scenario.candidates)
    ours = fit_batch(
        data.gaussian, data.beta, seeds=data.fit_seeds, n_components=candidates, method="BGMMn"
    )
    by_candidate = [reference_criteria(data, k) for k in candidates]
    for name, scores in ours.criteria.items():
        expected = np.column_stack([criteria[name] for criteria in by_candidate])
        np.testing.assert_allclose(scores, expected, rtol=0, atol=NEAR_TIE / 2, err_msg=name)
        best, second = np.sort(expected, axis=1)[:, :2].T
        clear = second - best > NEAR_TIE
        for replicate in np.flatnonzero(~clear):
            print(f"near-tie: {scenario.name}, replicate {replicate}, {name}")
        np.testing.assert_array_equal(scores.argmin(axis=1)[clear], expected.argmin(axis=1)[clear])
