"""Save a mixture as one versioned file, and load it again.

The file is a NumPy archive: a JSON header and arrays of floats. docs/saved-models.md specifies it.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bgmm import __version__
from bgmm.families.catalog import stored_family
from bgmm.families.parameters import stored_arrays
from bgmm.families.protocol import BlockFamily
from bgmm.families.stored import ROUNDING, Entries, WrongFamily
from bgmm.families.structure import COVARIANCES, FACTOR, Structure
from bgmm.io.output import atomic_path
from bgmm.model.cohort import Cohort
from bgmm.model.density import Density
from bgmm.model.schema import Schema
from bgmm.support.arrays import Array
from bgmm.transforms.assays import ASSAYS
from bgmm.transforms.base import Transform
from bgmm.transforms.covariates import Covariates
from bgmm.transforms.factors import SCORES, FactorSpace
from bgmm.transforms.links import Assay, Link, Linked

FORMAT, VERSION = "bgmm-model", 4

_SETTINGS: dict[str, tuple[Any, ...]] = {
    "covariance": (None, FACTOR, *COVARIANCES),
    "beta_precision": (None, "free", "tied"),
    "select_columns": (False, True, "two_level"),
    "noise": (False, True),
    "equal_weights": (False, True),
}


def write(mixture: Density, path: str | PathLike[str]) -> None:
    """Write a mixture to exactly this path, atomically."""
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    text = json.dumps(header | _describe(mixture))
    groups = {
        f"{group}/{name}": stored_arrays(block)
        for group, blocks in (("clusters", mixture.parameters), ("noise", mixture.background or {}))
        for name, block in blocks.items()
    }
    for name, link in mixture.links.items():
        groups[f"links/{name}"] = link.to_arrays() if isinstance(link, Assay) else {}
    if mixture.factors:
        space, clusters = mixture.factors
        groups["factors"] = space.to_arrays() | stored_arrays(clusters)
    for group, part in (("covariates", mixture.covariates), ("cohort", mixture.cohort)):
        groups[group] = part.to_arrays() if part else {}
    entries: dict[str, Any] = {
        "header": np.frombuffer(text.encode(), np.uint8),
        "weights": np.asarray(mixture.weights, float),
        "noise_weight": np.asarray(mixture.noise_weight, float),
    }
    for group, arrays in groups.items():
        entries |= {f"{group}/{name}": np.asarray(values, float) for name, values in arrays.items()}
    with atomic_path(Path(path).expanduser()) as draft, draft.open("wb") as file:
        np.savez(file, **entries)


def read(path: str | PathLike[str], families: Mapping[str, Any]) -> dict[str, Any]:
    """Return the checked fields of a saved mixture."""
    arrays = _read_archive(path)
    header = _read_header(path, arrays)
    try:
        return _rebuild(header, Entries(arrays), families)
    except WrongFamily as error:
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
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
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


def _rebuild(header: dict[str, Any], entries: Entries, given: Mapping[str, Any]) -> dict[str, Any]:
    names, schemas = _read_cluster_names(header), _read_schemas(header)
    structure = _read_structure(header)
    widths = {name: len(schema.kept) for name, schema in schemas.items() if len(schema.kept)}
    if not widths:
        raise ValueError("it models no column")
    families = {block["name"]: stored_family(block, structure, given) for block in header["blocks"]}

    def blocks(group: str, k: int) -> dict[str, Any]:
        return {
            n: families[n].from_arrays(entries.under(f"{group}/{n}"), k, p)
            for n, p in widths.items()
        }

    weights = entries.probabilities("weights", len(names))
    noise_weight = float(entries.probabilities("noise_weight"))
    total = weights.sum() + noise_weight * structure.noise
    entries.require("weights", abs(total - 1) < ROUNDING, "shares that add up to 1")
    joined = {name: families[name] for name in header.get("factor_blocks", ())}
    continuous = {name: width for name, width in widths.items() if families[name].is_continuous}
    levels, cohort = _read_levels(header), entries.under("cohort")
    transforms, latent, factors = list[Transform](), {}, entries.under("factors")
    linked = [block for block in header["blocks"] if block.get("link")]
    if links := {block["name"]: _stored_link(block, entries, given) for block in linked}:
        transforms.append(Linked(links))
    if levels:
        transforms.append(Covariates.from_arrays(entries.under("covariates"), levels, continuous))
    if joined:
        transforms.append(space := FactorSpace.from_arrays(factors, joined, widths))
        latent[SCORES] = space.family.from_arrays(factors, len(names), space.rank)
    return {
        "transforms": tuple(transforms),
        "latent": latent,
        "cohort": Cohort.from_arrays(cohort, continuous) if cohort.names else None,
        "weights": weights,
        "noise_weight": noise_weight,
        "parameters": blocks("clusters", len(names)),
        "cluster_names": names,
        "structure": structure,
        "schemas": schemas,
        "families": families,
        "background": blocks("noise", 1) if structure.noise else None,
    }


def _stored_link(block: Mapping[str, Any], entries: Entries, given: Mapping[str, Any]) -> Link:
    name = block["name"]
    if assay := ASSAYS.get(block["link"]):
        return assay.from_arrays(entries.under(f"links/{name}"), block["n_columns"])
    if not isinstance(link := given.get(name), Link):
        raise WrongFamily(
            f"the block {name!r} has a custom link, whose code a model file cannot hold. "
            f"Load it in Python with bgmm.load(path, families={{{name!r}: YourLink()}})."
        )
    return link


def _describe(mixture: Density) -> dict[str, Any]:
    """Return all of a mixture that is not an array of parameters."""
    return {
        "structure": {name: _encode(getattr(mixture.structure, name)) for name in _SETTINGS},
        "cluster_names": [_encode(name) for name in mixture.cluster_names],
        "blocks": [
            _describe_block(name, schema, mixture.families[name])
            | {"link": mixture.links[name].kind if name in mixture.links else None}
            for name, schema in mixture.schemas.items()
        ],
        "factor_blocks": list(mixture.factors.space.scalings) if mixture.factors else [],
        "covariates": [
            {"name": _encode(name), "levels": list(levels)}
            for name, levels, _ in (mixture.covariates.variables if mixture.covariates else ())
        ],
    }


def _read_structure(header: dict[str, Any]) -> Structure:
    """Return a header's checked structure."""
    settings = {name: header["structure"][name] for name in _SETTINGS}
    for name, value in settings.items():
        if value not in _SETTINGS[name]:
            raise ValueError(f"its {name} is {value!r}")
    return Structure(**settings)


