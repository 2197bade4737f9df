"""Save a mixture as one versioned file, and load it again.

The file is a NumPy archive: a JSON header and arrays of floats. docs/saved-models.md specifies it.
Every field is named here, so that a change to a class cannot change the format unnoticed.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bgmm import __version__
from bgmm.arrays import Array
from bgmm.families.base import Family
from bgmm.io import model_arrays, model_header
from bgmm.io.model_arrays import BUILT_IN, Entries
from bgmm.io.output import atomic_path
from bgmm.model.mixture import Mixture

FORMAT, VERSION = "bgmm-model", 2


def save(mixture: Mixture, path: str | PathLike[str]) -> None:
    """Write a mixture to exactly this path, atomically. `load` reads it."""
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    text = json.dumps(header | model_header.describe(mixture))
    entries: dict[str, Any] = {
        "header": np.frombuffer(text.encode(), np.uint8),
        "weights": np.asarray(mixture.weights, float),
        "noise_weight": np.asarray(mixture.noise_weight, float),
        **model_arrays.flatten("clusters", mixture.parameters),
        **model_arrays.flatten("noise", mixture.background or {}),
    }
    with atomic_path(Path(path).expanduser()) as draft, draft.open("wb") as file:
        np.savez(file, **entries)


def load(path: str | PathLike[str], *, families: Mapping[str, Family] | None = None) -> Mixture:
    """Read a mixture that `Mixture.save` or ``bgmm fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    families : dict of Family, optional
        The family of each custom block, by the block's name. The file holds only its parameters.

    Returns
    -------
    Mixture
        It predicts bit for bit as the saved one did.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or has a newer format than this release reads.
    """
    arrays = _read_archive(path)
    header = _read_header(path, arrays)
    try:
        return _rebuild(header, Entries(arrays), families or {})
    except model_arrays.WrongFamily as error:
        raise ValueError(f"{path}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {fault}. Save the model again.") from error


def _read_archive(path: str | PathLike[str]) -> dict[str, Array]:
    with Path(path).expanduser().open("rb") as file:
        if file.read(2) != b"PK":
            raise _not_a_model(path)
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive) if "header" in archive else {}
        except Exception as error:  # zipfile and NumPy have a dozen kinds for bad bytes
            raise ValueError(
                f"{path} is truncated or damaged ({error}). Copy it or save the model again."
            ) from error


def _read_header(path: str | PathLike[str], arrays: dict[str, Array]) -> dict[str, Any]:
    try:
        header = json.loads(arrays["header"].tobytes())
        kind, version = header["format"], header["version"]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _not_a_model(path) from None
    if kind != FORMAT or type(version) is not int or version < 1:
        raise _not_a_model(path)
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer bgmm; this one ({__version__}) "
            f"reads up to version {VERSION}. Upgrade bgmm."
        )
    return header


def _not_a_model(path: str | PathLike[str]) -> ValueError:
    return ValueError(
        f"{path} is not a bgmm model. Give a file that Mixture.save wrote, "
        "or the model.npz of `bgmm fit`."
    )


def _rebuild(header: dict[str, Any], entries: Entries, families: Mapping[str, Family]) -> Mixture:
    names, schemas = model_header.cluster_names(header), model_header.schemas(header)
    structure = model_header.structure(header)
    widths = {name: len(schema.kept) for name, schema in schemas.items() if len(schema.kept)}
    if not widths:
        raise ValueError("it models no column")
    custom = {name: model_arrays.family_of(name, families) for name in widths.keys() - BUILT_IN}
    weights, noise_weight = entries.weights(len(names), structure.noise)
    noise = entries.blocks("noise", 1, widths, custom, "diagonal") if structure.noise else None
    return Mixture(
        weights=weights,
        noise_weight=noise_weight,
        parameters=entries.blocks("clusters", len(names), widths, custom, structure.shape),
        cluster_names=names,
        structure=structure,
        schemas=schemas,
        background=noise,
        families=custom,
    )
