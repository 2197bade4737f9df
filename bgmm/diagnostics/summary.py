"""A result in plain words, for the terminal, a notebook and the top of the report."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.features import Marker, leading_markers
from bgmm.diagnostics.goodness import residual_correlation
from bgmm.diagnostics.sample import Result, Sample
from bgmm.diagnostics.separation import continua
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.em.fits import Status
from bgmm.families.catalog import block_label, title
from bgmm.families.structure import Structure
from bgmm.model.density import NOISE
from bgmm.model.mixture import Mixture
from bgmm.search.criteria import CRITERIA, EBC
from bgmm.support.arrays import Array
from bgmm.support.phrases import counted, first_few, listed
from bgmm.support.workers import Workers

_MARKERS = 3
_MARKED = 0.25  # the margin, in standard deviations, from which a feature is named
_CLOSE_CALL = 6  # in the criterion: less than strong evidence, on the usual scale for BIC
_SUBDIVISIONS = (
    "To cut the rows into k groups all the same, fit with n_components=k or take labels_at(k). "
    "No gap need separate such groups."
)

_GROSS = 6.0  # standard deviations from the median, judged by the outer deciles
_DECILES_IN_DEVIATIONS = 2.56


class Summary(NamedTuple):
    """The parts of a summary, as text that is yet to be laid out.

    Attributes
    ----------
    warnings : list of str
        What undermines the result. They come first.
    advice : list of str
        What to call next. The report, whose reader may have no Python, leaves it out.
    """

    warnings: list[str]
    headline: str
    clusters: pd.DataFrame
    facts: dict[str, str]
    notes: list[str]
    advice: list[str]

    def as_text(self) -> str:
        """Lay the summary out for a terminal."""
        lead = [line for warning in self.warnings for line in (f"Warning: {warning}", "")]
        lines = [f"{topic}: {fact}" for topic, fact in self.facts.items()]
        lines += [f"Note: {note}" for note in self.notes]
        table = _aligned(self.clusters)
        return "\n".join([*lead, self.headline, "", *table, "", *lines, *self.advice])


def summarise(result: Result) -> Summary:
    """Describe the clusters, the choice of K and the model. Rows that are lazy are left unread."""
    model, in_memory = result.model, not result.dataset.table.is_lazy
    clusters = {
        "cluster": [cluster_label(model, name) for name in model.component_names],
        "weight": [f"{weight:.1%}" for weight in model.component_weights],
    }
    facts, notes = {"Why this K": why_this_k(result)}, list(result.notes)
    with Workers(1):  # BLAS threads only get in the way of such small products
        warnings = _on_collapse(result, in_memory)
        if in_memory:
            clusters |= _describe_rows(result)
            notes += _remarks(result)
        if in_memory and model.n_components > 1:
            facts["Gaps"] = describe_gaps(model, continua(result))
    is_one_cloud = model.n_components == 1 and _is_k_chosen(result) and not warnings
    headline = (
        f"{counted(model.n_components, 'cluster')} in {result.dataset.table.n_rows:,} rows, "
        f"from {describe_features(model)}{': no distinct clusters' * is_one_cloud}"
    )
    facts["Model"], advice = _describe_model(result), [_SUBDIVISIONS] * is_one_cloud
    return Summary(warnings, headline, pd.DataFrame(clusters), facts, notes, advice)


def cluster_label(model: Mixture, name: Any) -> str:
    """Return how a table or a legend names a component."""
    return "noise (-1)" if model.background and name == NOISE else str(name)


def describe_features(model: Mixture) -> str:
    """Count the modelled features of each block."""
    widths = {name: len(model.columns[name]) for name in model.parameters}
    counts = listed(f"{width:,} {block_label(name)}" for name, width in widths.items())
    return f"{counts} feature{'s' * (sum(widths.values()) > 1)}"


def describe_gaps(model: Mixture, groups: list[list[int]]) -> str:
    """Tell groups that a gap separates from cuts of a continuum, given `continua`."""
    if len(groups) == model.n_components:
        return "A gap separates every pair of clusters."
    if len(groups) == 1:
        return "The clusters are cuts of a continuum: no gap divides them into distinct groups."
    cuts = [listed(model.cluster_names[k] for k in group) for group in groups if len(group) > 1]
    return (
        f"Gaps divide the rows into only {len(groups)} distinct groups. Clusters {cuts[0]} are "
        f"cuts of a continuum{''.join(f'; so are {names}' for names in cuts[1:])}."
    )


def best_by_k(criteria: pd.DataFrame) -> pd.DataFrame:
    """Return each criterion's best value over the structures, for each K that has one."""
    names = [name for name in (*CRITERIA, EBC) if name in criteria]
    return criteria.groupby("n_components")[names].min().dropna()


