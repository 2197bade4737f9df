"""What goes into a paper: the heat map, and tidy tables whose headers R takes as they are."""

import warnings
from argparse import Namespace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bgmm.cli.folder import ASSOCIATIONS, CRITERIA, MARKERS, PARAMETERS, STABILITY
from bgmm.io.output import atomic_path
from bgmm.result import FitResult
from bgmm.selection.criteria import EBC

_RESAMPLES, _FEW_RESAMPLES, _MANY_CELLS = 100, 20, 10**6
_TRACKS = 8


def table_names(arguments: Namespace) -> list[str]:
    """Return the files that the arguments ask for."""
    optional = {STABILITY: arguments.resamples != 0, ASSOCIATIONS: arguments.annotation_table}
    return [CRITERIA, MARKERS, PARAMETERS, *(name for name, wanted in optional.items() if wanted)]


def tables(
    result: FitResult, annotations: pd.DataFrame | None, arguments: Namespace
) -> dict[str, pd.DataFrame]:
    """Compute the tables, by the names of their files."""
    found = {
        CRITERIA: _criteria(result),
        MARKERS: result.markers(arguments.markers),
        PARAMETERS: _parameters(result),
    }
    if arguments.resamples != 0:
        try:
            found[STABILITY] = _stability(result, arguments)
        except ValueError as error:  # the fit is worth having without it
            warnings.warn(f"{STABILITY} was not written: {error}", stacklevel=1)
    if annotations is not None:
        found[ASSOCIATIONS] = result.associations(annotations).reset_index()
    return found


def write_heatmap(result: FitResult, annotations: pd.DataFrame | None, path: Path) -> None:
    """Draw the heat map, in the format that the file's suffix names."""
    if annotations is not None:  # those that go with the clusters most, as in the report
        strongest = result.associations(annotations).index[:_TRACKS]
        annotations = annotations.loc[:, annotations.columns.isin(strongest)]
    figure = Figure((10, 7.5), layout="constrained")
    result.plot("heatmap", annotations=annotations, ax=figure.add_subplot())
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=300, bbox_inches="tight")


def _criteria(result: FitResult) -> pd.DataFrame:
    """Put last the criterion that only some fits have, so that the others keep their places."""
    return result.criteria[sorted(result.criteria, key=lambda name: name == EBC)]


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
    n_cells = sum(cells.size for cells in result.diagnostic_rows.blocks.values())
    count = arguments.resamples or (_RESAMPLES if n_cells <= _MANY_CELLS else _FEW_RESAMPLES)
    stability = result.stability(count, random_state=seed, **effort)
    return stability.clusters.rename_axis("cluster").reset_index()
