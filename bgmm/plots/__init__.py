"""Plots of a result. Each draws on the given axes or on new ones, returns them, and shows nothing.

A feature is named by its column or, where two blocks share the name, as ``(block, column)``.
"""

from bgmm.plots.cluster_means import profiles, time_course
from bgmm.plots.curves import survival
from bgmm.plots.densities import density, histogram
from bgmm.plots.gradients import factor_loadings, factor_scores, factor_variance
from bgmm.plots.heat_map import heatmap
from bgmm.plots.resamples import consensus, stability, stability_by_k
from bgmm.plots.rows import principal_components
from bgmm.plots.search import criteria, levels, trace

__all__ = [
    "consensus",
    "criteria",
    "density",
    "factor_loadings",
    "factor_scores",
    "factor_variance",
    "heatmap",
    "histogram",
    "levels",
    "principal_components",
    "profiles",
    "stability",
    "stability_by_k",
    "survival",
    "time_course",
    "trace",
]
