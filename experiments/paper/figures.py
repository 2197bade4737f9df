"""Figures of the results, each drawn from one tidy summary."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.harness.procedures import OWN
from experiments.harness.statistics import ari_view
from experiments.paper.illustrations import scenario_pictures
from experiments.paper.style import (
    PANEL_HEIGHT,
    add_legend,
    column_figure,
    scenario_panels,
    series_style,
    wrapped,
)
from experiments.paper.summaries import AS_PUBLISHED, POOLED

RIGHT_K = "Share of replicates with the right K"
MEAN_ARI = "Mean adjusted Rand index"
SHARE_LIMITS = (-0.04, 1.04)
MAX_TICKS = 8
# Series often coincide, and hollow markers let each show.
HOLLOW: dict[str, Any] = {"fillstyle": "none", "markersize": 3.6, "markeredgewidth": 0.7}


def dot_plot(
    table: pd.DataFrame, down: str, series: str, label: str, value: str = "accuracy"
) -> Figure:
    """Estimates and their intervals: a band for each value of `down`, a marker for each series."""
    figure = _dot_figure(table, down, series)
    _dots(figure.add_subplot(ylabel=down.capitalize()), table, down, series, value)
    figure.supxlabel(label, x=0.56)
    add_legend(figure)
    return figure


def study_plot(table: pd.DataFrame) -> Figure:
    """Right K beside the ARI, from a row of `accuracy_and_ari` for each scenario and method."""
    named = table.assign(method=table["method"] + " (" + table["criterion"] + ")")
    figure = _dot_figure(named, "scenario", "method")
    left, right = figure.subplots(1, 2, sharey=True)
    _dots(left, named, "scenario", "method", "accuracy")
    _dots(right, ari_view(named), "scenario", "method", "mean")
    left.set(xlabel="Share with the right K", ylabel="Scenario")
    right.set(xlabel="Mean ARI")
    add_legend(figure)
    return figure


def _dot_figure(table: pd.DataFrame, down: str, series: str) -> Figure:
    return column_figure(0.8 + 0.075 * table[down].nunique() * (table[series].nunique() + 1))


def _dots(axes: Axes, table: pd.DataFrame, down: str, series: str, value: str) -> None:
    bands, groups = pd.Index(table[down].unique()), table.groupby(series, sort=False)
    for index, (name, rows) in enumerate(groups):
        heights = bands.get_indexer(rows[down]) + (index + 1) / (len(groups) + 1) - 0.5
        style = series_style(index)
        axes.hlines(heights, rows["ci_low"], rows["ci_high"], color=style["color"])
        axes.plot(rows[value], heights, linestyle="", label=name, **style)
    for band in range(0, len(bands), 2):
        axes.axhspan(band - 0.5, band + 0.5, color="0.94", linewidth=0, zorder=0)
    axes.set_yticks(range(len(bands)), bands.map(wrapped))
    axes.set_ylim(len(bands) - 0.5, -0.5)


def line_panels(
    table: pd.DataFrame,
    x: str,
    x_label: str,
    series: str,
    label: str,
    value: str = "accuracy",
    scale: str = "linear",
    height: float = PANEL_HEIGHT,
) -> Figure:
    """A panel for each scenario, with a line for each series, in a band if it has intervals."""
    figure, panels = scenario_panels(table, height)
    for axes, scenario in panels:
        for index, (name, rows) in enumerate(scenario.groupby(series, sort=False)):
            style = series_style(index) | HOLLOW
            axes.plot(rows[x], rows[value], label=name, **style)
            if "ci_low" in rows:
                band = rows[x], rows["ci_low"], rows["ci_high"]
                axes.fill_between(*band, color=style["color"], alpha=0.2, linewidth=0)
        axes.set(xscale=scale, ylim=SHARE_LIMITS, yticks=[0, 0.5, 1])
        ticks = np.unique(scenario[x])[:: 1 + (scenario[x].nunique() - 1) // MAX_TICKS]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
    figure.supxlabel(x_label)
    figure.supylabel(label)
    add_legend(figure)
    return figure


def own_rules_marked(table: pd.DataFrame) -> pd.DataFrame:
    """Mark the methods to which the criterion in an axis's label does not apply."""
    if "criterion" not in table or "method" not in table:
        return table
    return table.assign(
        method=table["method"].mask(table["criterion"] == OWN, table["method"] + f" ({OWN})")
    )


class Drawing(NamedTuple):
    """The summary that a figure shows, which of its rows (a query), and how."""

    summary: str
    rows: str | None
    draw: Callable[[pd.DataFrame], Figure]


_by_method = partial(dot_plot, down="scenario", series="method")
_by_blocks = partial(dot_plot, down="scenario", series="setting")
_by_criterion = partial(dot_plot, series="criterion", label=f"{RIGHT_K} (BGMMn)")
_by_size = partial(line_panels, x="n", x_label="Rows", scale="log")
_by_separation = partial(
    line_panels, x="separation", x_label="Separation (1 is the scenario's own)", scale="log"
)
_METHODS_LINES: dict[str, Any] = {"series": "method", "label": f"{RIGHT_K} (AIC)"}
_CRITERIA_LINES: dict[str, Any] = {"series": "criterion", "label": f"{RIGHT_K} (BGMMn)"}
BGMMN, AIC = "method == 'BGMMn'", "criterion == 'AIC'"

distance_plot = partial(
    line_panels,
    x="distance",
    x_label="Distance between centres, in standard deviations",
    series="method",
    label=RIGHT_K,
    height=1.6,
)
DRAWINGS = {
    "accuracy": Drawing("table2_accuracy", None, partial(_by_method, label=f"{RIGHT_K} (AIC)")),
    "criteria": Drawing("criteria", BGMMN, partial(_by_criterion, down="scenario")),
    "settings": Drawing(
        "settings", f"scenario == '{POOLED}'", partial(_by_criterion, down="setting")
    ),
    "chosen_k": Drawing(
        "chosen_k",
        f"{BGMMN} and n_components > 0",
        partial(
            line_panels,
            x="n_components",
            x_label="Chosen K",
            series="criterion",
            value="share",
            label="Share of replicates (BGMMn)",
        ),
    ),
    "best_match": Drawing(
        "best_match", None, partial(_by_method, value="mean", label="Mean best-match accuracy")
    ),
    "ari": Drawing("ari", None, partial(_by_method, value="mean", label=MEAN_ARI)),
    "blocks": Drawing("blocks", AIC, partial(_by_blocks, label=f"{RIGHT_K} (BGMMn, AIC)")),
    "blocks_ari": Drawing(
        "blocks_ari", AIC, partial(_by_blocks, value="mean", label=f"{MEAN_ARI} (BGMMn, AIC)")
    ),
    "sample_size": Drawing("sample_size", AS_PUBLISHED, partial(_by_size, **_METHODS_LINES)),
    "sample_size_criteria": Drawing("sample_size", BGMMN, partial(_by_size, **_CRITERIA_LINES)),
    "separation": Drawing("separation", AS_PUBLISHED, partial(_by_separation, **_METHODS_LINES)),
    "separation_criteria": Drawing("separation", BGMMN, partial(_by_separation, **_CRITERIA_LINES)),
    "default_accuracy": Drawing("default_accuracy", None, partial(_by_method, label=RIGHT_K)),
    "scenarios": Drawing("samples", None, scenario_pictures),
}
