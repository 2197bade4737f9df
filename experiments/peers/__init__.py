"""Other ways to cluster the same tables. Each is a rival: `--methods experiments.peers:leiden`."""

from experiments.peers.methods import consensus, kmeans, leiden, snf

__all__ = ["consensus", "kmeans", "leiden", "snf"]
