"""What tells the clusters apart, feature by feature.

There are no p-values here. The clusters were drawn to make these same features differ, so a test
of the differences would reject even on noise.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import Features, Sample, cluster_names, feature_names
from bgmm.families.descriptions import reported_parameters
from bgmm.families.parameters import varies_by_cluster
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array

_COLUMNS = ["cluster", "block", "feature", "difference", "auc", "mean", "mean_of_rest"]
_COLUMNS += ["margin", "n_observed"]


def rank_features(sample: Sample) -> pd.DataFrame:
    """See `FitResult.rank_features`."""
    table = pd.concat([_effects(sample, name) for name in sample.blocks])
    table = table.sort_values("evidence", ascending=False, kind="stable").drop(columns="evidence")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))


def profiles(sample: Sample) -> pd.DataFrame:
    """See `FitResult.profiles`."""
    return pd.concat([_profiles(sample, name) for name in sample.blocks], ignore_index=True)


def _effects(sample: Sample, block: str) -> pd.DataFrame:
    """Describe each column; one of levels, by the level that differs most."""
    features, clusters = sample.features[block], cluster_names(sample.model)
    best, means = features.best_of_each_column(), features.means
    columns, scores = features.columns[best], means.scores[:, best]
    return pd.DataFrame(
        {
            "block": block,
            "feature": feature_names(sample.model, block)[columns],
            "effect_size": means.effect_sizes[best],
            "highest": clusters[scores.argmax(axis=0)],
            "lowest": clusters[scores.argmin(axis=0)],
            "difference": np.ptp(scores, axis=0) * means.deviation[best],
            "selected": varies_by_cluster(sample.model.parameters[block])[columns],
            "n_observed": sample.weights @ ~np.isnan(features.values)[:, best],
            "evidence": means.evidence[best],
        }
    )


def _profiles(sample: Sample, block: str) -> pd.DataFrame:
    features, model = sample.features[block], sample.model
    clusters, names = cluster_names(model), feature_names(model, block)
    values = reported_parameters(model.parameters[block])
    if np.array_equal(features.columns, np.arange(len(names))):  # levels have no mean
        values = {"observed_mean": features.means.means, "z_score": features.means.scores} | values
    keys = {
        "cluster": clusters.repeat(len(names)),
        "block": block,
        "feature": np.tile(names, len(clusters)),
    }
    return pd.DataFrame(keys | {name: array.ravel() for name, array in values.items()})


class Marker(NamedTuple):
    """One feature of one cluster."""

    block: str
    position: int  # among the block's `Features`
    margin: float
    is_high: bool


def markers(result: Result, n: int, mirrored: bool = True) -> pd.DataFrame:
    """See `FitResult.markers`."""
    sample = result.diagnostic_rows
    leading = leading_markers(sample, whole_number("n", n, 1), mirrored)
    rows = [_describe(sample, k, marker) for k, found in enumerate(leading) for marker in found]
    return pd.DataFrame(rows, columns=_COLUMNS)


def leading_markers(sample: Sample, count: int, mirrored: bool = True) -> list[list[Marker]]:
    """Return each cluster's best markers over all blocks. A single cluster has none.

    Two clusters have the same ones, turned over. Unless `mirrored`, each keeps only its high ones.
    """
    if sample.model.n_components == 1:
        return [[]]
    both = [margins(sample, features) for features in sample.features.values()]
    sizes, are_high = (np.hstack(parts) for parts in zip(*both, strict=True))
    if sample.model.n_components == 2 and not mirrored:
        sizes = np.where(are_high, sizes, -np.inf)
    widths = [len(features.names) for features in sample.features.values()]
    blocks, names = np.repeat(np.arange(len(widths)), widths), list(sample.features)
    positions = np.concatenate([np.arange(width) for width in widths])
    return [
        [
            Marker(names[blocks[j]], int(positions[j]), float(size[j]), bool(is_high[j]))
            for j in np.argsort(-size, kind="stable")[:count]
            if np.isfinite(size[j])
        ]
        for size, is_high in zip(sizes, are_high, strict=True)
    ]


def margins(sample: Sample, features: Features) -> tuple[Array, Array]:
    """Return how far each cluster stands out (K, m), in standard deviations, and whether above.

    It is compared with the half of the other clusters that come closest to it. Against all their
    rows, it would be marked by whatever one very distinct cluster has and it lacks.
    """
    scores, counts = features.means.scores, features.means.counts
    half, above, below = max(1, len(scores) // 2), np.zeros(scores.shape), np.zeros(scores.shape)
    for k in range(len(scores)) if len(scores) > 1 else ():
        others = np.sort(np.delete(scores, k, axis=0), axis=0)
        above[k] = scores[k] - others[-half:].mean(axis=0)
        below[k] = others[:half].mean(axis=0) - scores[k]
    below[:, features.is_level] = -np.inf  # to lack a level is to have another
    # A mean of few cells strays further by chance, in the cluster or in the rest.
    sizes = sample.memberships.sum(axis=0)[:, None] + 1e-9
    of_rest = (counts.sum(axis=0) - counts) / (sizes.sum() - sizes + 1e-9)
    observed = np.minimum(counts / sizes, of_rest).clip(0, 1)
    found = np.maximum(above, below) * np.sqrt(observed)
    return np.where(np.isnan(features.means.means), -np.inf, found.round(9)), above >= below


def _describe(sample: Sample, k: int, marker: Marker) -> tuple[Any, ...]:
    features = sample.features[marker.block]
    cells = features.values[:, marker.position]
    rows = ~np.isnan(cells) & (sample.codes < sample.model.n_components)
    levels, ranks = np.unique(cells[rows], return_inverse=True)
    inside, rest = (
        np.bincount(ranks, sample.weights[rows] * side, len(levels))
        for side in (sample.codes[rows] == k, sample.codes[rows] != k)
    )
    count = inside.sum()
    inside, rest = inside / (count or np.nan), rest / (rest.sum() or np.nan)
    mean, mean_of_rest, auc = inside @ levels, rest @ levels, inside @ (rest.cumsum() - rest / 2)
    return (
        *(cluster_names(sample.model)[k], marker.block, features.names[marker.position]),
        *(mean - mean_of_rest, np.clip(auc, 0, 1), mean, mean_of_rest, marker.margin, count),
    )
