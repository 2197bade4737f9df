import itertools
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bgmm

FEW = {"n_components": 3, "covariance": "diag", "beta_precision": "free", "noise": False}


@pytest.fixture
def frames(data):
    ids = pd.Index([f"cell {i}" for i in range(3000)], name="cell")
    return pd.DataFrame(data[0], ids, list("abcde")), pd.DataFrame(data[1], ids, list("xyz"))


def split(frame, *cuts):
    edges = [0, *cuts, len(frame)]
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(edges)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def test_equal_ids_are_matched_without_being_fetched(frames, assert_same, monkeypatch):
    monkeypatch.setattr(
        "bgmm.data.distributed.blocks.LazyIds.compute", lambda _: pytest.fail("fetched")
    )
    found = bgmm.fit(split(frames[0], 0, 900, 900, 901), split(frames[1], 2000), **FEW)
    assert_same(found, bgmm.fit(*frames, **FEW))
    assert found.labels.index.name == "cell"
    assert found.model.columns["beta"].tolist() == list("xyz")


@pytest.mark.parametrize("lazy", [(True, True), (True, False), (False, True)])
def test_other_orders_and_partial_overlap_are_matched_by_id(frames, assert_same, lazy):
    eager = frames[0].iloc[:2800], frames[1].iloc[100:].sample(frac=1, random_state=0)
    given = [split(own, 1000) if wanted else own for own, wanted in zip(eager, lazy, strict=True)]
    assert_same(bgmm.fit(*given, **FEW), bgmm.fit(*eager, **FEW))


def test_two_swapped_rows_are_noticed(frames, assert_same):
    swapped = frames[1].iloc[[1, 0, *range(2, 3000)]]
    assert_same(bgmm.fit(split(frames[0], 9), split(swapped, 9), **FEW), bgmm.fit(*frames, **FEW))


def test_per_row_options_are_matched_by_id(frames, assert_same):
    weights = pd.Series(np.arange(3000) % 4, frames[0].index).iloc[::-1]
    options = {"known_labels": {"cell 7": "A", "cell 2001": "A"}, **FEW}
    found = bgmm.fit(split(frames[0], 1500), sample_weight=split(weights, 10), **options)
    assert_same(found, bgmm.fit(frames[0], sample_weight=weights, **options))


def test_a_csv_file_whose_partitions_each_count_from_zero(frames, tmp_path):
    pd.concat(frames, axis=1).to_csv(tmp_path / "all.csv", index=False)
    table = dd.read_csv(tmp_path / "all.csv", blocksize=100_000)
    found = bgmm.fit(table[list("abcde")], table[list("xyz")], **FEW)
    assert found.labels.compute().tolist() == bgmm.fit(*frames, **FEW).labels.tolist()
    other = dd.read_csv(tmp_path / "all.csv", blocksize=150_000)
    with pytest.raises(ValueError, match=r"repeat.*set_index"):
        bgmm.fit(table[list("abcde")], other[list("xyz")])


def test_prediction_matches_columns_by_name(frames):
    model = bgmm.fit(*frames, **FEW).model
    new = frames[0][list("edba")].assign(extra=1)
    found = model.predict_proba(split(new, 1000)).compute()
    pd.testing.assert_frame_equal(found, model.predict_proba(frames[0]), check_index_type=False)
    assert model.score(split(new, 1000)) == pytest.approx(model.score(frames[0]), rel=1e-12)


def test_absent_columns_and_far_rows(frames):
    model, new = bgmm.fit(*frames, **FEW).model, frames[0][list("eda")].copy()
    new.iloc[2500] = 99.0
    found = model.predict(split(new, 1000), allow_absent=True).compute()
    assert found.tolist() == model.predict(new.assign(b=np.nan)).tolist()
    assert found.iloc[2500] == -1


def test_a_result_can_be_pickled(frames, assert_same):
    result = bgmm.fit(split(frames[0], 900), **FEW)
    assert_same(pickle.loads(pickle.dumps(result)), bgmm.fit(frames[0], **FEW))


def test_a_series(frames, assert_same):
    column, plain = frames[0].a, {"method": "BGMMn", "n_components": 3}
    assert_same(bgmm.fit(split(column, 70), **plain), bgmm.fit(column, **plain))


@pytest.mark.parametrize(
    ("cell", "problem"), [(np.inf, "inf is infinite"), ("n/a", "'n/a' is not")]
)
def test_a_bad_cell_is_named(frames, cell, problem):
    model, frame = bgmm.fit(frames[0], **FEW).model, frames[0].astype({"d": type(cell)})
    frame.loc[:, "d"] = frame.d.where(frame.index != "cell 2100", cell).replace("nan", None)
    for use in bgmm.fit, lambda own: model.predict(own).compute():
        with pytest.raises(ValueError, match=f"column 'd', row 'cell 2100': {problem}"):
            use(split(frame, 1000, 2000))


def test_rows_that_come_in_another_order_each_time_are_refused(frames):
    restless = split(frames[0], 1000).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match=r"changed between two reads.*persist"):
        bgmm.fit(restless, **FEW)
    assert bgmm.fit(restless.persist(), **FEW).n == 2997


def test_an_empty_frame_is_refused(frames):
    with pytest.raises(ValueError, match="is empty"):
        bgmm.fit(split(frames[0].iloc[:0], 0))
