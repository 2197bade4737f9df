import numpy as np
import pandas as pd
import pytest

import bgmm
from tests.helpers import clusters


@pytest.mark.parametrize("wrap", [np.asarray, lambda cells: pd.DataFrame(cells, copy=False)])
def test_a_result_does_not_change_with_the_callers_arrays(wrap):
    cells, weights = clusters()[0], np.arange(300.0) % 3 + 1
    expected = bgmm.fit(cells.copy(), sample_weight=weights.copy(), n_components=3).profiles()
    result = bgmm.fit(wrap(cells), sample_weight=weights, n_components=3)
    cells -= cells.mean(axis=0)
    weights[:100] = 0
    pd.testing.assert_frame_equal(result.profiles(), expected)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_an_edit_of_what_is_not_copied_is_noticed(tmp_path, monkeypatch, is_mapped):
    cells = clusters()[0]
    if is_mapped:
        np.save(tmp_path / "cells.npy", cells)
        cells = np.load(tmp_path / "cells.npy", mmap_mode="r+")
    else:
        monkeypatch.setattr("bgmm.data.table._COPIED_SHARE", 0)
    result = bgmm.fit(pd.DataFrame(cells, copy=False), n_components=3)
    assert np.shares_memory(result.dataset.frame("gaussian"), cells)
    cells[:, 2] *= 2
    with pytest.raises(ValueError, match="edited since the fit"):
        result.stability(5)
