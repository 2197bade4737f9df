"""Robust distances of rows from clusters, column by column."""

from bgmm.kernels.compiler import kernel
from bgmm.support.arrays import Array


@kernel
def add_huber_losses(
    columns: Array, centres: Array, spreads: Array, knee: float, out: Array
) -> None:
    """Add each row's squared residuals to `out` (K, n). Past the knee they grow in proportion.

    `columns` are (m, n), and `centres` and `spreads` (K, m). A missing cell adds nothing.
    """
    for j in range(len(columns)):
        for k in range(len(centres)):
            centre, inverse = centres[k, j], 1 / spreads[k, j]
            for row in range(columns.shape[1]):
                size = abs(columns[j, row] - centre) * inverse
                loss = knee * (2 * size - knee) if size > knee else size * size
                out[k, row] += loss if loss > 0 else 0.0
