"""The look of the figures: one journal column wide, and legible without colour."""

import math
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLUMN_WIDTH = 3.5  # inches
PANEL_HEIGHT = 1.15
LEGEND_CHARACTERS = 50  # as many as fit across the column

# Okabe and Ito's palette. Each series also has its own marker.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#000000", "#56B4E9", "#D55E00")
MARKERS = "os^Dv<>PX*hp"

STYLE: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "figure.labelsize": 7,
    "lines.linewidth": 0.9,
    "lines.markersize": 2.8,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.3,
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "text.parse_math": False,  # a scenario's name may hold dollar signs
}


def series_style(index: int) -> dict[str, Any]:
    """The colour and marker of a series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def wrapped(name: str) -> str:
    """A user's name for a scenario, in lines that fit a panel's title or an axis."""
    return textwrap.fill(name, 22, max_lines=3)


def column_figure(height: float) -> Figure:
    """An empty figure, one column wide."""
    return Figure(figsize=(COLUMN_WIDTH, height), layout="constrained")


def scenario_panels(
    table: pd.DataFrame, height: float = PANEL_HEIGHT
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A figure, and for each scenario a titled panel and its rows. Panels fill column by column."""
    scenarios = table.groupby("scenario", sort=False)
    n_columns = min(2, len(scenarios))
    n_rows = math.ceil(len(scenarios) / n_columns)
    figure = column_figure(0.9 + height * n_rows)
    grid = figure.add_gridspec(n_rows, n_columns)
    return figure, [
        (figure.add_subplot(grid[i % n_rows, i // n_rows], title=wrapped(name)), rows)
        for i, (name, rows) in enumerate(scenarios)
    ]


def add_legend(figure: Figure) -> None:
    """One legend above all panels."""
    # Not get_legend_handles_labels, which would drop a rival whose name starts with "_".
    entries = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    labels = [textwrap.fill(label, LEGEND_CHARACTERS) for label in entries]
    for n_columns in range(5 if len(entries) <= 5 else 4, 0, -1):
        legend = figure.legend(
            entries.values(), labels, loc="outside upper center", ncols=n_columns
        )
        box = legend.get_window_extent()
        if box.width <= figure.bbox.width or n_columns == 1:
            break
        legend.remove()
    if n_columns < min(len(entries), 4):  # long names take rows that the panels would lose
        figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write NAME.pdf and NAME.png, without a date, so that a rerun gives the same bytes."""
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    figure.savefig(folder / f"{name}.png")
