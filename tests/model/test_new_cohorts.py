import numpy as np
import pandas as pd
import pytest
from scipy import special

import bgmm
from bgmm.model import answers, prediction
from bgmm.support.agreement import adjusted_rand_index
from tests.helpers import punch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GAUSSIAN, BETA, SUBTYPES = bgmm.datasets.make_synthetic(400)
NEW, NEW_BETA = GAUSSIAN[200:], BETA[200:]
OFF_SCALE = {
    "z-scored": (NEW - NEW.mean()) / NEW.std(),
    "unlogged": 2**NEW,
    "natural logs": NEW * np.log(2),
    "other baselines": NEW + np.random.default_rng(0).normal(size=60),
}


@pytest.fixture(scope="module", params=["factor", "diag"])
def model(request):
    return bgmm.fit(GAUSSIAN[:200], BETA[:200], n_components=3, covariance=request.param).model


def agreement(first, second):
    return adjusted_rand_index(np.asarray(first), np.asarray(second))


def test_rows_on_the_same_scale_are_assigned_whatever_their_make_up_and_gaps(model):
    assert agreement(SUBTYPES[200:], model.predict(NEW, NEW_BETA)) > 0.97
    assert (model.predict(NEW[SUBTYPES[200:] == 2]) >= 0).all()
    assert (model.predict(punch(NEW.to_numpy(), 0.95)) == -1).mean() < 0.03


def test_a_far_row_is_unassigned_alone_or_among_others(model):
    new, beta = NEW.copy(), NEW_BETA.copy()
    new.iloc[0] += 5
    new.iloc[1, 3] = 1e6
    beta.iloc[2] = 1 - beta.iloc[2]
    assert np.flatnonzero(model.predict(new, beta) == -1).tolist() == [0, 1, 2]
    assert model.predict(new[:1]).item() == -1
    np.testing.assert_allclose(model.predict_proba(new, beta).sum(axis=1), 1)


@pytest.mark.parametrize("kind", OFF_SCALE)
def test_a_cohort_on_another_scale_is_not_assigned_until_it_is_rescaled(model, kind):
    new = OFF_SCALE[kind]
    with pytest.warns(UserWarning, match=r"Gaussian block is not on the scale.*rescale=True"):
        assert (model.predict(new, NEW_BETA) == -1).all()
    with pytest.raises(ValueError, match="rescale=True"):
        model.predict_proba(new)
    assert np.isfinite(model.score(new))
    assert agreement(model.predict(NEW), model.predict(new, rescale=True)) > 0.9


@pytest.mark.parametrize(("factor", "message"), [(1 / 3, "z-scores"), (0.1, "of the spread")])
def test_a_narrow_cohort_inside_a_centred_fit_is_noticed(factor, message):
    centred = 3 * (GAUSSIAN - GAUSSIAN.mean()) / GAUSSIAN.std()
    model = bgmm.fit(centred[:200], n_components=3).model
    with pytest.raises(ValueError, match=message):
        model.predict_proba(centred[200:] * factor)


def test_a_model_of_z_scores_takes_z_scores():
    model = bgmm.fit(((GAUSSIAN - GAUSSIAN.mean()) / GAUSSIAN.std())[:200], n_components=3).model
    assert (model.predict(OFF_SCALE["z-scored"]) >= 0).all()


def test_rescaling_the_fitted_rows_undoes_any_linear_map():
    gaussian, beta = GAUSSIAN.clip(GAUSSIAN.quantile(0.1), axis=1), BETA.mask(BETA < 0.02, 0.0)
    model = bgmm.fit(gaussian, beta, n_components=3, covariance="diag").model
    moved = 3 * gaussian - 40, special.expit(0.7 * special.logit(beta) + 1)
    np.testing.assert_allclose(
        model.score_samples(*moved, rescale=True), model.score_samples(gaussian, beta), atol=1e-8
    )


def test_a_few_rows_cannot_be_rescaled_and_a_bad_cell_is_still_named(model):
    with pytest.raises(ValueError, match="at least 10 rows"):
        model.predict(NEW[:3], rescale=True)
    with pytest.raises(ValueError, match=r"'cpg_01', row 'synthetic_201'.*percentages"):
        model.predict(beta=100 * NEW_BETA, rescale=True)


@pytest.mark.parametrize("rescale", [False, True])
def test_absent_columns_count_as_missing_if_allowed(model, rescale):
    some = NEW.iloc[:, ::-2]
    with pytest.raises(ValueError, match=r"lacks 30 of.*allow_absent=True"):
        model.predict(some)
    found = model.predict_proba(some, allow_absent=True, rescale=rescale)
    expected = model.predict_proba(some.reindex(columns=NEW.columns), rescale=rescale)
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(ValueError, match="lacks 60 of"):
        model.predict(NEW_BETA, allow_absent=True)


def test_labels_and_responsibilities_come_from_one_call(model):
    wanted = [answers.LABELS, answers.RESPONSIBILITIES]
    labels, shares = prediction.predict(model, {"gaussian": 2**NEW}, wanted, rescale=True)
    assert labels.tolist() == shares.idxmax(axis=1).tolist()


def test_a_model_without_a_cohort_assigns_every_row_and_can_rescale():
    model = bgmm.Mixture.from_parameters([1, 1], means=[[0] * 4, [6] * 4], variances=np.ones(4))
    cells, _, labels = model.sample(100, random_state=1)
    assert (model.predict(cells + 100) == 1).all()
    assert agreement(labels, model.predict(cells / 9 + 100, rescale=True)) == 1


@pytest.mark.parametrize("names", [("a", "b"), (False, True)])
def test_minus_one_stands_beside_any_names(names):
    values = np.r_[np.arange(10.0), 50 + np.arange(10.0)]
    model = bgmm.fit(values, known_labels=np.repeat(names, 10)).model
    assert model.predict([3.0, 55.0, 900.0]).tolist() == [*names, -1]


@pytest.mark.parametrize("covariance", ["factor", "diag"])
def test_half_of_tcga_predicts_the_other(real_data, covariance):
    gaussian, beta = (
        pd.read_csv(real_data / "tcga_brca" / f"{name}.csv.gz", index_col=0)
        for name in ("gaussian", "beta")
    )
    model = bgmm.fit(gaussian[::2], beta[::2], covariance=covariance).model
    new, new_beta = gaussian[1::2], beta[1::2]
    labels, z_scores = model.predict(new, new_beta), (new - new.mean()) / new.std()
    assert (labels == -1).mean() < 0.03
    with pytest.raises(ValueError, match="z-scores"):
        model.predict_proba(z_scores, new_beta)
    assert agreement(labels, model.predict(z_scores, new_beta, rescale=True)) > 0.9
