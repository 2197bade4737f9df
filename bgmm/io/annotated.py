"""The parts of AnnData's and MuData's files that hold a block, or describe its samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bgmm.io.tables.binary import import_extra

SUFFIXES = (".h5ad", ".h5mu")


def read_matrix(
    path: Path, block: str, modality: str | None, layer: str | None
) -> tuple[Any, pd.Index, pd.Index]:
    """Return X or a layer (n, p), dense or sparse, with the names of its rows and columns.

    Of a MuData, the default modality is the only one, or the one that has the block's name.
    """
    with _opened(path) as (group, read):
        if modality or "mod" in group:
            names = list(group.get("mod", ()))
            default = names[0] if len(names) == 1 else block if block in names else None
            group = _member(group.get("mod", {}), modality or default, "modality")
        use_x = layer is None and "X" in group
        cells = group["X"] if use_x else _member(group.get("layers", {}), layer, "layer")
        return read(cells), read(group["obs"]).index, read(group["var"]).index


def read_obs(path: Path, modality: str | None) -> pd.DataFrame:
    """Return the table of observations, that of one modality if it is named."""
    with _opened(path) as (group, read):
        if modality or ("mod" in group and read(group["obs"]).empty):
            group = _member(group.get("mod", {}), modality, "modality")
        return read(group["obs"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """Yield the file and AnnData's reader of one element, since the whole may be far larger."""
    read, h5py = import_extra("anndata.io", "anndata").read_elem, import_extra("h5py", "anndata")
    with path.open("rb") as stream:
        try:
            with h5py.File(stream) as file:
                yield file, read
        except (OSError, KeyError) as error:
            raise ValueError(
                f"this is not a whole {path.suffix} file. Save or download it again."
            ) from error


def _member(group: Any, name: str | None, option: str) -> Any:
    if name in list(group):
        return group[name]
    fault = f"there is no {option} {name!r}" if name else f"a {option} must be chosen"
    cure = f"Pass {option}= with one of {list(group)}" if len(group) else "The file has none"
    raise ValueError(f"{fault}. {cure}.")
