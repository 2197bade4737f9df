"""The header of a model file: a mixture's structure, and its cluster and column names, as JSON."""

from typing import Any

import numpy as np
import pandas as pd

from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import COVARIANCES, FACTOR, Structure
from bgmm.model.density import Density
from bgmm.model.schema import Schema

_SETTINGS: dict[str, tuple[Any, ...]] = {
    "covariance": (None, FACTOR, *COVARIANCES),
    "beta_precision": (None, "free", "tied"),
    "select_columns": (False, True, "two_level"),
    "noise": (False, True),
    "equal_weights": (False, True),
}


def describe(mixture: Density) -> dict[str, Any]:
    """Return all of a mixture that is not an array of parameters."""
    return {
        "structure": {name: _encode(getattr(mixture.structure, name)) for name in _SETTINGS},
        "cluster_names": [_encode(name) for name in mixture.cluster_names],
        "blocks": [
            _describe_block(name, schema, mixture.families[name])
            for name, schema in mixture.schemas.items()
        ],
        "factor_blocks": list(mixture.factors.space.families) if mixture.factors else [],
        "covariates": [
            {"name": _encode(name), "levels": list(levels)}
            for name, levels, _ in (mixture.covariates.variables if mixture.covariates else ())
        ],
    }


def structure(header: dict[str, Any]) -> Structure:
    """Return a header's checked structure."""
    settings = {name: header["structure"][name] for name in _SETTINGS}
    for name, value in settings.items():
        if value not in _SETTINGS[name]:
            raise ValueError(f"its {name} is {value!r}")
    return Structure(**settings)


def cluster_names(header: dict[str, Any]) -> tuple[Any, ...]:
    """Return a header's checked cluster names."""
    return tuple(_distinct_names("cluster names", header["cluster_names"]))


def schemas(header: dict[str, Any]) -> dict[str, Schema]:
    """Return a header's checked columns, by block."""
    return {block["name"]: _schema(block) for block in header["blocks"]}


def covariate_levels(header: dict[str, Any]) -> dict[Any, tuple[str, ...]]:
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