def _read_cluster_names(header: dict[str, Any]) -> tuple[Any, ...]:
    """Return a header's checked cluster names."""
    return tuple(_distinct_names("cluster names", header["cluster_names"]))


def _read_schemas(header: dict[str, Any]) -> dict[str, Schema]:
    """Return a header's checked columns, by block."""
    return {block["name"]: _schema(block) for block in header["blocks"]}


def _read_levels(header: dict[str, Any]) -> dict[Any, tuple[str, ...]]:
    """Return each covariate's checked levels; a numeric one has none."""
    return {
        _decode(entry["name"]): tuple(
            _distinct_names("levels", entry["levels"]) if entry["levels"] else ()
        )
        for entry in header.get("covariates", ())
    }


def _describe_block(name: str, schema: Schema, family: BlockFamily) -> dict[str, Any]:
    return {
        "name": name,
        "family": family.kind,
        "settings": family.settings(),
        "n_columns": len(schema.columns),
        "columns": [_encode(column) for column in schema.columns] if schema.named else None,
        "column_levels": [_encode(level) for level in schema.columns.names],
        "modelled": schema.kept.tolist(),
    }


def _schema(block: dict[str, Any]) -> Schema:
    name, width, kept = block["name"], block["n_columns"], block["modelled"]
    named = block["columns"] is not None
    columns = _index(block) if named else pd.RangeIndex(width)
    in_range = all(type(position) is int and 0 <= position < width for position in kept)
    if len(columns) != width or not in_range or len(set(kept)) != len(kept):
        raise ValueError(f"the columns of block {name!r} do not add up")
    return Schema(columns, named, np.array(kept, dtype=np.int64))


def _index(block: dict[str, Any]) -> pd.Index:
    names = _distinct_names(f"columns of block {block['name']!r}", block["columns"])
    levels = [_decode(level) for level in block["column_levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_tuples(names, names=levels)
    mixed = len(set(map(type, names))) > 1  # pandas would turn the integers into floats
    return pd.Index(names, dtype=object if mixed else None, name=levels[0], tupleize_cols=False)


def _distinct_names(what: str, encoded: Any) -> list[Any]:
    names = [_decode(name) for name in encoded]
    if not isinstance(encoded, list) or not names or len(set(names)) != len(names):
        raise ValueError(f"the {what} are not a list of distinct names")
    return names


def _encode(name: Any) -> Any:
    if isinstance(name, tuple):
        return [_encode(part) for part in name]
    if isinstance(name, np.number | np.bool_):
        return _encode(name.item())
    if name is None or isinstance(name, str | int | float):
        return name
    raise TypeError(
        f"the name {name!r} cannot be saved: names may be text, numbers, booleans or tuples of "
        "those. Turn the column or cluster names into text before fitting, as with "
        "table.rename(columns=str)"
    )


def _decode(name: Any) -> Any:
    return tuple(map(_decode, name)) if isinstance(name, list) else name
