import numpy as np
import pytest

from bgmm.search.kmeans import Points, seeds_for


@pytest.mark.parametrize("seed", range(5))
def test_rounding_does_not_choose_among_tries_that_find_one_partition(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(200) % 6
    rows = rng.normal(size=(200, 6)) + 9 * np.eye(6)[truth]
    nudged = [rows * (1 + 1e-15 * rng.normal(size=rows.shape)) for _ in range(10)]
    first, *others = (
        Points([each], np.ones(200)).partition(6, seeds_for(0, 6), tries=10, greedy=True)[0]
        for each in nudged
    )
    assert len(set(zip(truth, first, strict=True))) == 6
    assert (np.array(others) == first).all()
