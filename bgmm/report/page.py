"""Gathering the answers that the report shows, and writing it."""

import functools
import os
from collections.abc import Callable
from typing import Any

import pandas as pd

from bgmm.diagnostics.choice import best_by_k
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.sample import Sample
from bgmm.diagnostics.summary import summarise
from bgmm.io.output import atomic_path
from bgmm.report.figures import draw_figures
from bgmm.report.methods import methods, settings
from bgmm.report.rendering import render
from bgmm.support.workers import Workers

_LISTED = 10  # rows of a table that ranks features or rows
_WITH_INTERVALS = 4  # leading features
_CHEAP = 2e5  # cells times clusters, up to which stability takes a fraction of a second
_WORTH_LISTING = 0.01  # a row's uncertainty


def write_report(
    result: Fitted, path: str | os.PathLike[str], classes: Any, bootstrap: bool
) -> None:
    """See `FitResult.report`."""
    with atomic_path(path) as draft, Workers(1):
        agreement = None if classes is None else result.agreement(classes)
        ranking = result.rank_features()
        refusals = _resample(result, ranking, bootstrap)
        answers = _answers(result, ranking)
        page = render("report.html", agreement=agreement, refusals=refusals, **answers)
        draft.write_text(page, encoding="utf-8")


def _resample(result: Fitted, ranking: pd.DataFrame, bootstrap: bool) -> list[str]:
    """Compute the wanted or cheap answers that need refits, and say which cannot be had."""
    wanted: dict[str, Callable[[], object]] = {}
    if result.n_components > 1 and (bootstrap or _is_cheap(result)):
        wanted["stability"] = result.stability
    if bootstrap:
        leading = ranking.feature.head(_WITH_INTERVALS)
        wanted["intervals"] = functools.partial(result.intervals, features=leading)
        wanted["test"] = result.likelihood_ratio_test
    refusals = []
    for name in (name for name in wanted if name not in result.computed):
        try:
            wanted[name]()
        except (ValueError, NotImplementedError) as error:
            refusals.append(f"This report has no {name}: {error}.")
    return refusals


def _is_cheap(result: Fitted) -> bool:
    sample = result.diagnostic_rows
    widths = {name: cells.shape[1] for name, cells in sample.blocks.items()}
    products = widths["gaussian"] ** 2 if result.model.structure.shape == "correlated" else 0
    cells = len(sample.weights) * (sum(widths.values()) + products)
    return cells * result.n_components <= _CHEAP


def _answers(result: Fitted, ranking: pd.DataFrame) -> dict[str, Any]:
    goodness, sample = result.goodness_of_fit().dropna(subset="distance"), result.diagnostic_rows
    drawable = ranking[~ranking.block.isin(list(result.model.families))]
    worst = _keys(goodness.head(1))
    return {
        "summary": summarise(result),
        "rows_used": sample.describe(),
        "choices": result.criterion_choices().reset_index(),
        "by_k": best_by_k(result.criteria).reset_index(),
        "doubtful": _doubtful_rows(result, sample),
        "ranking": ranking.head(2 * _LISTED),
        "shares": result.block_shares().reset_index(),
        "n_compared": len(goodness),
        "n_poor": int(goodness.poor.sum()),
        "goodness": goodness.head(_LISTED),
        "correlation": result.residual_correlation(),
        "computed": result.computed,
        "means": _intervals_of_means(result, ranking),
        "figures": draw_figures(result, _leading_pair(drawable), worst[0] if worst else None),
        "methods": methods(result),
        "settings": settings(result),
        "several": result.n_components > 1,
    }


def _keys(features: pd.DataFrame) -> list[tuple[str, Any]]:
    return list(zip(features.block, features.feature, strict=True))


def _leading_pair(ranking: pd.DataFrame) -> list[tuple[str, Any]]:
    """Return the top feature, and a second that leans to other clusters and another block."""
    if len(ranking) < 2:
        return _keys(ranking)
    top, others = ranking.iloc[0], ranking.iloc[1:]
    ends = [top.highest, top.lowest]
    is_new = ~(others.highest.isin(ends) & others.lowest.isin(ends))
    merit = (others.effect_size + 1e-9) * (1 + is_new) * (1 + (others.block != top.block))
    return _keys(ranking.loc[[top.name, merit.idxmax()]])


def _doubtful_rows(result: Fitted, sample: Sample) -> pd.DataFrame:
    """Return the least certain rows, with their two likeliest clusters."""
    doubt = pd.Series(1 - sample.responsibilities.max(axis=1))
    rows = doubt[doubt >= _WORTH_LISTING].nlargest(_LISTED).index
    if not len(rows):
        return pd.DataFrame()
    names, order = result.model.component_names, (-sample.responsibilities[rows]).argsort(axis=1)
    return pd.DataFrame(
        {
            "id": result.dataset.index[sample.positions[rows]].to_flat_index(),
            "cluster": names[order[:, 0]],
            "uncertainty": doubt[rows].to_numpy(),
            "next likeliest": names[order[:, 1]],
        }
    )


def _intervals_of_means(result: Fitted, ranking: pd.DataFrame) -> pd.DataFrame:
    """Return the intervals of the clusters' means in the leading features that have any."""
    if "intervals" not in result.computed:
        return pd.DataFrame()
    table = result.computed["intervals"].table
    means = table[table.parameter == "mean"]
    cells: dict[Any, dict[Any, str]] = {}
    for key, row in zip(_keys(means), means.itertuples(), strict=True):
        text = f"{row.estimate:.4g} ({row.low:.4g} to {row.high:.4g})"
        cells.setdefault(key, {})[row.cluster] = text
    leading = [key for key in _keys(ranking) if key in cells][:_WITH_INTERVALS]
    clusters = result.model.cluster_names
    columns = {
        f"{name} ({block})": [cells[block, name][k] for k in clusters] for block, name in leading
    }
    return pd.DataFrame({"cluster": clusters, **columns}) if columns else pd.DataFrame()
