"""The output folder: whether results may go there, and the files that both commands write."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from bgmm.io.output import write_csv

ASSIGNMENTS = ("labels.csv", "responsibilities.csv")
MODEL, CRITERIA = "model.npz", "criteria.csv"
MARKERS, PARAMETERS = "markers.csv", "parameters.csv"
STABILITY, ASSOCIATIONS = "stability.csv", "associations.csv"
# Users keep files of these names too, so ours are told by how they start.
_HEADERS = {
    ASSIGNMENTS[0]: b"id,cluster,probability",
    MARKERS: b"cluster,block,feature,difference,auc",
    PARAMETERS: b"cluster,block,feature,parameter,value",
    STABILITY: b"cluster,jaccard,",
    ASSOCIATIONS: b"annotation,kind,",
}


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
