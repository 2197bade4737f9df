"""Gathering the answers that the report shows, the gravest concerns first, and writing it."""

import os
from typing import Any

import pandas as pd
from pandas.api.types import is_hashable, is_number

from bgmm.clustering.levels import KEPT_SHARE
from bgmm.diagnostics.associations import (
    agreement,
    associations,
    strongest_columns,
    survival_columns,
)
from bgmm.diagnostics.components import block_shares
from bgmm.diagnostics.factors import largest, latest_factors
from bgmm.diagnostics.features import markers, rank_features
from bgmm.diagnostics.goodness import goodness_of_fit, residual_correlation
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.separation import continua
from bgmm.diagnostics.summary import (
    are_criteria_rivals,
    best_by_k,
    describe_gaps,
    on_correlation,
    summarise,
)
from bgmm.diagnostics.survival import survival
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
_COLOURED = 3  # annotations that get a plot of the scores, if there is one cluster
_OF_A_FACTOR = 4  # leading features
_WORTH_LISTING = 0.01  # a row's uncertainty

_SETTLED_K = 0.8  # the share of subsamples that choose it
_DOUBTFUL = 0.1  # the share of rows that are expected to be in the wrong cluster
_LEVEL = 0.05  # of the test of K, and of an annotation's tests over all factors


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    classes: Any,
    annotations: pd.DataFrame | None,
    follow_up: Any,
    bootstrap: bool,
) -> None:
    """See `FitResult.report`."""
    with atomic_path(path) as draft, Workers(1):
        pair = _add_survival(result, annotations, follow_up)
        known = None if classes is None else agreement(result, classes)
        ranked = None if annotations is None else associations(result, annotations, pair)
        followed = _followed(result, annotations, pair)
        ranking = rank_features(result.diagnostic_rows)
        if result.n_components == 1:
            ranked, tracks = None, strongest_columns(annotations, followed, _TRACKS)
        else:
            tracks = strongest_columns(annotations, ranked, _TRACKS)
        refusals = compute_missing(result, ranking.feature.head(_WITH_INTERVALS), tracks, bootstrap)
        answers = _answers(result, ranking) | _fit(result)
        coloured, worst = _coloured(result, tracks, followed), _keys(answers["goodness"].head(1))
        drawable = ranking[ranking.block.isin(answers["compared"]) & (result.n_components > 1)]
        page = render(
            "report.html",
            **answers,
            refusals=refusals,
            agreement=known,
            associations=ranked,
            factors=_factor_table(result, followed),
            followed=followed,
            coloured=coloured,
            figures=draw_figures(result, tracks, coloured, _leading_pair(drawable), worst),
        )
        draft.write_text(page, encoding="utf-8")


def _add_survival(result: Result, annotations: Any, follow_up: Any) -> Any:
    """Compute any survival, and return the names of its columns if they are annotations."""
    if follow_up is None:
        return None
    table = annotations if isinstance(annotations, pd.DataFrame) else pd.DataFrame()
    if isinstance(follow_up, tuple | list) and [*map(is_hashable, follow_up)] == [False] * 2:
        columns = list(follow_up)
    elif table.empty:
        raise ValueError("survival must be two Series, or name two columns of annotations=")
    else:
        columns = [table.iloc[:, at] for at in survival_columns(table, follow_up)]
    result.computed["survival"] = survival(result, *columns)
    names = [getattr(column, "name", None) for column in columns]
    return names if all(name in table for name in names) else None


def _followed(result: Result, annotations: Any, pair: Any) -> pd.DataFrame:
    """Return the annotations that follow a factor, with Bonferroni's allowance for the factors."""
    if annotations is None:
        return pd.DataFrame(columns=["factor", "kind", "strength"])
    found = latest_factors(result)
    table = found.associations(annotations, survival=pair)
    is_twin = table.duplicated(["factor", "kind", "p_value"]) & (table.kind == "survival")
    table = table[~is_twin]  # a time and its event are one finding
    return table[table.p_value * found.scores.shape[1] <= _LEVEL]


def _coloured(result: Result, tracks: Any, followed: pd.DataFrame) -> list[dict[str, Any]]:
    """Put each leading annotation on its two factors. Clusters have plots of their own."""
    columns, plots = dict(pd.DataFrame(tracks).items()), []
    for name, factors in followed.factor.groupby(level=0, sort=False):
        if name in columns:
            plots.append(dict(zip("xy", factors, strict=False), colour=columns[name]))
    return [] if result.n_components > 1 else plots[:_COLOURED] or [{}]


