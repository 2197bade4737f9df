"""Each row's chance of being in the wrong cluster, judged by fits that did not see the row."""

from typing import Any

import pandas as pd

from bgmm.diagnostics.fitted import Fitted
from bgmm.support.arrays import Array


def uncertainty(result: Fitted) -> pd.Series:
    """See `FitResult.uncertainty`."""
    responsibilities: Any = result.responsibilities
    if result.dataset.table.is_lazy:
        return (1 - responsibilities.max(axis=1)).rename("uncertainty")
    values = 1 - responsibilities.to_numpy().max(axis=1)
    values[result.diagnostic_rows.positions] = sample_uncertainty(result)
    return pd.Series(values, responsibilities.index, name="uncertainty")


def sample_uncertainty(result: Fitted) -> Array:
    """Return the uncertainty (n,) of the rows in `result.diagnostic_rows`."""
    return 1 - result.diagnostic_rows.responsibilities.max(axis=1)
