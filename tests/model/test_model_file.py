import json
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bgmm
from tests.helpers import COVARIANCES

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "model-v1.npz"
VERSION_2 = VERSION_1.with_name("model-v2.npz")
VERSION_3 = VERSION_1.with_name("model-v3.npz")
VERSION_4 = VERSION_1.with_name("model-v4.npz")


class Rates(NamedTuple):
    rate: np.ndarray

    @property
    def log_rate(self):
        return np.log(self.rate)


class Poisson(bgmm.Family):
    def statistics(self, x):
        return [x, special.gammaln(x + 1)]

    def estimate(self, moments):
        return Rates(np.maximum(moments.means[0], 1e-9))

    def natural(self, parameters):
        return [parameters.log_rate, -np.ones_like(parameters.rate)], parameters.rate


@pytest.fixture(scope="module")
def blocks():
    """Tables with a detection limit, exact 0s and 1s, gaps and a constant column."""
    gaussian, beta, _ = bgmm.datasets.make_synthetic(150, n_genes=5, n_cpgs=4, informative=1)
    gaussian["gene_1"] = gaussian["gene_1"].clip(lower=gaussian["gene_1"].quantile(0.2))
    gaussian.insert(1, "constant", 2.0)
    gaussian.iloc[::11, 3] = np.nan
    beta.iloc[::7, 0], beta.iloc[::9, 1] = 0.0, 1.0
    return gaussian, beta


def reloaded(model, folder, **options):
    model.save(folder / "model.npz")
    return bgmm.load(folder / "model.npz", **options)


def assert_predict_alike(first, second, *blocks, **custom):
    for question in ("predict", "predict_proba", "score_samples"):
        answers = (getattr(model, question)(*blocks, **custom) for model in (first, second))
        pd.testing.assert_frame_equal(*map(pd.DataFrame, answers), check_exact=True)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_loaded_model_predicts_and_samples_bit_for_bit(blocks, tmp_path, covariance, noise):
    model = bgmm.fit(*blocks, n_components=3, covariance=covariance, noise=noise, n_init=1).model
    loaded = reloaded(model, tmp_path)
    assert model.parameters["gaussian"].p_spikes.any() and model.parameters["beta"].p_one.any()
    assert loaded.structure == model.structure
    assert_predict_alike(model, loaded, *blocks)
    assert_predict_alike(model, loaded, blocks[0].to_numpy())
    for first, second in zip(model.sample(20), loaded.sample(20), strict=True):
        assert_array_equal(first, second)


def test_unnamed_columns_and_a_block_that_was_set_aside_whole(blocks, tmp_path):
    arrays = np.ones((150, 2)), blocks[1].to_numpy()
    model = bgmm.fit(*arrays, n_components=9, method="BGMMn", min_cluster_size=1).model
    assert_predict_alike(model, reloaded(model, tmp_path), *arrays)


@pytest.mark.parametrize(
    "columns",
    [
        pd.Index(["007", "é 基因\0", "NA"], name="gene"),
        pd.Index([7, 2**62, -1]),
        pd.Index([0.1, 1.0, np.inf]),
        pd.Index([1, 2.5, 3], dtype=object),
        pd.Index([True, "True", ("a", (1, None))]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["gene", "probe"]),
    ],
)
def test_column_names_keep_their_types(tmp_path, columns):
    means = pd.DataFrame([[0.0, 1, 2], [3, 4, 5]], columns=columns)
    model = bgmm.Mixture.from_parameters([1, 2], means=means, variances=1.0)
    loaded = reloaded(model, tmp_path)
    pd.testing.assert_index_equal(loaded.columns["gaussian"], columns)
    assert list(map(type, loaded.columns["gaussian"])) == list(map(type, columns))
    assert loaded.predict(means.iloc[:, ::-1]).tolist() == [0, 1]


@pytest.mark.parametrize("names", [("LumA", "1"), (4, 9), (0.5, 1.5), (False, True)])
def test_cluster_names_keep_their_types(tmp_path, names):
    values = np.r_[np.arange(10.0), 50 + np.arange(10.0)]
    model = bgmm.fit(values, known_labels=[names[0]] * 10 + [names[1]] * 10).model
    loaded = reloaded(model, tmp_path)
    assert sorted(map(repr, loaded.cluster_names)) == sorted(map(repr, names))
    assert loaded.predict([3.0, 55.0]).tolist() == list(names)


