"""A finished fit, of which the diagnostics ask their questions, and its results at other K."""

import functools
from collections.abc import Sequence
from typing import Any

from bgmm.clustering.fitted import Fitted
from bgmm.clustering.levels import at_levels, checked_level, highest_level
from bgmm.diagnostics.sample import Sample, draw_sample
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers

_USUAL_LEVELS = 6  # most studies report no more subtypes


class Result(Fitted):
    """A finished fit, of which the diagnostics ask their questions."""

    @functools.cached_property
    def diagnostic_rows(self) -> Sample:
        """The rows that diagnostics use: a fixed random subsample if the table is very large."""
        return draw_sample(self.model, self.dataset, self.options.seed)

    @functools.cached_property
    def computed(self) -> dict[str, Any]:
        """Costly answers, which plots and the report reuse.

        They are the latest "intervals", "stability", "stability_by_k" and "test", the rows'
        "uncertainty", the "folds" behind it, the table of "levels", and the results "at" other K.
        """
        return {}


def level[R: Result](result: R, k: Any, workers: Workers = SERIAL) -> R:
    """Return a result at some K. All of one fit's levels are reached from the same root."""
    return _levels(result, [checked_level(result.root or result, k)], workers)[0]


def codes_by_level(result: Result, values_of_k: Sequence[int]) -> dict[int, Array]:
    """Return the clusters (n,) of the diagnostics' rows at each of some K, by position."""
    with Workers(1) as workers:
        found, rows = _levels(result, values_of_k, workers), result.diagnostic_rows.scored
    return {one.n_components: one.model.posterior(rows)[:, :-1].argmax(axis=1) for one in found}


def usual_levels(result: Result) -> range:
    """Return the K that are shown unless others are asked for: to a few past the chosen one."""
    highest = max(_USUAL_LEVELS, result.n_components + 2, (result.root or result).n_components + 2)
    known = result.dataset.table.known
    if known is not None and (known >= 0).all():
        highest = result.n_components
    lowest = max(1, len(result.dataset.known_names), result.n_components - _USUAL_LEVELS)
    return range(lowest, min(highest, highest_level(result)) + 1)


def _levels[R: Result](result: R, values_of_k: Sequence[int], workers: Workers) -> list[R]:
    root = result.root or result
    at_hand = {root.n_components: root, result.n_components: result}
    known = root.computed.setdefault("at", {})
    if missing := [k for k in values_of_k if k not in known | at_hand]:
        known |= at_levels(root, missing, workers)
    return [(known | at_hand)[k] for k in values_of_k]
