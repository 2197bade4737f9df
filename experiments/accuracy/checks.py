"""What is asked of the default fit beyond a good score: no invented clusters, and a firm answer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments.corpus import LabelledTable, read_labelled
from experiments.peers.inputs import real_blocks

Block = np.ndarray | None

YEAST_SETS = ("yeast_cellcycle/core", "yeast_cellcycle", "yeast_cellcycle/all_genes")
HISTONES = ("YBL002W", "YBL003C", "YBR009C", "YBR010W", "YDR224C", "YDR225W", "YNL030W", "YNL031C")


def default_labels(
    gaussian: Block, beta: Block, candidates: Sequence[int] = (), random_state: int = 0
) -> np.ndarray:
    """The default fit as a rival function. It is given no candidates, as a user gives none."""
    result = bgmm.fit(gaussian, beta, random_state=random_state, n_jobs=1, progress=False)
    return np.asarray(result.labels)


def count_clusters(labels: np.ndarray) -> int:
    """The number of distinct labels other than -1."""
    return len(np.unique(labels[labels != -1]))


def twin(table: LabelledTable, rng: np.random.Generator) -> tuple[Block, Block]:
    """Draw one Gaussian cloud with a table's means and covariance, in log odds for Beta columns."""
    real = np.hstack(real_blocks(table.gaussian, table.beta))
    centre, n = real.mean(axis=0), len(real)
    cloud = centre + rng.standard_normal((n, n)) @ (real - centre) / np.sqrt(n - 1)
    gaussian, log2_odds = np.hsplit(
        cloud, [0 if table.gaussian is None else table.gaussian.shape[1]]
    )
    beta = expit(np.log(2) * log2_odds)
    return gaussian if gaussian.size else None, beta if beta.size else None


def twins(tables: Sequence[LabelledTable]) -> pd.DataFrame:
    """How many of the tables' twins get one cluster, and what the others get."""
    found = {
        table.name: count_clusters(default_labels(*twin(table, np.random.default_rng(seed))))
        for seed, table in enumerate(tables)
    }
    split = [f"{name} ({k})" for name, k in found.items() if k != 1]
    whole = len(found) - len(split)
    row = {"twins": len(found), "K = 1": whole, "share": f"{whole / len(found):.0%}"}
    return pd.DataFrame([row | {"the others (K)": ", ".join(split)}])


def repeatability(tables: Sequence[LabelledTable]) -> pd.DataFrame:
    """The agreement of each table's partition with that from another seed and row order."""
    agreement = pd.Series({table.name: _agreement_when_shuffled(table) for table in tables})
    lowest = [f"{name} ({ari:.2f})" for name, ari in agreement[agreement < 1].nsmallest(5).items()]
    row = {"tables": len(agreement), "mean ARI": f"{agreement.mean():.3f}"}
    return pd.DataFrame([row | {"identical": (agreement == 1).sum(), "lowest": ", ".join(lowest)}])


def yeast(folder: Path) -> pd.DataFrame:
    """For each yeast set, the agreement with peak phases and where the histone genes go."""
    tables = (read_labelled(folder, name, "peak_phase", "yeast") for name in YEAST_SETS)
    return pd.DataFrame(map(_yeast_row, tables))


def _agreement_when_shuffled(table: LabelledTable) -> float:
    blocks = table.gaussian, table.beta
    order = np.random.default_rng(0).permutation(len(table.classes))
    gaussian, beta = (None if block is None else block[order] for block in blocks)
    again = default_labels(gaussian, beta, random_state=1)
    return float(adjusted_rand_index(default_labels(*blocks)[order], again))


def _yeast_row(table: LabelledTable) -> dict[str, object]:
    labels = default_labels(table.gaussian, table.beta)
    histones = labels[table.classes.index.isin(HISTONES)]
    home = pd.Series(histones).mode().iloc[0]
    return {
        "set": table.name,
        "genes": len(labels),
        "K": count_clusters(labels),
        "ARI": f"{table.agreement(labels):z.3f}",
        "histones together": f"{(histones == home).sum()} of {len(histones)}",
        "genes with them": f"{(labels == home).sum()}{' (outliers)' if home == -1 else ''}",
    }
