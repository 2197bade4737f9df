"""Covariates as users give them, turned into a centred design matrix."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm.data.alignment import per_row
from bgmm.data.blocks import computed, label
from bgmm.data.dataset import Dataset
from bgmm.families.categorical import level_as_text
from bgmm.support.arrays import Array
from bgmm.support.phrases import first_few

_MAX_LEVELS = 500
# Whole numbers that repeat this much are codes, like those of plates, and have no order.
_MOST_CODES, _ROWS_PER_CODE = 30, 8
_FEWEST_AGES, _OLDEST = 10, 120


class Covariate(NamedTuple):
    """One covariate's columns in the design: its value, or an indicator for each level.

    Attributes
    ----------
    name : hashable
    levels : tuple of str
        Empty for a numeric covariate.
    means : ndarray of shape (1,) or (levels,)
        Of those columns in the fitted rows. They are taken off, so an average row is not adjusted.
        A level has 0 if its effect cannot be estimated.
    """

    name: Any
    levels: tuple[str, ...]
    means: Array

    def describe(self) -> str:
        """Return the name, and how the values were read."""
        return f"{self.name} ({f'{len(self.levels)} levels' if self.levels else 'numeric'})"


def is_measurement(column: pd.Series) -> bool:
    """Say whether a column is a quantity or a date, as opposed to a set of levels."""
    if column.dtype.kind not in "iuf":
        return column.dtype.kind in "mM"
    values, counts = np.unique(column.dropna().to_numpy(float), return_counts=True)
    if (values != values.round()).any():
        return True
    if len(values) <= 2:
        return False
    # Chance makes the counts' variance about their mean. A design, as of pairs, deals rows evenly.
    if np.median(counts) >= 2 and counts.var() < counts.mean() / 4:
        return False
    if values[0] in (0, 1) and np.ptp(values) < len(values):  # numbered in turn
        return bool(len(values) > min(counts.sum() / 3, _MOST_CODES))
    is_dense = len(values) > max(_FEWEST_AGES, np.ptp(values) / 2)
    are_ages = is_dense and values[0] > 1 and values[-1] <= _OLDEST
    return bool(are_ages or len(values) > min(counts.sum() / _ROWS_PER_CODE, _MOST_CODES))


def read_design(table: Any, dataset: Dataset) -> tuple[tuple[Covariate, ...], Array, Array]:
    """Return the covariates of a fit's rows, their design (n, d), and which (n,) can be adjusted.

    A row that is alone in its level cannot: the level's effect would be all that it holds.
    """
    columns = _columns(table)
    if not columns:
        raise ValueError("covariates has no column; leave it out")
    values = _by_row(columns, dataset)
    coded = {
        name: _coded(name, values[name])
        for name in columns
        if _has_levels(columns[name], values[name])
    }
    weights = _without_lone_rows([codes for codes, _ in coded.values()], dataset)

    def covariate(name: Any) -> Covariate:
        if name not in coded:
            return Covariate(
                name, (), weights @ _numbers(name, values[name], dataset) / weights.sum()
            )
        codes, levels = coded[name]
        return Covariate(name, tuple(levels), np.bincount(codes, weights) / weights.sum())

    covariates = tuple(map(covariate, columns))
    return covariates, _design(covariates, values, dataset, allow_new=False), weights > 0


def new_design(
    covariates: tuple[Covariate, ...], table: Any, dataset: Dataset, allow_new: bool
) -> Array:
    """Return the design (n, d) of new rows. A new level, if allowed, has the average effect."""
    names = [covariate.name for covariate in covariates]
    columns = {} if table is None else _columns(table)
    is_unnamed = list(columns) == list(range(len(names)))
    if is_unnamed and set(names) != set(columns):
        columns = dict(zip(names, columns.values(), strict=True))
    if absent := [name for name in names if name not in columns]:
        raise ValueError(
            f"the model was fitted with covariates, and the new rows lack {first_few(absent)}. "
            "Pass a table of them by row id as covariates= (on the command line, --covariates)"
        )
    values = _by_row({name: columns[name] for name in names}, dataset)
    return _design(covariates, values, dataset, allow_new)


def _columns(table: Any) -> dict[Any, Any]:
    """Return each covariate by name: as a Series if it has ids, and otherwise as an array."""
    table = computed(table)
    if isinstance(table, str) or not hasattr(table, "__len__") or np.ndim(table) > 2:
        raise TypeError(
            f"covariates must be a DataFrame or Series by row id, such as annotations[['plate']], "
            f"not a {type(table).__name__}"
        )
    if isinstance(table, Mapping):
        return {0: pd.Series(table)} if all(map(np.isscalar, table.values())) else dict(table)
    frame = pd.DataFrame(table)
    if not frame.columns.is_unique:
        raise ValueError("covariates has two columns of one name; keep one")
    if isinstance(table, pd.DataFrame | pd.Series | pd.Categorical):
        return {n: c.array if isinstance(table, pd.Categorical) else c for n, c in frame.items()}
    return {name: column.to_numpy() for name, column in frame.items()}


def _by_row(columns: Mapping[Any, Any], dataset: Dataset) -> dict[Any, pd.Series]:
    rows, notes, found = (dataset.ids, dataset.table.n_rows), list[str](), {}
    for name, column in columns.items():
        found[name] = values = pd.Series(per_row("covariates", column, *rows, notes))
        if len(missing := np.flatnonzero(values.isna())):
            raise ValueError(
                f"the covariate {name!r} is missing for {len(missing):,} of {rows[1]:,} rows, such "
                f"as {label(dataset.ids, missing[0])}. Leave those rows out, or fill it in: with a "
                "level such as 'unknown', or with the median"
            )
    dataset.notes.extend(dict.fromkeys(notes))
    return found


def _has_levels(given: Any, values: pd.Series) -> bool:
    is_category = isinstance(getattr(given, "dtype", None), pd.CategoricalDtype)
    values = values.infer_objects()
    if is_category or values.dtype.kind not in "iuf":
        return True
    return bool(np.isfinite(values).all()) and not is_measurement(values)


def _coded(name: Any, values: pd.Series) -> tuple[Array, Array]:
    codes, levels = pd.factorize(_as_text(values), sort=True)
    if len(levels) > _MAX_LEVELS or (np.bincount(codes) == 1).sum() > len(values) / 2:
        raise ValueError(
            f"the covariate {name!r} has {len(levels):,} levels in {len(values):,} rows, such as "
            f"{first_few(list(levels), 3)}, which is too many to estimate. Drop a column of ids; "
            "turn measurements and dates into numbers"
        )
    return codes, levels


def _without_lone_rows(codings: list[Array], dataset: Dataset) -> Array:
    """Return the rows' weights (n,), with 0 for each that is alone in a level, or is left so."""
    given = dataset.table.weights
    weights, n_left = np.ones(dataset.table.n_rows) if given is None else given, 0
    while n_left != (n_left := int(np.count_nonzero(weights))):
        for codes in codings:
            weights = weights * (np.bincount(codes, weights > 0) > 1)[codes]
    if not n_left:
        raise ValueError(
            "every row is alone in a level of some covariate. Keep the few that matter"
        )
    return weights


