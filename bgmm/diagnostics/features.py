"""What tells the clusters apart, feature by feature.

There are no p-values here. The clusters were drawn to make these same features differ, so a test
of the differences would reject even on noise.
"""

import numpy as np
import pandas as pd

from bgmm.diagnostics.sample import Sample, cluster_names, feature_names
from bgmm.families.descriptions import reported_parameters
from bgmm.families.parameters import varies_by_cluster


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
