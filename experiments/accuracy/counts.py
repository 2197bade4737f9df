"""Raw read counts beside normalised ones, and held-out samples at other depths."""

from pathlib import Path

import numpy as np
import pandas as pd

import bgmm
from experiments.accuracy.checks import default_labels
from experiments.corpus import SEEDS, LabelledTable, read_labelled

TABLES = ("counts_fission_time", "counts_sc_5lines")
FOLD = 5  # times the depth, or so much less


def read_counts(folder: Path) -> pd.DataFrame:
    """A row for each table. The rows that a seed's subsample leaves out are the held-out ones."""
    tables = (read_labelled(folder / "more", name, "label", name) for name in TABLES)
    return pd.DataFrame(map(_row, tables))


def _row(table: LabelledTable) -> dict[str, object]:
    scores = pd.DataFrame(_scores(table, seed) for seed in SEEDS)
    row = {name: f"{scores[name].mean():.3f}" for name in ("raw", "normalised")}
    totals = scores.drop(columns=list(row)).sum().to_dict()
    return {"table": table.name} | row | totals


def _scores(table: LabelledTable, seed: int) -> dict[str, float]:
    kept = table.subsample(seed)
    counts, is_kept = np.asarray(kept.gaussian), table.classes.index.isin(kept.classes.index)
    new = np.asarray(table.gaussian)[~is_kept]
    totals = counts.sum(axis=1, keepdims=True)
    normalised = np.log2(counts / totals * np.median(totals) + 1)
    result = bgmm.fit(counts, random_state=seed, n_jobs=1)
    thinned = table.rng(seed).binomial(new.round().astype(int), 1 / FOLD)
    given, deep, shallow = (
        np.concatenate([result.model.predict(row[None]) for row in rows])
        for rows in (new, FOLD * new, thinned)
    )
    classes = kept.classes.groupby(result.labels.to_numpy()).agg(_commonest)
    return {
        "raw": kept.agreement(result.labels.to_numpy()),
        "normalised": kept.agreement(default_labels(normalised, None, seed)),
        "held out": len(new),
        "same cluster, deeper": (deep == given).sum(),
        "shallower": (shallow == given).sum(),
        "same class, shallower": np.equal(
            *(classes.reindex(z).array for z in (shallow, given))
        ).sum(),
    }


def _commonest(classes: pd.Series) -> object:
    return classes.mode().get(0)