def criterion_choices(criteria: pd.DataFrame) -> pd.DataFrame:
    """See `FitResult.criterion_choices`."""
    by_k = best_by_k(criteria)
    rows = [_choice(criteria, by_k[name]) for name in by_k]
    table = pd.DataFrame(rows, pd.Index(by_k.columns, name="criterion"))
    return table.astype({"runner_up": "Int64"})


def _choice(criteria: pd.DataFrame, by_k: pd.Series) -> dict[str, Any]:
    ranked, best = by_k.sort_values(kind="stable"), criteria.loc[criteria[by_k.name].idxmin()]
    settings = [None if pd.isna(best[field]) else best[field] for field in Structure._fields]
    has_rival = len(ranked) > 1
    return {
        "n_components": ranked.index[0],
        "value": ranked.iloc[0],
        "runner_up": ranked.index[1] if has_rival else None,
        "gap": ranked.iloc[1] - ranked.iloc[0] if has_rival else np.nan,
        "at_limit": has_rival and ranked.index[0] == criteria.n_components.max(),
        "structure": Structure._make(settings).describe(),
    }


def why_this_k(result: Result) -> str:
    """Say which criterion chose K, how clearly, and what the others prefer."""
    tried, k = result.criteria.n_components, result.n_components
    criterion = result.options.criterion
    if not _is_k_chosen(result):
        return f"K = {k} was given, not chosen."
    choices, searched = criterion_choices(result.criteria), f"Of K = {tried.min()} to {tried.max()}"
    choice = choices.loc[criterion]
    if pd.isna(choice.runner_up):
        return f"{searched}, only K = {k} gave a fit that was not rejected."
    dissent = choices.n_components[choices.n_components != k]
    others = "; ".join(
        f"{listed(group.index)} prefer{'s' * (len(group) == 1)} {preferred}"
        for preferred, group in dissent.groupby(dissent)
    )
    return (
        f"{searched}, {criterion} is best at {k}, ahead of K = {choice.runner_up} by "
        f"{choice.gap:,.1f}{', a close call' * bool(choice.gap < _CLOSE_CALL)}. "
        f"{others or 'The other criteria agree'}."
    )


def on_correlation(correlation: pd.DataFrame) -> list[str]:
    """Return a remark on the worst correlation that the model leaves out, if it matters."""
    high = correlation[correlation.may_inflate_k.astype(bool)]
    if high.empty:
        return []
    pair = high.loc[high.typical.idxmax()]
    blocks = listed(map(title, dict.fromkeys([pair.first_block, pair.second_block])))
    return [
        f"Features of {blocks} are still correlated within clusters (typically by "
        f"{pair.typical:.2f}; {pair.first_feature} and {pair.second_feature} by "
        f"{pair.strongest:.2f}). The model takes them as independent, so K may be too high: "
        "neighbouring clusters may be parts of one group."
    ]


def _is_k_chosen(result: Result) -> bool:
    return result.criteria.n_components.nunique() > 1


def _on_collapse(result: Result, in_memory: bool) -> list[str]:
    """Explain a K of 1 that is no finding. The default expects absent clusters to collapse."""
    if not every_rival_collapsed(result):
        return []
    lead = "K = 1 is no finding: every fit with more clusters collapsed"
    if in_memory and not result.options.noise and len(rows := gross_outliers(result)):
        ids = first_few(list(result.dataset.index[rows]), 10)
        return [
            f"{lead}. The likely cause is {counted(len(rows), 'gross outlier')} ({ids}), since a "
            "cluster shrinks onto such a row. Correct or remove them, or allow a noise component, "
            "as the default method (auto) does."
        ]
    cure = "A cluster shrank to too few rows. Use more starts, or the default method (auto)."
    return [f"{lead}. {cure}"] if result.options.method != "auto" else []


