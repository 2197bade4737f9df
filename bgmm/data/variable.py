"""The most variable columns of a block.

Columns are ranked by their sum of squares about the mean, which is the variance times the number of
cells observed. So a probe seen in few rows, whose variance is mostly chance, takes no place.
"""

import functools
from collections.abc import Iterable

import numpy as np

from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ClusterMoments
from bgmm.families.gaussian import Gaussian
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers


def most_variable_in(
    table: Table, names: Iterable[str], count: int, workers: Workers, knee: float = 0.0
) -> dict[str, Array]:
    """Return the ascending positions of each block's `count` columns. The earlier wins a tie.

    With a `knee`, they are ranked on the log scale asinh(cell / knee).
    """
    moments = table.reduce(functools.partial(_moments, list(names), knee), _merge, workers)
    # A column with an infinite cell has no sum. It stays, for the fit to name the cell.
    squares = {name: np.nan_to_num(m.squares[0], nan=np.inf) for name, m in moments.items()}
    return {name: np.sort(np.argsort(-s, kind="stable")[:count]) for name, s in squares.items()}


def _moments(names: list[str], knee: float, chunk: Chunk) -> dict[str, ClusterMoments]:
    # A Gaussian's moments count every cell, where a Beta's would leave out 0 and 1.
    moments = functools.partial(Gaussian().moments, memberships=chunk.row_weights[:, None])
    with np.errstate(invalid="ignore", over="ignore"):
        return {
            name: ClusterMoments.side_by_side(
                [moments(np.arcsinh(x / knee) if knee else x) for _, x in chunk.column_slabs(name)]
            )
            for name in names
        }


def _merge(
    first: dict[str, ClusterMoments], second: dict[str, ClusterMoments]
) -> dict[str, ClusterMoments]:
    with np.errstate(invalid="ignore", over="ignore"):
        return {name: moments.merge(second[name]) for name, moments in first.items()}
