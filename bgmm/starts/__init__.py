"""Partitions for EM to start from."""
