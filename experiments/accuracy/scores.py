"""Tables that set the default fit beside its peers, from each method's score on each real table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from experiments.harness.statistics import with_interval

OURS = "bgmm"
RESAMPLES = 10_000
CLEAR_LOSS = 0.1
# The tables whose scores were kept out of the design of the defaults.
HELD_ASIDE = frozenset(
    {
        "classic_crabs",
        "expr_armstrong2002",
        "expr_khan2001",
        "expr_liang2005",
        "expr_ramaswamy2001",
        "expr_sc_yan2013",
        "expr_yeoh2002",
        "genes_yeast_brown",
        "joint_tcga_brca_splicing",
        "joint_tcga_luad_normal",
        "joint_tcga_luad_subtype",
        "meth_blood_hnscc",
        "meth_tcga_brca_er",
        "meth_tcga_luad_normal",
        "prop_koren_bodysite",
        "tcga_brca",
        "tcga_brca_small",
    }
)


def means(scores: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean ARI in each subset of the tables, ± the sd of the seeds' means.

    `scores` has a row for each table, seed and method, with the columns `table`, `cohort`, `joint`
    (whether it has both blocks), `classes`, `seed`, `method`, `K`, `ARI`, `seconds` and `failed`.
    """
    columns = {name: _mean_and_noise(rows) for name, rows in _subsets(scores)}
    columns["seconds a seed"] = _by_method(scores, "seconds").sum().map("{:.1f}".format)
    columns["failed fits"] = scores.groupby("method", sort=False)["failed"].sum()
    return pd.DataFrame(columns).reset_index()


def leads(scores: pd.DataFrame) -> pd.DataFrame:
    """Our mean lead over each peer in each subset, with an interval from resampling cohorts."""
    columns = {
        name: with_interval(_paired_leads(rows), "lead", scale=1, digits=2)
        for name, rows in _subsets(scores)
    }
    ari = _by_method(scores, "ARI").round(2)
    peers = ari.drop(columns=OURS)
    tally = {"ahead on": peers.lt(ari[OURS], axis=0), "behind on": peers.gt(ari[OURS], axis=0)}
    counts = {name: cases.sum() for name, cases in tally.items()}
    return pd.DataFrame(columns | counts).reset_index(names="over")


def by_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Every method's mean ARI and median K on every table."""
    ari, k = _by_method(scores, "ARI"), _by_method(scores, "K", "median")
    cells = ari.map("{:z.2f}".format) + k.map(" ({:g})".format)
    cells.insert(0, "classes", scores.groupby("table")["classes"].first())
    cells.insert(0, "role", np.where(cells.index.isin(HELD_ASIDE), "held aside", "guided"))
    return cells.reset_index()


def losses(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of `by_table` in which some peer leads by `CLEAR_LOSS` or more, the worst first."""
    ari = _by_method(scores, "ARI")
    deficit = (ari.max(axis=1) - ari[OURS]).sort_values(ascending=False)
    worst_first = deficit.index[deficit >= CLEAR_LOSS]
    return by_table(scores).set_index("table").loc[worst_first].reset_index()


def _mean_and_noise(scores: pd.DataFrame) -> pd.Series:
    by_seed = scores.pivot_table("ARI", "seed", "method", sort=False)
    return by_seed.mean().map("{:z.3f}".format) + by_seed.std().map(" ± {:.3f}".format)


def _by_method(scores: pd.DataFrame, column: str, over_seeds: str = "mean") -> pd.DataFrame:
    wide = scores.pivot_table(column, "table", "method", over_seeds)
    return wide.loc[scores["table"].unique(), scores["method"].unique()]


def _subsets(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    aside = scores["table"].isin(HELD_ASIDE)
    subsets = {
        "all": scores,
        "both blocks": scores[scores["joint"]],
        "guided the defaults": scores[~aside],
        "held aside": scores[aside],
    }
    for name, rows in subsets.items():
        if len(rows):
            yield f"{name} ({rows['table'].nunique()})", rows


def _paired_leads(scores: pd.DataFrame) -> pd.DataFrame:
    """Tables of one cohort share rows and are not independent, so whole cohorts are resampled."""
    ari = _by_method(scores, "ARI")
    gaps = ari.drop(columns=OURS).rsub(ari[OURS], axis=0)
    cohorts = gaps.groupby(scores.groupby("table")["cohort"].first())
    totals, sizes = cohorts.sum().to_numpy(), cohorts.size().to_numpy()
    picks = np.random.default_rng(0).integers(len(sizes), size=(RESAMPLES, len(sizes)))
    resampled = totals[picks].sum(axis=1) / sizes[picks].sum(axis=1, keepdims=True)
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    return pd.DataFrame({"lead": gaps.mean(), "ci_low": low, "ci_high": high})
