"""Gathering the answers that the report shows, the gravest concerns first, and writing it."""

import os
from typing import Any

import pandas as pd

from bgmm.diagnostics.associations import agreement, associations
from bgmm.diagnostics.components import block_shares
from bgmm.diagnostics.features import markers, rank_features
from bgmm.diagnostics.goodness import goodness_of_fit, residual_correlation
from bgmm.diagnostics.sample import Result
from bgmm.diagnostics.separation import continua
from bgmm.diagnostics.summary import (
    best_by_k,
    criterion_choices,
    describe_gaps,
    on_correlation,
    summarise,
)
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.io.output import atomic_path
from bgmm.report.figures import draw_figures
from bgmm.report.methods import methods, settings
from bgmm.report.refitting import compute_missing
from bgmm.report.rendering import render
from bgmm.support.phrases import listed
from bgmm.support.workers import Workers

_LISTED = 10  # rows of a table that ranks features or rows
_MARKERS, _FEWEST_MARKERS = 20, 3  # over all clusters, and of each
_TRACKS = 8  # annotations over the heat map: those that go with the clusters most
_WITH_INTERVALS = 4  # leading features
_WORTH_LISTING = 0.01  # a row's uncertainty

_DOUBTFUL = 0.1  # the share of rows that are expected to be in the wrong cluster
_LEVEL = 0.05  # of the test of K


def write_report(
    result: Result,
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


def _answers(result: Result, ranking: pd.DataFrame, tracks: pd.DataFrame | None) -> dict[str, Any]:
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


def _doubtful_rows(result: Result) -> pd.DataFrame:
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


def _intervals_of_means(result: Result, ranking: pd.DataFrame) -> pd.DataFrame:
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


def concerns(result: Result, correlation: pd.DataFrame) -> list[str]:
    """Return a sentence or two on each, the gravest first."""
    found = []
    if len(groups := continua(result)) < result.n_components:
        found.append(describe_gaps(result.model, groups))
    found += _on_stability(result) + on_correlation(correlation) + _on_search(result)
    if (wrong := sample_uncertainty(result).mean()) > _DOUBTFUL:
        found.append(f"About {wrong:.0%} of the rows are expected to be in the wrong cluster.")
    return found


def _on_stability(result: Result) -> list[str]:
    if "stability" not in result.computed or result.n_components == 1:
        return []
    clusters = result.computed["stability"].clusters
    if not len(weak := clusters[clusters.verdict != "stable"]):
        return []
    if len(weak) == len(clusters):
        who = "No cluster is"
    elif len(weak) == 1:
        who = f"Cluster {weak.index[0]} is not"
    else:
        who = f"Clusters {listed(weak.index)} are not"
    indices = " to ".join(dict.fromkeys(f"{end:.2f}" for end in weak.jaccard.quantile([0, 1])))
    return [
        f"{who} stable when the rows are resampled (mean Jaccard index {indices}; cuts of a "
        f"single cloud reach {weak.single_cloud.iloc[0]:.2f})."
    ]


def _on_search(result: Result) -> list[str]:
    tried, k, test = result.criteria.n_components, result.n_components, result.computed.get("test")
    sentences = {
        f"K = {k} is the largest that was tried, so more clusters may fit better.": (
            tried.min() < k == tried.max()
        ),
        "EM was stopped before it converged.": not result.converged,
        f"The bootstrap test prefers more than {k} clusters.": (
            test and test.n_components == k and test.p_value <= _LEVEL
        ),
    }
    return [sentence for sentence, applies in sentences.items() if applies]
