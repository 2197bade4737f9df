"""Read counts, profiles and p-values, and the notes on data that could mean two things."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bgmm
from bgmm.transforms.assays import are_counts, are_p_values
from tests.helpers import assert_finds, same_partition


def reads(k=3, level=4.0, markers=lambda level: np.arange(len(level)) % 5 == 0):
    """Return subtypes that were sequenced at two depths, and their labels."""
    rng, labels = np.random.default_rng(0), np.arange(90) % k
    levels, depths = rng.normal(level, 2, 300), rng.normal(0, 0.2, 90) + rng.choice([0, 1.2], 90)
    shifts = rng.normal(0, 1.2, (k, 300)) * markers(levels)
    means = np.exp(levels + shifts[labels] + depths[:, None])
    return pd.DataFrame(rng.poisson(rng.gamma(8, means / 8))).add_prefix("g"), labels


@pytest.fixture(scope="module")
def subtypes():
    counts, labels = reads(level=1.0)
    return bgmm.fit(counts, n_jobs=1), counts, labels


def test_counts_cluster_by_subtype_and_the_result_says_how(subtypes):
    result, counts, labels = subtypes
    assert_finds(result, labels)
    assert "read counts" in result.summary() and "read counts" in str(result.methods())
    assert 90 * result.model.score(counts) == pytest.approx(result.log_likelihood)
    assert same_partition(bgmm.fit(5 * counts, init=result.model).labels, labels)


def test_neither_depth_nor_a_dominant_gene_makes_clusters():
    counts, _ = reads(k=1)
    counts["globin"] = (counts.sum(axis=1) * np.random.default_rng(0).lognormal(-1, 1, 90)).round()
    assert bgmm.fit(counts, n_jobs=1).n_components == 1


@pytest.mark.parametrize("seed", range(3))
def test_single_cells_at_two_depths_are_one_population(seed):
    rng = np.random.default_rng(seed)
    means = np.exp(rng.normal(0, 1.5, 800)) * rng.choice([1, 0.15], (300, 1))
    assert bgmm.fit(rng.poisson(rng.gamma(3, means / 3)), n_jobs=1).n_components == 1


def test_new_samples_keep_their_labels_at_any_depth(subtypes, tmp_path):
    result, counts, _ = subtypes
    result.model.save(tmp_path / "model.npz")
    model, labels = bgmm.load(tmp_path / "model.npz"), result.labels
    shallow = counts * 0 + np.random.default_rng(0).binomial(counts, 0.2)
    for table in 5 * counts, shallow:
        assert (model.predict(table) == labels).mean() > 0.95
        assert model.predict(table[4:5]).item() == labels[4]
    assert model.predict(counts.iloc[:, ::2], allow_absent=True).equals(labels)
    assert model.predict(3 * counts, rescale=True).equals(labels)
    assert list(model.predict(da.from_array(counts.to_numpy(), 40)).compute()) == list(labels)
    assert (model.predict(counts.to_numpy()[:5, ::-1]) == -1).all()
    drawn, _, drawn_labels = model.sample(50)
    assert (model.predict(drawn) == drawn_labels).mean() > 0.9


@pytest.mark.parametrize("mean", [0.3, 1, 3, 10, 30])
def test_a_genes_mean_level_hardly_depends_on_the_depth(mean):
    """Plain logs lose a fifth of a rare gene's level at a fifth of the depth."""
    means, reads = np.append(mean, np.full(200, 1000.0)), np.arange(200.0)
    link, levels = bgmm.Counts(means, means, pseudocount=8.0), []
    for depth in 1, 0.2:
        cells = np.tile(depth * means, (len(reads), 1))
        cells[:, 0] = reads
        values = link.to_line(cells)[0][:, 0]
        levels.append(stats.poisson.pmf(reads, depth * mean) @ (values - values[0]))
    assert levels[1] == pytest.approx(levels[0], rel=0.08)


def test_dask_counts_give_the_same_fit(subtypes):
    result, counts, _ = subtypes
    lazy = bgmm.fit(da.from_array(counts.to_numpy(), 40), n_jobs=1)
    assert lazy.log_likelihood == pytest.approx(result.log_likelihood)


@pytest.mark.parametrize("unit", ["counts", "TPM"])
def test_top_variable_keeps_faint_markers(unit):
    table, labels = reads(markers=lambda level: (level < 4) & (np.arange(300) % 2 == 0))
    table = table if unit == "counts" else 1e6 * table.div(table.sum(axis=1), axis=0)
    result = bgmm.fit(table, top_variable=40, n_jobs=1)
    assert_finds(result, labels)
    assert bool(result.model.links) == (unit == "counts")
    assert 90 * result.model.score(table) == pytest.approx(result.log_likelihood)


def test_depth_comes_from_the_columns_that_top_variable_cuts_too():
    counts, _ = reads(k=1)
    labels = np.arange(90) % 2
    counts.iloc[labels == 1, :15] *= 20
    result = bgmm.fit(counts, top_variable=10, n_jobs=1)
    assert_finds(result, labels)
    assert result.model.predict(counts[:1] * 5).item() == result.labels[0]
    with pytest.warns(UserWarning, match="only 10 of the 300"):
        result.model.predict_proba(counts[result.model.columns["gaussian"]][:1])


def test_a_row_without_reads_has_no_data():
    counts, labels = reads()
    counts.iloc[0] = 0
    result = bgmm.fit(counts, n_jobs=1)
    np.testing.assert_allclose(result.responsibilities.iloc[0], result.model.component_weights)
    assert same_partition(result.labels[1:], labels[1:])


