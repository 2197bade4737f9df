"""The records that describe a batch of B fits. Every field's leading axis is the fit."""

import enum
from typing import NamedTuple

from bgmm.support.arrays import Array


class Status(enum.IntEnum):
    """Why a run ended or, from `COLLAPSED` on, why it cannot be chosen."""

    RUNNING = 0
    TOLERANCE = 1
    RESPONSIBILITIES = 2
    MAX_ITER = 3
    CYCLE = 4
    OUTPACED = 5
    COLLAPSED = 6  # a cluster has too few rows
    MOSTLY_NOISE = 7
    NO_COLUMN_SELECTED = 8
    CHANCE_COLUMNS = 9
    NO_GAP = 10
    REPEATED_ROWS = 11
    NO_AXIS_ABOVE_NOISE = 12
    LEVELS_ALONE = 13


def is_rejected(status: Array) -> Array:
    """Mark the runs that cannot be chosen."""
    return status >= Status.COLLAPSED.value


class Fits(NamedTuple):
    """What may differ between the fits of one batch; fields are (B,) unless noted."""

    sample: Array  # the position of the fit's data set, or of its weighting of the rows
    min_size: Array  # a cluster with fewer expected rows has collapsed
    tied: Array  # (B, blocks): whether the clusters share their spread
    select_columns: Array
    two_levels: Array  # whether a selected column has one distribution for high and one for low
    noise: Array
    equal_weights: Array


class Step(NamedTuple):
    """One M-step and the E-step that followed it.

    The state of EM is its sufficient statistics (B, clusters, statistics): parameters are a pure
    function of them. Statistic 0 is a cluster's expected size, and a noise component comes last.
    """

    previous: Array  # the statistics that the parameters came from
    stats: Array  # the statistics that those parameters give
    log_likelihood: Array
    entropy: Array
    objective: Array  # what EM ascends: the log-likelihood with the prior and selection's penalty
    n_shared: Array  # parameters that column selection saved
    choice: Array  # the penalty for selecting columns: minus the log prior of that choice
    rejection: Array  # a `Status`, or 0 for a sound fit
