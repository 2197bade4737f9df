"""What is asked of the default fit beyond a good score: no invented clusters, and a firm answer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments.corpus import SEEDS, LabelledTable, read_labelled
from experiments.peers.inputs import real_blocks

type Block = np.ndarray | None

YEAST_SETS = ("yeast_cellcycle/core", "yeast_cellcycle", "yeast_cellcycle/all_genes")
HISTONES = ("YBL002W", "YBL003C", "YBR009C", "YBR010W", "YDR224C", "YDR225W", "YNL030W", "YNL031C")


def default_labels(gaussian: Block, beta: Block, seed: int, k: int | None = None) -> np.ndarray:
    """The default fit's labels, on one thread. It is given no candidates, as a user gives none."""
    given: dict[str, Any] = {} if k is None else {"n_components": k}
    result = bgmm.fit(gaussian, beta, random_state=seed, n_jobs=1, progress=False, **given)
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
    """How many twins, one for each table and seed, get one cluster, and what the others get."""
    found = {table.name: [_twins_k(table, seed) for seed in SEEDS] for table in tables}
    split = [f"{name} ({', '.join(map(str, ks))})" for name, ks in found.items() if set(ks) != {1}]
    whole = np.equal(list(found.values()), 1)
    row = {"twins": whole.size, "K = 1": whole.sum(), "share": f"{whole.mean():.1%}"}
    return pd.DataFrame([row | {"the others (K of each draw)": ", ".join(split)}])


def repeatability(tables: Sequence[LabelledTable]) -> pd.DataFrame:
    """How each table's partition under the first seed agrees with those after one change."""
    pairs = pd.DataFrame(pair for table in tables for pair in _pairs(table))
    return pd.DataFrame(_repeatability_row(*group) for group in pairs.groupby("change", sort=False))


def yeast(folder: Path) -> pd.DataFrame:
    """For each yeast set, the agreement with peak phases and where the histone genes go."""
    tables = (read_labelled(folder, name, "peak_phase", "yeast") for name in YEAST_SETS)
    return pd.DataFrame(map(_yeast_row, tables))


def _twins_k(table: LabelledTable, seed: int) -> int:
    return count_clusters(default_labels(*twin(table, table.rng(seed)), seed))


def _other_seed(table: LabelledTable, draw: int) -> np.ndarray:
    return default_labels(table.gaussian, table.beta, draw)


def _other_row_order(table: LabelledTable, draw: int) -> np.ndarray:
    order = table.rng(draw).permutation(len(table.classes))
    return _other_seed(table.take(order), SEEDS[0])[order.argsort()]


def _other_column_order(table: LabelledTable, draw: int) -> np.ndarray:
    rng, blocks = table.rng(draw), (table.gaussian, table.beta)
    gaussian, beta = (None if block is None else rng.permutation(block, axis=1) for block in blocks)
    return default_labels(gaussian, beta, SEEDS[0])


CHANGES = {
    "another seed": _other_seed,
    "another row order": _other_row_order,
    "another column order": _other_column_order,
}


def _pairs(table: LabelledTable) -> Iterator[dict[str, object]]:
    first = default_labels(table.gaussian, table.beta, SEEDS[0])
    for change, refit in CHANGES.items():
        for draw in SEEDS[1:]:
            again = refit(table, draw)
            yield {
                "change": change,
                "table": table.name,
                "ARI": float(adjusted_rand_index(first, again)),
                "same K": count_clusters(first) == count_clusters(again),
            }


def _repeatability_row(change: object, pairs: pd.DataFrame) -> dict[str, object]:
    by_table = pairs.groupby("table")["ARI"].mean()
    lowest = by_table[by_table < 1].nsmallest(3)
    return {
        "change": change,
        "refits": len(pairs),
        "mean ARI": f"{pairs['ARI'].mean():z.3f}",
        "identical": f"{pairs['ARI'].eq(1).mean():.1%}",
        "same K": f"{pairs['same K'].mean():.1%}",
        "lowest": ", ".join(f"{name} ({ari:z.2f})" for name, ari in lowest.items()),
    }


def _yeast_score(table: LabelledTable, seed: int) -> dict[str, float]:
    labels = default_labels(table.gaussian, table.beta, seed)
    histones = labels[table.classes.index.isin(HISTONES)]
    home = pd.Series(histones).mode().iloc[0]
    return {
        "K": count_clusters(labels),
        "ARI": table.agreement(labels),
        "histones": len(histones),
        "together": 0 if home == -1 else (histones == home).sum(),  # outliers are no cluster
        "with them": (labels == home).sum(),
    }


def _yeast_row(table: LabelledTable) -> dict[str, object]:
    scores = pd.DataFrame(_yeast_score(table.subsample(seed), seed) for seed in SEEDS)
    return {
        "set": table.name,
        "genes": len(table.classes),
        "K": _span(scores["K"]),
        "ARI": f"{scores['ARI'].mean():z.3f} ± {scores['ARI'].std():.3f}",
        "histones together": f"{scores['together'].sum()} of {scores['histones'].sum()}",
        "genes with them": _span(scores["with them"]),
    }


def _span(counts: pd.Series) -> str:
    return "-".join(map(str, sorted({counts.min(), counts.max()})))
