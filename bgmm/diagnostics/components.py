"""A mixture's components one at a time: their densities, and draws of a few columns."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.descriptions import has_distribution_function
from bgmm.families.factor.marginals import draw_marginal
from bgmm.families.parameters import take_clusters, take_columns
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array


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
    chunk = model.with_scores(Chunk(blocks))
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

    noisy, independent = codes == model.n_components, model.independent_parts()[1]
    joined = {name: at for name, at in columns.items() if name not in independent}
    drawn = {n: draw(n, independent[n], codes[~noisy]) for n in columns if n in independent}
    if model.factors and joined:
        drawn |= draw_marginal(*model.factors, joined, codes[~noisy], rng)
    blocks = {name: np.empty((len(codes), len(at))) for name, at in columns.items()}
    for name, cells in blocks.items():
        cells[~noisy] = drawn[name]
        if model.background:
            cells[noisy] = draw(name, model.background[name], 0 * codes[noisy])
    return blocks
