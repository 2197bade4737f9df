"""Turn a scenario file into scenarios. docs/simulation.md describes the layout."""

import itertools
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments.scenarios.block_parsing import (
    join_betas,
    join_gaussians,
    read_beta,
    read_gaussian,
)
from experiments.scenarios.model import MAX_CELLS, BetaBlock, FurtherBlock, GaussianBlock, Scenario
from experiments.scenarios.section import Section
from experiments.scenarios.variation_parsing import VARIATION_KEYS, read_variation

CHANCES = ("outliers", "missing", "zeros")
SETTINGS = ("n", "weights", "candidates", "separation", *CHANCES, *VARIATION_KEYS)
VARIANT_MARK = "/"


def read_scenarios(path: Path) -> list[Scenario]:
    """Read every scenario in a file. A mistake raises ValueError with the file and the key."""
    try:
        return _scenarios(Section(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
    except OSError as error:
        raise ValueError(f"cannot read the scenario file {path}: {error.strerror}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _scenarios(file: Section) -> list[Scenario]:
    file.allow_only((*SETTINGS, "beta", "gaussian", "scenario", "variant"))
    betas = {name: read_beta(name, s) for name, s in file.sections("beta").items()}
    gaussians = {name: read_gaussian(name, s) for name, s in file.sections("gaussian").items()}
    if not betas and not gaussians:
        raise ValueError("no block is defined; add a [gaussian.NAME] or a [beta.NAME] table")
    sections = file.sections("scenario") or _all_pairs(list(betas), list(gaussians))
    for own in sections.values():
        own.allow_only((*SETTINGS, "beta", "gaussian"))
    return [
        _scenario(
            prefix + name,
            [variant, own, file],
            _blocks(own, "gaussian", gaussians),
            _blocks(own, "beta", betas),
        )
        for prefix, variant in _variants(file).items()
        for name, own in sections.items()
    ]


def _variants(file: Section) -> dict[str, Section]:
    """The settings under which every scenario is repeated, by what they add to its name."""
    variants = file.sections("variant")
    for variant in variants.values():
        variant.allow_only(SETTINGS)
    return {name + VARIANT_MARK: s for name, s in variants.items()} or {"": Section({})}


def _all_pairs(betas: list[str], gaussians: list[str]) -> dict[str, Section]:
    choices = [[("beta", name) for name in betas], [("gaussian", name) for name in gaussians]]
    pairs = map(dict, itertools.product(*filter(None, choices)))
    return {"+".join(pair.values()): Section(pair) for pair in pairs}


def _blocks[Block: (GaussianBlock, BetaBlock)](
    own: Section, family: str, blocks: dict[str, Block]
) -> list[Block]:
    given = own.values.get(family, [])
    names = given if isinstance(given, list) else [given]
    for name in names:
        if names.count(name) > 1:
            own.refuse(family, f"names {name!r} twice")
        if name not in list(blocks):
            own.refuse(family, f"there is no [{family}.{name}]; the file has {list(blocks)}")
    return [blocks[name] for name in names]


def _scenario(
    name: str, layers: list[Section], gaussians: list[GaussianBlock], betas: list[BetaBlock]
) -> Scenario:
    """Each setting comes from the first of `layers` that has it."""

    def holder(key: str) -> Section:
        return next((layer for layer in layers if key in layer), layers[-1])

    n_clusters = _cluster_count(name, gaussians, betas)
    if "cells" in holder("cells") and any(block.correlation is not None for block in gaussians):
        holder("cells").refuse("cells", "cannot be combined with a covariance; use factors or runs")
    scenario = Scenario(
        name,
        join_gaussians(gaussians) if gaussians else None,
        join_betas(betas) if betas else None,
        n=holder("n").integer("n", 1, MAX_CELLS),
        weights=_weights(holder("weights"), name, n_clusters),
        candidates=_candidates(holder("candidates"), name, n_clusters),
        variation=read_variation(holder),
        further=(*_further("gaussian", gaussians), *_further("beta", betas)),
        **{key: holder(key).chance(key) for key in CHANCES},
    )
    return scenario.separated(holder("separation").number("separation", 0, 100, default=1))


def _further(family: str, blocks: Sequence[GaussianBlock | BetaBlock]) -> Iterator[FurtherBlock]:
    edges = itertools.pairwise(itertools.accumulate(block.shape[1] for block in blocks))
    for block, (start, stop) in zip(blocks[1:], edges, strict=True):
        yield FurtherBlock(f"{family}.{block.name}", family, start, stop)


def _cluster_count(name: str, gaussians: list[GaussianBlock], betas: list[BetaBlock]) -> int:
    counts = {f"gaussian.{block.name}.mean": block.shape[0] for block in gaussians}
    counts |= {f"beta.{block.name}.alpha": block.shape[0] for block in betas}
    if not counts:
        raise ValueError(f'scenario.{name}: has no block; add gaussian = "NAME" or beta = "NAME"')
    if len(set(counts.values())) > 1:
        found = " and ".join(f"{key} has {count} rows" for key, count in counts.items())
        raise ValueError(f"scenario {name!r}: {found}; all need one row for each cluster")
    return max(counts.values())


def _weights(section: Section, name: str, n_clusters: int) -> np.ndarray:
    if "weights" not in section:
        return np.full(n_clusters, 1 / n_clusters)
    weights = section.array("weights", positive=True)
    if weights.shape != (n_clusters,):
        section.refuse("weights", f"must list {n_clusters} numbers, one a cluster of {name!r}")
    return weights / weights.sum()


def _candidates(section: Section, name: str, n_clusters: int) -> tuple[int, ...]:
    candidates = section.counts("candidates")
    if n_clusters not in candidates:
        section.refuse("candidates", f"must include {n_clusters}, the true K of {name!r}")
    return candidates
