from importlib.util import find_spec

import numpy as np
import pytest

collect_ignore_glob = [] if find_spec("distributed") else ["test_*.py"]


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    """Make a few thousand rows behave as millions do: a subsample, and many pieces."""
    monkeypatch.setattr("bgmm.clustering.sampling.SAMPLE_ROWS", 500)
    monkeypatch.setattr("bgmm.data.distributed.table.SMALLEST", 1)


@pytest.fixture(scope="session")
def data():
    """Three clusters, with missing cells, empty rows, exact zeros and a constant column."""
    rng = np.random.default_rng(3)
    truth = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    gaussian = rng.normal(size=(3, 5))[truth] * 1.5 + rng.normal(size=(3000, 5))
    beta = rng.beta(rng.uniform(1, 9, (3, 3))[truth], 4)
    beta[rng.random(beta.shape) < 0.01] = 0.0
    gaussian[:, 2] = 7.0
    for block in gaussian, beta:
        block[rng.random(block.shape) < 0.05] = np.nan
        block[[5, 1200, 2999]] = np.nan
        block.flags.writeable = False
    return gaussian, beta, truth


@pytest.fixture(scope="session")
def assert_same():
    def check(found, expected):
        assert found.model.structure == expected.model.structure
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
        np.testing.assert_allclose(found.model.weights, expected.model.weights, atol=1e-9, rtol=0)
        for name, fields in ("gaussian", ("means", "covariances")), ("beta", ("alpha", "p_zero")):
            for field in fields if name in expected.model.parameters else ():
                own, other = (getattr(r.model.parameters[name], field) for r in (found, expected))
                np.testing.assert_allclose(own, other, atol=1e-9, rtol=0)
        shares, labels = (
            own.compute() if hasattr(own, "dask") else own
            for own in (found.responsibilities, found.labels)
        )
        np.testing.assert_allclose(shares, expected.responsibilities, atol=1e-9, rtol=0)
        assert shares.columns.tolist() == expected.responsibilities.columns.tolist()
        assert labels.index.tolist() == expected.labels.index.tolist()
        assert labels.tolist() == expected.labels.tolist()

    return check
