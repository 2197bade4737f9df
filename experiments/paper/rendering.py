"""Make every table and figure from the CSV files."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib.style
import pandas as pd

from experiments.paper.figures import DRAWINGS, distance_plot, own_rules_marked, study_plot
from experiments.paper.files import read_summary
from experiments.paper.illustrations import covariance_shapes
from experiments.paper.style import STYLE, save
from experiments.paper.tables import DISTANCE, LAYOUTS, STUDY, write_table

DRAWN = (*DRAWINGS, "covariance_shapes")


def render(names: Sequence[str], source: Path, destination: Path) -> None:
    """Render the named summaries in `source` as Markdown, LaTeX, PDF and PNG."""
    summaries = {name: read_summary(source, name) for name in names}
    for name in LAYOUTS.keys() & summaries.keys():
        write_table(name, summaries[name], destination)
    with matplotlib.style.context(["default", STYLE]):
        for name, (summary, rows, draw) in DRAWINGS.items():
            if (table := summaries.get(summary)) is not None:
                shown = table if rows is None else table.query(rows)
                save(draw(own_rules_marked(shown)), destination, name)
        save(covariance_shapes(), destination, "covariance_shapes")


def render_study(table: pd.DataFrame, folder: Path) -> None:
    """Render `simulate`'s table: each method under its first criterion, and then under all."""
    first = table.drop_duplicates(["scenario", "method"])
    write_table("accuracy", first, folder, STUDY)
    write_table("criteria", table, folder, STUDY)
    with matplotlib.style.context(["default", STYLE]):
        save(study_plot(first), folder, "accuracy")


def render_distance(table: pd.DataFrame, folder: Path) -> None:
    """Render the table of `experiments.distance`."""
    write_table("distance", table, folder, DISTANCE)
    with matplotlib.style.context(["default", STYLE]):
        titled = table.assign(scenario="Four centres under three factors")
        save(distance_plot(titled), folder, "distance")
