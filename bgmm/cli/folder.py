"""The output folder: whether results may go there, and the files that the commands write."""

import os
import warnings
from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bgmm.diagnostics.associations import strongest_columns
from bgmm.io.output import atomic_path, write_csv
from bgmm.report.refitting import are_levels_cheap
from bgmm.result import FitResult
from bgmm.search.criteria import EBC

ASSIGNMENTS = ("labels.csv", "responsibilities.csv")
MODEL, CRITERIA = "model.npz", "criteria.csv"
MARKERS, PARAMETERS = "markers.csv", "parameters.csv"
STABILITY, ASSOCIATIONS = "stability.csv", "associations.csv"
SCORES, LOADINGS, VARIANCE = "factor_scores.csv", "factor_loadings.csv", "factor_variance.csv"
FOLLOWED, SURVIVAL, LEVELS = "factor_associations.csv", "survival.csv", "levels.csv"
# Users keep files of these names too, so ours are told by how they start.
_HEADERS = {
    ASSIGNMENTS[0]: b"id,cluster,probability",
    MARKERS: b"cluster,block,feature,difference,auc",
    PARAMETERS: b"cluster,block,feature,parameter,value",
    STABILITY: b"cluster,jaccard,",
    ASSOCIATIONS: b"annotation,kind,",
    SCORES: b"id,factor_1",
    LOADINGS: b"block,feature,factor_1",
    VARIANCE: b"factor,block,variance_explained",
    FOLLOWED: b"annotation,factor,kind,",
    LEVELS: b"n_components,smallest,valley,",
    SURVIVAL: b"cluster,rows,events,expected,",
}

_RESAMPLES, _FEW_RESAMPLES, _MANY_CELLS = 100, 20, 10**6
_TRACKS = 8


def check_folder(out: Path, names: Collection[str], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, a folder in which writing would fail or destroy other data."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise ValueError(f"{existing} is not a folder that you can write to. Choose another --out.")
    sources = {Path(path).resolve() for path in inputs if path}
    for target in (out / name for name in names if (out / name).exists()):
        if target.resolve() in sources or not (_holds_results(out) and _is_result(target)):
            raise ValueError(
                f"{target} would be replaced, but it is an input or not a result of bgmm. "
                "Move it, or choose another --out."
            )
    if MODEL not in names and (out / MODEL).exists() and _holds_results(out):
        raise ValueError(f"{out} holds a fit, whose labels would be lost. Choose another --out.")


def write_assignments(
    folder: Path, labels: pd.Series, probability: pd.Series, responsibilities: pd.DataFrame
) -> None:
    """Write each row's cluster with its probability, and all its responsibilities."""
    table = pd.DataFrame({"cluster": labels, "probability": probability})
    for name, frame in zip(ASSIGNMENTS, (table, responsibilities), strict=True):
        write_csv(frame.rename_axis("id"), folder / name)


def remove_stale(out: Path, written: Collection[str]) -> None:
    """Remove an earlier run's tables that this one did not replace: they are of other clusters."""
    for name in _HEADERS.keys() - written:
        if _is_result(out / name):
            (out / name).unlink()


def _holds_results(folder: Path) -> bool:
    return _is_result(folder / ASSIGNMENTS[0])


def _is_result(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _HEADERS.get(path.name, b"") in file.readline(100).replace(b'"', b"")


def table_names(arguments: Namespace) -> list[str]:
    """Return the files that the arguments ask for."""
    optional = dict.fromkeys([STABILITY, LEVELS], arguments.resamples != 0) | {
        SURVIVAL: arguments.survival
    }
    optional |= dict.fromkeys([ASSOCIATIONS, FOLLOWED], arguments.annotation_table)
    always = [CRITERIA, MARKERS, PARAMETERS, SCORES, LOADINGS, VARIANCE]
    return [*always, *(name for name, wanted in optional.items() if wanted)]


def result_tables(
    result: FitResult, annotations: pd.DataFrame | None, arguments: Namespace
) -> dict[str, pd.DataFrame]:
    """Compute the tables, by the names of their files. One cluster is compared with nothing."""
    factors, pair = result.factors(), arguments.survival
    shares = factors.variance_explained.stack().rename("variance_explained")
    found = {CRITERIA: _criteria(result), PARAMETERS: _parameters(result)}
    if result.n_components > 1:
        found |= _between_clusters(result, annotations, arguments)
    if arguments.resamples != 0 and (arguments.resamples or are_levels_cheap(result)):
        seed, n_jobs = result.options.seed, arguments.n_jobs
        found[LEVELS] = result.levels(annotations, random_state=seed, n_jobs=n_jobs)
    found[SCORES] = factors.scores.rename_axis("id").reset_index()
    found |= {LOADINGS: factors.loadings.reset_index(), VARIANCE: shares.reset_index()}
    if annotations is not None:
        found[FOLLOWED] = factors.associations(annotations, survival=pair).reset_index()
    if annotations is not None and pair:
        survival = result.survival(*(annotations[name] for name in pair))
        found[SURVIVAL] = survival.table.assign(p_value=survival.p_value).reset_index()
    return found


def _between_clusters(
    result: FitResult, annotations: pd.DataFrame | None, arguments: Namespace
) -> dict[str, pd.DataFrame]:
    found = {MARKERS: result.markers(arguments.markers)}
    if arguments.resamples != 0:
        try:
            found[STABILITY] = _stability(result, arguments)
        except ValueError as error:  # the fit is worth having without it
            warnings.warn(f"{STABILITY} was not written: {error}", stacklevel=1)
    if annotations is not None:
        table = result.associations(annotations, survival=arguments.survival)
        found[ASSOCIATIONS] = table.reset_index()
    return found


def write_heatmap(
    result: FitResult, annotations: pd.DataFrame | None, tables: dict[str, pd.DataFrame], path: Path
) -> None:
    """Draw the heat map, in the format that the file's suffix names."""
    if annotations is not None:  # those that go with the clusters most, as in the report
        ranked = tables.get(ASSOCIATIONS, tables[FOLLOWED]).set_index("annotation")
        annotations = strongest_columns(annotations, ranked, _TRACKS)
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