def test_what_counts_as_counts():
    rng, bulk = np.random.default_rng(0), reads()[0].to_numpy(float)
    sparse, shape = reads(level=-3.0)[0].to_numpy(float), bulk.shape
    counts = {
        "sparse": sparse,
        "RSEM": bulk + rng.random(shape) * (rng.random(shape) < 0.4),
        "salmon": bulk * rng.uniform(0.8, 1, shape),
        "incomplete": np.where(rng.random(shape) < 0.2, np.nan, bulk),
    }
    others = {
        "logs": np.log2(1 + 100 * sparse),
        "TPM": 1e6 * bulk / bulk.sum(axis=1, keepdims=True),
        "ratings": rng.geometric(0.4, shape).clip(max=10),
        "marks": rng.integers(101, size=shape),
        "pixels": rng.geometric(0.02, shape).clip(max=255),
        "flags and age": np.c_[rng.random(shape) < 0.1, rng.integers(20, 90, 90)],
        "intensities": 1e4 * bulk,
    }
    found = [name for name, x in (counts | others).items() if are_counts(x, np.nanmax(x, axis=0))]
    assert found == list(counts)


def test_the_published_methods_take_counts_as_they_are():
    with pytest.warns(UserWarning, match="raw counts"):
        assert not bgmm.fit(reads()[0], method="BGMMn", n_components=1).model.links


@pytest.mark.parametrize(
    ("link", "words"), [(bgmm.Counts(), "no read count"), (bgmm.PValues(), "no p-value")]
)
def test_a_cell_out_of_range_is_named(link, words):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 3)) ** 9, columns=list("abc"))
    model = bgmm.fit(custom={"x": (link, table)}, n_components=1).model
    table.loc[7, "b"] = -2
    for ask in lambda: bgmm.fit(custom={"x": (link, table)}), lambda: model.predict(x=table):
        with pytest.raises(ValueError, match=f"column 'b', row 7: -2 is {words}"):
            ask()


@pytest.fixture(scope="module")
def genes():
    rng, phase = np.random.default_rng(0), np.arange(240) % 4
    wave = np.cos(np.linspace(0, 4 * np.pi, 16) - np.pi / 2 * phase[:, None])
    cells = rng.normal(0, 1, (240, 1)) + rng.uniform(0.5, 1, (240, 1)) * wave
    is_bound = (phase[:, None] == np.arange(12)) & (rng.random((240, 12)) < 0.4)
    p = rng.random((240, 12)) * np.where(is_bound, 1e-4, 1)
    return cells + rng.normal(0, 0.3, cells.shape), p, phase


@pytest.mark.parametrize("kind", ["logs", "proportions", "counts"])
def test_modules_go_by_shape(genes, kind, tmp_path):
    cells, _, phase = genes
    rng = np.random.default_rng(0)
    blocks = {
        "logs": [cells],
        "proportions": [None, expit(cells)],
        "counts": [rng.poisson(np.exp(5 + cells + rng.normal(0, 1, 16)))],
    }[kind]
    result = bgmm.fit(*blocks, method="modules", n_jobs=1)
    assert_finds(result, phase)
    result.model.save(tmp_path / "model.npz")
    assert list(bgmm.load(tmp_path / "model.npz").predict(*blocks)) == list(result.labels)
    if kind != "counts":
        np.testing.assert_allclose(
            result.diagnostic_rows.blocks.popitem()[1], stats.zscore(cells, axis=1), atol=1e-9
        )


def test_only_small_p_values_are_evidence(genes, tmp_path):
    cells, p, phase = genes
    result = bgmm.fit(cells, p, method="modules", n_jobs=1)
    assert_finds(result, phase)
    blurred = {"binding": (bgmm.PValues(), np.where(p < 0.001, p, 0.9))}
    other = bgmm.fit(cells, custom=blurred, method="modules", n_jobs=1)
    assert other.log_likelihood == pytest.approx(result.log_likelihood)
    result.model.save(tmp_path / "model.npz")
    assert list(bgmm.load(tmp_path / "model.npz").predict(cells, p)) == list(result.labels)
    drawn = result.model.sample(4000)[1]
    assert (drawn[:, :4] < 0.001).mean() == pytest.approx(0.1, abs=0.03)


def test_methylation_is_not_taken_for_p_values(genes):
    rng = np.random.default_rng(0)
    assert are_p_values(genes[1]) and are_p_values(rng.random((500, 50)))
    for shapes in (0.5, 0.5), (0.3, 3), (2, 2), (0.2, 0.2):
        assert not are_p_values(rng.beta(*shapes, (500, 50)))


def test_shuffled_binding_earns_no_share(genes):
    cells, p, _ = genes
    rng = np.random.default_rng(0)
    p = np.hstack([p, rng.random((240, 60)) ** 2])
    real, shuffled = (
        bgmm.fit(cells, table, method="modules", n_components=4).block_shares().share["beta"]
        for table in (p, rng.permutation(p))
    )
    assert shuffled < 0.01 < real


def test_zeros_far_below_the_rest_are_named():
    rng = np.random.default_rng(0)
    logs = rng.normal(20, 1, (60, 30))
    for cells, is_named in (logs, True), (logs.clip(20) - 20, False):
        notes = bgmm.fit(cells * (rng.random(logs.shape) > 0.1), n_components=1).notes
        assert any("not detected" in note for note in notes) == is_named


def test_technical_replicates_are_named():
    rng = np.random.default_rng(0)
    for copies, is_named in (3, True), (8, False):
        cells = rng.normal(size=(6, 50)).repeat(copies, axis=0)
        notes = bgmm.fit(cells + rng.normal(0, 0.1, cells.shape), n_components=6).notes
        assert any("technical replicates" in note for note in notes) == is_named
