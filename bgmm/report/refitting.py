"""The answers of a report that need refits."""

import functools
from collections.abc import Callable

import pandas as pd

from bgmm.diagnostics.effort import Effort
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.intervals import intervals
from bgmm.diagnostics.likelihood_ratio import likelihood_ratio_test
from bgmm.diagnostics.stability import stability, stability_by_k
from bgmm.families.descriptions import has_correlations

_CHEAP = 5e6  # cells times clusters, up to which stability takes a few seconds at most
_FEWEST_RESAMPLES, _RESAMPLES = 20, 100
_SPENT = 2e7  # cells times clusters times resamples, between those two


def compute_missing(result: Fitted, features: pd.Series, bootstrap: bool) -> list[str]:
    """Add the wanted or cheap answers to `result.computed`, and say which cannot be had.

    The intervals are those of the weights and of the given `features`.
    """
    effort, cost = functools.partial(Effort, seed=0, n_jobs=None, progress=None), _cost(result)
    count = _RESAMPLES if bootstrap else min(max(_SPENT // cost, _FEWEST_RESAMPLES), _RESAMPLES)
    wanted: dict[str, Callable[[], object]] = {}
    if result.n_components > 1 and (bootstrap or cost <= _CHEAP):
        wanted["stability"] = lambda: stability(result, effort(int(count)))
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


def _cost(result: Fitted) -> int:
    sample, parameters = result.diagnostic_rows, result.model.parameters
    width = sum(
        cells.shape[1] ** (1 + has_correlations(parameters[name]))
        for name, cells in sample.blocks.items()
    )
    return len(sample.weights) * width * result.n_components