def test_a_name_that_cannot_be_saved_leaves_the_earlier_file(tmp_path):
    means = pd.DataFrame([[0.0]], columns=pd.to_datetime(["2020-01-01"]))
    (path := tmp_path / "model").write_text("earlier")
    with pytest.raises(TypeError, match=r"Timestamp.*rename"):
        bgmm.Mixture.from_parameters([1], means=means, variances=1.0).save(path)
    assert path.read_text() == "earlier"


def test_the_file_has_exactly_the_given_name(tmp_path):
    bgmm.load(VERSION_1).save(tmp_path / "subtypes.model")
    assert [path.name for path in tmp_path.iterdir()] == ["subtypes.model"]


def test_a_custom_block_is_loaded_with_its_family(blocks, tmp_path):
    class Other(Poisson):
        def estimate(self, moments):
            return NamedTuple("Means", [("mean", np.ndarray)])(moments.means[0])

    gaussian = blocks[0].to_numpy()
    counts = np.random.default_rng(0).poisson(np.exp(gaussian[:, 2:3] / 4), (150, 2))
    custom = {"counts": (Poisson(), counts)}
    model = bgmm.fit(gaussian, custom=custom, n_components=2, noise=True).model
    loaded = reloaded(model, tmp_path, families={"counts": Poisson()})
    assert_predict_alike(model, loaded, gaussian, counts=counts)
    with pytest.raises(ValueError, match=r"families=\{'counts'"):
        reloaded(model, tmp_path)
    with pytest.raises(ValueError, match=r"family that .* was fitted with"):
        reloaded(model, tmp_path, families={"counts": Other()})


def version_1_joint(a, b, site):
    """The densities of the fixture's two clusters and its noise, as its README states them."""

    def component(weight, mean, covariance, p_spike, alpha, beta, p_zero, p_one):
        if a == -3:
            gaussian = p_spike * stats.norm(mean[1], covariance[1][1] ** 0.5).pdf(b)
        else:
            gaussian = (1 - p_spike) * stats.multivariate_normal(mean, covariance).pdf([a, b])
        inside = (1 - p_zero - p_one) * stats.beta(alpha, beta).pdf(site)
        return weight * gaussian * {0: p_zero, 1: p_one}.get(site, inside)

    return [
        component(0.6, [0, 1], [[1, 0.5], [0.5, 2]], 0.2, 2, 8, 0.1, 0.01),
        component(0.35, [3, -1], [[0.5, -0.2], [-0.2, 1]], 0.05, 6, 0.7, 0.02, 0.2),
        component(0.05, [1, 0], [[25, 0], [0, 16]], 0.1, 1, 1, 0.05, 0.1),
    ]


def test_the_version_1_file_predicts_what_scipy_does():
    rows = [(0.2, 1.5, 0.1), (2.5, -0.5, 1), (-3, 0.3, 0), (1.4, 0, 0.55), (12, -9, 0.4)]
    table = pd.DataFrame(rows, columns=["A", 7, "site"])
    joint = np.array([version_1_joint(*row) for row in rows])
    model, blocks = bgmm.load(VERSION_1), (table[[7, "A"]], table[["site"]])
    assert_allclose(model.score_samples(*blocks), np.log(joint.sum(axis=1)), rtol=1e-10)
    assert_allclose(model.predict_proba(*blocks), joint / joint.sum(axis=1)[:, None], atol=1e-12)
    assert model.predict(*blocks).tolist() == [["LumA", 0, -1][k] for k in joint.argmax(axis=1)]


def test_the_version_2_file_predicts_what_scipy_does():
    rows = np.array([[0.2, 1.5], [2.5, -0.5], [-3, 4]])
    first = stats.multivariate_normal([0, 1], [[2, 2], [2, 5]]).pdf(rows)
    second = stats.multivariate_normal([3, -1], [[0.5, 0.5], [0.5, 3]]).pdf(rows)
    assert_allclose(bgmm.load(VERSION_2).score_samples(rows), np.log(0.7 * first + 0.3 * second))


