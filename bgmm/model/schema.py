"""Which columns a model was fitted to, and finding them in new data."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from bgmm.data.alignment import pair_spellings
from bgmm.data.blocks import Block, label
from bgmm.io.tables.names import find_features
from bgmm.support.arrays import Array


class Schema(NamedTuple):
    """One block's columns.

    Attributes
    ----------
    columns : Index
        All that the block came with: names, or numbers if `named` is False.
    named : bool
    kept : ndarray of int
        Positions of the modelled ones. The others were set aside.
    """

    columns: pd.Index
    named: bool
    kept: Array

    @property
    def modelled(self) -> pd.Index:
        """The columns that the parameters describe."""
        return self.columns[self.kept]

    def match(self, block: Block, allow_absent: bool = False) -> Block:
        """Return a new block that reads as its modelled columns, in the model's order."""
        positions = (
            self._by_name(block, allow_absent)
            if self.named and block.columns is not None
            else self._by_position(block)
        )
        if (positions < 0).any():  # all those read the last column, which is now empty
            empty = np.full((len(block.values), 1), np.nan, "f4")
            values = np.concatenate([block.values, empty], axis=1)
            return block._replace(values=values, kept=positions, columns=self.modelled)
        if np.array_equal(positions, np.arange(block.values.shape[1])):
            return block
        columns = self.modelled if block.columns is None else block.columns[positions]
        return block._replace(kept=positions, columns=columns)  # a copy might not fit in memory

    def _by_name(self, block: Block, allow_absent: bool) -> Array:
        columns: pd.Index = block.columns
        positions = find_features(self.modelled, columns)
        absent = np.flatnonzero(positions < 0)
        if len(absent) and (not allow_absent or len(absent) == len(positions)):
            transposed = block.ids is not None and self.modelled.isin(block.ids).any()
            cure = "If they were not measured, fill them with NaN or pass allow_absent=True"
            if transposed:
                cure = (
                    "They are among its rows, so pass table.T "
                    "(on the command line, --cluster columns)"
                )
            elif misnamed := why_misnamed(self.modelled, columns, positions):
                cure = misnamed
            elif len(absent) == len(positions):
                cure = "Name the columns as in the fit, or leave the block out"
            raise ValueError(
                f"{block.title} lacks {len(absent)} of the model's {len(positions)} columns, "
                f"such as {label(self.modelled, absent[0])}. {cure}"
            )
        return positions

    def _by_position(self, block: Block) -> Array:
        width = block.values.shape[1]
        if width == len(self.columns):
            return self.kept
        if width == len(self.kept):
            return np.arange(width)
        cure = "pass a single row with shape (1, p)" if width == 1 else "pass the same columns"
        raise ValueError(
            f"{block.title} has {width} columns but the model was fitted to "
            f"{len(self.columns)}; {cure}"
        )


def why_misnamed(features: pd.Index, given: pd.Index, positions: Array) -> str | None:
    """Return the cure if features that were not found (-1) seem to be there under other names."""
    absent, spare = features[positions < 0], given.delete(positions[positions >= 0])
    with suppress(ValueError):  # an ambiguous spelling is no evidence
        for name, other in pair_spellings(absent, spare)[0].items():
            return f"It has {other!r} for {name!r}: spell the names as in the fit"
    if len(absent) < len(features) < 2 * min(len(absent), len(spare)):
        return f"It has others, such as {label(spare, 0)}: use the same kind of id as in the fit"
    return None
