"""A fit's tidy tables: a row for each observation, under headers that R takes as they are."""

from argparse import Namespace

import pandas as pd

from bgmm.cli.folder import ASSOCIATIONS, MARKERS, PARAMETERS, STABILITY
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
