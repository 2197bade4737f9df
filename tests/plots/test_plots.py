import io
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from scipy import stats

import bgmm
from bgmm import plots
from tests.diagnostics.cases import ODD_NAMES, fitted, tables

pytestmark = pytest.mark.filterwarnings("error", "ignore:Glyph")


def blank():
    return Figure().add_subplot()


def draw_all(result):
    features = [(block, name) for block, names in result.model.columns.items() for name in names]
    result.stability(2)
    result.stability_by_k([3], 2)
    n = len(result.labels)
    result.survival(np.arange(n) % 17, np.arange(n) % 3 > 0)
    named = {"histogram": features[-1:], "density": [features[0], features[-1]]}
    for kind in plots.__all__:
        if kind != "density" or len(features) > 1:
            ax = blank()
            assert result.plot(kind, *named.get(kind, ()), ax=ax) is ax
            yield ax


@pytest.mark.parametrize("kind", ["one cluster", "one column", "custom", "factors", "many blocks"])
def test_every_plot_draws_every_model(kind):
    assert all(ax.has_data() for ax in draw_all(fitted(kind)))
    assert not pyplot.get_fignums()


def test_names_are_never_read_as_mathematics():
    shown = set()
    for ax in draw_all(fitted("named")):
        ax.figure.savefig(io.BytesIO(), format="svg")
        texts = ax.figure.findobj(Text)
        assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
        shown |= {text.get_text() for text in texts}
    assert shown >= set(ODD_NAMES)


def test_without_axes_it_makes_some_and_shows_nothing(monkeypatch):
    pyplot.switch_backend("Agg")
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("show was called"))
    ax = plots.criteria(fitted("searched"))
    assert ax.figure.number in pyplot.get_fignums()
    pyplot.close(ax.figure)
    best = fitted("searched").criteria.groupby("n_components").BIC.min()
    np.testing.assert_array_equal(ax.lines[2].get_ydata(), best)


def test_the_histogram_and_its_curves_are_densities_without_the_point_masses():
    result = fitted("messy")
    ax, own = plots.histogram(result, "cpg_1", ax=blank()), result.model.parameters["beta"]
    x, y = ax.lines[1].get_data()
    scale = result.model.weights[1] * (1 - own.p_zero[1, 0])
    np.testing.assert_allclose(y, scale * stats.beta.pdf(x, own.alpha[1, 0], own.beta[1, 0]), 1e-6)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 - 15 / 190)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_heat_map_is_the_joint_density(order):
    means, covariance = np.array([[0, 5.0], [3, 9]]), np.array([[1, 1.2], [1.2, 4]])
    model = bgmm.Mixture.from_parameters([0.7, 0.3], means=means, covariances=covariance)
    ax = plots.density(model, *order, ax=blank())
    heights, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    middles = (np.arange(len(heights)) + 0.5) / len(heights)
    axes = np.meshgrid(left + (right - left) * middles, bottom + (top - bottom) * middles)
    first, second = (
        stats.multivariate_normal(m, covariance).pdf(np.dstack(axes)[..., order]) for m in means
    )
    np.testing.assert_allclose(heights, 0.7 * first + 0.3 * second, rtol=1e-6)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), means[:, order])


def test_a_true_model_goes_over_a_fitted_one():
    truth = bgmm.Mixture.from_parameters(
        [1, 1], means=[0, 5], variances=1, alpha=[2, 8], beta=[8, 2]
    )
    result, pair = bgmm.fit(*truth.sample(200)[:2], n_components=2), [("gaussian", 0), ("beta", 0)]
    ax = plots.density(result, *pair, ax=blank())
    before, limits = len(ax.collections), ax.axis()
    plots.density(truth, *pair, ax=ax)
    assert (len(ax.images), len(ax.collections), ax.axis()) == (1, before + 2, limits)
    x, y = (
        plots.histogram(truth, pair[0], ax=plots.histogram(result, pair[0], ax=blank()))
        .lines[-1]
        .get_data()
    )
    np.testing.assert_allclose(y, (stats.norm.pdf(x) + stats.norm.pdf(x, 5)) / 2, rtol=1e-6)


def test_the_heat_map_shows_each_cell_under_its_row_and_feature():
    result = fitted("named")
    ax, cells = plots.heatmap(result, ax=blank()), result.dataset.frame("beta")
    rows = [label.get_text() for label in ax.get_xticklabels()]
    features = [label.get_text() for label in ax.get_yticklabels()][-3:]
    np.testing.assert_array_equal(ax.images[1].get_array(), cells.loc[rows, features].T)
    assert (result.labels[rows] != result.labels[rows].shift()).sum() == 3