def _design(
    covariates: tuple[Covariate, ...],
    values: Mapping[Any, pd.Series],
    dataset: Dataset,
    allow_new: bool,
) -> Array:
    parts = []
    for name, levels, means in covariates:
        if not levels:
            parts.append(_numbers(name, values[name], dataset) - means)
            continue
        texts = _as_text(values[name])
        codes = pd.Index(levels).get_indexer(texts)
        if len(new := np.flatnonzero(codes < 0)) and not allow_new:
            raise ValueError(
                f"the covariate {name!r} is {texts[new[0]]!r} for row "
                f"{label(dataset.ids, new[0])}, and the model knows {first_few(levels)} only. "
                "Predict each new batch by itself with rescale=True (on the command line, "
                "--rescale), or fit all rows together"
            )
        parts.append(np.vstack([np.eye(len(levels)) - means, 0 * means])[codes])
    return np.hstack(parts)


def _numbers(name: Any, values: pd.Series, dataset: Dataset) -> Array:
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise ValueError(
            f"the covariate {name!r} is {values[bad[0]]} for row {label(dataset.ids, bad[0])}; "
            "give a finite number"
        )
    return numbers[:, None]


def _as_text(values: pd.Series) -> Array:
    codes, found = pd.factorize(values)
    return np.array(list(map(level_as_text, found.tolist())), object)[codes]
