"""How the clusters go with what else is known of the rows: annotations, and known classes."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import special

from bgmm.data.alignment import per_row
from bgmm.data.dataset import encode_labels
from bgmm.data.design import is_measurement
from bgmm.diagnostics.sample import Result
from bgmm.support.agreement import adjusted_rand_index, best_match_accuracy, contingency_table
from bgmm.support.arrays import Array

_COLUMNS = ["kind", "n_rows", "strength", "p_value", "cluster", "marked_by"]


def associations(result: Result, table: Any) -> pd.DataFrame:
    """See `FitResult.associations`."""
    table, names = aligned_annotations(result, table), result.model.component_names
    codes = names.get_indexer(np.asarray(result.labels))
    rows = [_association(column, codes, names) for _, column in table.items()]
    found = pd.DataFrame(rows, table.columns.to_flat_index().rename("annotation"), _COLUMNS, object)
    found = found.astype({"n_rows": int, "strength": float, "p_value": float})
    return found.sort_values("strength", ascending=False, kind="stable")


def aligned_annotations(result: Result, table: Any) -> pd.DataFrame:
    """Return an annotation table with a row for each of the result's, by position."""
    if isinstance(table, pd.Series):
        table = table.to_frame("annotation" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"annotations must be a DataFrame or Series by row id, not a {type(table).__name__}"
        )
    if table.empty:
        raise ValueError("the annotation table is empty; give it a row for each id, and a column")
    places, dataset = pd.Series(np.arange(len(table)), table.index), result.dataset
    found = per_row("the annotation table", places, dataset.ids, dataset.table.n_rows)
    rows = np.nan_to_num(found.astype(float), nan=-1).astype(int)
    table = table.reset_index(drop=True).reindex(rows).reset_index(drop=True).infer_objects()
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "OV" and any(map(is_list_like, column)):
            table.isetitem(position, [_as_level(cell) for cell in column])
    return table


def _as_level(cell: Any) -> Any:
    """Spell a collection, such as a sample's mutations, as text, which can be counted and drawn."""
    if not is_list_like(cell):
        return cell
    if isinstance(cell, Mapping):
        cell = {f"{key}: {value}" for key, value in cell.items()}
    items = [str(_as_level(item)) for item in cell]
    return f"[{', '.join(sorted(items) if isinstance(cell, Set) else items)}]"


def _association(column: pd.Series, codes: Array, names: pd.Index) -> tuple[Any, ...]:
    kind = "numeric" if is_measurement(column) else "categorical"
    present, groups = np.unique(codes[column.notna()], return_inverse=True)
    column = column.dropna()
    if len(present) < 2 or column.nunique() < 2:
        return kind, len(column), np.nan, np.nan, None, None
    measure = _by_ranks if kind == "numeric" else _by_levels
    strength, statistic, degrees, cluster, mark = measure(column, groups)
    most_marked = (names[present[cluster]], mark) if strength else (None, None)
    return kind, len(column), strength, special.chdtrc(degrees, statistic), *most_marked


def _by_ranks(column: pd.Series, groups: Array) -> tuple[float, float, int, int, Any]:
    """Return the adjusted correlation ratio of the ranks, and Kruskal and Wallis's test."""
    ranks, sizes = column.rank().to_numpy(float), np.bincount(groups)
    shifts = np.bincount(groups, (ranks - ranks.mean()) / ranks.std(ddof=1)) / np.sqrt(sizes)
    statistic, degrees, n = float(shifts @ shifts), len(sizes) - 1, len(ranks)
    strength = float(np.clip((statistic - degrees) / max(n - len(sizes), 1), 0, 1) ** 0.5)
    cluster = int(np.abs(shifts).round(9).argmax())
    return strength, statistic, degrees, cluster, "high" if shifts[cluster] > 0 else "low"


def _by_levels(column: pd.Series, groups: Array) -> tuple[float, float, int, int, Any]:
    """Return Cramér's V, corrected for its bias, and Pearson's test."""
    (codes, levels), n = pd.factorize(column), len(column)
    counts = np.zeros((groups.max() + 1, len(levels)))
    np.add.at(counts, (groups, codes), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / n
    residuals, free = (counts - expected) / np.sqrt(expected), np.array(counts.shape) - 1
    statistic, degrees = (residuals**2).sum(), int(free.prod())
    excess, most = statistic / n - degrees / (n - 1), (free - free**2 / (n - 1)).min()
    strength = np.sqrt(np.clip(excess / most, 0, 1)) if most > 1e-9 else 0.0
    cluster, level = divmod(int(residuals.argmax()), len(levels))
    return strength, statistic, degrees, cluster, levels[level]


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """Clusters against known classes, over the rows that have a class. Each row counts once.

    Attributes
    ----------
    table : DataFrame of shape (classes, clusters)
        Counts of rows.
    accuracy : float
        The share of rows that agree under the best one-to-one matching.
    ari : float
        The adjusted Rand index: 1 if perfect, about 0 by chance.
    """

    table: pd.DataFrame
    accuracy: float
    ari: float

    def describe(self) -> str:
        """Return the scores as a sentence."""
        return (
            f"Over the {self.table.to_numpy().sum():,} rows with a known class, best-match "
            f"accuracy is {self.accuracy:.1%} and the adjusted Rand index is {self.ari:.3f}."
        )

    def __repr__(self) -> str:
        return f"{self.table.to_string()}\n{self.describe()}"


def agreement(result: Result, classes: Any) -> Agreement:
    """See `FitResult.agreement`."""
    if isinstance(classes, pd.DataFrame):
        if classes.shape[1] != 1:
            raise ValueError(f"classes has {classes.shape[1]} columns; pass one, as table[name]")
        classes = classes.iloc[:, 0]
    dataset, clusters = result.dataset, result.model.component_names
    known, names = encode_labels("classes", classes, dataset.ids, dataset.table.n_rows)
    if not names:
        raise ValueError("classes is missing for every row; give at least one row a class")
    found = clusters.get_indexer(np.asarray(result.labels))[known >= 0]
    pair = known[known >= 0], found
    table = pd.DataFrame(
        contingency_table(*pair), pd.Index(names, name="class"), clusters[np.unique(found)]
    ).reindex(columns=clusters, fill_value=0)
    return Agreement(table, float(best_match_accuracy(*pair)), float(adjusted_rand_index(*pair)))
