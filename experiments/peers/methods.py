"""Peers from Python packages, which `bgmm[peers]` installs.

Each takes the Gaussian block, the Beta block, the candidate values of K and a seed, and returns a
label for each row. A lone candidate is a K that the peer is told.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from experiments.peers.inputs import principal_components, real_blocks

type Block = np.ndarray | None

KMEANS_STARTS = 10
LEIDEN_NEIGHBOURS = 15
RESOLUTIONS = (1e-4, 1e3)
BISECTIONS = 20
RESAMPLES = 30
RESAMPLED_SHARE = 0.8
SNF_NEIGHBOURS = 20


def kmeans(
    gaussian: Block, beta: Block, candidates: Sequence[int], random_state: int
) -> np.ndarray:
    """Run k-means on principal components, and keep the K with the best silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    scores = principal_components(gaussian, beta)
    partitions = (
        KMeans(k, n_init=KMEANS_STARTS, random_state=random_state).fit_predict(scores)
        for k in _splits(candidates, len(scores))
    )
    return max(partitions, key=lambda labels: silhouette_score(scores, labels))


def leiden(
    gaussian: Block, beta: Block, candidates: Sequence[int], random_state: int
) -> np.ndarray:
    """Maximise modularity on the neighbour graph of principal components, which sets K itself.

    Told K, it searches for a resolution that gives that many clusters, as its users do.
    """
    import igraph
    import leidenalg
    from sklearn.neighbors import kneighbors_graph

    scores = principal_components(gaussian, beta)
    neighbours = kneighbors_graph(scores, min(LEIDEN_NEIGHBOURS, len(scores) - 1))
    graph = igraph.Graph(len(scores), np.transpose(neighbours.nonzero()).tolist()).simplify()

    def labels(kind: type, **options: float) -> np.ndarray:
        found = leidenalg.find_partition(graph, kind, n_iterations=-1, seed=random_state, **options)
        return np.array(found.membership)

    if len(candidates) > 1:
        return labels(leidenalg.ModularityVertexPartition)
    weighted = leidenalg.RBConfigurationVertexPartition
    return _nearest_to(candidates[0], lambda r: labels(weighted, resolution_parameter=r))


def consensus(
    gaussian: Block, beta: Block, candidates: Sequence[int], random_state: int
) -> np.ndarray:
    """Cut the consensus of k-means on subsamples at the knee of the area under its CDF."""
    from consensusclustering import ConsensusClustering
    from sklearn.cluster import AgglomerativeClustering, KMeans

    scores = principal_components(gaussian, beta)
    counts = _splits(candidates, int(RESAMPLED_SHARE * len(scores)))
    base = KMeans(n_init=1, random_state=random_state)
    search = ConsensusClustering(
        base, min(counts), max(counts), RESAMPLES, RESAMPLED_SHARE, rng=random_state
    )
    with _collector_paused():
        search.fit(scores)
    # A curve may have no knee.
    k = counts[0] if len(counts) == 1 else search.best_k() or search.best_k("change_in_auc")
    tree = AgglomerativeClustering(k, metric="precomputed", linkage="average")
    return tree.fit_predict(1 - search.consensus_k(k))


def snf(gaussian: Block, beta: Block, candidates: Sequence[int], random_state: int) -> np.ndarray:
    """Fuse the blocks' similarity networks, and cluster spectrally at the largest eigengap."""
    from sklearn.cluster import spectral_clustering
    from snf import compute

    blocks = real_blocks(gaussian, beta)
    neighbours = min(SNF_NEIGHBOURS, len(blocks[0]) // 2)
    with patch.object(compute, "check_array", _check_array):
        networks = [compute.make_affinity(block, K=neighbours) for block in blocks]
        fused = compute.snf(networks, K=neighbours) if len(networks) > 1 else networks[0]
        counts = _splits(candidates, len(fused))
        k = counts[0] if len(counts) == 1 else compute.get_n_clusters(fused, counts)[0]
    return spectral_clustering(fused, n_clusters=k, random_state=random_state)


def _nearest_to(k: int, labels_at: Callable[[float], np.ndarray]) -> np.ndarray:
    """Bisect the resolution. None may give `k` clusters, so the nearest partition is kept."""
    (low, high), tried = RESOLUTIONS, []
    for _ in range(BISECTIONS):
        middle = (low * high) ** 0.5
        tried.append(labels_at(middle))
        if (found := tried[-1].max() + 1) == k:
            break
        low, high = (middle, high) if found < k else (low, middle)
    return min(tried, key=lambda labels: abs(labels.max() + 1 - k))


def _splits(candidates: Sequence[int], n_rows: int) -> list[int]:
    """The candidates that these methods can score: never one cluster, nor one for each row."""
    return [k for k in candidates if 1 < k < n_rows]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The consensus package makes a tuple for each pair of rows; tracing them takes most time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _check_array(array: Any, force_all_finite: bool = True, **options: Any) -> np.ndarray:
    """Scikit-learn's check, under the name of an argument that snfpy uses and it has dropped."""
    from sklearn.utils import check_array

    return check_array(array, ensure_all_finite=force_all_finite, **options)
