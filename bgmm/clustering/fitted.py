"""A finished fit: its model, each row's cluster, and the runs that led to them."""

import dataclasses
import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bgmm.clustering.preparation import Prepared
from bgmm.clustering.sampling import Sampled
from bgmm.data.dataset import Dataset
from bgmm.data.table import Table
from bgmm.em.fits import Status, is_rejected
from bgmm.families.structure import Structure
from bgmm.model.mixture import Mixture
from bgmm.search.criteria import BY_NAME, CLASSIC, Runs
from bgmm.search.options import Options
from bgmm.search.problem import Problem
from bgmm.support.arrays import Array, take
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.base import transformed


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The fields and figures of a `FitResult`, which documents them."""

    model: Mixture
    labels: pd.Series
    responsibilities: pd.DataFrame
    notes: list[str]
    prepared: Prepared
    options: Options
    asked: Options  # the same, before the search chose a criterion and rules
    candidates: Runs  # the best run of each K and structure
    runs: Runs
    trace: Array
    why: str
    root: Any = None  # the fit whose clusters were merged or split to start this one

    @property
    def dataset(self) -> Dataset:
        """The data, with their cells as the model's adjustments leave them."""
        return self.prepared.dataset

    @functools.cached_property
    def set_aside(self) -> pd.DataFrame:
        """The `block`, `column` and `reason` of each column that was left out."""
        return pd.DataFrame(self.prepared.set_aside, columns=["block", "column", "reason"])

    @property
    def winner(self) -> Runs:
        """The record of the chosen run."""
        return take(self.candidates, self.candidates.score.argmin())

    @property
    def n_components(self) -> int:
        """The chosen K, which does not count the noise component."""
        return self.model.n_components

    @property
    def n(self) -> float:
        """The n of the criteria: the total weight of the rows that have data."""
        return float(self.winner.n)

    @property
    def log_likelihood(self) -> float:
        """The total over rows, in the data's own units and without the prior."""
        return float(self.winner.log_likelihood)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return round(self.winner.n_parameters)

    @property
    def converged(self) -> bool:
        """Whether the winning run met a tolerance."""
        return _in_words(self.winner.status) == "converged"

    @property
    def stop_reason(self) -> str:
        """Why the winning run ended: "tolerance", "responsibilities", "max_iter" or "cycle"."""
        return Status(self.winner.status).name.lower()

    @property
    def n_iter(self) -> int:
        """The passes in the winning run's last stage."""
        return int(self.winner.n_iter)

    @functools.cached_property
    def criteria(self) -> pd.DataFrame:
        """A row for each K and structure tried, with NaN for the criteria of a rejected one."""
        table = _tabulated(self.candidates, self.options.criterion).drop(columns="n_rows")
        return table.assign(chosen=table.index == self.candidates.score.argmin())

    @functools.cached_property
    def starts(self) -> pd.DataFrame:
        """A row for each run of the search, with the start that it came from."""
        return _tabulated(self.runs, self.options.criterion)

    def as_a[F: Fitted](self, kind: type[F], **changes: Any) -> F:
        """Return the same fit as a subclass, perhaps with some fields changed."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return kind(**fields | changes)

    def counting(self, log_jacobian: float, n_parameters: int) -> Self:
        """Add a transform's log Jacobian, over all rows, and its parameters to every run."""

        def counted(runs: Runs) -> Runs:
            gain, cost = (
                log_jacobian * runs.n / self.n,
                BY_NAME[self.options.criterion].cost(runs.n),
            )
            return runs._replace(
                log_likelihood=runs.log_likelihood + gain,
                n_parameters=runs.n_parameters + n_parameters,
                score=runs.score + cost * n_parameters - 2 * gain,
            )

        candidates, runs = counted(self.candidates), counted(self.runs)
        return replace(self, candidates=candidates, runs=runs, trace=self.trace + log_jacobian)

    def problem(self, workers: Workers = SERIAL) -> tuple[Problem, Sampled]:
        """Return the model's problem on all rows again, with its priors, and the rows searched."""
        sampled, families = self.prepared.sample(self.options), self.dataset.families
        whole = sampled.problem(families, self.prepared.profile, self.options, workers)
        whole = whole.under(*self.model.projections)
        if sampled.chunk is whole.table.whole:  # project once, and not for each use
            whole = replace(whole, table=Table(transformed(whole.transforms, sampled.chunk)))
        return whole, sampled


def _tabulated(runs: Runs, criterion: str) -> pd.DataFrame:
    scores = {name: classic.value(runs) for name, classic in CLASSIC.items()}
    scores = {"log_likelihood": runs.log_likelihood, **scores, criterion: runs.score}
    scores = {name: np.where(is_rejected(runs.status), np.nan, v) for name, v in scores.items()}
    columns = {
        "n_components": runs.n_clusters,
        **dict(zip(Structure._fields, map(list, zip(*runs.structure, strict=True)), strict=True)),
        "log_likelihood": scores.pop("log_likelihood"),
        "n_parameters": runs.n_parameters.round().astype(int),
        **scores,
        "status": list(map(_in_words, runs.status)),
        "start": list(runs.start),
        "n_iter": runs.n_iter,
        "n_rows": runs.n,
    }
    return pd.DataFrame(columns)


def _in_words(code: int) -> str:
    if (status := Status(code)) in (Status.TOLERANCE, Status.RESPONSIBILITIES):
        return "converged"
    return status.name.lower().replace("_", " " if status >= Status.COLLAPSED else "_")
