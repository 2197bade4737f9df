"""Censored times: reading them as clinical tables spell them, their curves and their test."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bgmm.data.alignment import per_row
from bgmm.data.design import is_measurement
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import cluster_names
from bgmm.support.arrays import Array

_HAPPENED = "true|yes|event|dead|died|deceased|progress(ed|ion)|recur(red|rence).*|relapsed?"
_CENSORED = "false|no|censored|alive|living|disease.?free"
_MISSING = r"|na|n/a|nan|unknown|'?--|\[.*\]|not (available|reported|applicable)"
_FEW_EVENTS = 5  # expected in a cluster: the usual floor for a chi-squared test

# The words of columns' names. Overall survival goes without saying, so its words name no endpoint.
_UNITS = {"time", "day", "days", "weeks", "month", "months", "year", "years", "futime"}
_OVERALL = {"os", "survival", "surv", "death", "followup", "follow", "fu", "futime"}
_ENDPOINTS = {"pfs", "pfi", "dfs", "dfi", "dss", "rfs", "efs", "dmfs", "relapse", "recurrence"}
_STATES = {"status", "event", "vital", "dead", "died", "deceased", "fustat"}
_FILLERS = {"overall", "to", "last", "up", "in", "of"}


class FollowUp(NamedTuple):
    """Each row's time (n,), and 1 if it ended in the event or 0 if censored. Both may be NaN."""

    time: Array
    event: Array

    @classmethod
    def read(cls, time: pd.Series, event: pd.Series) -> FollowUp:
        """Check and convert two aligned columns. A row that lacks either gets neither."""
        times, events = _times(time), _events(event)
        is_known = ~np.isnan(times + events)
        if not is_known.any():
            raise ValueError(f"no row has both {time.name} and {event.name}; check their ids")
        if (events == 0).sum() > 1 and not (events[is_known] == 0).any():
            raise ValueError(
                f"{time.name} is missing for every censored row, which would leave only the "
                "events. Give those rows the time of their last follow-up"
            )
        return cls(np.where(is_known, times, np.nan), np.where(is_known, events, np.nan))

    def take(self, rows: Array) -> FollowUp:
        """Return some of the rows."""
        return FollowUp(self.time[rows], self.event[rows])

    def log_rank(self, design: Array) -> tuple[Array, float, int]:
        """Return observed less expected (d,) of a design (n, d), the chi-squared and its degrees.

        For indicators of groups this is the log-rank test, and for a number Cox's score test.
        """
        times, at = np.unique(self.time, return_inverse=True)
        sums = np.zeros((len(times), design.shape[1]))
        np.add.at(sums, at, design)
        at_risk, events = np.bincount(at)[::-1].cumsum()[::-1], np.bincount(at, self.event)
        means = sums[::-1].cumsum(axis=0)[::-1] / at_risk[:, None]
        excess = self.event @ design - events @ means
        spread = events * (at_risk - events) / np.maximum(at_risk - 1, 1)  # hypergeometric
        squares = design.T * (spread / at_risk).cumsum()[at] @ design
        variances, axes = np.linalg.eigh(squares - means.T * spread @ means)
        free = variances > 1e-10 * squares.trace()  # the groups' excesses sum to 0
        return excess, float(((excess @ axes[:, free]) ** 2 / variances[free]).sum()), free.sum()


@dataclass(frozen=True, eq=False, repr=False)
class Survival:
    """The clusters' Kaplan-Meier curves, and the log-rank test. Each row counts once.

    Attributes
    ----------
    table : DataFrame of shape (K, 4)
        By cluster: its `rows` with follow-up, their `events`, the events `expected` under equal
        hazards, and the `median` survival, which is NaN if it was not reached.
    curves : DataFrame
        For each `cluster` and `time`: the rows `at_risk`, `events`, `censored`, and `survival`.
    statistic, p_value : float
        NaN with fewer than two clusters to compare.
    degrees_of_freedom : int
    time_name : str
    """

    table: pd.DataFrame
    curves: pd.DataFrame
    statistic: float
    degrees_of_freedom: int
    p_value: float
    time_name: str

    def at_risk(self, times: Any) -> pd.DataFrame:
        """Count each cluster's rows (K, times) that are still followed at some times."""
        curves, rows = self.curves, self.curves.events + self.curves.censored
        counts = {t: rows.where(curves.time >= t, 0).groupby(curves.cluster).sum() for t in times}
        return pd.DataFrame(counts).reindex(self.table.index, fill_value=0)

    def describe(self) -> str:
        """Return the test as a sentence or two."""
        events = f"{self.table.events.sum():,} events among {self.table.rows.sum():,} followed up"
        if not self.degrees_of_freedom:
            return f"There are {events}, and no two clusters to compare."
        is_thin = (self.table.expected[self.table.rows > 0] < _FEW_EVENTS).any()
        return (
            f"Log-rank test, on {events}: chi-squared {self.statistic:.2f}, df = "
            f"{self.degrees_of_freedom}, p = {self.p_value:.2g}."
        ) + f" A cluster expects under {_FEW_EVENTS} events, so p is rough." * bool(is_thin)

    def __repr__(self) -> str:
        return f"{self.table.round(2).to_string()}\n{self.describe()}"


