"""Gathering the answers that the report shows, and writing it."""

import os
from typing import Any

import pandas as pd

from bgmm.diagnostics.associations import associations
from bgmm.diagnostics.choice import best_by_k, criterion_choices
from bgmm.diagnostics.classes import agreement
from bgmm.diagnostics.correlation import residual_correlation
from bgmm.diagnostics.features import rank_features
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.goodness import goodness_of_fit
from bgmm.diagnostics.markers import markers
from bgmm.diagnostics.shares import block_shares
from bgmm.diagnostics.summary import summarise
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.io.output import atomic_path
from bgmm.report.concerns import concerns
from bgmm.report.figures import draw_figures
from bgmm.report.methods import methods, settings
from bgmm.report.refitting import compute_missing
from bgmm.report.rendering import render
from bgmm.support.workers import Workers

_LISTED = 10  # rows of a table that ranks features or rows
_MARKERS, _FEWEST_MARKERS = 20, 3  # over all clusters, and of each
_TRACKS = 8  # annotations over the heat map: those that go with the clusters most
_WITH_INTERVALS = 4  # leading features
_WORTH_LISTING = 0.01  # a row's uncertainty


def write_report(
    result: Fitted,
    path: str | os.PathLike[str],
    classes: Any,
    annotations: pd.DataFrame | None,
    bootstrap: bool,
) -> None:
    """See `FitResult.report`."""
    with atomic_path(path) as draft, Workers(1):
        compared = {
            "agreement": None if classes is None else agreement(result, classes),
            "associations": None if annotations is None else associations(result, annotations),
        }
        ranking = rank_features(result.diagnostic_rows)
        refusals = compute_missing(result, ranking.feature.head(_WITH_INTERVALS), bootstrap)
        answers = _answers(result, ranking, _tracks(annotations, compared["associations"]))
        page = render("report.html", refusals=refusals, **compared, **answers)
        draft.write_text(page, encoding="utf-8")


def _tracks(annotations: Any, ranked: Any) -> pd.DataFrame | None:
    if not isinstance(annotations, pd.DataFrame):
        return annotations
    return annotations.loc[:, annotations.columns.to_flat_index().isin(ranked.index[:_TRACKS])]


def _answers(result: Fitted, ranking: pd.DataFrame, tracks: pd.DataFrame | None) -> dict[str, Any]:
    sample, summary = result.diagnostic_rows, summarise(result)
    goodness = goodness_of_fit(sample).dropna(subset="distance")
    correlation = residual_correlation(result)
    drawable = ranking[ranking.block.isin(goodness.block)]  # a family may have no `sample`
    warnings = [*summary.warnings, *concerns(result, correlation)]
    return {
        "warnings": warnings,
        "summary": summary._replace(
            facts={topic: fact for topic, fact in summary.facts.items() if fact not in warnings},
            notes=[note for note in summary.notes if note not in warnings],
        ),
        "rows_used": sample.describe(),
        "choices": criterion_choices(result.criteria).reset_index(),
        "by_k": best_by_k(result.criteria).reset_index(),
        "doubtful": _doubtful_rows(result),
        "markers": markers(result, max(_MARKERS // result.n_components, _FEWEST_MARKERS)),
        "shares": block_shares(sample).reset_index(),
        "n_compared": len(goodness),
        "n_poor": int(goodness.poor.sum()),
        "goodness": goodness.head(_LISTED),
        "correlation": correlation,
        "computed": result.computed,
        "means": _intervals_of_means(result, ranking),
        "figures": draw_figures(result, tracks, _leading_pair(drawable), _keys(goodness.head(1))),
        "methods": methods(result),
        "settings": settings(result),
        "has_factors": bool(result.model.factors),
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
    evidence = others.effect_size * others.n_observed
    merit = (evidence + 1e-9) * (1 + is_new) * (1 + (others.block != top.block))
    return _keys(ranking.loc[[top.name, merit.idxmax()]])


def _doubtful_rows(result: Fitted) -> pd.DataFrame:
    """Return the least certain rows, with their two likeliest clusters."""
    sample, doubt = result.diagnostic_rows, pd.Series(sample_uncertainty(result))
    rows = doubt[doubt >= _WORTH_LISTING].nlargest(_LISTED).index
    if not len(rows) or sample.responsibilities.shape[1] == 1:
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
        f"{name} ({block})": [cells[block, name].get(k) for k in clusters]
        for block, name in leading
    }
    return pd.DataFrame({"cluster": clusters, **columns}) if columns else pd.DataFrame()