def _describe_model(result: Result) -> str:
    model, criterion, why = result.model, result.options.criterion, result.why
    form = model.structure.describe()
    used = "Independent columns were used"
    if model.factors:
        form, used = f"{form}, {counted(model.n_factors, 'factor')}", "The factor model was used"
    value = result.criteria.loc[result.criteria.chosen, criterion].iloc[0]
    passes = f"{result.n_iter} pass{'es' * (result.n_iter != 1)}"
    ending = "converged" if result.converged else f"stopped by {result.stop_reason} after {passes}"
    return (
        f"{form} (method {result.options.method}). {f'{used} because {why}. ' * bool(why)}"
        f"Log-likelihood {result.log_likelihood:.2f}, {result.n_parameters} parameters, "
        f"{criterion} {value:.2f}; EM {ending}."
    )


def _describe_rows(result: Result) -> dict[str, list[str]]:
    """Return the columns of the table of clusters that need the data."""
    names, sample = result.model.component_names, result.diagnostic_rows
    sizes = result.labels.value_counts().reindex(names, fill_value=0)
    columns = {"rows": [f"{size:,}" for size in sizes]}
    if len(names) > 1:
        certainty = pd.Series(1 - sample_uncertainty(result)).groupby(sample.codes).mean()
        columns["mean probability"] = [
            f"{certainty[code]:.1%}" if code in certainty else "" for code in range(len(names))
        ]
    if result.n_components > 1:
        marked = [
            ", ".join(_in_words(sample, marker) for marker in found if marker.margin >= _MARKED)
            or "no feature of its own"
            for found in leading_markers(sample, _MARKERS)
        ]
        columns["marked by"] = [*marked, "rows that fit no cluster"][: len(names)]
    return columns


def _in_words(sample: Sample, marker: Marker) -> str:
    """Name a marker, with its block if the name alone is vague."""
    features = sample.features[marker.block]
    name = features.names[marker.position]
    n_blocks = sum(name in columns for columns in sample.model.columns.values())
    if n_blocks > 1 or pd.api.types.is_number(name):
        name = f"{block_label(marker.block)} {name}"
    if features.is_level[marker.position]:
        return str(name)
    return f"{'high' if marker.is_high else 'low'} {name}"


def _remarks(result: Result) -> list[str]:
    remarks, sample = list[str](), result.diagnostic_rows
    if result.n_components > 1 and not result.model.projections:  # which model it
        remarks += on_correlation(residual_correlation(result))
    if sample.is_partial:
        remarks.append(f"All rows are clustered, but diagnostics use {sample.describe()}.")
    return remarks


def _aligned(table: pd.DataFrame) -> list[str]:
    """Return a table of text as lines, with the figures flush right."""
    columns = []
    for name, cells in table.items():
        pad = str.ljust if name in ("cluster", "marked by") else str.rjust
        columns.append([pad(cell, max(map(len, [name, *cells]))) for cell in [name, *cells]])
    return ["  ".join(["", *row]).rstrip() for row in zip(*columns, strict=True)]


def every_rival_collapsed(result: Result) -> bool:
    """Say whether K = 1 won only because every fit with more clusters collapsed."""
    rivals = result.candidates.status[result.candidates.n_clusters > 1].tolist()
    return result.n_components == 1 and set(rivals) == {Status.COLLAPSED}


def gross_outliers(result: Result) -> Array:
    """Return the positions in the table of the rows that have a wild cell, the wildest first."""
    sample, distances = result.diagnostic_rows, np.zeros(len(result.diagnostic_rows.weights))
    for name, cells in sample.blocks.items():
        if (family := result.model.families[name]).has_coordinates:
            continue
        line = family.unbounded(cells[:, ~np.isnan(cells).all(axis=0)])
        low, middle, high = np.nanquantile(line, [0.1, 0.5, 0.9], axis=0)
        deviations = np.where(high > low, high - low, np.inf) / _DECILES_IN_DEVIATIONS
        distances = np.fmax(distances, np.fmax.reduce(np.abs(line - middle) / deviations, axis=1))
    order = np.argsort(-distances, kind="stable")
    return sample.positions[order[distances[order] > _GROSS]]
