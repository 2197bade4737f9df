"""How the clusters go with what else is known of the rows: annotations, and known classes."""

import contextlib
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like
from scipy import special

from bgmm.data.alignment import per_row
from bgmm.data.blocks import without_placeholders
from bgmm.data.dataset import Dataset, encode_labels
from bgmm.data.design import is_measurement
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.survival import FollowUp, censored_columns
from bgmm.support.agreement import adjusted_rand_index, best_match_accuracy, contingency_table
from bgmm.support.arrays import Array
from bgmm.support.phrases import first_few

_COLUMNS = ["kind", "n_rows", "strength", "p_value", "cluster", "marked_by"]

type Pair = tuple[Any, Any]
# A strength, a chi-squared statistic and its degrees, the cluster that stands out, and by what.
type Measured = tuple[float, float, int, int, Any]


def associations(result: Result, table: Any, survival: Pair | None = None) -> pd.DataFrame:
    """See `FitResult.associations`."""
    table, names = aligned_annotations(result.dataset, table), result.model.component_names
    codes, rows = names.get_indexer(np.asarray(result.labels)), []
    for kind, values, known in _annotations(table, survival):
        known = known & (codes < result.n_components) if kind == "survival" else known
        present, groups = np.unique(codes[known], return_inverse=True)
        found = _across(kind, values.take(np.flatnonzero(known)), groups) if groups.any() else None
        rows.append((kind, known.sum(), *_verdict(found, names[present])))
    return _tabulated(rows, table.columns.to_flat_index(), _COLUMNS)


def factor_associations(
    dataset: Dataset, scores: pd.DataFrame, table: Any, survival: Pair | None
) -> pd.DataFrame:
    """See `RotatedFactors.associations`."""
    table, rows = aligned_annotations(dataset, table), []
    for kind, values, known in _annotations(table, survival):
        at = np.flatnonzero(known & scores.notna().all(axis=1).to_numpy())
        values = values.take(at) if len(at) else None
        for factor, own in scores.iloc[at].items():
            strength, p, _, mark = _verdict(_along(kind, values, own) if len(at) > 2 else None)
            rows.append((factor, kind, len(at), strength, p, mark))
    columns = ["factor", *(name for name in _COLUMNS if name != "cluster")]
    return _tabulated(rows, table.columns.to_flat_index().repeat(scores.shape[1]), columns)


def _tabulated(rows: list[Any], annotations: pd.Index, columns: list[str]) -> pd.DataFrame:
    found = pd.DataFrame(rows, annotations.rename("annotation"), columns, object)
    found = found.astype({"n_rows": int, "strength": float, "p_value": float})
    return found.sort_values("strength", ascending=False, kind="stable")


def _verdict(found: Measured | None, clusters: Any = None) -> tuple[Any, ...]:
    if found is None or not found[2]:
        return np.nan, np.nan, None, None
    strength, statistic, degrees, at, mark = found
    most_marked = (None if clusters is None else clusters[at], mark) if strength else (None, None)
    return strength, special.chdtrc(degrees, statistic), *most_marked


def _annotations(table: pd.DataFrame, survival: Pair | None) -> list[tuple[str, Any, Array]]:
    """Return each column's kind, its values, and which rows (n,) can be tested on it."""
    found: list[tuple[str, Any, Array]] = [
        ("numeric" if is_measurement(column) else "categorical", column, column.notna().to_numpy())
        for _, column in table.items()
    ]
    pairs, given = censored_columns(table), {}
    if survival is not None:
        time, event = survival_columns(table, survival)
        given = {time: event}
    # Alone, either column of a pair mostly measures how long a cluster was followed.
    for time, partner in [*pairs.items(), *given.items()]:
        found[time] = "censored", None, np.zeros(len(table), bool)
        with contextlib.suppress(*[ValueError] * (time not in given)):
            if partner is not None:
                follow_up = FollowUp.read(table.iloc[:, time], table.iloc[:, partner])
                found[time] = found[partner] = "survival", follow_up, ~np.isnan(follow_up.time)
    return found


