"""A result in plain words, for the terminal, a notebook and the top of the report."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.components import component_weights
from bgmm.diagnostics.features import cluster_means
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.sample import Sample, feature_names
from bgmm.families.catalog import block_label, title
from bgmm.model.mixture import NOISE, Mixture
from bgmm.support.phrases import counted, listed
from bgmm.support.workers import Workers

_MARKERS = 3
_MARKED = 0.25  # standard deviations from the mean of all rows, for a feature to be named
_CLOSE_CALL = 6  # in the criterion: less than strong evidence, on the usual scale for BIC


class Summary(NamedTuple):
    """The parts of a summary, as text that is yet to be laid out."""

    headline: str
    clusters: pd.DataFrame
    facts: dict[str, str]
    notes: list[str]

    def as_text(self) -> str:
        """Lay the summary out for a terminal."""
        lines = [f"{topic}: {fact}" for topic, fact in self.facts.items()]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join([self.headline, "", *_aligned(self.clusters), "", *lines])


def summarise(result: Fitted) -> Summary:
    """Describe the clusters, the choice of K and the model. Rows that are lazy are left unread."""
    model, in_memory = result.model, not result.dataset.table.is_lazy
    headline = (
        f"{counted(model.n_components, 'cluster')} in {result.dataset.table.n_rows:,} rows, "
        f"from {describe_features(model)}"
    )
    clusters = {
        "cluster": [cluster_label(model, name) for name in model.component_names],
        "weight": [f"{weight:.1%}" for weight in component_weights(model)],
    }
    facts = {"Why this K": why_this_k(result), "Model": _describe_model(result)}
    if not in_memory:
        return Summary(headline, pd.DataFrame(clusters), facts, list(result.notes))
    with Workers(1):  # BLAS threads only get in the way of such small products
        table, remarks = pd.DataFrame(clusters | _describe_rows(result)), _remarks(result)
    return Summary(headline, table, facts, [*result.notes, *remarks])


def cluster_label(model: Mixture, name: Any) -> str:
    """Return how a table or a legend names a component."""
    return "noise (-1)" if model.background and name == NOISE else str(name)


def describe_features(model: Mixture) -> str:
    """Count the modelled features of each block."""
    widths = {block_label(name): len(model.columns[name]) for name in model.parameters}
    counts = listed(f"{width:,} {name}" for name, width in widths.items())
    return f"{counts} feature{'s' * (sum(widths.values()) > 1)}"


def why_this_k(result: Fitted) -> str:
    """Say which criterion chose K, how clearly, and what the others prefer."""
    tried, criterion = result.criteria.n_components, result.options.criterion
    if tried.nunique() == 1:
        return f"K = {result.n_components} was given, not chosen."
    choices = result.criterion_choices()
    own = choices.loc[criterion]
    text = f"Of K = {tried.min()} to {tried.max()}, {criterion} is best at {result.n_components}"
    if pd.notna(own.runner_up):
        closeness = ", a close call" if own.gap < _CLOSE_CALL else ""
        text += f", ahead of K = {own.runner_up} by {own.gap:,.1f}{closeness}"
    dissent = choices.n_components[choices.n_components != result.n_components]
    others = "; ".join(
        f"{listed(own.index)} prefer{'s' * (len(own) == 1)} {k}"
        for k, own in dissent.groupby(dissent)
    )
    return f"{text}. {others or 'The other criteria agree'}."


def _describe_model(result: Fitted) -> str:
    criterion, passes = (
        result.options.criterion,
        f"{result.n_iter} pass{'es' * (result.n_iter != 1)}",
    )
    value = result.criteria.loc[result.criteria.chosen, criterion].iloc[0]
    ending = "converged" if result.converged else f"stopped by {result.stop_reason} after {passes}"
    return (
        f"{result.model.structure.describe()} (method {result.options.method}). Log-likelihood "
        f"{result.log_likelihood:.2f}, {result.n_parameters} parameters, {criterion} {value:.2f}; "
        f"EM {ending}."
    )


def _describe_rows(result: Fitted) -> dict[str, list[str]]:
    """Return the columns of the table of clusters that need the data."""
    names, sample = result.model.component_names, result.diagnostic_rows
    sizes = result.labels.value_counts().reindex(names, fill_value=0)
    columns = {"rows": [f"{size:,}" for size in sizes]}
    if len(names) > 1:
        certainty = pd.Series(sample.responsibilities.max(axis=1)).groupby(sample.codes).mean()
        columns["mean probability"] = [
            f"{certainty[code]:.1%}" if code in certainty else "" for code in range(len(names))
        ]
    if result.n_components > 1:
        columns["marked by"] = [*_markers(sample), "rows that fit no cluster"][: len(names)]
    return columns


def _markers(sample: Sample) -> list[str]:
    """Name the features in which each cluster lies furthest from the mean of all rows."""
    means = cluster_means(sample)
    scores = np.hstack([own.scores for own in means.values()])
    names = pd.Series(np.concatenate([feature_names(sample.model, block) for block in means]))
    blocks = np.repeat(list(means), [own.scores.shape[1] for own in means.values()])
    is_vague = names.duplicated(keep=False).to_numpy() | names.map(pd.api.types.is_number)

    def phrase(score: float, at: int) -> str:
        name = f"{block_label(blocks[at])} {names[at]}" if is_vague[at] else names[at]
        return f"{'high' if score > 0 else 'low'} {name}"

    tops = np.argsort(-np.abs(scores), axis=1, kind="stable")[:, :_MARKERS]
    return [
        ", ".join(phrase(own[j], j) for j in top if abs(own[j]) >= _MARKED)
        for own, top in zip(scores, tops, strict=True)
    ]


def _remarks(result: Fitted) -> list[str]:
    remarks, sample = list[str](), result.diagnostic_rows
    if result.n_components > 1:
        correlation = result.residual_correlation()
        if len(high := correlation[correlation.may_inflate_k.astype(bool)]):
            remarks.append(_on_correlation(high.loc[high.typical.idxmax()]))
    if sample.is_partial:
        remarks.append(f"All rows are clustered, but diagnostics use {sample.describe()}.")
    return remarks


def _on_correlation(pair: pd.Series) -> str:
    blocks = listed(map(title, dict.fromkeys([pair.first_block, pair.second_block])))
    return (
        f"Features of {blocks} are still correlated within clusters (typically by "
        f"{pair.typical:.2f}; {pair.first_feature} and {pair.second_feature} by "
        f"{pair.strongest:.2f}). The model takes them as independent, so K may be too high: "
        "neighbouring clusters may be parts of one group."
    )


def _aligned(table: pd.DataFrame) -> list[str]:
    """Return a table of text as lines, with the figures flush right."""
    columns = []
    for name, cells in table.items():
        pad = str.ljust if name in ("cluster", "marked by") else str.rjust
        columns.append([pad(cell, max(map(len, [name, *cells]))) for cell in [name, *cells]])
    return ["  ".join(["", *row]).rstrip() for row in zip(*columns, strict=True)]
