"""Facts about every column that add up across chunks, and the flaws that they show."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bgmm.data.blocks import label
from bgmm.data.dataset import Dataset
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.protocol import BlockFamily, Columns
from bgmm.support.arrays import Array, Flags
from bgmm.support.workers import Workers

_INFINITE = "is infinite. Make it NaN if it is missing"
_LOG_OF_ZERO = (
    ', or the log of a 0 that means "not detected": with a pseudocount, samples would cluster by '
    "how much was detected. If the values were read counts, pass those without taking logs"
)


class Flaw(NamedTuple):
    """The first cell of a block that its family cannot model."""

    row: int
    column: int
    value: float


class Profile(NamedTuple):
    """What a first pass over a table finds."""

    columns: dict[str, Columns]
    flaws: dict[str, Flaw]
    n: float  # total weight of the rows that have data
    n_empty: int  # rows that have none


def profile(table: Table, families: Mapping[str, BlockFamily], workers: Workers) -> Profile:
    """Profile a whole table."""
    return table.reduce(functools.partial(_profile_chunk, families), _merge, workers)


def _profile_chunk(families: Mapping[str, BlockFamily], chunk: Chunk) -> Profile:
    weights = chunk.row_weights
    columns, flaws, empty = {}, {}, np.ones(chunk.n_rows, bool)
    for name, family in families.items():
        cells, (lowest, highest) = chunk.cells(name), family.bounds
        columns[name] = found = _columns(cells, weights, family)
        empty &= np.isnan(cells).all(axis=1) if found.missing.all() else False
        may_have_flaw = (
            not weights.all() or (found.low < lowest).any() or (found.high > highest).any()
        )
        if may_have_flaw and (flaw := first_flaw(family, cells, chunk.offset)):
            flaws[name] = flaw
    return Profile(columns, flaws, float(weights[~empty].sum()), int(empty.sum()))


def informative_columns(profile: Profile) -> dict[str, Array]:
    """Return the positions of each block's columns that are neither empty nor constant."""
    kept = {name: np.flatnonzero(columns.varies) for name, columns in profile.columns.items()}
    if not any(len(positions) for positions in kept.values()):
        raise ValueError(
            "nothing to cluster: every column is constant or empty. "
            "Pass at least two rows that differ, with one row for each item to cluster"
        )
    return kept


def first_flaw(family: BlockFamily, cells: Array, offset: int = 0) -> Flaw | None:
    """Find the first cell (n, p) that is outside its family's bounds."""
    low, high = family.bounds
    bad = (cells < low) | (cells > high)
    if not bad.any():
        return None
    row, column = np.unravel_index(bad.argmax(), bad.shape)
    return Flaw(offset + int(row), int(column), float(cells[row, column]))


def _columns(cells: Array, weights: Array, family: BlockFamily) -> Columns:
    counted = cells if weights.all() else cells[weights > 0]
    low = np.fmin.reduce(counted, axis=0, initial=np.inf)
    high = np.fmax.reduce(counted, axis=0, initial=-np.inf)
    missing, lost = _occurrences(np.isnan(cells), weights)
    touches, at_ends = np.zeros((len(low), 2), bool), np.zeros((len(low), 2))
    for end, bound in enumerate(family.bounds if family.has_ends else ()):
        if counted is not cells or bound in (low.min(), high.max()):
            touches[:, end], at_ends[:, end] = _occurrences(cells == bound, weights)
    return Columns(low, high, weights.sum() - lost, missing, at_ends, touches)


def _occurrences(marked: Array, weights: Array) -> tuple[Flags, Array]:
    """Return whether each column has marked cells, and their total weight."""
    if not marked.any():
        return np.zeros(marked.shape[1], bool), np.zeros(marked.shape[1])
    return marked.any(axis=0), np.einsum("n,np->p", weights, marked)


def _merge(first: Profile, second: Profile) -> Profile:
    rules = (np.minimum, np.maximum, np.add, np.logical_or, np.add, np.logical_or)
    columns = {
        name: Columns(
            *(rule(a, b) for rule, a, b in zip(rules, earlier, second.columns[name], strict=True))
        )
        for name, earlier in first.columns.items()
    }
    flaws = second.flaws | first.flaws
    return Profile(columns, flaws, first.n + second.n, first.n_empty + second.n_empty)


def refuse_flaws(dataset: Dataset, profile: Profile) -> None:
    """Raise a ValueError for the first cell that cannot be modelled."""
    for name, (row, column, value) in profile.flaws.items():
        place = f"column {label(dataset.columns[name], column)}, row {label(dataset.ids, row)}"
        explained = dataset.families[name].explain(value, profile.columns[name], profile.columns)
        fault = f"{value} {_INFINITE}{_LOG_OF_ZERO * (value < 0)}" if np.isinf(value) else explained
        raise ValueError(f"{title(name)}, {place}: {fault}")
