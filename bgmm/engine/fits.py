"""The records that describe a batch of B fits. Every field's leading axis is the fit."""

from typing import Any, NamedTuple

import numpy as np

from bgmm.arrays import Array


class Fits(NamedTuple):
    """What may differ between the fits of one batch; every field has shape (B,)."""

    sample: Array  # which data set, or which weighting of the rows
    min_size: Array  # a cluster with fewer expected rows has collapsed
    tied_variance: Array
    tied_precision: Array
    select_columns: Array
    two_levels: Array  # whether a selected column has one distribution for high and one for low
    noise: Array
    equal_weights: Array

    @classmethod
    def of(cls, n_fits: int, **settings: Any) -> "Fits":
        """Make a batch from settings that are one value or one for each fit; the rest are 0."""
        kinds = {"sample": np.int64, "min_size": float}
        fields = (
            np.full(n_fits, settings.get(name, 0), kinds.get(name, bool)) for name in cls._fields
        )
        return cls(*fields)


class Step(NamedTuple):
    """One M-step and the pass that followed it.

    The state of EM is a table of totals (B, clusters, statistics): parameters are a pure function
    of it. Statistic 0 is a cluster's expected size, and a noise component comes last.
    """

    source: Array  # the totals that the parameters came from
    totals: Array  # the totals that those parameters give
    log_likelihood: Array
    entropy: Array
    objective: Array  # what EM ascends: the log-likelihood with the prior and selection's penalty
    n_shared: Array  # parameters that column selection saved
    choice: Array  # what the prior charges for its choice of columns
    collapsed: Array