def _factor_table(result: Result, followed: pd.DataFrame) -> pd.DataFrame:
    """Give each factor a row: its shares of the blocks, its features and its annotations."""
    found, names, rows = latest_factors(result), Names.of(result), []
    for number, (factor, shares) in enumerate(found.variance_explained.iterrows(), 1):
        leading, own = (
            largest(found.loadings[factor], _OF_A_FACTOR),
            followed[followed.factor == factor],
        )
        features = (
            f"{names.block(block)} {name} ({r:+.2f})" if is_number(name) else f"{name} ({r:+.2f})"
            for (block, name), r in leading.items()
        )
        marks = (f"{a.Index} ({a.marked_by}: {a.strength:.2f})" for a in own.itertuples())
        rows.append([number, *shares, ", ".join(features), ", ".join(marks)])
    blocks = [f"of {names.block(block)}" for block in found.variance_explained]
    table = pd.DataFrame(rows, columns=["factor", *blocks, "leading features", "annotations"])
    return table.drop(columns="annotations") if followed.empty else table


def _answers(result: Result, ranking: pd.DataFrame) -> dict[str, Any]:
    sample, summary, names = result.diagnostic_rows, summarise(result), Names.of(result)
    may_inflate = result.n_components > 1 and _independent(result)
    correlation = residual_correlation(result) if may_inflate else pd.DataFrame()
    warnings, by_k = [*summary.warnings, *concerns(result, correlation)], best_by_k(result.criteria)
    count = max(_MARKERS // result.n_components, _FEWEST_MARKERS)
    return {
        "warnings": warnings,
        "summary": summary._replace(
            facts={topic: fact for topic, fact in summary.facts.items() if fact not in warnings},
            notes=[note for note in summary.notes if note not in warnings],
        ),
        "rows": names.rows,
        "rows_used": sample.describe(),
        "by_k": by_k if are_criteria_rivals(result) else by_k[[result.options.criterion]],
        "k_in_doubt": bool(_on_levels(result)),
        "doubtful": _doubtful_rows(result),
        "markers": _in_names(result, markers(result, count, mirrored=False)),
        "shares": _in_names(result, block_shares(sample).reset_index()),
        "correlation": _in_names(result, correlation),
        "computed": result.computed,
        "means": _intervals_of_means(result, ranking),
        "methods": methods(result),
        "settings": settings(result),
        "several": result.n_components > 1,
    }


def _independent(result: Result) -> list[str]:
    return [name for name in result.model.independent_parts()[1] if name in result.model.parameters]


def _fit(result: Result) -> dict[str, Any]:
    """Judge the features whose shapes the model claims to describe. The factor model does not."""
    goodness = pd.DataFrame(columns=["block", "feature", "poor"])
    if blocks := _independent(result):
        goodness = goodness_of_fit(result.diagnostic_rows, blocks).dropna(subset="distance")
    return {
        "compared": goodness.block,  # a family may have no `sample`
        "n_poor": int(goodness.poor.sum()),
        "goodness": (poor := goodness[goodness.poor.astype(bool)].head(_LISTED)),
        "poor": _in_names(result, poor),
    }


def _in_names(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    blocks = [name for name in table if name.endswith("block")]
    return table.assign(**{name: table[name].map(Names.of(result).block) for name in blocks})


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
        f"{name} ({Names.of(result).block(block)})": [cells[block, name].get(k) for k in clusters]
        for block, name in leading
    }
    return pd.DataFrame({"cluster": clusters, **columns}) if columns else pd.DataFrame()


def concerns(result: Result, correlation: pd.DataFrame) -> list[str]:
    """Return a sentence or two on each, the gravest first."""
    found = _on_levels(result)
    if len(groups := continua(result)) < result.n_components:
        found.append(describe_gaps(result.model, groups))
    found += _on_stability(result) + on_correlation(correlation) + _on_search(result)
    if (wrong := sample_uncertainty(result).mean()) > _DOUBTFUL:
        rows = Names.of(result).rows
        found.append(f"About {wrong:.0%} of the {rows} are expected to be in the wrong cluster.")
    return found


def _on_levels(result: Result) -> list[str]:
    if "levels" not in result.computed or not result.options.chooses_k:
        return []
    shares = result.computed["levels"].set_index("n_components").chosen_share
    if shares[result.n_components] >= _SETTLED_K:
        return []
    leading = shares[shares > 0].nlargest(3).items()
    return [
        f"K is in doubt. On subsamples of {KEPT_SHARE:.0%} of the {Names.of(result).rows} the "
        f"search chooses {listed(f'K = {k} in {share:.0%}' for k, share in leading)}."
    ]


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
        f"{who} stable when the {Names.of(result).rows} are resampled (mean Jaccard index "
        f"{indices}; cuts of a single cloud reach {weak.single_cloud.iloc[0]:.2f})."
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
