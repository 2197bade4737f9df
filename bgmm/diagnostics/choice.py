"""Which K each criterion prefers, and by how much."""

from typing import Any

import numpy as np
import pandas as pd

from bgmm.families.structure import Structure
from bgmm.selection.criteria import CRITERIA, EBC


def best_by_k(criteria: pd.DataFrame) -> pd.DataFrame:
    """Return each criterion's best value over the structures, for each K that has one."""
    names = [name for name in (*CRITERIA, EBC) if name in criteria]
    return criteria.groupby("n_components")[names].min().dropna()


def criterion_choices(criteria: pd.DataFrame) -> pd.DataFrame:
    """See `FitResult.criterion_choices`."""
    by_k = best_by_k(criteria)
    rows = [_choice(criteria, by_k[name]) for name in by_k]
    table = pd.DataFrame(rows, pd.Index(by_k.columns, name="criterion"))
    return table.astype({"runner_up": "Int64"})


def _choice(criteria: pd.DataFrame, by_k: pd.Series) -> dict[str, Any]:
    ranked, best = by_k.sort_values(kind="stable"), criteria.loc[criteria[by_k.name].idxmin()]
    settings = [None if pd.isna(best[field]) else best[field] for field in Structure._fields]
    has_rival = len(ranked) > 1
    return {
        "n_components": ranked.index[0],
        "value": ranked.iloc[0],
        "runner_up": ranked.index[1] if has_rival else None,
        "gap": ranked.iloc[1] - ranked.iloc[0] if has_rival else np.nan,
        "at_limit": has_rival and ranked.index[0] == criteria.n_components.max(),
        "structure": Structure._make(settings).describe(),
    }
