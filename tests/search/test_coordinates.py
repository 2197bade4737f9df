import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import logit
from scipy.stats import zscore

from bgmm import Beta, Gaussian
from bgmm.em.chunk import Chunk
from bgmm.search.kmeans import standard_coordinates


@pytest.mark.parametrize(("n_rows", "n_axes"), [(20, 20), (200, 139)])
def test_rows_lie_as_far_apart_as_on_standardised_columns(monkeypatch, n_rows, n_axes):
    monkeypatch.setattr("bgmm.search.kmeans._MANY_CELLS", 600)
    monkeypatch.setattr("bgmm.support.arrays._SLAB_CELLS", 600)
    rng = np.random.default_rng(0)
    blocks = {"gaussian": rng.normal(5, 3, (n_rows, 70)), "beta": rng.random((n_rows, 70))}
    chunk = Chunk(blocks, kept={"beta": np.arange(1, 70)})
    found = np.hstack(
        standard_coordinates(chunk, {"gaussian": Gaussian(), "beta": Beta()}, raw=False)
    )
    expected = zscore(np.hstack([blocks["gaussian"], logit(blocks["beta"][:, 1:])]))
    assert found.shape == (n_rows, n_axes)
    np.testing.assert_allclose(pdist(found), pdist(expected), rtol=1e-10)
