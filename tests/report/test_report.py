import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import bgmm
from bgmm.report import refitting
from tests.diagnostics.cases import MAKERS, ODD_NAMES, fitted, tables


class Page(HTMLParser):
    """What a browser would find in some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())

    def text_in_images(self):
        images = [link.split(",")[1] for link in self.links if link.startswith("data:")]
        trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
        return {node.text for tree in trees for node in tree.iterfind(".//{*}text")}


def report(result, folder, **options):
    result.report(folder / "report.html", **options)
    return Page((folder / "report.html").read_text("utf-8"))


@pytest.mark.parametrize("kind", ["one column", "factors", "many blocks"])
def test_the_report_stands_alone(kind, tmp_path):
    result = fitted(kind)
    found = report(result, tmp_path)
    assert all(link.startswith(("data:image/", "#")) for link in found.links)
    assert sum(link.startswith("data:") for link in found.links) >= 3
    assert not found.tags & {"script", "link", "iframe"}
    assert all(note in found.text for note in result.notes)
    assert f"bgmm {bgmm.__version__}" in found.text
    assert "BMC Bioinformatics 10:165" in found.text
    assert "nan" not in found.texts
    assert not any(call in found.text for call in ("result.", "labels_at", "Python call", "=True"))
    assert all(name in found.text.lower() for name in result.model.columns)


def test_names_appear_as_typed_with_every_section(tmp_path):
    result = MAKERS["named"]()
    test = result.likelihood_ratio_test(n_simulations=9)
    found = report(result, tmp_path, classes=result.labels, bootstrap=True)
    assert set(ODD_NAMES) <= set(found.texts) & found.text_in_images()
    for answer in (test, result.computed["intervals"], result.computed["stability"]):
        assert answer.describe() in found.text
    assert "accuracy is 100.0%" in found.text
    assert "McLachlan GJ (1987)" in found.text
    notebook = Page(result._repr_html_())
    assert {"<b>x</b>", "$a_1$"} <= set(notebook.texts)
    assert not {"b", "i"} & (found.tags | notebook.tags)


def test_by_default_nothing_costly_is_refitted(tmp_path, monkeypatch):
    monkeypatch.setattr(refitting, "_CHEAP", 0)
    result = MAKERS["searched"]()
    found = report(result, tmp_path)
    assert not {"stability", "intervals", "test"} & set(result.computed)
    assert "stability was not computed" in found.text
    assert "McLachlan" not in found.text


def test_a_failure_keeps_the_earlier_report(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="classes"):
        fitted("searched").report(path, classes=[1, 2])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("kind", "phrase"),
    [
        ("searched", "with K from 1 to 4"),
        ("messy", "noise component"),
        ("messy", "point masses"),
        ("weighted", "frequency weights"),
        ("hard", "following BGMMh"),
        ("named", "known class"),
        ("factors", "fitted by EM, with a tolerance"),
        ("factors", "Baek J, McLachlan GJ, Flack LK"),
        ("many blocks", "The counts features were independent, of the family Poisson"),
    ],
)
def test_the_methods_say_what_applies_and_nothing_else(kind, phrase):
    assert phrase in fitted(kind).methods()
    assert phrase not in fitted("equal weights").methods()


def test_the_methods_name_the_filter_and_the_covariates():
    genes, cpgs, _ = tables()
    age = genes.gene_1.rename("age").sample(frac=1, random_state=0).set_axis(genes.index)
    text = bgmm.fit(genes, cpgs, n_components=3, top_variable=4, covariates=age).methods()
    assert "the 4 most variable of the 5 features of the Gaussian block" in text
    assert "The effects of age" in text
    assert "most variable" not in bgmm.fit(genes, n_components=3, top_variable=50).methods()


def test_it_leads_with_what_undermines_the_result(tmp_path):
    cloud = np.random.default_rng(0).normal(size=(150, 4))
    text = report(bgmm.fit(cloud, n_components=3, covariance="tied_diag"), tmp_path).text
    assert (
        text.index("cuts of a continuum")
        < text.index("No cluster is stable")
        < text.index("Why this K")
    )
    one = report(bgmm.fit(cloud), tmp_path).text
    assert "no distinct clusters" in one
    assert "labels_at" not in one


def test_it_shows_markers_annotations_levels_and_stability(tmp_path):
    result, subtypes = MAKERS["searched"](), tables()[2].map({0: "a", 1: "b", 2: "<i>c"})
    found = report(result, tmp_path, annotations=subtypes.to_frame("<b>type"))
    assert {*result.markers(5).feature, "<b>type", "stable"} <= set(found.texts)
    assert {"<b>type", "<i>c", "fitted: 3"} <= found.text_in_images()
    assert "Warning" not in found.text
    assert "EM step" not in found.text_in_images()


def test_a_test_that_cannot_be_made_is_explained_in_its_place(tmp_path):
    genes, _, truth = tables()
    found = report(bgmm.fit(genes, known_labels=truth), tmp_path, bootstrap=True)
    assert "This report has no test: known_labels names every row" in found.text
    assert "% intervals from" in found.text


def test_one_cluster_is_reported_by_its_gradients(tmp_path):
    rng = np.random.default_rng(0)
    purity = pd.Series(rng.normal(size=120), name="<b>purity")
    cells = np.outer(purity, rng.normal(size=30)) + rng.normal(size=(120, 30))
    found = report(
        bgmm.fit(cells), tmp_path, annotations=purity.to_frame().assign(luck=rng.random(120))
    )
    assert "no distinct clusters" in found.text and "<b>purity (" in found.text
    assert "<b>purity" in found.text_in_images() and "luck" not in found.text
    assert not any(cut in found.text for cut in ("stable", "Markers", "fit is poor", "prefers"))


def test_the_users_names_reach_the_page_and_its_figures(tmp_path):
    plain, rng = fitted("factors"), np.random.default_rng(0)
    result = plain.named(rows="<i>tumours", blocks={"beta": "$me$"}, clusters={0: "Basal"})
    assert result.labels.tolist() == ["Basal" if k == 0 else k for k in plain.labels]
    assert list(result.responsibilities) == ["Basal", 1, 2, -1]
    found = report(result, tmp_path, survival=(rng.random(200), rng.random(200) < 0.7))
    assert {"Basal", "$me$: value", "<i>tumours at risk"} <= found.text_in_images()
    assert "200 <i>tumours" in found.text and "i" not in found.tags
    assert result.computed["survival"].describe() in found.text
    for wrong in ({"blocks": {"rna": "x"}}, {"clusters": {7: "x"}}, {"clusters": ["a", "a", "b"]}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            plain.named(**wrong)
