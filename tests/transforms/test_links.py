"""A kind of data that is written as a link, as the docs show."""

import numpy as np
import pandas as pd
import pytest

import bgmm
from tests.helpers import assert_finds, same_partition, with_factors


class Fisher(bgmm.Link):
    def to_line(self, cells):
        return np.arctanh(cells), -np.log1p(-(cells**2))

    def from_line(self, values):
        return np.tanh(values)


@pytest.fixture(scope="module")
def study():
    gaussian, _, labels = with_factors(width=120, apart=16)
    plate = pd.Series(np.arange(300) % 7 < 3)
    line = (gaussian - 8) / 4 + np.outer(plate, np.resize([0.8, -0.8], 60))
    result = bgmm.fit(custom={"r": (Fisher(), np.tanh(line))}, covariates=plate)
    return result, line, plate, labels


def test_a_link_joins_the_factor_model_and_the_covariates(study):
    result, line, plate, labels = study
    assert_finds(result, labels)
    assert result.model.n_factors
    on_the_line = bgmm.fit(line, covariates=plate)
    jacobian = 2 * np.log(np.cosh(line)).sum()
    assert result.log_likelihood == pytest.approx(on_the_line.log_likelihood + jacobian)
    score = result.model.score(r=np.tanh(line), covariates=plate)
    assert 300 * score == pytest.approx(result.log_likelihood)


def test_a_cohort_is_rescaled_on_the_links_scale(study):
    result, line, plate, _ = study
    found = result.model.predict(r=np.tanh(0.5 * line + 1), covariates=plate, rescale=True)
    assert (found == result.labels).mean() > 0.98


def test_draws_are_in_the_datas_units(study):
    drawn = study[0].model.sample_blocks(2000)[0]["r"]
    adjusted = study[0].dataset.frame("r")
    np.testing.assert_allclose(np.arctanh(drawn).mean(axis=0), adjusted.mean(), atol=0.08)


def test_a_model_file_asks_for_the_link(study, tmp_path):
    result, line, plate, _ = study
    result.model.save(path := tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"custom link.*families="):
        bgmm.load(path)
    loaded = bgmm.load(path, families={"r": Fisher()})
    assert same_partition(loaded.predict(r=np.tanh(line), covariates=plate), result.labels)


def test_a_cell_outside_the_links_domain_is_refused():
    cells = np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3))
    cells[4, 1] = 1.5
    with pytest.raises(ValueError, match=r"'r' block holds 1\.5, which Fisher"):
        bgmm.fit(custom={"r": (Fisher(), cells)})
