"""Per-replicate outcomes on disk.

A folder holds run.json (the format version and the configuration) and, under replicates/, one
.npz file for each finished task. Files appear atomically, so a run can stop at any moment.
"""

import json
import logging
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from bgmm.io.output import atomic_path
from experiments.harness.study import Arm, Study
from experiments.harness.tasks import Outcomes

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "run.json"
ACCURACY_TABLE = "accuracy.csv"
REPLICATES = "replicates"
DIFFERENCES = {
    "seed": "another seed",
    "software": "another version of the code",
    "arms": "other scenarios or methods",
}


class Store:
    """The outcomes of one study. A folder that holds anything else's is refused."""

    def __init__(self, folder: Path, study: Study) -> None:
        self.folder = folder
        self.study = study
        if any((folder / name).exists() for name in (MANIFEST, ACCURACY_TABLE, REPLICATES)):
            self._refuse_another_configuration()
        else:
            write_json({"format": FORMAT_VERSION, **study.configuration}, folder / MANIFEST)

    def missing(self, arm: Arm) -> np.ndarray:
        """The indices of the replicates that are still to run."""
        done = _read_arm(self.folder, self.study.key(arm))["replicate"]
        return np.flatnonzero(~np.isin(np.arange(arm.reps), done))

    def add(self, arm: Arm, outcomes: Outcomes) -> None:
        """Keep a finished task's outcomes."""
        first, last = outcomes["replicate"][[0, -1]]
        path = self.folder / REPLICATES / self.study.key(arm) / f"{first}-{last}.npz"
        with atomic_path(path) as draft:
            np.savez_compressed(draft, **outcomes)  # type: ignore[arg-type]

    def read(self, arm: Arm) -> pd.DataFrame:
        """The arm's first `reps` replicates, with the columns of `read_results`."""
        outcomes = _read_arm(self.folder, self.study.key(arm))
        return _labelled(outcomes[outcomes["replicate"] < arm.reps], arm.definition)

    def _refuse_another_configuration(self) -> None:
        stored = _read_manifest(self.folder)
        for part, difference in DIFFERENCES.items():
            if stored[part] != self.study.configuration[part]:
                raise ValueError(
                    f"{self.folder} holds the results of another configuration ({difference}; "
                    f"see its {MANIFEST}). Choose another folder, or delete that one."
                )


def read_results(folder: str | Path) -> pd.DataFrame:
    """Read every stored outcome in a results folder, whichever release wrote it.

    Returns
    -------
    DataFrame
        A row for each arm, replicate and criterion. `arm` is a key of "arms" in run.json;
        `n_components` is the chosen K, or 0 if the replicate failed; `collapsed` counts the
        candidates excluded. Where partitions were scored there are `best_match` and `ari` too.
    """
    arms = _read_manifest(Path(folder))["arms"]
    frames = [
        _labelled(_read_arm(Path(folder), key), definition).assign(arm=key)
        for key, definition in arms.items()
    ]
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


def write_json(value: Any, path: Path) -> None:
    """Write a JSON file atomically."""
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["format"]) == FORMAT_VERSION:
            return {part: manifest[part] for part in DIFFERENCES}
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{folder} has no readable {MANIFEST}, so its results are of unknown origin. "
            "Choose another folder."
        ) from error
    raise ValueError(
        f"{folder} is in results format {version}, and this release reads format "
        f"{FORMAT_VERSION}. Upgrade bgmm, or choose another folder."
    )


def _read_arm(folder: Path, key: str) -> pd.DataFrame:
    files = map(_read_task, sorted((folder / REPLICATES / key).glob("*.npz")))
    frames = [frame for frame in files if frame is not None]
    if not frames:
        return pd.DataFrame(columns=["replicate", "criterion", "n_components"], dtype=int)
    # Two runs at once in one folder may both have done a replicate.
    outcomes = pd.concat(frames).drop_duplicates(["replicate", "criterion"])
    return outcomes.sort_values("replicate", kind="stable", ignore_index=True)


def _read_task(path: Path) -> pd.DataFrame | None:
    try:
        with path.open("rb") as file:
            return pd.DataFrame(dict(np.load(file)))
    except BadZipFile, EOFError, ValueError, zlib.error:
        logger.warning("%s is damaged and is ignored; a run redoes its replicates", path)
        return None


def _labelled(outcomes: pd.DataFrame, definition: dict[str, Any]) -> pd.DataFrame:
    return outcomes.assign(
        scenario=definition["scenario"]["name"],
        method=definition["procedure"]["method"],
        correct=outcomes["n_components"] == len(definition["scenario"]["weights"]),
    )
