"""The peers on the real tables: how each is run, and the cache that spares running it again."""

import hashlib
import logging
import os
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bgmm.io.output import atomic_path
from experiments.corpus import LabelledTable
from experiments.mclust import mclust_version
from experiments.mclust.rival import DROPPED_MODELS, mclust
from experiments.peers import methods
from experiments.peers.inputs import N_COMPONENTS

logger = logging.getLogger(__name__)

LARGEST_K = 30
ROWS_PER_CLUSTER = 3
SEED = 0
_SCORES = f"On {N_COMPONENTS} principal components of the standardised columns."


class Peer(NamedTuple):
    """A rival function, the package that it calls, and the settings that identify its results."""

    name: str
    cluster: Callable[..., np.ndarray]
    package: str
    settings: str

    def version(self) -> str | None:
        """The package's version, or None if it is not installed."""
        try:
            return mclust_version() if self.cluster is mclust else metadata.version(self.package)
        except metadata.PackageNotFoundError:
            return None


class Answer(NamedTuple):
    """A method's labels for a table, and the processor seconds that it took."""

    labels: np.ndarray
    seconds: float


PEERS = (
    Peer("mclust", mclust, "mclust", f"K and model by BIC. {DROPPED_MODELS}"),
    Peer(
        "k-means",
        methods.kmeans,
        "scikit-learn",
        f"{_SCORES} {methods.KMEANS_STARTS} starts; K from 2, by the best silhouette.",
    ),
    Peer(
        "Leiden",
        methods.leiden,
        "leidenalg",
        f"{_SCORES} {methods.LEIDEN_NEIGHBOURS} neighbours; modularity, which sets K itself.",
    ),
    Peer(
        "consensus",
        methods.consensus,
        "consensusclustering",
        f"{_SCORES} k-means on {methods.RESAMPLES} subsamples of {methods.RESAMPLED_SHARE:.0%}; "
        "K from 2, at the knee of the area under the CDF; average linkage.",
    ),
    Peer(
        "SNF",
        methods.snf,
        "snfpy",
        f"{methods.SNF_NEIGHBOURS} neighbours, or half the rows if fewer; a single block is not "
        "fused; K from 2, by the eigengap; spectral clustering.",
    ),
)


def timed(cluster: Callable[..., np.ndarray], table: LabelledTable) -> Answer:
    """Run a rival function on one thread. Processor time depends little on the machine's load."""
    started = sum(os.times()[:4])
    with threadpool_limits(1):
        labels = cluster(table.gaussian, table.beta, candidates_for(table), SEED)
    return Answer(labels, sum(os.times()[:4]) - started)


def candidates_for(table: LabelledTable) -> range:
    """The values of K that a peer is offered. Nearer the number of rows, mclust's BIC runs away."""
    return range(1, 1 + min(LARGEST_K, len(table.classes) // ROWS_PER_CLUSTER))


def cached_answer(peer: Peer, version: str, table: LabelledTable, cache: Path) -> Answer:
    """A peer's answer, computed once for each version, choice of settings and table's cells."""
    key = hashlib.sha256(f"{version} {peer.settings} {candidates_for(table)} {SEED}".encode())
    for block in (table.gaussian, table.beta):
        key.update(b"absent" if block is None else block.tobytes())
    path = cache / peer.name / f"{table.name.replace('/', '_')}-{key.hexdigest()[:12]}.npz"
    if not path.exists():
        logger.info("Running %s on %s", peer.name, table.name)
        answer = timed(peer.cluster, table)
        with atomic_path(path) as draft:
            np.savez(draft, labels=answer.labels, seconds=answer.seconds)
    with np.load(path) as stored:
        return Answer(stored["labels"], float(stored["seconds"]))
