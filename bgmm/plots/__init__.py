"""Plots of a result. Each draws on the given axes or on new ones, returns them, and shows nothing.

A feature is named by its column or, where two blocks share the name, as ``(block, column)``.
"""

from bgmm.plots.clusters import heatmap, profiles
from bgmm.plots.densities import density, histogram
from bgmm.plots.search import criteria, trace
from bgmm.plots.uncertainty import principal_components, stability

__all__ = [
    "criteria",
    "density",
    "heatmap",
    "histogram",
    "principal_components",
    "profiles",
    "stability",
    "trace",
]
