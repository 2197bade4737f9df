"""A mixture's components one at a time: their draws, their densities, and each block's share."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import Sample
from bgmm.em.chunk import Chunk
from bgmm.families.descriptions import has_distribution_function
from bgmm.families.parameters import take_clusters, take_columns, varies_by_cluster
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

_NOTHING = 1e-9  # of separation: rounding error


def has_formula(model: Mixture, block: str) -> bool:
    """Say whether a block's parameters give its columns' distributions. If not, draws must."""
    is_described = block not in model.independent_parts()[1]
    return not is_described and has_distribution_function(model.parameters[block])


def component_parameters(model: Mixture, block: str) -> list[Any]:
    """Return a block's parameters in each cluster and, last, in any noise."""
    clusters = [take_clusters(model.parameters[block], [k]) for k in range(model.n_components)]
    return [*clusters, model.background[block]] if model.background else clusters


def log_densities(model: Mixture, blocks: dict[str, Array]) -> Array:
    """Return each row's log-density (n, components) in the given blocks, unweighted."""
    chunk = model.projected(Chunk(blocks))
    alone = [
        dataclasses.replace(model.take([k]).without_noise(), weights=np.ones(1))
        for k in range(model.n_components)
    ]
    if model.structure.noise:  # a mixture needs a cluster, so one is left with next to no weight
        alone += [dataclasses.replace(model.take([0]), weights=np.full(1, 1e-300), noise_weight=1)]
    return np.column_stack([component.posterior(chunk)[:, -1] for component in alone])


def draw_columns(
    model: Mixture, columns: Mapping[str, Array], codes: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """Draw some blocks' given columns (n, m) from components that are given by position (n,)."""

    def draw(name: str, parameters: Any, labels: Array) -> Array:
        return model.families[name].draw(take_columns(parameters, columns[name]), labels, rng)

    noisy, (families, independent, _) = codes == model.n_components, model.independent_parts()
    joined = {name: at for name, at in columns.items() if name not in independent}
    drawn = {n: draw(n, independent[n], codes[~noisy]) for n in columns if n in independent}
    for space in model.projections if joined else ():
        made = {n: families[n].draw(own, codes[~noisy], rng) for n, own in model.latent.items()}
        drawn |= space.draw(made, joined, rng, margin=0.5)  # or the tails would pile up at the ends
    blocks = {name: np.empty((len(codes), len(at))) for name, at in columns.items()}
    for name, cells in blocks.items():
        cells[~noisy] = drawn[name]
        if model.background:
            cells[noisy] = draw(name, model.background[name], 0 * codes[noisy])
    return blocks


def block_shares(sample: Sample) -> pd.DataFrame:
    """See `FitResult.block_shares`."""
    rows = [_block(sample, name) for name in sample.blocks]
    table = pd.DataFrame(rows, pd.Index(list(sample.blocks), name="block"))
    earned = (table.separation - table.chance).clip(0)
    earned = earned if earned.any() else table.separation
    table.insert(4, "share", earned / earned.sum() if earned.any() else np.nan)
    return table


def _block(sample: Sample, name: str) -> dict[str, Any]:
    model, cells = sample.model, sample.blocks[name]
    densities = log_densities(model, {name: cells})
    alone = (densities + np.log(model.component_weights.clip(1e-300))).argmax(axis=1)
    weights = sample.weights * ~np.isnan(cells).all(axis=1)
    separation = _separation(sample, densities[:, : model.n_components])
    n_selected = int(varies_by_cluster(model.parameters[name]).sum())
    # A column of noise fits its own cluster's rows better, and the others' worse, by 1 / 2 n_k.
    n_means = n_selected * model.n_components * (name in model.independent_parts()[1])
    return {
        "n_features": cells.shape[1],
        "n_selected": n_selected,
        "separation": separation if separation > _NOTHING else 0.0,
        "chance": n_means / sample.weights.sum(),
        "agreement_alone": weights @ (alone == sample.codes) / (weights.sum() or np.nan),
    }


def _separation(sample: Sample, densities: Array) -> float:
    """Return the mean log-likelihood ratio of a row's own cluster to another, drawn by weight.

    Those of blocks that are independent given the cluster add up to that of the whole row.
    """
    memberships = sample.memberships
    rivals = sample.model.weights * (1 - np.eye(densities.shape[1]))
    rivals /= np.maximum(rivals.sum(axis=1, keepdims=True), 1e-300)
    margins = densities * rivals.sum(axis=1) - densities @ rivals.T
    return float((memberships * margins).sum() / memberships.sum())
