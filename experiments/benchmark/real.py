"""The default fit beside Mclust() on real data: time, and agreement with known classes."""

import functools
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import bgmm
from bgmm.support.agreement import adjusted_rand_index
from experiments.benchmark.timing import median_seconds
from experiments.mclust.bridge import fit_mclust, mclust_version

LABELS = {
    "tcga_brca": "pam50",
    "tcga_brca_small": "pam50",
    "rpmm_tissues": "tissue",
    "nutrimouse": "genotype_diet",
    "yeast_cellcycle/core": "peak_phase",
}
# With EVE and VVE too, Mclust() does not finish the yeast set in five minutes.
_MODELS = {"yeast_cellcycle/core": "EII VII EEI VEI EVI VVI EEE VEE EEV VEV EVV VVV"}


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each set in the folder that BGMM_DATA names, and their means."""
    if not (folder := os.environ.get("BGMM_DATA")):
        return
    rows = [_compare(Path(folder), name) for name in (["nutrimouse"] if quick else LABELS)]
    table = pd.DataFrame(rows)
    means = {"set": "mean"} | table.filter(like="ARI").mean().to_dict()
    if "speed-up" in table:
        means["speed-up"] = statistics.geometric_mean(table["speed-up"])
    for row in [*rows, means]:
        yield {key: f"{value:.3f}" if "ARI" in key else _short(value) for key, value in row.items()}


def _compare(folder: Path, name: str) -> dict[str, Any]:
    files = {path.name.split(".")[0]: path for path in (folder / name).glob("*.csv*")}
    gaussian, beta = (
        bgmm.read_table(files[b]) if b in files else None for b in ("gaussian", "beta")
    )
    fit = functools.partial(bgmm.fit, gaussian, beta)
    result, seconds = fit(), median_seconds(fit)
    classes = pd.read_csv(files["labels"], index_col=0)[LABELS[name]].reindex(result.labels.index)
    truth = classes.factorize()[0]

    def agreement(labels: Any) -> float:
        return float(adjusted_rand_index(truth[truth >= 0], labels[truth >= 0]))

    row = {"set": name, "K": result.n_components, "ARI": agreement(result.labels.to_numpy())}
    row["seconds"] = seconds
    if not mclust_version():
        return row
    blocks = (
        None if own is None else own.loc[classes.index].to_numpy() for own in (gaussian, beta)
    )
    peer = fit_mclust(next(blocks), next(blocks), models=_MODELS.get(name, "").split())
    row |= {
        "mclust": f"{peer.model}, K = {peer.n_components}",
        "mclust ARI": agreement(peer.labels),
    }
    return row | {"mclust seconds": peer.seconds, "speed-up": peer.seconds / seconds}


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
