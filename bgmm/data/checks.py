"""What is wrong with a table, in words that name the place and the cure."""

import numpy as np

from bgmm.data.blocks import label
from bgmm.data.dataset import Dataset
from bgmm.data.profile import Profile
from bgmm.families.catalog import title

_INFINITE = (
    "is infinite. Make it NaN if it is missing; "
    "if it is the log of 0, add a pseudocount before taking logs"
)


def refuse_flaws(dataset: Dataset, profile: Profile) -> None:
    """Raise a ValueError for the first cell that cannot be modelled."""
    for name, (row, column, value) in profile.flaws.items():
        place = f"column {label(dataset.columns[name], column)}, row {label(dataset.ids, row)}"
        explained = dataset.families[name].explain(value, profile.columns[name], profile.columns)
        fault = f"{value} {_INFINITE}" if np.isinf(value) else explained
        raise ValueError(f"{title(name)}, {place}: {fault}")
