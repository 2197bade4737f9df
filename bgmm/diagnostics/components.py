"""A mixture's components, one at a time."""

import dataclasses

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.parameters import take_clusters
from bgmm.model.mixture import Mixture
from bgmm.model.prediction import posterior
from bgmm.support.arrays import Array


def component_weights(model: Mixture) -> Array:
    """Return the clusters' weights and, last, that of the noise if there is any."""
    return np.append(model.weights, model.noise_weight)[: len(model.component_names)]


def components(model: Mixture) -> list[Mixture]:
    """Return each cluster, and last any noise, as a mixture of its own."""
    clusters = [
        {name: take_clusters(own, [k]) for name, own in model.parameters.items()}
        for k in range(model.n_components)
    ]
    alone = dataclasses.replace(
        model, weights=np.ones(1), noise_weight=0.0, cluster_names=(0,), background=None
    )
    every = [*clusters, model.background] if model.background else clusters
    return [dataclasses.replace(alone, parameters=parameters) for parameters in every]


def log_densities(model: Mixture, blocks: dict[str, Array]) -> Array:
    """Return each row's log-density (n, components) in the given blocks, unweighted."""
    return np.column_stack([posterior(one, Chunk(blocks))[:, -1] for one in components(model)])
