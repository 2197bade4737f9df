"""The Poisson family of the docs, run as it is printed there."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bgmm
from tests.helpers import punch

RATES = np.array([[2, 9, 4], [8, 3, 4]])


@pytest.fixture(scope="module")
def poisson():
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text(encoding="utf-8")
    source, names = re.search(r"```python\n(.*?)```", page, re.S)[1], {}
    assert len(source.splitlines()) <= 40
    exec(source, names)
    return names["Poisson"]()


@pytest.mark.parametrize(
    "options", [{}, {"method": "BGMMn", "criterion": "BIC"}, {"select_columns": True}]
)
def test_poisson_matches_scipy(poisson, options):
    rng = np.random.default_rng(0)
    counts = punch(rng.poisson(RATES[rng.choice(2, 1000, p=[0.7, 0.3])]), 0.1)
    result = bgmm.fit(custom={"counts": (poisson, counts)}, **options)
    rates = result.model.parameters["counts"].rates
    np.testing.assert_allclose(rates, RATES, rtol=0.1)
    joint = np.nansum(stats.poisson.logpmf(counts[:, None], rates), axis=2) + np.log(
        result.model.weights
    )
    assert result.log_likelihood == pytest.approx(special.logsumexp(joint, axis=1).sum(), rel=1e-9)
    assert result.n_parameters == (6 if "select_columns" in options else 7)
    np.testing.assert_array_equal(result.model.predict(counts=counts), joint.argmax(axis=1))
    drawn, labels = result.model.sample_blocks(5000)
    np.testing.assert_allclose(drawn["counts"][labels == 0].mean(axis=0), rates[0], rtol=0.05)
