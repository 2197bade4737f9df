"""A result in plain words, for the terminal, a notebook and the top of the report."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.features import Marker, leading_markers
from bgmm.diagnostics.goodness import residual_correlation
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.separation import continua
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.em.fits import Status
from bgmm.families.catalog import title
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
# What to do next, in Python and in the shell.
_AFTER_ONE = {
    "factors() shows the gradients along which the {rows} differ.": (
        "report.html and the factor_*.csv files show the gradients along which the {rows} differ."
    ),
    "at(k) cuts them into k groups all the same, and levels() compares each k.": (
        "--n-components k cuts them into k groups all the same."
    ),
    'If they are genes, fit with method="modules".': "If they are genes, add --method modules.",
}
_AFTER_SEVERAL = {
    "associations(table) checks the clusters against batches and known traits.": (
        "--annotation-table FILE checks the clusters against batches and known traits."
    ),
    "levels() shows how sure K is, and at(k) gives another.": "--n-components k gives another K.",
}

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


def summarise(result: Result, in_shell: bool = False) -> Summary:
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
    names, n_rows = Names.of(result), result.dataset.table.n_rows
    headline = (
        f"{counted(model.n_components, 'cluster')} in {n_rows:,} {names.rows}, "
        f"from {describe_features(model, names)}{': no distinct clusters' * is_one_cloud}"
    )
    facts["Model"], steps = (
        _describe_model(result),
        _AFTER_ONE if model.n_components == 1 else _AFTER_SEVERAL,
    )
    next_steps = " ".join(steps.values() if in_shell else steps).format(rows=names.rows)
    advice = [] if warnings else [f"Next: {next_steps}"]  # a warning has its own cure
    return Summary(warnings, headline, pd.DataFrame(clusters), facts, notes, advice)


def cluster_label(model: Mixture, name: Any) -> str:
    """Return how a table or a legend names a component."""
    return "noise (-1)" if model.background and name == NOISE else str(name)


def describe_features(model: Mixture, names: Names | None = None) -> str:
    """Count the modelled features of each block."""
    widths = {name: len(model.columns[name]) for name in model.parameters}
    counts = listed(f"{width:,} {(names or Names()).block(name)}" for name, width in widths.items())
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
    """Say which criterion chose K, how clearly, and what any others would choose."""
    tried, k = result.criteria.n_components, result.n_components
    criterion = result.options.criterion
    if not _is_k_chosen(result):
        return f"K = {k} was given, not chosen."
    choices, searched = criterion_choices(result.criteria), f"Of K = {tried.min()} to {tried.max()}"
    choice = choices.loc[criterion]
    if pd.isna(choice.runner_up):
        return f"{searched}, only K = {k} gave a fit that was not rejected."
    # A criterion that is still falling at the top of the range has chosen nothing.
    is_dissent = (choices.n_components != k) & ~choices.at_limit & are_criteria_rivals(result)
    dissent = choices.n_components[is_dissent]
    others = "".join(
        f" {listed(group.index)} prefer{'s' * (len(group) == 1)} {preferred}."
        for preferred, group in dissent.groupby(dissent)
    )
    return (
        f"{searched}, {criterion} is best at {k}, ahead of K = {choice.runner_up} by "
        f"{choice.gap:,.1f}{', a close call' * bool(choice.gap < _CLOSE_CALL)}.{others}"
    )


def are_criteria_rivals(result: Result) -> bool:
    """Say whether a fit under another criterion would have had the same candidates to choose from.

    The default's criterion steers its moves and picks its columns, its rank and where it stops.
    """
    options = result.options
    return not (options.method == "auto" or options.has_default_starts or result.model.factors)


def on_correlation(correlation: pd.DataFrame) -> list[str]:
    """Return a remark on the worst correlation that the model leaves out, if it matters."""
    if correlation.empty or (high := correlation[correlation.may_inflate_k.astype(bool)]).empty:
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
    return [f"{lead}. {cure}"] if not result.options.has_default_starts else []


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
            ", ".join(_in_words(result, marker) for marker in found if marker.margin >= _MARKED)
            for found in leading_markers(sample, _MARKERS, mirrored=False)
        ]
        is_mirror = len(marked) == 2 and any(marked)
        marked = [
            own or ("the reverse" if is_mirror else "no feature of its own") for own in marked
        ]
        columns["marked by"] = [*marked, "rows that fit no cluster"][: len(names)]
    return columns


def _in_words(result: Result, marker: Marker) -> str:
    """Name a marker, with its block if the name alone is vague."""
    features = result.diagnostic_rows.features[marker.block]
    name = features.names[marker.position]
    n_blocks = sum(name in columns for columns in result.model.columns.values())
    if n_blocks > 1 or pd.api.types.is_number(name):
        name = f"{Names.of(result).block(marker.block)} {name}"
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