def labels_of(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_counts_and_levels_are_drawn_with_their_probabilities():
    result = fitted("many blocks")
    weight, parameters = result.model.weights[1], result.model.parameters
    x, y = plots.histogram(result, "reads", ax=blank()).lines[1].get_data()
    expected = stats.poisson.pmf(x, parameters["counts"].rates[1, 0])
    np.testing.assert_allclose(y / weight, expected, atol=0.01)
    ax = plots.histogram(result, "stage", ax=blank())
    assert labels_of(ax.xaxis) == ["I", "II", "III"]
    assert ax.lines[1].get_ydata().max() == pytest.approx(weight, abs=0.02)
    ax = plots.density(result, "stage", "reads", ax=blank())
    assert ax.images[0].get_array().sum() == pytest.approx(1, abs=0.01)


def test_the_heat_map_takes_features_in_the_users_order():
    result = fitted("many blocks")
    ax = plots.heatmap(result, features=["cpg_2", "gene_5", "stage = II", "gene_1"], ax=blank())
    assert labels_of(ax.yaxis) == ["cpg_2", "gene_5", "stage = II", "gene_1"]
    markers = result.markers(2)
    ax = plots.heatmap(result, features=markers, ax=blank())
    assert labels_of(ax.yaxis) == list(markers.feature.unique())


def test_a_track_has_each_rows_colour_from_its_legend():
    result = fitted("named")
    ids = result.labels.index
    table = pd.DataFrame({"site": np.array(["b", "a", "$c$", "a"])[np.arange(40) % 4]}, ids)[:2:-1]
    ax = plots.heatmap(result, annotations=table.assign(age=np.arange(37) / 3), ax=blank())
    legend = next(box for box in ax.findobj(Legend) if box.get_title().get_text() == "site")
    pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
    colours = {text.get_text(): patch.get_facecolor() for text, patch in pairs}
    expected = table.site.reindex(labels_of(ax.xaxis)).fillna("missing").map(colours)
    np.testing.assert_allclose(ax.images[-1].get_array()[0], expected.tolist())
    assert len(set(colours.values())) == 4


def test_the_labels_of_small_clusters_do_not_collide():
    truth = np.repeat(np.arange(15), [500, 300] + [4] * 13)
    cells = np.random.default_rng(0).normal(20.0 * truth[:, None], size=(len(truth), 2))
    result = bgmm.fit(cells, n_components=15, covariance="tied_diag", init=truth)
    for plot in (plots.heatmap, plots.levels):
        boxes = [text.get_window_extent() for text in plot(result, ax=blank()).texts]
        assert len(boxes) >= 2
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_time_points_stay_in_order():
    rng, times = np.random.default_rng(0), [f"t{minutes}" for minutes in range(0, 210, 7)]
    waves = np.sin(np.arange(30) / 3 + 2 * rng.integers(3, size=(150, 1)))
    table = pd.DataFrame(waves + rng.normal(0, 0.3, (150, 30)), columns=times)
    result = bgmm.fit(table, n_components=3, covariance="diag")
    for plot in (plots.heatmap, plots.profiles):
        shown = [name.split()[0] for name in labels_of(plot(result, ax=blank()).yaxis)]
        assert shown == [time for time in times if time in shown]
    ax = plots.time_course(result, ax=blank())
    assert labels_of(ax.xaxis) == times
    heights, values = ax.get_yticks()[2:4], np.array(labels_of(ax.yaxis)[2:4], float)
    read = np.polyval(np.polyfit(heights, values, 1), ax.lines[1].get_ydata())
    np.testing.assert_allclose(read, table[result.labels == 1].mean(), atol=1e-3)


def test_the_levels_are_as_wide_as_their_clusters():
    result = fitted("searched")
    boxes = plots.levels(result, ax=blank()).patches
    shares = [result.labels_at(k).value_counts(normalize=True).sort_index() for k in range(1, 7)]
    np.testing.assert_allclose([box.get_width() for box in boxes], np.concatenate(shares))


def test_the_consensus_plot_is_the_matrix_in_order_of_cluster():
    result = fitted("selected")
    matrix, drawn = result.stability(6).consensus, plots.consensus(result, ax=blank()).images[0]
    first = result.labels.index[result.labels == 0]
    corner = drawn.get_array()[: len(first), : len(first)]
    assert corner.mean() == pytest.approx(matrix.loc[first, first].mean(axis=None), abs=1e-3)


@pytest.mark.parametrize("k", [12, 20])
def test_many_clusters_have_distinct_colours(k):
    model = bgmm.Mixture.from_parameters(np.ones(k), means=np.arange(k), variances=1)
    assert (
        len({tuple(line.get_color()) for line in plots.histogram(model, 0, ax=blank()).lines[:k]})
        == k
    )


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("messy", ["histogram", "constant"], "set aside"),
        ("messy", ["histogram", "absent"], "no feature 'absent'"),
        ("messy", ["density", "gene_1", "gene_1"], "two features"),
        ("messy", ["pie"], "kind must be one of"),
        ("named", ["histogram", "$a_1$"], "more than one block"),
    ],
)
def test_bad_requests_are_explained(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted(kind).plot(*arguments)


def test_a_table_is_not_a_model():
    with pytest.raises(TypeError, match="not a DataFrame"):
        plots.histogram(tables()[0], "gene_1")


@pytest.mark.parametrize("kind", [list, tuple, set, np.array])
def test_a_track_of_collections_has_a_level_for_each(kind):
    result = fitted("named")
    cells = [kind(["a", "b"]), kind(["a"]), kind([]), None] * 10
    genes = pd.Series(cells, result.labels.index, name="genes")
    ax = plots.heatmap(result, annotations=genes, ax=blank())
    legend = next(box for box in ax.findobj(Legend) if box.get_title().get_text() == "genes")
    assert {text.get_text() for text in legend.get_texts()} == {"[a, b]", "[a]", "[]", "missing"}
