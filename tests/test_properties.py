import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import bgmm
from tests.helpers import COVARIANCES

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

REAL = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "huge": lambda rng, n: rng.normal(size=n) * 1e40,
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-40,
    "offset": lambda rng, n: rng.normal(size=n) + 1e14,
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "spike": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.4),
    "constant": lambda rng, n: np.full(n, 2.0),
    "ramp": lambda rng, n: np.arange(n),
}
PROPORTIONS = {
    "bell": lambda rng, n: rng.beta(5, 5, n),
    "edges": lambda rng, n: rng.beta(0.01, 0.01, n),
    "narrow": lambda rng, n: 0.3 + 1e-9 * rng.random(n),
    "p-values": lambda rng, n: 10 ** rng.uniform(-320, 0, n),
    "small": lambda rng, n: 1e-30 * rng.random(n),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "thirds": lambda rng, n: rng.integers(0, 3, n) / 2,
}
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "method": st.sampled_from(["BGMMn", "BGMMs", "BGMMa", "BGMMh"]),
        "covariance": st.sampled_from(["auto", "factor", *COVARIANCES]),
        "n_components": st.integers(1, 3),
        "noise": st.booleans(),
        "select_columns": st.sampled_from([False, True, "two_level"]),
        "prior_strength": st.sampled_from([0, 5]),
    },
)


@st.composite
def tables(draw):
    n, rng = draw(st.integers(3, 70)), np.random.default_rng(draw(st.integers(0, 999)))
    blocks = []
    for kinds in (REAL, PROPORTIONS):
        columns = [
            kinds[name](rng, n) for name in draw(st.lists(st.sampled_from(list(kinds)), max_size=4))
        ]
        gaps = rng.random((n, len(columns))) < draw(st.sampled_from([0, 0, 0.1, 0.6]))
        blocks.append(np.where(gaps, np.nan, np.column_stack(columns)) if columns else None)
    return blocks


@quick
@given(tables(), OPTIONS)
def test_valid_input_gives_a_finite_model_or_says_why_not(blocks, options):
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            result = bgmm.fit(*blocks, **options)
    except ValueError as error:
        reasons = ["no data", "nothing to cluster", "above the number of rows"]
        reasons += ["collapsed"] if options.get("n_components", 1) > 1 else []
        reasons += ["one number"] if options.get("select_columns") == "two_level" else []
        reasons += ["takes neither"] if options.get("covariance") == "factor" else []
        assert any(reason in str(error) for reason in reasons)
        return
    fields = {"gaussian": ["means", "variances"], "beta": ["alpha", "beta", "p_zero", "p_one"]}
    for name, own in result.model.parameters.items():
        assert all(np.isfinite(getattr(own, field)).all() for field in fields[name])
    assert np.isfinite(result.log_likelihood)
    np.testing.assert_allclose(result.responsibilities.sum(axis=1, skipna=False), 1)
    assert np.isfinite(result.model.score_samples(*result.model.sample(20)[:2])).all()


@quick
@given(
    st.recursive(
        st.none() | st.floats() | st.text(max_size=2) | st.booleans(), st.lists, max_leaves=8
    ),
    st.booleans(),
)
def test_anything_else_fits_or_gets_an_error_about_the_data(junk, as_beta):
    try:
        result = bgmm.fit(**{"beta" if as_beta else "gaussian": junk})
    except (ValueError, TypeError) as error:
        assert any(word in str(error) for word in ("block", "nothing to cluster"))
    else:
        assert np.isfinite(result.log_likelihood)
