"""Each row's chance of being in the wrong cluster, judged by fits that did not see the row."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.effort import batch_size
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.fresh_searches import FreshSearch
from bgmm.diagnostics.refits import Refitter, sound_sets
from bgmm.diagnostics.resampling import match_clusters
from bgmm.diagnostics.sample import Sample
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers

_FOLDS = 10
_REPEATED_UP_TO = 1000  # rows: so few are dealt into folds twice
_MANY_ROWS, _ROWS_PER_PARAMETER = 5000, 10  # from which no row sways the fit
_LEAST_SHARE = 0.632
_POWERS = np.geomspace(1, 1e-3, 61)


def uncertainty(result: Fitted) -> pd.Series:
    """See `FitResult.uncertainty`."""
    responsibilities: Any = result.responsibilities
    if result.dataset.table.is_lazy:
        of_rows = functools.partial(_tempered_rows, _power(result))
        return responsibilities.map_partitions(of_rows, meta=of_rows(responsibilities._meta))
    values = _tempered_rows(_power(result), responsibilities)
    if _needs_refits(result):
        values.iloc[result.diagnostic_rows.positions] = sample_uncertainty(result)
    return values


def sample_uncertainty(result: Fitted) -> Array:
    """Return the uncertainty (n,) of the rows in `result.diagnostic_rows`."""
    sample, computed = result.diagnostic_rows, result.computed
    if not _needs_refits(result):
        return _tempered(sample.responsibilities, 1.0)
    if "uncertainty" not in computed:
        with Workers(1):  # which holds BLAS to one thread, so that its rounding is the same
            computed["uncertainty"] = _cross_fitted(sample, FreshSearch.of(Refitter(result)))
    values: Array = computed["uncertainty"]
    return values


def _needs_refits(result: Fitted) -> bool:
    """Say whether the responsibilities may flatter. On many rows a fit has little room to."""
    width = sum(len(columns) for columns in result.model.columns.values())
    enough = max(_MANY_ROWS, _ROWS_PER_PARAMETER * width * result.n_components)
    return result.n_components > 1 and min(result.n, result.dataset.table.n_rows) < enough


def _cross_fitted(sample: Sample, search: FreshSearch) -> Array:
    """Cluster the rows afresh without each fold, and ask those fits about each row's cluster."""
    held_out, k = _folds(sample.codes), sample.model.n_components
    weights = search.weights * ~held_out
    usable = weights.any(axis=1)
    weights, held_out = weights[usable], held_out[usable]
    weights *= search.weights.sum() / weights.sum(axis=1, keepdims=True)
    parts = np.array_split(weights, -(-len(weights) // batch_size(search.cells_per_search(k))))
    support = np.vstack([_support(sample, search, part) for part in parts])
    is_sound = ~np.isnan(support)
    plain = sample.responsibilities.max(axis=1)
    # Few fits leave a row out, and they may agree by chance, so all fits get half of the vote.
    refitted = sum(_mean(support, is_sound & fits, plain) for fits in (held_out, True)) / 2
    is_open = (sample.codes < k) & (True if sample.known is None else sample.known < 0)
    if is_open.any():
        share = _share_of_refits(plain[is_open], refitted[is_open], sample.model.weights)
        plain[is_open] += share * (refitted - plain)[is_open]
    return (1 - plain).clip(0, 1)


def _share_of_refits(plain: Array, refitted: Array, weights: Array) -> float:
    """Weigh the refits against the fit by the .632+ rule of Efron and Tibshirani.

    The fit is too sure of its labels. The refits are too doubtful, since they disagree with a label
    when either is wrong. The nearer their agreement is to chance, the more they count.
    """
    room = max(plain.mean() - weights @ weights, 1e-12)
    overfitting = np.clip((plain.mean() - refitted.mean()) / room, 0, 1)
    return float(_LEAST_SHARE / (1 - (1 - _LEAST_SHARE) * overfitting))


def _folds(codes: Array) -> Array:
    """Mark each fold's rows (folds, n). Every cluster is dealt evenly among them."""
    rng, n_folds = np.random.default_rng(0), min(_FOLDS, len(codes))
    deals = [
        np.argsort(np.lexsort((rng.random(len(codes)), codes))) % n_folds
        for _ in range(2 if len(codes) <= _REPEATED_UP_TO else 1)
    ]
    return np.vstack([folds == np.arange(n_folds)[:, None] for folds in deals])


def _support(sample: Sample, fresh: FreshSearch, weights: Array) -> Array:
    """Return the responsibility (B, n) that refits give each row's cluster; NaN if they collapse."""
    k, support = sample.model.n_components, np.full(weights.shape, np.nan)
    search = fresh.search(weights, [k])
    if len(sound := sound_sets(search, k)):
        shares = search.responsibilities(k, sound)
        partners, _ = match_clusters(sample.codes, shares.argmax(axis=2), k, sample.weights)
        homes = partners[:, np.minimum(sample.codes, k - 1), None]
        support[sound] = np.take_along_axis(shares, homes, axis=2)[..., 0]
    return support


def _mean(values: Array, counted: Array, otherwise: Array) -> Array:
    counts = counted.sum(axis=0)
    return np.where(counts, values.sum(axis=0, where=counted) / np.maximum(counts, 1), otherwise)


def _power(result: Fitted) -> float:
    """Return the power of the responsibilities that is as uncertain as the refits, on average.

    It carries their verdict to the rows that they did not judge one by one.
    """
    if not _needs_refits(result):
        return 1.0
    sample = result.diagnostic_rows
    wanted = sample_uncertainty(result).mean()
    enough = (p for p in _POWERS if _tempered(sample.responsibilities, p).mean() >= wanted)
    return float(next(enough, _POWERS[-1]))


def _tempered(responsibilities: Array, power: float) -> Array:
    shares = responsibilities**power
    return 1 - shares.max(axis=1) / shares.sum(axis=1)


def _tempered_rows(power: float, responsibilities: pd.DataFrame) -> pd.Series:
    values = _tempered(responsibilities.to_numpy(float), power)
    return pd.Series(values, responsibilities.index, name="uncertainty")