def test_the_version_3_file_predicts_what_scipy_does():
    table = pd.DataFrame(
        {"A": [2.0, 9, 5.5, 40], "B": [0.3, -2, 1, 0], "site": [0.2, 0.7, 0.5, 0.5]}
    )
    calls = pd.DataFrame({"TP53": ["wild", "mutant", "mutant", "wild"]})
    covariates = pd.DataFrame({"plate": list("pqpq"), "age": [50, 71, 60, 60]})
    sign = np.where(covariates.plate == "q", 1, -1)
    a, site = table.A - 0.1 * (covariates.age - 60) - sign, special.logit(table.site) + sign / 2
    ratios = np.column_stack([(a - 5) / 2, table.B, site]) / 1.5
    x = (1.5 * np.arcsinh(ratios) - [0.1, 0, 0]) * [0.5, 0.5, 1]
    slopes = ([0.25, 0.5, 1] / np.sqrt(1 + ratios**2)).prod(axis=1) / (
        table.site * (1 - table.site)
    )
    joint = np.column_stack(
        [
            weight
            * stats.multivariate_t(mean, scatter, df=5).pdf(x[:, ::2])
            * np.where(calls.TP53 == "mutant", mutant, 1 - mutant)
            for weight, mean, scatter, mutant in [
                (0.6, [-0.5, -1], [[0.1, 0.05], [0.05, 0.4]], 0.1),
                (0.4, [0.5, 1], [[0.2, 0], [0, 0.3]], 0.7),
            ]
        ]
    )
    expected = np.log(joint.sum(axis=1) * stats.norm(0, 0.2**0.5).pdf(x[:, 1]) * slopes)
    new = {"gaussian": table[["A", "B"]], "beta": table[["site"]], "calls": calls}
    model = bgmm.load(VERSION_3)
    assert_allclose(model.score_samples(**new, covariates=covariates), expected, rtol=1e-9)
    assert model.predict(**new, covariates=covariates).tolist() == [*joint.argmax(axis=1)[:3], -1]


def test_the_version_4_file_predicts_what_scipy_does():
    counts = np.array([[90.0, 25, 600], [700, 30, 2000], [11, 9, 0]])
    depths = (counts / [100, 50, 850]).mean(axis=1, keepdims=True)  # each gene is over the cap
    scaled = counts[:, :2] / depths
    logs = (np.arcsinh(scaled / 8) + np.log(4)) / np.log(2)
    densities = [
        weight * stats.norm(means, np.sqrt([0.5, 0.25])).pdf(logs).prod(axis=1)
        for weight, means in [(0.6, [7, 5]), (0.4, [6, 6])]
    ]
    slopes = 1 / (np.log(2) * np.hypot(scaled, 8) * depths)
    expected = np.log(np.sum(densities, axis=0) * slopes.prod(axis=1))
    table = pd.DataFrame(counts, columns=["A", "B", "other"])
    assert_allclose(bgmm.load(VERSION_4).score_samples(table), expected)


@pytest.mark.parametrize("covariance", ["factor", "diag"])
def test_further_blocks_and_covariates_need_no_families(blocks, tmp_path, covariance):
    gaussian, beta = blocks
    tables = {"mirna": 2 ** gaussian.iloc[:, :3], "psi": beta, "calls": beta.iloc[:, 2:] > 0.2}
    families = bgmm.Gaussian(), bgmm.Beta(), bgmm.Categorical()
    custom = {name: (f, tables[name]) for name, f in zip(tables, families, strict=True)}
    covariates = pd.DataFrame({"plate": list("abc") * 50, 7: np.arange(150)}, beta.index)
    options = {"n_components": 2, "covariance": covariance, "noise": True, "covariates": covariates}
    model = bgmm.fit(gaussian.iloc[:, 3:], custom=custom, **options).model
    loaded = reloaded(model, tmp_path)
    assert loaded.covariates.names == ["plate", 7]
    assert_predict_alike(model, loaded, gaussian, **tables, covariates=covariates)
    assert_predict_alike(model, loaded, psi=beta**2, covariates=covariates, rescale=True)
    np.testing.assert_equal(
        *({n: t.values for n, t in m.sample_blocks(9)[0].items()} for m in (model, loaded))
    )


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ("factors/scatters", np.ones((2, 2, 2))),
        ("covariates/beta/coefficients", np.ones((2, 1))),
        ("covariates/gaussian/links", np.array([0.0, 2.0])),
        ("cohort/gaussian/spreads", np.zeros((2, 2))),
    ],
)
def test_wrong_entries_of_version_3_are_named(tmp_path, entry, values):
    with pytest.raises(ValueError, match=f"{entry} must be"):
        bgmm.load(edited(tmp_path, {}, {entry: values}, VERSION_3))