def survival_columns(table: pd.DataFrame, survival: Any) -> list[int]:
    """Return the positions of the time and the event, given by name."""
    if not isinstance(survival, tuple | list) or len(survival) != 2:
        raise TypeError("survival must name two annotation columns, as ('OS_MONTHS', 'OS_STATUS')")
    names = list(table.columns)
    for name in (name for name in survival if not is_hashable(name) or name not in names):
        shown = repr(name) if is_hashable(name) else f"given as a {type(name).__name__}"
        raise ValueError(
            f"the annotation table has no column {shown}; for survival, name two of "
            f"{first_few(names, 12)}"
        )
    return [names.index(name) for name in survival]


def strongest_columns(table: Any, ranked: pd.DataFrame, count: int) -> Any:
    """Keep the annotations that lead a table of associations. A censored time is no colour."""
    if not isinstance(table, pd.DataFrame):
        return table
    leading = ranked.index[ranked.kind.isin(["numeric", "categorical"])].unique()[:count]
    return table.loc[:, table.columns.to_flat_index().isin(leading)] if len(leading) else None


def aligned_annotations(dataset: Dataset, table: Any) -> pd.DataFrame:
    """Return an annotation table with a row for each of the data's, by position."""
    if isinstance(table, pd.Series):
        table = table.to_frame("annotation" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"annotations must be a DataFrame or Series by row id, not a {type(table).__name__}"
        )
    if table.empty:
        raise ValueError("the annotation table is empty; give it a row for each id, and a column")
    table = without_placeholders(table)
    places = pd.Series(np.arange(len(table)), table.index)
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


def _across(kind: str, values: Any, groups: Array) -> Measured | None:
    """Measure an annotation against the clusters."""
    if kind == "survival":
        return _by_hazards(values, groups)
    if values.nunique() < 2:
        return None
    return (_by_ranks if kind == "numeric" else _by_levels)(values, groups)


def _along(kind: str, values: Any, scores: pd.Series) -> Measured | None:
    """Measure an annotation against a factor: by hazards, by its levels' ranks, or as Spearman."""
    if kind == "survival":
        excess, statistic, degrees = values.log_rank(scores.to_numpy()[:, None])
        mark = "worse" if excess[0] > 0 else "better"
        return _explained(statistic, degrees, values), statistic, degrees, 0, mark
    if values.nunique() < 2 or scores.nunique() < 2:
        return None
    if kind == "categorical":
        groups, levels = pd.factorize(values)
        top = scores.rank().sub((len(scores) + 1) / 2).groupby(groups).sum()
        return *_by_ranks(scores, groups)[:4], levels[(top / np.bincount(groups) ** 0.5).argmax()]
    rho, n = np.corrcoef(values.rank().to_numpy(float), scores.rank())[0, 1], len(scores)
    strength = np.sqrt(max(1 - (1 - rho**2) * (n - 1) / (n - 2), 0))
    return strength, (n - 1) * rho**2, 1, 0, "high" if rho > 0 else "low"


def _by_hazards(follow_up: FollowUp, groups: Array) -> Measured:
    """Return the log-rank test, and the cluster whose events are furthest from expected."""
    members = np.eye(groups.max() + 1)[groups]
    excess, statistic, degrees = follow_up.log_rank(members)
    cluster = int((excess**2 / np.maximum(follow_up.event @ members - excess, 1e-9)).argmax())
    mark = "worse" if excess[cluster] > 0 else "better"
    return _explained(statistic, degrees, follow_up), statistic, degrees, cluster, mark


def _explained(statistic: float, degrees: int, follow_up: FollowUp) -> float:
    """Return the root of Cox and Snell's R², on the events and less what chance gives."""
    return float(np.sqrt(-np.expm1(-max(statistic - degrees, 0) / max(follow_up.event.sum(), 1))))


def _by_ranks(column: pd.Series, groups: Array) -> Measured:
    """Return the adjusted correlation ratio of the ranks, and Kruskal and Wallis's test."""
    ranks, sizes = column.rank().to_numpy(float), np.bincount(groups)
    shifts = np.bincount(groups, (ranks - ranks.mean()) / ranks.std(ddof=1)) / np.sqrt(sizes)
    statistic, degrees, n = float(shifts @ shifts), len(sizes) - 1, len(ranks)
    strength = float(np.clip((statistic - degrees) / max(n - len(sizes), 1), 0, 1) ** 0.5)
    cluster = int(np.abs(shifts).round(9).argmax())
    return strength, statistic, degrees, cluster, "high" if shifts[cluster] > 0 else "low"


def _by_levels(column: pd.Series, groups: Array) -> Measured:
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
