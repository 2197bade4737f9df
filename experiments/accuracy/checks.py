"""What is asked of the default fit beyond a good score: no invented clusters, and a firm answer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments.corpus import SEEDS, LabelledTable
from experiments.peers.inputs import real_blocks

type Block = np.ndarray | None

COURSES = ("alpha", "cdc15", "cdc28")
REGULATORS = (("MBP1", "SWI6"), ("SWI5", "ACE2"), ("FKH2", "NDD1"))  # of G1, M/G1 and G2/M
_ENRICHED = 1e-4  # about 0.05 over the 500 tests of a row of the table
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
    """How the modules of yeast genes agree with their known classes, in random column orders."""

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(next(folder.glob(f"{name}.csv*")), index_col=0)

    genes, binding, labels = (read(f"yeast_cellcycle/{n}") for n in ("gaussian", "beta", "labels"))
    courses = {"all columns": genes} | {name: genes.filter(like=name) for name in COURSES}
    rows = [_yeast_row(n, part, binding, labels["peak_phase"], 8) for n, part in courses.items()]
    genes, labels = (read(f"more/genes_yeast_galactose/{n}") for n in ("gaussian", "labels"))
    return pd.DataFrame([*rows, _yeast_row("galactose", genes, None, labels["label"], 4)])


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


def _yeast_score(
    genes: pd.DataFrame, binding: pd.DataFrame | None, classes: pd.Series, k: int, seed: int
) -> dict[str, float]:
    table = LabelledTable("genes", "yeast", None, None, classes.reindex(genes.index))
    ids = table.subsample(seed).classes.index
    blocks = [
        None if block is None else block.loc[ids].sample(frac=1, axis=1, random_state=seed)
        for block in (genes, binding)
    ]
    given, found = (
        bgmm.fit(*blocks, method="modules", n_components=n, random_state=seed, n_jobs=1)
        for n in (k, None)
    )
    scores = {
        name: table.subsample(seed).agreement(result.labels[ids].to_numpy())
        for name, result in (("given", given), ("found", found))
    }
    histones = found.labels[found.labels.index.isin(HISTONES)]
    return scores | {
        "K": found.n_components,
        "histones": len(histones),
        "together": max(histones.value_counts(), default=0),
        "marked": 0 if binding is None else _count_marked(found.labels, binding.loc[ids]),
    }


def _count_marked(labels: pd.Series, binding: pd.DataFrame) -> int:
    """Count the pairs of `REGULATORS` of which one's targets are enriched in some module."""
    from scipy.stats import hypergeom

    bound, sizes = (binding < 0.001).groupby(labels).sum(), labels.value_counts().sort_index()
    tails = bound.apply(lambda hits: hypergeom.sf(hits - 1, len(labels), hits.sum(), sizes).min())
    return sum(tails[list(pair)].min() < _ENRICHED for pair in REGULATORS)


def _yeast_row(
    name: str, genes: pd.DataFrame, binding: pd.DataFrame | None, classes: pd.Series, k: int
) -> dict[str, object]:
    scores = pd.DataFrame(_yeast_score(genes, binding, classes, k, seed) for seed in SEEDS)
    means, total = scores.mean(), scores.sum().astype(int)
    row = {
        "set": name,
        "given K": k,
        "ARI at that K": f"{means['given']:z.3f} ± {scores['given'].std():.3f}",
        "K found": _span(scores["K"]),
        "ARI": f"{means['found']:z.3f} ± {scores['found'].std():.3f}",
    }
    known = {
        "histones together": f"{total['together']} of {total['histones']}",
        "regulators found": f"{total['marked']} of {len(REGULATORS) * len(scores)}",
    }
    return row | (dict.fromkeys(known, "") if binding is None else known)


def _span(counts: pd.Series) -> str:
    return "-".join(map(str, sorted({counts.min(), counts.max()})))
