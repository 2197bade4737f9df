"""Fits from scratch that each leave some rows out, and so can judge those rows fairly."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bgmm.diagnostics.refits import FreshSearch
from bgmm.diagnostics.resampling import batch_size, match_clusters, renumbered
from bgmm.diagnostics.result import Result
from bgmm.support.arguments import stream
from bgmm.support.arrays import Array, slices
from bgmm.support.workers import Workers

_FOLDS = 10
_REPEATED_UP_TO = 1000  # rows: so few are dealt into folds twice
_MANY_ROWS, _ROWS_PER_PARAMETER = 5000, 10  # from which no row sways the fit


class Folds(NamedTuple):
    """What B fits with one K say of all rows."""

    held_out: Array  # (B, n)
    labels: Array  # (B, n), numbered like the result's clusters: K is noise, and -1 a collapse
    support: Array  # (B, n): the responsibility of each row's own cluster; NaN after a collapse


def needs_refits(result: Result) -> bool:
    """Say whether a fit may flatter its own rows. On many rows it has little room to."""
    width = sum(len(columns) for columns in result.model.columns.values())
    enough = max(_MANY_ROWS, _ROWS_PER_PARAMETER * width * result.n_components)
    return result.n_components > 1 and min(result.n, result.dataset.table.n_rows) < enough


def folds_of(result: Result) -> Folds:
    """Return the folds at a result's own K."""
    if "folds" not in result.computed:
        codes = {result.n_components: result.diagnostic_rows.codes}
        (result.computed["folds"],) = folds_by_level(result, codes).values()
    return result.computed["folds"]


def folds_by_level(result: Result, codes: Mapping[int, Array]) -> dict[int, Folds]:
    """Cluster the rows afresh without each fold, and match the fits to a partition at each K."""
    held_out = _dealt(result.diagnostic_rows.codes, result.options.seed)
    held_out = held_out[(~held_out).any(axis=1)]
    found = {k: Folds(held_out, np.full(held_out.shape, -1), held_out * np.nan) for k in codes}

    def refit(part: slice) -> None:
        weights = fresh.weights * ~held_out[part]
        weights *= fresh.weights.sum() / weights.sum(axis=1, keepdims=True)
        search = fresh.search(weights, list(codes))
        for k, folds in found.items():
            if len(sound := search.sound(k)):
                matched = _matched(codes[k], search.responsibilities(k, sound), k, fresh.weights)
                folds.labels[part.start + sound], folds.support[part.start + sound] = matched

    with Workers() as workers:
        fresh = FreshSearch.of(result)
        workers.map(refit, slices(len(held_out), batch_size(fresh.cells_per_search)))
    return found


def _matched(codes: Array, shares: Array, k: int, weights: Array) -> tuple[Array, Array]:
    """Return the labels and the support (B, n) of responsibilities (B, n, components)."""
    labels = shares.argmax(axis=2)
    partners, _ = match_clusters(codes, labels, k, weights)
    homes = partners[:, np.minimum(codes, k - 1), None]
    return renumbered(labels, partners), np.take_along_axis(shares, homes, axis=2)[..., 0]


def _dealt(codes: Array, seed: int) -> Array:
    """Mark each fold's rows (folds, n). Every cluster is dealt evenly among them."""
    rng, n_dealt = stream(seed, "folds"), min(_FOLDS, len(codes))
    deals = [
        np.argsort(np.lexsort((rng.random(len(codes)), codes))) % n_dealt
        for _ in range(2 if len(codes) <= _REPEATED_UP_TO else 1)
    ]
    return np.vstack([folds == np.arange(n_dealt)[:, None] for folds in deals])
