"""How well two partitions of the same rows agree, whatever their groups are called.

Every function also takes a batch: leading axes broadcast, and the last axis holds the rows.
The noise label -1 is a group like any other.
"""

import math

import numpy as np
from numpy.typing import ArrayLike


def contingency_table(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Count the rows in each pair of groups.

    Parameters
    ----------
    first, second : array-like of shape (..., n_rows)
        Labels: numbers or text, none missing.

    Returns
    -------
    ndarray of shape (..., n_first_groups, n_second_groups)
        Groups are in sorted order, and are those found anywhere in the batch.
    """
    rows, n_first = _group_numbers(first, "first")
    columns, n_second = _group_numbers(second, "second")
    if rows.shape[-1] != columns.shape[-1]:
        raise ValueError(
            f"The partitions have {rows.shape[-1]} and {columns.shape[-1]} labels. "
            "Give both one label for each row."
        )
    cells = rows * n_second + columns
    shape = (*cells.shape[:-1], n_first, n_second)
    offsets = np.arange(0, math.prod(shape), n_first * n_second).reshape(*shape[:-2], 1)
    return np.bincount((cells + offsets).ravel(), minlength=math.prod(shape)).reshape(shape)


def best_match_accuracy(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Share of rows that agree under the best one-to-one matching of groups.

    Parameters
    ----------
    first, second : array-like of shape (..., n_rows)
        Labels. The rows of a group that is left without a partner count as wrong.

    Returns
    -------
    float, or ndarray of shape (...) for a batch
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and a fit never needs it

    tables = contingency_table(first, second)
    matched = [
        table[linear_sum_assignment(table, maximize=True)].sum()
        for table in tables.reshape(-1, *tables.shape[-2:])
    ]
    return np.reshape(matched, tables.shape[:-2]) / tables.sum(axis=(-2, -1))


def adjusted_rand_index(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Agreement on which pairs of rows belong together: 1 if perfect, about 0 by chance.

    Parameters
    ----------
    first, second : array-like of shape (..., n_rows)
        Labels.

    Returns
    -------
    float, or ndarray of shape (...) for a batch
    """
    tables = contingency_table(first, second).astype(float)
    in_both = _pairs(tables).sum(axis=(-2, -1))
    in_first = _pairs(tables.sum(axis=-1)).sum(axis=-1)
    in_second = _pairs(tables.sum(axis=-2)).sum(axis=-1)
    by_chance = in_first * in_second / np.maximum(_pairs(tables.sum(axis=(-2, -1))), 1)
    most = (in_first + in_second) / 2
    # Equal partitions are set apart because the trivial ones among them give 0 / 0.
    index = np.ones_like(most)
    return np.divide(in_both - by_chance, most - by_chance, out=index, where=in_both < most)[()]


def _pairs(counts: np.ndarray) -> np.ndarray:
    return counts * (counts - 1) / 2


def _group_numbers(labels: ArrayLike, name: str) -> tuple[np.ndarray, int]:
    labels = np.asarray(labels)
    if labels.ndim == 0 or labels.size == 0:
        raise ValueError(f"The {name} partition is empty. Give it one label for each row.")
    if (labels != labels).any() or (labels.dtype == object and None in labels):
        raise ValueError(f"The {name} partition has missing labels. Drop those rows from both.")
    groups = np.unique(labels)
    return groups.searchsorted(labels), len(groups)
