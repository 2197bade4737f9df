import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bgmm
from bgmm.clustering.regression import Regression
from bgmm.data.design import is_measurement
from bgmm.em.chunk import Chunk
from bgmm.support.agreement import adjusted_rand_index
from tests.helpers import assert_finds, frame, punch


def study(seed=0, apart=1.0, n_factors=0, on_plate=(0.75, 0.5, 0.25), width=20, effect=1):
    """Return two blocks with a plate effect of 1.5 deviations and an age effect."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(on_plate), size=300)
    plate, age = rng.random(300) < np.take(on_plate, labels), rng.normal(60, 10, 300)
    values = rng.normal(apart * rng.normal(size=(len(on_plate), 2 * width))[labels])
    values += rng.normal(size=(300, n_factors)) @ rng.normal(0, 0.5, (n_factors, 2 * width))
    values += effect * np.outer(plate, rng.choice([-1.5, 1.5], 2 * width))
    values += effect * np.outer(age - 60, rng.normal(0, 0.06, 2 * width))
    gaussian, beta = frame(values[:, :width], "g"), frame(special.expit(values[:, width:] / 2), "b")
    covariates = pd.DataFrame({"plate": np.where(plate, "A", "B"), "age": age}, gaussian.index)
    return gaussian, beta, covariates, labels


@pytest.fixture(scope="module")
def fitted():
    gaussian, beta, covariates, _ = study()
    return bgmm.fit(gaussian, beta, covariates=covariates[::-1]), gaussian, beta, covariates


@pytest.mark.parametrize(
    "scenario",
    [{}, {"apart": 4}, {"n_factors": 3}, {"n_factors": 6, "apart": 0.8}, {"on_plate": (0.9, 0.1)}],
    ids=str,
)
def test_clusters_are_found_under_unbalanced_plates(scenario):
    gaussian, beta, covariates, labels = study(**scenario)
    clean = bgmm.fit(*study(**scenario, effect=0)[:2]).labels.to_numpy()
    least = max(0.9, adjusted_rand_index(labels, clean) - 0.05)
    assert_finds(bgmm.fit(gaussian, beta, covariates=covariates), labels, least)


def test_effects_are_least_squares_within_clusters_and_special_cells_stay():
    gaussian, beta, covariates, labels = study(apart=3)
    gaussian[:], beta[:] = punch(gaussian, 0.1), punch(punch(beta, 0.02, 2, 0.0), 0.02, 3, 1.0)
    gaussian["g1"] = gaussian.g1.clip(floor := gaussian.g1.quantile(0.1))
    result = bgmm.fit(gaussian, beta, covariates=covariates, n_components=3, noise=False)
    assert result.model.covariates.terms == ["plate = A", "plate = B", "age"]
    design = np.column_stack([covariates.plate == "A", covariates.age, np.eye(3)[labels]])
    for name, table, link in ("gaussian", gaussian, np.array), ("beta", beta, special.logit):
        values, adjusted = np.asarray(link(table)), result.dataset.frame(name).to_numpy()
        stays = ~np.isfinite(values) | (values == floor)
        np.testing.assert_array_equal(adjusted[stays], table.to_numpy()[stays])
        for j, (a, b, age) in enumerate(result.model.covariates.effects[name].coefficients.T):
            rows = ~stays[:, j]
            expected = np.linalg.lstsq(design[rows], values[rows, j], rcond=None)[0][:2]
            assert_allclose([a - b, age], expected, atol=1e-5)
            effect = (design[:, :2] - design[:, :2].mean(axis=0)) @ expected
            assert_allclose(link(adjusted[rows, j]), (values[:, j] - effect)[rows], atol=1e-4)


def test_effects_on_skewed_positive_cells_multiply():
    gaussian, _, covariates, labels = study(apart=2)
    tpm = punch(2**gaussian, 0.002, fill=0)
    tpm *= 1e6 / tpm.sum(axis=1, keepdims=True)
    result = bgmm.fit(tpm, covariates=covariates.to_numpy())
    assert_finds(result, labels, 0.9)
    assert ((result.dataset.frame("gaussian") > 0) == (tpm > 0)).all(axis=None)


def test_the_model_gives_the_fits_answers(fitted):
    result, gaussian, beta, covariates = fitted
    given = {"covariates": covariates[["age", "plate"]].assign(unused=None).sample(frac=1)}
    assert result.model.covariates.names == ["plate", "age"]
    pd.testing.assert_series_equal(result.model.predict(gaussian, beta, **given), result.labels)
    assert 300 * result.model.score(gaussian, beta, **given) == pytest.approx(result.log_likelihood)
    assert result.criteria.query("chosen").log_likelihood.item() == result.log_likelihood
    one = result.model.predict(gaussian[7:8], beta[7:8], **given)
    assert one.item() == result.labels.iloc[7]


def test_the_effects_count_as_parameters():
    gaussian, _, covariates, _ = study()
    options = {"n_components": 1, "covariance": "diag", "noise": False}
    result = bgmm.fit(gaussian, covariates=covariates.assign(twice=2 * covariates.age), **options)
    assert result.n_parameters == 20 * 4
    bic = 80 * np.log(300) - 2 * result.log_likelihood
    assert result.criteria.BIC.min() == pytest.approx(bic)


def test_the_density_of_proportions_integrates_to_one():
    _, beta, covariates, _ = study()
    model = bgmm.fit(
        beta=beta.b0, covariates=covariates.plate, method="BGMMn", n_components=2
    ).model
    grid = np.linspace(1e-6, 1 - 1e-6, 4001)
    density = np.exp(model.score_samples(beta=grid, covariates=["A"] * len(grid)))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-4)


def test_a_column_that_is_a_covariate_is_set_aside():
    gaussian, _, covariates, labels = study(apart=2)
    result = bgmm.fit(gaussian.assign(age=covariates.age), covariates=covariates)
    assert_finds(result, labels)
    assert result.set_aside.column.tolist() == ["age"]


def test_one_wild_cell_does_not_bend_its_column():
    gaussian, _, covariates, _ = study(apart=2)
    gaussian.iloc[0, 0] = 1e6
    a, b, _ = bgmm.fit(gaussian, covariates=covariates).model.covariates.effects["gaussian"][1][
        :, 0
    ]
    assert abs(a - b) == pytest.approx(1.5, abs=0.6)


def test_confounding_is_told():
    gaussian, beta, covariates, labels = study(on_plate=(1, 0), apart=2)
    result = bgmm.fit(gaussian, beta, covariates=covariates)
    assert result.n_components == 1 and "coincides with a covariate" in result.summary()
    with pytest.warns(UserWarning, match="plate = A is confounded"):
        bgmm.fit(gaussian, beta, covariates=covariates, known_labels=labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop("s4"), "'plate' is missing for 1 of 300 rows, such as 's4'"),
        (lambda table: table.assign(age=np.inf), "'age' is inf for row 's0'"),
        (lambda table: table.assign(id=table.index), "'id' has 300 levels"),
        (lambda table: table.assign(plate="A", age=1), "no covariate varies"),
        (lambda table: table.iloc[:, :0], "no column"),
        (lambda table: table.add_prefix("other ", axis=0), "shares no id"),
        (lambda table: table.to_numpy()[1:], "each of 300 rows"),
        (lambda table: "plate", "must be a DataFrame"),
    ],
)
def test_wrong_covariates_are_named(fitted, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bgmm.fit(fitted[1], covariates=change(fitted[3]))


def test_prediction_needs_the_covariates_and_rescales_a_new_plate(fitted):
    result, gaussian, _, covariates = fitted
    with pytest.raises(ValueError, match="lack plate, age"):
        result.model.predict(gaussian)
    with pytest.raises(ValueError, match="fitted without covariates"):
        bgmm.fit(gaussian, n_components=1).model.predict(gaussian, covariates=covariates)
    new = result.dataset.frame("gaussian") + np.linspace(-9, 9, 20)
    covariates = covariates.assign(plate="C", age=60)
    with pytest.raises(ValueError, match=r"'plate' is 'C' for row 's0'.*rescale=True"):
        result.model.predict(new, covariates=covariates)
    labels = result.model.predict(new, covariates=covariates, rescale=True)
    assert (labels == result.labels).mean() > 0.97


def test_a_random_plate_leaves_the_clusters_of_tcga(real_data):
    gaussian, beta = (
        pd.read_csv(real_data / "tcga_brca_small" / f"{name}.csv", index_col=0)
        for name in ("gaussian", "beta")
    )
    rng = np.random.default_rng(0)
    plate = pd.Series(rng.random(len(gaussian)) < 0.5, gaussian.index)
    moved = gaussian + np.outer(plate, rng.normal(size=50) * gaussian.std())
    found, clean = bgmm.fit(moved, beta, covariates=plate), bgmm.fit(gaussian, beta)
    assert adjusted_rand_index(clean.labels.to_numpy(), found.labels.to_numpy()) > 0.9


def subtypes(rng, labels, width=100):
    return rng.normal(rng.normal(0, 1.2, (3, width))[labels])


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("kind", ["one cloud", "tumour and normal", "subtypes"])
def test_patients_neither_make_nor_hide_clusters(kind, size):
    rng, rows = np.random.default_rng(size), np.arange(120)
    labels = {"one cloud": 0 * rows, "tumour and normal": np.sign(rows % size)}.get(
        kind, rng.integers(3, size=120)
    )
    cells = subtypes(rng, labels) + rng.normal(0, 0.7, (60, 100))[rows // size]
    cells += rng.normal(size=(120, 2)) @ rng.normal(0, 0.5, (2, 100))
    result = bgmm.fit(cells, covariates=1001 + rows // size)
    assert result.n_components == labels.max() + 1
    assert adjusted_rand_index(labels, result.labels.to_numpy()) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_pairs_less_their_means_count_as_half_as_many_rows(seed):
    rng, patient = np.random.default_rng(seed), np.arange(80) // 2
    cells = rng.normal(size=(80, 20)) + rng.normal(size=(40, 20))[patient]
    result = bgmm.fit(cells, covariates=patient.astype(str), n_jobs=1)
    assert result.n_components == 1 and result.n == 80


def test_the_labels_of_pairs_do_not_come_back_as_clusters():
    rng, patient = np.random.default_rng(0), np.arange(400) // 2
    cells, design = rng.normal(size=(400, 5)), np.eye(200)[patient] - 1 / 200
    regression = Regression({"g": bgmm.Gaussian()}, Chunk({"g": cells}), design)
    halves, fitted = np.eye(2)[1 * (cells[:, 0] > 0)], regression.basis @ regression.pooled
    plain, smoothed = (
        np.abs(regression.residuals(regression.slopes(halves, trusted))[:, 0])
        for trusted in (None, fitted)
    )
    bell = 2 * stats.norm.cdf(0.3) - 1  # the share of one Gaussian that lies near its centre
    assert (plain < 0.3 * np.sqrt((plain**2).mean())).mean() < bell - 0.08
    assert (smoothed < 0.3 * np.sqrt((smoothed**2).mean())).mean() == pytest.approx(bell, abs=0.04)


@pytest.mark.parametrize(
    ("draw", "has_levels"),
    [
        (lambda rng: rng.integers(1, 5, 30), True),
        (lambda rng: rng.integers(1, 21, 120).astype(float), True),
        (lambda rng: rng.choice([2301, 2417, 2950], 150), True),
        (lambda rng: rng.permutation(120) // 2 * 7, True),
        (lambda rng: rng.normal(60, 10, 60).round(), False),
        (lambda rng: rng.normal(60, 10, 2000).round(), False),
        (lambda rng: rng.integers(20, 36, 300), False),
        (lambda rng: rng.integers(10**7, 10**8, 100), False),
        (lambda rng: rng.choice([0.5, 1, 2], 100), False),
    ],
)
def test_codes_are_told_from_quantities(draw, has_levels):
    assert is_measurement(pd.Series(draw(np.random.default_rng(0)))) != has_levels


@pytest.fixture(scope="module")
def uneven():
    """Batch 2 has half the range of batch 1, and the first row is alone in batch 3."""
    rng = np.random.default_rng(0)
    labels, batch = rng.integers(3, size=200), np.r_[3, rng.integers(1, 3, 199)]
    scales = np.where(batch[:, None] == 2, rng.uniform(0.3, 0.7, 100), 1)
    cells = subtypes(rng, labels) * scales + rng.normal(size=(4, 100))[batch]
    covariates = pd.DataFrame({"batch": batch, "age": rng.integers(30, 80, 200)})
    return (
        bgmm.fit(frame(cells, "g"), covariates=covariates.to_numpy()),
        cells,
        covariates,
        labels,
        scales,
    )


def test_numbered_batches_are_brought_to_one_spread(uneven):
    result, _, _, labels, scales = uneven
    assert result.model.covariates.terms == ["0 = 1", "0 = 2", "0 = 3", "1"]
    assert adjusted_rand_index(labels[1:], result.labels.to_numpy()[1:]) == 1
    first, second, *_ = result.model.covariates.effects["gaussian"].log_scales
    assert np.std(second - first - np.log(scales.min(axis=0))) < 0.11
    assert np.mean(second - first) == pytest.approx(np.log(scales.min(axis=0)).mean(), abs=0.03)


def test_a_row_alone_in_its_batch_is_in_doubt(uneven):
    result = uneven[0]
    assert_allclose(result.responsibilities.iloc[0], result.model.component_weights)
    assert "alone in its level" in result.summary()


def test_spreads_and_lone_levels_are_saved_and_apply_to_new_rows(uneven, tmp_path):
    result, cells, covariates, *_ = uneven
    result.model.save(tmp_path / "model.npz")
    model, given = bgmm.load(tmp_path / "model.npz"), {"covariates": covariates.to_numpy(float)}
    found = model.predict_proba(frame(cells, "g"), **given)
    assert_allclose(found, result.responsibilities, atol=1e-9)
    assert model.score_samples(cells, **given).sum() == pytest.approx(result.log_likelihood)


@pytest.mark.parametrize("block", ["gaussian", "beta"])
def test_the_density_of_a_scaled_batch_integrates_to_one(block):
    rng, batch = np.random.default_rng(0), np.arange(400) % 2
    cells = special.expit(rng.normal(batch, 0.2 + 0.5 * batch))
    model = bgmm.fit(**{block: cells}, covariates=batch, method="BGMMn", n_components=1).model
    assert model.covariates.effects[block].log_scales is not None
    grid = np.linspace(*((1e-6, 1 - 1e-6) if block == "beta" else (-1, 2)), 4001)
    density = np.exp(model.score_samples(**{block: grid}, covariates=[1] * len(grid)))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


def test_a_batchs_margins_carry_its_spread(uneven):
    result, cells, covariates, *_ = uneven
    known, rows = result.model.covariates, (covariates.batch == 2).to_numpy()
    design = np.c_[np.eye(3)[covariates.batch - 1], covariates.age][rows]
    design -= np.concatenate([variable.means for variable in known.variables])
    found = result.model.cohort.margins["gaussian"].with_effects(
        design, *known.effects["gaussian"][1:]
    )
    assert np.median(found.deviations / cells[rows].std(axis=0)) == pytest.approx(1, abs=0.05)
    assert np.abs(found.means - cells[rows].mean(axis=0)).mean() < 0.1


def test_a_batch_that_is_only_noisier_is_not_scaled():
    rng, labels, batch = np.random.default_rng(0), np.arange(180) % 3, np.arange(180) % 2
    cells = subtypes(rng, labels) + rng.normal(0, 1.5 * batch[:, None], (180, 100))
    assert bgmm.fit(cells, covariates=batch).model.covariates.effects["gaussian"].log_scales is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("per_million", [False, True])
def test_library_size_does_no_harm(per_million):
    rng, labels = np.random.default_rng(0), np.arange(120) % 3
    logs = rng.normal(1, 3.5, 600) + (rng.normal(size=(3, 600)) * (rng.random(600) < 0.3))[labels]
    counts = rng.poisson(rng.gamma(8, np.exp(logs + rng.normal(0, 0.5, (120, 1))) / 8))
    cells = 1e6 * counts / counts.sum(axis=1, keepdims=True) if per_million else counts
    sizes = 20 * counts.sum(axis=1)
    result = bgmm.fit(cells, covariates=sizes)
    assert_finds(result, labels)
    assert np.isfinite(result.model.score_samples(cells, covariates=sizes[::-1])).all()
