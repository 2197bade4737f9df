"""Summaries of per-replicate outcomes, with 95% intervals."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from experiments.harness.procedures import NO_CHOICE

Z = NormalDist().inv_cdf(0.975)


def accuracy_table(outcomes: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The share of replicates with the right K in each group, with a Wilson interval.

    `failed` counts replicates with no choice at all, which are wrong; `collapsed` counts
    candidates that were excluded from the choice.
    """
    marked = outcomes.assign(failed=outcomes["n_components"] == NO_CHOICE)
    groups = marked.groupby(list(by), sort=False)
    table = groups["correct"].agg(reps="size", correct="sum")
    table["accuracy"] = table["correct"] / table["reps"]
    table["ci_low"], table["ci_high"] = wilson_interval(table["correct"], table["reps"])
    return table.join(groups[["failed", "collapsed"]].sum()).reset_index()


def wilson_interval(successes: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval for a proportion."""

    def lower(count: np.ndarray) -> np.ndarray:
        margin = Z * np.sqrt(count * (trials - count) / trials + Z**2 / 4)
        return np.where(count == 0, 0.0, (count + Z**2 / 2 - margin) / (trials + Z**2))

    return lower(successes), 1 - lower(trials - successes)


def mean_table(outcomes: pd.DataFrame, column: str, by: Sequence[str]) -> pd.DataFrame:
    """The mean of a score of at most 1 in each group, with a normal interval."""
    table = outcomes.groupby(list(by), sort=False)[column].agg(reps="size", mean="mean", se="sem")
    margin = Z * table.pop("se")
    low, high = table["mean"] - margin, (table["mean"] + margin).clip(upper=1)
    return table.assign(ci_low=low, ci_high=high).reset_index()


def accuracy_and_ari(outcomes: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """`accuracy_table`, with the mean adjusted Rand index as `ari`, `ari_low` and `ari_high`."""
    means = mean_table(outcomes, "ari", by)
    return accuracy_table(outcomes, by).assign(
        ari=means["mean"], ari_low=means["ci_low"], ari_high=means["ci_high"]
    )


def ari_view(table: pd.DataFrame) -> pd.DataFrame:
    """The ARI of `accuracy_and_ari`, under the names that `mean_table` gives."""
    return table.assign(mean=table["ari"], ci_low=table["ari_low"], ci_high=table["ari_high"])


def paired_difference_table(pairs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Accuracy of one procedure minus that of another on the same replicates.

    `pairs` has the Boolean columns `first` and `second`. The interval is Agresti and Min's: a
    Wald interval after adding a half to each cell, so it keeps a width when the two never differ.
    """
    marked = pairs.assign(
        wins=pairs["first"] & ~pairs["second"], losses=pairs["second"] & ~pairs["first"]
    )
    groups = marked.groupby(list(by), sort=False)
    table = groups.agg(reps=("wins", "size"), wins=("wins", "sum"), losses=("losses", "sum"))
    lead, padded = table["wins"] - table["losses"], table["reps"] + 2
    margin = Z * np.sqrt(table["wins"] + table["losses"] + 1 - lead**2 / padded)
    return table.assign(
        difference=lead / table["reps"],
        ci_low=((lead - margin) / padded).clip(lower=-1),
        ci_high=((lead + margin) / padded).clip(upper=1),
    ).reset_index()


def with_interval(
    table: pd.DataFrame, column: str, scale: float = 100, digits: int = 1
) -> pd.Series:
    """Each estimate as text, followed by its interval: "70.1 (69.2, 71.0)"."""
    rows = scale * table[[column, "ci_low", "ci_high"]].to_numpy(float)
    texts = ["{:z.{d}f} ({:z.{d}f}, {:z.{d}f})".format(*row, d=digits) for row in rows]
    # A single replicate gives a mean no interval.
    return pd.Series([text.removesuffix(" (nan, nan)") for text in texts], index=table.index)
