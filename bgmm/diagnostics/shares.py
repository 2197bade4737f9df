"""How much each block has to say in the clustering."""

from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.components import log_densities
from bgmm.diagnostics.sample import Sample
from bgmm.families.parameters import varies_by_cluster
from bgmm.support.arrays import Array

_NOTHING = 1e-9  # of separation: rounding error


def block_shares(sample: Sample) -> pd.DataFrame:
    """See `FitResult.block_shares`."""
    rows = [_block(sample, name) for name in sample.blocks]
    table = pd.DataFrame(rows, pd.Index(list(sample.blocks), name="block"))
    total = table.separation.sum()
    table.insert(3, "share", table.separation / total if total else np.nan)
    return table


def _block(sample: Sample, name: str) -> dict[str, Any]:
    model, cells = sample.model, sample.blocks[name]
    densities = log_densities(model, {name: cells})
    alone = (densities + np.log(model.component_weights.clip(1e-300))).argmax(axis=1)
    weights = sample.weights * ~np.isnan(cells).all(axis=1)
    separation = _separation(sample, densities[:, : model.n_components])
    return {
        "n_features": cells.shape[1],
        "n_selected": int(varies_by_cluster(model.parameters[name]).sum()),
        "separation": separation if separation > _NOTHING else 0.0,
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
