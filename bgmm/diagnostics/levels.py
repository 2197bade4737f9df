"""The one table from which to pick a K, and to defend it."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from bgmm.clustering.levels import choices_on_resamples
from bgmm.diagnostics.associations import associations
from bgmm.diagnostics.resampling import Effort
from bgmm.diagnostics.result import Result, codes_by_level, level, usual_levels
from bgmm.diagnostics.separation import valleys_by_level
from bgmm.diagnostics.stability import stability_by_k
from bgmm.search.ranks import RANKS

_FURTHER = 6  # levels past the usual ones, where resamples choose them
_STABILITY = ["n_components", "jaccard", "single_cloud"]


def levels(result: Result, annotations: Any, effort: Effort) -> pd.DataFrame:
    """See `FitResult.levels`."""
    root = result.root or result
    cells = len(RANKS) * (root.n_components + 4) * result.diagnostic_rows.chunk.n_rows
    chosen = np.concatenate(
        effort.in_batches("Choice of K", cells, functools.partial(choices_on_resamples, root), 2)
    )
    usual = usual_levels(result)
    values_of_k = range(usual.start, min(max(usual.stop, chosen.max() + 1), usual.stop + _FURTHER))
    codes, cuts = codes_by_level(result, values_of_k), [k for k in values_of_k if k > 1]
    shallowest = {
        k: found.max() for k, found in valleys_by_level(result, {k: codes[k] for k in cuts}).items()
    }
    table = pd.DataFrame([_row(level(result, k), shallowest.get(k, np.nan)) for k in values_of_k])
    stable = stability_by_k(result, cuts, effort) if cuts else pd.DataFrame(columns=_STABILITY)
    stable = stable.astype({"n_components": int, "jaccard": float, "single_cloud": float})
    table = table.merge(stable[_STABILITY], how="left", on="n_components")
    table["chosen_share"] = [(chosen == k).mean() for k in values_of_k]
    if annotations is None:
        return table
    strengths = [associations(level(result, k), annotations).strength for k in values_of_k]
    named = pd.DataFrame(strengths, table.index)
    return table.join(named.rename(columns={name: f"{name} (annotation)" for name in table}))


def _row(result: Result, valley: float) -> dict[str, float]:
    return {
        "n_components": result.n_components,
        "smallest": round(result.model.weights.min() * result.n),
        "valley": valley,
        result.options.criterion: result.winner.score,
    }
