"""Each row's chance of being in the wrong cluster, judged by fits that did not see the row."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bgmm.data.table import Table
from bgmm.diagnostics.folds import Folds, folds_of, needs_refits
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import Sample, choose_rows
from bgmm.em.chunk import Chunk
from bgmm.support.arrays import Array

_LEAST_SHARE = 0.632
_POWERS = np.geomspace(1, 1e-3, 61)


class _Correction(NamedTuple):
    """The uncertainty of some rows, and how to carry it over to the others."""

    positions: Array = np.empty(0, int)
    values: Array = np.empty(0)
    power: float = 1.0  # of the responsibilities, at which they are as uncertain on average


def uncertainty(result: Result) -> pd.Series:
    """See `FitResult.uncertainty`."""
    if result.dataset.table.is_lazy:
        return _lazily(result)
    correction = _correction(result) if needs_refits(result) else _Correction()
    return _corrected(result.responsibilities, correction)


def sample_uncertainty(result: Result) -> Array:
    """Return the uncertainty (n,) of the rows in `result.diagnostic_rows`."""
    sample, computed = result.diagnostic_rows, result.computed
    if not needs_refits(result):
        return _tempered(sample.responsibilities, 1.0)
    if "uncertainty" not in computed:
        computed["uncertainty"] = _cross_fitted(sample, folds_of(result))
    values: Array = computed["uncertainty"]
    return values


def _cross_fitted(sample: Sample, folds: Folds) -> Array:
    """Ask the fits without each fold about each row's cluster."""
    held_out, support, k = folds.held_out, folds.support, sample.model.n_components
    is_sound = ~np.isnan(support)
    plain = sample.responsibilities.max(axis=1)
    # Few fits leave a row out, and they may agree by chance, so all fits get half of the vote.
    refitted = (_mean(support, is_sound & held_out, plain) + _mean(support, is_sound, plain)) / 2
    is_open = (sample.codes < k) & (True if sample.known is None else sample.known < 0)
    if is_open.any():
        share = _share_of_refits(plain[is_open], refitted[is_open], sample.model.weights)
        plain[is_open] += share * (refitted - plain)[is_open]
    return (1 - plain).clip(0, 1)


def _share_of_refits(plain: Array, refitted: Array, weights: Array) -> float:
    """Weigh the refits against the fit by the .632+ rule of Efron and Tibshirani.

    The fit is too sure of its labels. The refits are too unsure, since they disagree with a label
    when either is wrong. The nearer their agreement is to chance, the more they count.
    """
    room = max(plain.mean() - weights @ weights, 1e-12)
    overfitting = np.clip((plain.mean() - refitted.mean()) / room, 0, 1)
    return float(_LEAST_SHARE / (1 - (1 - _LEAST_SHARE) * overfitting))


def _mean(values: Array, counted: Array, otherwise: Array) -> Array:
    counts = counted.sum(axis=0)
    return np.where(counts, values.sum(axis=0, where=counted) / np.maximum(counts, 1), otherwise)


def _correction(result: Result) -> _Correction:
    sample, values = result.diagnostic_rows, sample_uncertainty(result)
    enough = (p for p in _POWERS if _tempered(sample.responsibilities, p).mean() >= values.mean())
    return _Correction(sample.positions, values, float(next(enough, _POWERS[-1])))


def _corrected(
    responsibilities: pd.DataFrame, correction: _Correction, first: int = 0
) -> pd.Series:
    """Return the uncertainty of consecutive rows, given the position of the first."""
    values = _tempered(responsibilities.to_numpy(float), correction.power)
    places = correction.positions - first
    here = (places >= 0) & (places < len(values))
    values[places[here]] = correction.values[here]
    return pd.Series(values, responsibilities.index, name="uncertainty")


def _tempered(responsibilities: Array, power: float) -> Array:
    shares = responsibilities**power
    return 1 - shares.max(axis=1) / shares.sum(axis=1)


def _lazily(result: Result) -> Any:
    """Return a Dask Series, in whose graph any refits are one task."""
    from bgmm.data.distributed.scheduling import call, shared  # which imports Dask

    table: Any = result.dataset.table
    responsibilities: Any = result.responsibilities
    correction = shared(_Correction())
    if needs_refits(result):
        positions, none = choose_rows(table, result.options.seed)[0], cast(Any, None)
        prepared = replace(result.prepared, dataset=replace(result.dataset, table=none, ids=None))
        bare = replace(result, labels=none, responsibilities=none, prepared=prepared)
        correction = call(_correction_from, shared(bare), table.gather_later(positions), positions)
    of_piece = functools.partial(_corrected_piece, [span.start for span in table.spans])
    meta = _corrected(responsibilities._meta, _Correction())
    return responsibilities.map_partitions(of_piece, correction, meta=meta)


def _correction_from(bare: Result, rows: Chunk, positions: Array) -> _Correction:
    dataset = replace(bare.dataset, table=Table(rows._replace(offset=0)))
    correction = _correction(replace(bare, prepared=replace(bare.prepared, dataset=dataset)))
    return correction._replace(positions=positions[correction.positions])


def _corrected_piece(
    firsts: list[int], piece: pd.DataFrame, correction: _Correction, partition_info: Any = None
) -> pd.Series:
    return _corrected(piece, correction, firsts[partition_info["number"]])