def survival(result: Result, time: Any, event: Any) -> Survival:
    """See `FitResult.survival`."""
    columns = [_by_row(result, "time", time), _by_row(result, "event", event)]
    names = pd.Index(cluster_names(result.model), name="cluster")
    follow_up, codes = FollowUp.read(*columns), names.get_indexer(np.asarray(result.labels))
    if not (rows := (codes >= 0) & ~np.isnan(follow_up.time)).any():
        raise ValueError("only rows of the noise have a time and an event; give some for clusters")
    follow_up, members = follow_up.take(rows), codes[rows, None] == np.arange(len(names))
    excess, statistic, degrees = follow_up.log_rank(members.astype(float))
    curves = [_kaplan_meier(follow_up.take(own)) for own in members.T]
    events = (follow_up.event @ members).astype(int)
    table = {"rows": members.sum(axis=0), "events": events, "expected": events - excess}
    stacked = pd.concat(curves, keys=names).droplevel(1).reset_index()
    return Survival(
        pd.DataFrame(table | {"median": list(map(_median, curves))}, names),
        stacked,
        statistic if degrees else np.nan,
        int(degrees),
        float(special.chdtrc(degrees, statistic)) if degrees else np.nan,
        str(columns[0].name),
    )


def _by_row(result: Result, role: str, values: Any) -> pd.Series:
    dataset, name = result.dataset, getattr(values, "name", None)
    cells = per_row(role, values, dataset.ids, dataset.table.n_rows)
    return pd.Series(cells, dataset.index, name=role if name is None else name).infer_objects()


def _kaplan_meier(follow_up: FollowUp) -> pd.DataFrame:
    times, at = np.unique(follow_up.time, return_inverse=True)
    leaving, events = np.bincount(at), np.bincount(at, follow_up.event).astype(int)
    at_risk = leaving[::-1].cumsum()[::-1]
    counts = {"time": times, "at_risk": at_risk, "events": events, "censored": leaving - events}
    return pd.DataFrame(counts | {"survival": np.cumprod(1 - events / at_risk)})


def _median(curve: pd.DataFrame) -> float:
    """Return where the curve falls to a half or, as R does, the middle of a stretch at a half."""
    rounded = curve.survival.round(9)
    return pd.Series([curve.time[rounded <= 0.5].min(), curve.time[rounded < 0.5].min()]).mean()


def _times(column: pd.Series) -> Array:
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    words = _words(column)
    times = pd.to_numeric(words, errors="coerce").to_numpy(float, na_value=np.nan)
    _refuse(column, words.notna() & ~(np.isfinite(times) & (times >= 0)), "durations of at least 0")
    return times


def _events(column: pd.Series) -> Array:
    words = _words(column)
    happened, censored = (
        words.str.fullmatch(rf"{digit}(\.0|\s*:.*)?|{spellings}", na=False).to_numpy(bool)
        for digit, spellings in ((1, _HAPPENED), (0, _CENSORED))
    )
    wanted = "1 for an event and 0 if censored (or True and False, or Dead and Alive)"
    _refuse(column, words.notna() & ~(happened | censored), wanted)
    return np.where(happened | censored, happened, np.nan)


def _words(column: pd.Series) -> pd.Series:
    words = column.astype(object).map(str).astype("str").str.strip().str.lower()
    return words.mask(column.isna() | words.str.fullmatch(f"(?:{_MISSING})"))


def _refuse(column: pd.Series, is_wrong: pd.Series, wanted: str) -> None:
    if is_wrong.any():
        row, cell = next(iter(column[is_wrong.to_numpy()].items()))
        raise ValueError(
            f"{column.name} must hold {wanted}, but has '{cell}' for row {row!r}. Recode it, or "
            "leave the cell empty"
        )


def censored_columns(table: pd.DataFrame) -> dict[int, int | None]:
    """Find the survival times by their names, and the position of each one's events, if any."""
    spaced = (re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower() for name in table.columns)
    words = [set(re.findall(r"[a-z]+|\d+", name)) for name in spaced]
    subjects = [own - _UNITS - _OVERALL - _STATES - _FILLERS for own in words]
    found, endpoints = dict[int, int | None](), _OVERALL | _ENDPOINTS
    states = [at for at, own in enumerate(words) if own & (_STATES | endpoints)]
    events = [at for at in states if _holds_events(table.iloc[:, at])]
    for at, own in enumerate(words):
        partner = next((other for other in events if subjects[other] == subjects[at]), None)
        is_bare = own <= endpoints | _FILLERS and is_measurement(table.iloc[:, at])  # such as "OS"
        is_time = bool(own & _UNITS or (own & endpoints and is_bare)) and at not in events
        if is_time and (partner is not None or own & endpoints):
            found[at] = partner
    return found


def _holds_events(column: pd.Series) -> bool:
    try:
        return not np.isnan(_events(column.drop_duplicates())).all()
    except ValueError:
        return False
