"""The answers that need no refit, against SciPy and plain pandas."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bgmm
from bgmm.datasets import make_synthetic
from bgmm.diagnostics.components import draw_columns
from tests.diagnostics.cases import fitted, poisson_of_the_docs, tables


def far_apart(n=200, width=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = (np.arange(n) >= 0.6 * n).astype(int)
    return rng.normal(size=(n, width)) + 12 * truth[:, None], truth, rng


def test_each_criterion_has_its_choice_and_its_gap_to_another_k():
    result = fitted("searched")
    for name, row in result.criterion_choices().iterrows():
        ranked = result.criteria.dropna(subset=name).sort_values(name)
        best, rival = ranked.drop_duplicates("n_components").iloc[:2].itertuples()
        assert (row.n_components, row.runner_up) == (best.n_components, rival.n_components)
        assert row.gap == pytest.approx(getattr(rival, name) - getattr(best, name))
        assert row.at_limit == (row.n_components == 4)
    assert fitted("one cluster").criterion_choices().gap.isna().all()


@pytest.mark.parametrize("seed", range(3))
def test_the_tenth_with_the_signal_tops_the_ranking(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=150)
    shifts = np.zeros((3, 200))
    marked = np.concatenate([rng.choice(100, 10, False), 100 + rng.choice(100, 10, False)])
    shifts[np.arange(20) % 3, marked] = 1.5
    genes = (shifts[truth, :100] + rng.normal(size=(150, 100))) * rng.uniform(0.1, 50, 100)
    means = 0.25 + 0.12 * shifts[truth, 100:]
    top = bgmm.fit(genes, rng.beta(20 * means, 20 - 20 * means)).rank_features().head(20)
    assert set(top.feature + 100 * (top.block == "beta")) == set(marked)


def test_effect_size_is_the_adjusted_r_squared():
    cells, truth, rng = far_apart()
    cells[:, 2] = 1e8 + rng.normal(size=200) + truth
    cells[::7, 2] = np.nan
    row = bgmm.fit(cells, n_components=2).rank_features().set_index("feature").loc[2]
    seen = ~np.isnan(cells[:, 2])
    line, n = stats.linregress(truth[seen], cells[seen, 2] - 1e8), seen.sum()
    assert row.effect_size == pytest.approx(1 - (1 - line.rvalue**2) * (n - 1) / (n - 2), rel=1e-5)
    assert (row.highest, row.lowest, row.difference) == (1, 0, pytest.approx(line.slope, rel=1e-5))


def test_profiles_give_a_beta_as_mean_and_precision():
    result = fitted("searched")
    rows = result.profiles().query("block == 'beta'")
    alpha = rows.pivot(index="cluster", columns="feature", values="alpha")
    np.testing.assert_array_equal(alpha, result.model.parameters["beta"].alpha)
    np.testing.assert_allclose(rows["mean"], stats.beta.mean(rows.alpha, rows.beta))
    np.testing.assert_allclose(rows.precision, rows.alpha + rows.beta)
    np.testing.assert_allclose(rows.observed_mean, rows["mean"], atol=0.01)


def test_separation_is_the_divergence_between_the_clusters():
    cells, _, _ = far_apart()
    result = bgmm.fit(cells, n_components=2, covariance="tied_diag", prior_strength=0)
    own = result.model.parameters["gaussian"]
    divergence = (np.diff(own.means, axis=0) ** 2 / own.variances[0]).sum() / 2
    assert result.block_shares().separation["gaussian"] == pytest.approx(divergence)


def test_a_wide_block_is_seen_to_outvote_the_other():
    genes, _, _ = make_synthetic(150, n_genes=100, n_subtypes=2, random_state=1)
    _, cpgs, _ = make_synthetic(150, n_cpgs=3, n_subtypes=2, informative=1, random_state=2)
    shares = bgmm.fit(genes, cpgs, n_components=2, covariance="tied_diag").block_shares()
    assert shares.share["gaussian"] > 0.95
    assert shares.agreement_alone["gaussian"] > 0.95 > 0.75 > shares.agreement_alone["beta"]


def test_distance_is_kolmogorovs_and_finds_the_misfit():
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.normal(size=1000), rng.exponential(size=1000)])
    result = bgmm.fit(cells, n_components=1, covariance="diag", prior_strength=0, noise=False)
    table = result.goodness_of_fit().set_index("feature")
    for j, column in enumerate(cells.T):
        exact = stats.kstest(column, stats.norm(column.mean(), column.std()).cdf).statistic
        assert exact - 0.01 < table.distance[j] <= exact + 1e-9
    assert table.poor.to_dict() == {0: False, 1: True}


def test_point_masses_and_gaps_are_no_misfit():
    truth = bgmm.Mixture.from_parameters([2, 1], alpha=[2, 9], beta=[9, 2], p_zero=0.3, p_one=0.1)
    cells = truth.sample(1500)[1]
    cells[::5] = np.nan
    assert (
        bgmm.fit(beta=cells, n_components=2, covariance="diag").goodness_of_fit().distance[0]
        < 0.025
    )


def test_correlation_is_measured_within_clusters_and_remarked_on():
    cells, truth, rng = far_apart(400, 6)
    plain = bgmm.fit(cells, n_components=2)
    assert plain.residual_correlation().typical[0] < 0.05
    assert "may be too high" not in plain.summary()
    cells += rng.normal(size=(400, 1))
    result = bgmm.fit(cells, n_components=2, covariance="diag")
    row = result.residual_correlation().iloc[0]
    within = pd.DataFrame(cells).groupby(truth).transform(lambda x: (x - x.mean()) / x.std(ddof=0))
    assert row.strongest == pytest.approx(within.corr().loc[row.first_feature, row.second_feature])
    assert row.typical == pytest.approx(0.5, abs=0.06)
    inflated = bgmm.fit(cells, covariance="diag")
    assert inflated.n_components > 2
    assert "may be too high" in inflated.summary()
    assert "may be too high" not in bgmm.fit(cells, n_components=2, covariance="tied").summary()
    factors = bgmm.fit(cells)
    assert "may be too high" not in factors.summary()
    assert f"{factors.model.n_factors} factors" in factors.summary()
    assert "The factor model was used because" in factors.summary()


def test_agreement_matches_by_id_and_skips_rows_without_a_class():
    metrics = pytest.importorskip("sklearn.metrics")
    result = fitted("messy")
    classes = tables(200)[2].map({0: "a", 1: "b"}).iloc[::-1]
    found, known = result.agreement(classes), classes.dropna()
    labels = result.labels[known.index]
    expected = pd.crosstab(known, labels).reindex(columns=[0, 1, 2, -1], fill_value=0)
    np.testing.assert_array_equal(found.table, expected)
    assert found.ari == pytest.approx(metrics.adjusted_rand_score(known, labels))
    assert found.accuracy == pytest.approx(expected.max(axis=1).sum() / len(known))


@pytest.mark.parametrize(
    ("classes", "message"),
    [([0, 1], "one value for each"), ([None] * 150, "missing for every"), ({"x": 1}, "no id")],
)
def test_bad_classes_are_explained(classes, message):
    with pytest.raises(ValueError, match=message):
        fitted("searched").agreement(classes)


def test_the_summary_names_markers_the_choice_and_the_notes():
    cells, _, rng = far_apart(width=1)
    table = pd.DataFrame({"marker": cells[:, 0], "bystander": rng.normal(size=200), "flat": 0.0})
    result = bgmm.fit(table)
    lines = result.summary().splitlines()
    assert lines[0] == "2 clusters in 200 rows, from 2 Gaussian features"
    assert lines[4].split() == ["1", "40.0%", "80", "100.0%", "high", "marker"]
    assert f"{result.options.criterion} is best at 2" in result.summary()
    assert "Independent columns were used because" in result.summary()
    assert "Gaps: A gap separates every pair of clusters." in lines
    assert f"Note: {result.notes[0]}" in lines


def test_one_cloud_is_a_plain_answer_unless_it_was_asked_for():
    cloud = np.random.default_rng(0).normal(size=(200, 5))
    summary = bgmm.fit(cloud).summary()
    assert summary.splitlines()[0].endswith("no distinct clusters")
    assert all(call in summary for call in ("factors()", "at(k)", "levels()", 'method="modules"'))
    assert (
        "no distinct clusters" not in bgmm.fit(cloud, n_components=1, covariance="diag").summary()
    )


@pytest.mark.parametrize(("width", "covariance"), [(2, "tied"), (60, "diag"), (60, "factor")])
def test_cuts_of_a_continuum_are_told_from_a_gap(width, covariance):
    rng = np.random.default_rng(0)
    line = np.append(rng.normal(size=500), rng.normal(12, 0.5, 100))
    cells = line[:, None] + rng.normal(0, 0.5, (600, width))
    start = np.digitize(line, [0, 6])
    result = bgmm.fit(cells, n_components=3, covariance=covariance, init=start, noise=False)
    assert result.gaps().gap.tolist() == [False, True, True]
    assert "Clusters 0 and 1 are cuts of a continuum" in result.summary()


def test_a_collapse_leads_with_the_outliers():
    genes, cpgs, _ = tables()
    genes.iloc[3], genes.iloc[9] = 500.0, -900.0
    summary = bgmm.fit(genes, cpgs, method="BGMMn").summary()
    assert f"2 gross outliers ({genes.index[9]}, {genes.index[3]})" in summary.splitlines()[0]
    assert "no distinct clusters" not in summary
    assert bgmm.fit(genes, cpgs).n_components == 3  # the cure that it names


@pytest.mark.parametrize(
    "options", [{"covariance": "diag"}, {"covariance": "factor"}, {"method": "BGMMn"}]
)
def test_a_column_of_zeros_and_ones_has_no_shapes(options):
    genes, cpgs, _ = tables()
    cpgs["mutated"] = np.arange(150) % 5 // 4 * 1.0
    table = bgmm.fit(genes, cpgs, n_components=3, **options).profiles().set_index("feature")
    assert table.loc["mutated", ["alpha", "beta", "precision"]].isna().all(axis=None)
    np.testing.assert_allclose(table["mean"]["mutated"], table.observed_mean["mutated"], atol=0.02)
    assert table.alpha["cpg_1"].notna().all()


def test_a_users_family_is_judged_by_its_draws():
    rng = np.random.default_rng(0)
    counts = np.column_stack([rng.poisson(6, 1000), rng.negative_binomial(2, 0.25, 1000)])
    custom = {"counts": (poisson_of_the_docs()(), counts)}
    table = bgmm.fit(custom=custom, n_components=1, noise=False).goodness_of_fit()
    assert table.set_index("feature").poor.to_dict() == {0: False, 1: True}
    values = np.arange(counts.max() + 1)
    gaps = (counts[:, [1]] <= values).mean(axis=0) - stats.poisson.cdf(values, counts[:, 1].mean())
    assert table.distance[0] == pytest.approx(np.abs(gaps).max(), abs=0.015)


def test_a_few_columns_of_the_factor_model_are_drawn_as_among_all():
    model, rng = fitted("many blocks and factors").model, np.random.default_rng(0)
    codes, columns = np.zeros(20_000, int), {"beta": np.array([2]), "gaussian": np.array([1, 0])}
    few, every = draw_columns(model, columns, codes, rng), model.draw(codes, rng)
    few, every = (
        np.hstack(list(few.values())),
        np.hstack([every[n][:, j] for n, j in columns.items()]),
    )
    np.testing.assert_allclose(*(stats.spearmanr(a).statistic for a in (few, every)), atol=0.03)
    np.testing.assert_allclose(*(np.quantile(a, [0.2, 0.8], axis=0) for a in (few, every)), 0.01)


def test_the_summary_quotes_only_choices_that_a_refit_would_make():
    blocks = tables(100, informative=0.4)[:2]
    assert "prefer" not in bgmm.fit(*blocks).summary()
    published = {"method": "BGMMn", "n_components": range(1, 8), "n_init": 3}
    summary = bgmm.fit(*blocks, **published).summary()
    k = bgmm.fit(*blocks, **published, criterion="BIC").n_components
    assert re.search(rf"BIC[^.]* prefers? {k}\.", summary)


def test_two_clusters_do_not_mirror_their_markers():
    cells = np.random.default_rng(0).normal(size=(100, 2))
    cells[:30] += [8, -8]
    lines = bgmm.fit(pd.DataFrame(cells, columns=["up", "down"])).summary().splitlines()
    assert [line.split("%")[-1].strip() for line in lines[3:5]] == ["high down", "high up"]
