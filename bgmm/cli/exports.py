"""What goes into a paper: the heat map, and tidy tables whose headers R takes as they are."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bgmm.cli.folder import ASSOCIATIONS, MARKERS, PARAMETERS, STABILITY
from bgmm.io.output import atomic_path
from bgmm.result import FitResult


def table_names(arguments: Namespace) -> list[str]:
    """Return the files that the arguments ask for."""
    optional = {STABILITY: arguments.resamples, ASSOCIATIONS: arguments.annotation_table}
    return [MARKERS, PARAMETERS, *(name for name, wanted in optional.items() if wanted)]


def tables(
    result: FitResult, annotations: pd.DataFrame | None, arguments: Namespace
) -> dict[str, pd.DataFrame]:
    """Compute the tables, by the names of their files."""
    found = {MARKERS: result.markers(arguments.markers), PARAMETERS: _parameters(result)}
    if arguments.resamples:
        found[STABILITY] = _stability(result, arguments)
    if annotations is not None:
        found[ASSOCIATIONS] = result.associations(annotations).reset_index()
    return found


def write_heatmap(result: FitResult, annotations: pd.DataFrame | None, path: Path) -> None:
    """Draw the heat map, in the format that the file's suffix names."""
    figure = Figure((10, 7.5), layout="constrained")
    result.plot("heatmap", annotations=annotations, ax=figure.add_subplot())
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=300, bbox_inches="tight")


def _parameters(result: FitResult) -> pd.DataFrame:
    """Give each value a row, since a level's name would be no fit header."""
    model, keys = result.model, ["cluster", "block", "feature"]
    weights = {"cluster": model.component_names, "value": model.component_weights}
    profiles = result.profiles().drop(columns=["observed_mean", "z_score"], errors="ignore")
    values = profiles.melt(keys, var_name="parameter", ignore_index=False).dropna(subset="value")
    parts = pd.DataFrame(weights).assign(parameter="weight"), values.sort_index(kind="stable")
    return pd.concat(parts)[[*keys, "parameter", "value"]]


def _stability(result: FitResult, arguments: Namespace) -> pd.DataFrame:
    effort = {name: getattr(arguments, name) for name in ("n_jobs", "progress")}
    seed = arguments.random_state or 0
    stability = result.stability(arguments.resamples, random_state=seed, **effort)
    return stability.clusters.rename_axis("cluster").reset_index()