def contents(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


@pytest.mark.parametrize("fixture", [VERSION_1, VERSION_2, VERSION_3, VERSION_4])
def test_saving_writes_the_same_entries_as_earlier_versions(tmp_path, fixture):
    bgmm.load(fixture).save(tmp_path / "again.npz")
    (header, arrays), (expected_header, expected) = map(contents, [tmp_path / "again.npz", fixture])
    assert header["version"] == 4
    assert all(header[key] == expected_header[key] for key in ("structure", "cluster_names"))
    for block, earlier in zip(header["blocks"], expected_header["blocks"], strict=True):
        assert block.items() >= earlier.items()
    np.testing.assert_equal(arrays, expected)


def edited(folder, header_changes, array_changes, fixture=VERSION_1):
    header, arrays = contents(fixture)
    text = np.frombuffer(json.dumps(header | header_changes).encode(), np.uint8)
    arrays = {name: own for name, own in (arrays | array_changes).items() if own is not None}
    np.savez(folder / "edited.npz", header=text, **arrays)
    return folder / "edited.npz"


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 5}, {"weights": None}, "version 5, from a newer bgmm.*Upgrade"),
        ({"version": "1"}, {}, "not a bgmm model"),
        ({"format": "other"}, {}, "not a bgmm model"),
        ({"cluster_names": [0, 0]}, {}, "distinct"),
        ({"cluster_names": [0, 1, 2]}, {}, r"weights must be floats of shape \(3,\)"),
        ({"blocks": []}, {}, "no column"),
        ({"blocks": 3}, {}, "damaged"),
        ({"structure": {}}, {}, "lacks 'covariance'"),
        ({}, {"weights": np.array([0.6, 0.6])}, "add up to 1"),
        ({}, {"noise/beta/alpha": None}, "lacks 'noise/beta/alpha'"),
        ({}, {"clusters/beta/alpha": np.array([[1.0], [-1.0]])}, "alpha must be positive"),
        ({}, {"clusters/beta/p_one": np.full((2, 1), 0.95)}, "at most 1"),
        ({}, {"clusters/gaussian/means": np.full((2, 2), np.nan)}, "means must be finite"),
        ({}, {"clusters/gaussian/covariances": np.ones((2, 2, 2))}, "positive definite"),
        ({}, {"weights": np.array([0.6, 0.35], object)}, "damaged.*allow_pickle"),
    ],
)
def test_wrong_contents_are_named(tmp_path, header, arrays, message):
    with pytest.raises(ValueError, match=message):
        bgmm.load(edited(tmp_path, header, arrays))


@pytest.mark.parametrize("variances", [[[1, 4], [0.5, 2.0]], [[1, 4], [0.25, 0.5]]])
def test_impossible_shifts_are_named(tmp_path, variances):
    arrays = {"clusters/gaussian/shift_variances": np.array(variances)}
    with pytest.raises(ValueError, match="shift_variances must be"):
        bgmm.load(edited(tmp_path, {}, arrays, VERSION_2))


@pytest.mark.parametrize(
    "write",
    [
        lambda file: None,
        lambda file: file.write(b"id,cluster\n"),
        lambda file: pickle.dump({"weights": [1.0]}, file),
        lambda file: np.save(file, np.ones(3)),
        lambda file: np.savez(file, weights=np.ones(3)),
        lambda file: np.savez(file, header=np.ones(3)),
    ],
)
def test_foreign_files_are_refused(tmp_path, write):
    with (path := tmp_path / "foreign.npz").open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"foreign\.npz is not a bgmm model"):
        bgmm.load(path)


def test_a_truncated_file_is_refused(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "cut.npz"
    for length in range(2, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            bgmm.load(path)


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    whole, path, n_refused = VERSION_1.read_bytes(), tmp_path / "changed.npz", 0
    for at in range(0, len(whole), 41):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :])
        try:
            bgmm.load(path).save(path)
        except ValueError as error:
            assert "changed.npz" in str(error)
            n_refused += 1
        else:
            np.testing.assert_equal(contents(path)[1], contents(VERSION_1)[1])
    assert n_refused > 100
