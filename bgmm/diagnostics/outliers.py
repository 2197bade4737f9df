"""Finding the gross outliers on which a fit's clusters collapse."""

import numpy as np

from bgmm.diagnostics.fitted import Fitted
from bgmm.em.fits import Status
from bgmm.support.arrays import Array

_GROSS = 6.0  # standard deviations from the median, judged by the outer deciles
_DECILES_IN_DEVIATIONS = 2.56


def every_rival_collapsed(result: Fitted) -> bool:
    """Say whether K = 1 won only because every fit with more clusters collapsed."""
    rivals = [one.status for one in result.outcome.candidates if one.n_clusters > 1]
    return result.n_components == 1 and set(rivals) == {Status.COLLAPSED}


def gross_outliers(result: Fitted) -> Array:
    """Return the positions in the table of the rows that have a wild cell, the wildest first."""
    sample, distances = result.diagnostic_rows, np.zeros(len(result.diagnostic_rows.weights))
    for name, cells in sample.blocks.items():
        if (family := result.model.families[name]).has_coordinates:
            continue
        line = family.unbounded(cells[:, ~np.isnan(cells).all(axis=0)])
        low, middle, high = np.nanquantile(line, [0.1, 0.5, 0.9], axis=0)
        deviations = np.where(high > low, high - low, np.inf) / _DECILES_IN_DEVIATIONS
        distances = np.fmax(distances, np.fmax.reduce(np.abs(line - middle) / deviations, axis=1))
    order = np.argsort(-distances, kind="stable")
    return sample.positions[order[distances[order] > _GROSS]]
