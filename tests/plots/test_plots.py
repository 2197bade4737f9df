import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import bgmm
from bgmm import plots
from tests.diagnostics.cases import MAKERS, ODD_NAMES, fitted, tables

pytestmark = pytest.mark.filterwarnings("error", "ignore:Glyph")


def blank():
    return Figure().add_subplot()


def draw_all(result):
    model = result.model
    features = [
        (b, n) for b in model.parameters if b not in model.families for n in model.columns[b]
    ]
    result.stability(4)
    named = {"histogram": features[:1], "density": [features[0], features[-1]]}
    for kind in plots.__all__:
        if kind != "density" or len(features) > 1:
            ax = blank()
            assert result.plot(kind, *named.get(kind, ()), ax=ax) is ax
            yield ax


@pytest.mark.parametrize("kind", MAKERS)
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
        ("custom", ["histogram", "wait"], "custom family"),
    ],
)
def test_bad_requests_are_explained(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted(kind).plot(*arguments)


def test_a_table_is_not_a_model():
    with pytest.raises(TypeError, match="not a DataFrame"):
        plots.histogram(tables()[0], "gene_1")
