"""The peers on the real tables: how each is run, and the cache that spares running it again."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bgmm.io.output import atomic_path
from experiments.corpus import LabelledTable
from experiments.harness.provenance import MCLUST_SOURCES, PEER_INPUTS, code_digest, digest
from experiments.mclust import mclust_version
from experiments.mclust.rival import DROPPED_MODELS, mclust
from experiments.peers import methods
from experiments.peers.inputs import N_COMPONENTS

logger = logging.getLogger(__name__)

LARGEST_K = 30
ROWS_PER_CLUSTER = 3
# What the peers rest on, beside their own packages.
LIBRARIES = ("igraph", "numpy", "scikit-learn", "scipy")
_SCORES = f"On {N_COMPONENTS} principal components of the standardised columns."


class Peer(NamedTuple):
    """A rival function, the package that it calls, its settings in words, and its source files."""

    name: str
    cluster: Callable[..., np.ndarray]
    package: str
    settings: str
    sources: tuple[str, ...] = (PEER_INPUTS, "experiments/peers/methods.py")

    def version(self) -> str | None:
        """The package's version, or None if it is not installed."""
        return mclust_version() if self.cluster is mclust else _installed(self.package)


class Answer(NamedTuple):
    """A method's labels for a table, the processor seconds that it took, and whether it failed."""

    labels: np.ndarray
    seconds: float
    failed: bool = False


class Trial(NamedTuple):
    """What each method is given: some rows of a table, a seed and perhaps their true K."""

    table: LabelledTable
    seed: int
    known_k: int | None = None

    @property
    def candidates(self) -> Sequence[int]:
        """The values of K offered to a peer. Nearer the number of rows, mclust's BIC runs away."""
        largest = min(LARGEST_K, len(self.table.classes) // ROWS_PER_CLUSTER)
        return [self.known_k] if self.known_k else range(1, 1 + largest)


PEERS = (
    Peer("mclust", mclust, "mclust", f"K and model by BIC. {DROPPED_MODELS}", MCLUST_SOURCES),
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


def timed(name: str, cluster: Callable[..., np.ndarray], trial: Trial) -> Answer:
    """Run a rival function on one thread. Processor time depends little on the machine's load."""
    table, started, failed = trial.table, sum(os.times()[:4]), False
    try:
        with threadpool_limits(1):
            labels = cluster(table.gaussian, table.beta, trial.candidates, trial.seed)
    except ValueError as error:
        logger.warning("%s failed on %s, which counts as one cluster: %s", name, table.name, error)
        labels, failed = np.zeros(len(table.classes), int), True
    return Answer(labels, sum(os.times()[:4]) - started, failed)


def cached_answer(peer: Peer, version: str, trial: Trial, folder: Path) -> Answer:
    """A peer's answer, computed once. A failure is not kept, so that every run reports it."""
    name = f"{trial.table.name.replace('/', '_')}-{_key(peer, version, trial)}.npz"
    if (path := folder / peer.name / name).exists():
        with np.load(path) as stored:
            return Answer(stored["labels"], float(stored["seconds"]))
    logger.info("Running %s on %s, seed %d", peer.name, trial.table.name, trial.seed)
    answer = timed(peer.name, peer.cluster, trial)
    if not answer.failed:
        with atomic_path(path) as draft:
            np.savez(draft, labels=answer.labels, seconds=answer.seconds)
    return answer


def _key(peer: Peer, version: str, trial: Trial) -> str:
    """All that decides a peer's labels, in which the bgmm package has no part."""
    cells = [
        None if block is None else (block.shape, hashlib.sha256(block.tobytes()).hexdigest())
        for block in (trial.table.gaussian, trial.table.beta)
    ]
    return digest([version, _software(peer.sources), list(trial.candidates), trial.seed, cells])


@cache
def _software(sources: tuple[str, ...]) -> list[str | None]:
    return [code_digest(sources), *map(_installed, LIBRARIES)]


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
