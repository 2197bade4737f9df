"""Save a mixture as one versioned file, and load it again.

The file is a NumPy archive: a JSON header and arrays of floats. docs/saved-models.md specifies it.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bgmm import __version__
from bgmm.families.catalog import stored_family
from bgmm.families.factor.family import Factor
from bgmm.families.factor.space import FactorSpace
from bgmm.families.parameters import stored_arrays
from bgmm.families.protocol import BlockFamily
from bgmm.families.stored import ROUNDING, Entries, WrongFamily
from bgmm.io.output import atomic_path
from bgmm.model import header as headers
from bgmm.model.cohort import Cohort
from bgmm.model.covariates import Covariates
from bgmm.model.density import Density, Factors
from bgmm.support.arrays import Array

FORMAT, VERSION = "bgmm-model", 3


def write(mixture: Density, path: str | PathLike[str]) -> None:
    """Write a mixture to exactly this path, atomically."""
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    text = json.dumps(header | headers.describe(mixture))
    groups = {
        f"{group}/{name}": stored_arrays(block)
        for group, blocks in (("clusters", mixture.parameters), ("noise", mixture.background or {}))
        for name, block in blocks.items()
    }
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


def read(path: str | PathLike[str], families: Mapping[str, BlockFamily]) -> dict[str, Any]:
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


def _rebuild(
    header: dict[str, Any], entries: Entries, given: Mapping[str, BlockFamily]
) -> dict[str, Any]:
    names, schemas = headers.cluster_names(header), headers.schemas(header)
    structure = headers.structure(header)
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
    levels, cohort = headers.covariate_levels(header), entries.under("cohort")
    effects, factors = entries.under("covariates"), entries.under("factors")
    return {
        "covariates": Covariates.from_arrays(effects, levels, continuous) if levels else None,
        "cohort": Cohort.from_arrays(cohort, continuous) if cohort.names else None,
        "weights": weights,
        "noise_weight": noise_weight,
        "parameters": blocks("clusters", len(names)),
        "cluster_names": names,
        "structure": structure,
        "schemas": schemas,
        "families": families,
        "background": blocks("noise", 1) if structure.noise else None,
        "factors": _factors(factors, joined, widths, len(names)) if joined else None,
    }


def _factors(entries: Entries, families: Any, widths: dict[str, int], n_clusters: int) -> Factors:
    space = FactorSpace.from_arrays(entries, families, widths)
    return Factors(space, Factor.for_prediction(space).from_arrays(entries, n_clusters, space.rank))
