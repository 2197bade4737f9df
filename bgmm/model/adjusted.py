"""A data set with the effects of its covariates taken off."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bgmm.data.blocks import is_lazy, matrix
from bgmm.data.dataset import Dataset, table_of
from bgmm.model.covariates import Effects
from bgmm.support import limits
from bgmm.support.arrays import Array, slabs


def adjusted(
    dataset: Dataset, effects: Mapping[str, Effects], kept: dict[str, Array], design: Array
) -> Dataset:
    """Return the data with the effects taken off their kept columns."""
    whole = dataset.table.whole
    blocks = {
        name: _by_rows(
            functools.partial(_removed, name, effects[name], kept[name]), whole.blocks[name], design
        )
        for name in effects
    }
    return replace(dataset, table=table_of(whole._replace(blocks=whole.blocks | blocks)))


def _removed(name: str, effects: Effects, columns: Array, cells: Any, design: Array) -> Array:
    cells = np.array(matrix(name, cells), float)
    which = slice(None) if len(columns) == cells.shape[1] else columns
    cells[:, which] = effects.removed(cells[:, which], design)
    return cells


def _by_rows(function: Callable[[Array, Array], Array], block: Any, design: Array) -> Any:
    if is_lazy(block):
        from bgmm.data.distributed.blocks import mapped_by_rows

        return mapped_by_rows(function, block, design)
    cure = "Pass it as a Dask array, which is adjusted piece by piece"
    limits.require(2 * 8 * block.size, "a block that is adjusted for covariates", cure)
    cells = np.empty(block.shape)
    for rows in slabs(*block.shape):
        cells[rows] = function(block[rows], design[rows])
    return cells
