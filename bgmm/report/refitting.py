"""The answers of a report that need refits."""

import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from bgmm.diagnostics.intervals import intervals
from bgmm.diagnostics.levels import levels
from bgmm.diagnostics.likelihood_ratio import likelihood_ratio_test
from bgmm.diagnostics.resampling import Effort
from bgmm.diagnostics.result import Result, usual_levels
from bgmm.diagnostics.stability import stability, stability_by_k
from bgmm.families.descriptions import has_correlations

# Costs, in cells times clusters. Stability takes about ten microseconds for each.
_CHEAP, _VERY_CHEAP = 5e5, 1e5
_CHEAP_LEVELS = 1e6
LEVEL_RESAMPLES = 20
_RESAMPLES, _FEW_RESAMPLES = 100, 25
_JOINED = 1 / 20  # the cost of a column that factor scores stand for


def compute_missing(
    result: Result, features: pd.Series, annotations: Any, bootstrap: bool
) -> list[str]:
    """Add the wanted or cheap answers to `result.computed`, and say which cannot be had.

    The intervals are those of the weights and of the given `features`.
    """
    effort, cost = (
        functools.partial(Effort, seed=result.options.seed, n_jobs=None, progress=None),
        _cost(result),
    )
    count = _RESAMPLES if bootstrap or cost <= _VERY_CHEAP else _FEW_RESAMPLES
    wanted: dict[str, Callable[[], object]] = {}
    if result.n_components > 1 and (bootstrap or cost <= _CHEAP):
        wanted["stability"] = lambda: stability(result, effort(count))
    if bootstrap or are_levels_cheap(result):
        wanted["levels"] = lambda: levels(result, annotations, effort(LEVEL_RESAMPLES))
    if bootstrap:
        wanted["stability_by_k"] = lambda: stability_by_k(result, None, effort(30))
        wanted["intervals"] = lambda: intervals(result, effort(999), 0.95, features)
        wanted["test"] = lambda: likelihood_ratio_test(result, None, effort(199))
    refusals = []
    for name in (name for name in wanted if name not in result.computed):
        try:
            result.computed[name] = wanted[name]()
        except (ValueError, NotImplementedError) as error:
            refusals.append(f"This report has no {name.replace('_by_k', ' across K')}: {error}.")
    return refusals


def are_levels_cheap(result: Result) -> bool:
    """Say whether the table of levels takes only a few seconds."""
    per_cluster = _cost(result) / result.n_components
    return (
        per_cluster * sum(usual_levels(result)) <= _CHEAP_LEVELS
        and not result.diagnostic_rows.is_partial
    )


def _cost(result: Result) -> float:
    model, independent = result.model, result.model.independent_parts()[1]
    width = 2 * model.n_factors + sum(
        len(model.columns[name]) ** (1 + has_correlations(parameters))
        * (1 if name in independent else _JOINED)
        for name, parameters in model.parameters.items()
    )
    return len(result.diagnostic_rows.weights) * width * model.n_components
