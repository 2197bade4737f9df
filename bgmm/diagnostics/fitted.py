"""A finished fit, of which the diagnostics ask their questions, and its table of criteria."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.dataset import Dataset
from bgmm.diagnostics.sample import Sample, draw_sample
from bgmm.families.structure import Structure
from bgmm.model.mixture import Mixture
from bgmm.selection.criteria import CRITERIA, EBC
from bgmm.selection.options import Options
from bgmm.selection.outcome import Outcome
from bgmm.support.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The fields and figures of a `FitResult`, which documents them."""

    model: Mixture
    labels: pd.Series
    responsibilities: pd.DataFrame
    set_aside: pd.DataFrame
    notes: list[str]
    dataset: Dataset
    options: Options
    outcome: Outcome

    @property
    def n_components(self) -> int:
        """The chosen K, which does not count the noise component."""
        return self.model.n_components

    @property
    def n(self) -> float:
        """The n of the criteria: the total weight of the rows that have data."""
        return self.outcome.winner.evidence.n

    @property
    def log_likelihood(self) -> float:
        """The total over rows, in the data's own units and without the prior."""
        return self.outcome.winner.evidence.log_likelihood

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return round(self.outcome.winner.evidence.n_parameters)

    @property
    def converged(self) -> bool:
        """Whether the winning run met a tolerance."""
        return self.outcome.winner.converged

    @property
    def stop_reason(self) -> str:
        """Why the winning run ended: "tolerance", "responsibilities", "max_iter" or "cycle"."""
        return self.outcome.winner.status.name.lower()

    @property
    def n_iter(self) -> int:
        """The passes in the winning run's last stage."""
        return self.outcome.winner.n_iter

    @property
    def trace(self) -> Array:
        """The objective after each accepted step of the winning run's last stage."""
        return self.outcome.trace

    @functools.cached_property
    def criteria(self) -> pd.DataFrame:
        """A row for each K and structure tried, with NaN for the criteria of a rejected one."""
        candidates, winner = self.outcome.candidates, self.outcome.winner
        table = pd.DataFrame(run.as_row(self.options.criterion) for run in candidates)
        return table.drop(columns="n_rows").assign(chosen=[run is winner for run in candidates])

    @functools.cached_property
    def starts(self) -> pd.DataFrame:
        """A row for each run of the search, with the start that it came from."""
        return pd.DataFrame(run.as_row(self.options.criterion) for run in self.outcome.runs)

    @functools.cached_property
    def diagnostic_rows(self) -> Sample:
        """The rows that diagnostics use: a fixed random subsample if the table is very large."""
        return draw_sample(self.model, self.dataset)

    @functools.cached_property
    def computed(self) -> dict[str, Any]:
        """Costly answers, which plots and the report reuse.

        They are the latest "intervals", "stability", "stability_by_k" and "test", the rows'
        "uncertainty", and the "levels" and "leaves" behind `labels_at`.
        """
        return {}


def best_by_k(criteria: pd.DataFrame) -> pd.DataFrame:
    """Return each criterion's best value over the structures, for each K that has one."""
    names = [name for name in (*CRITERIA, EBC) if name in criteria]
    return criteria.groupby("n_components")[names].min().dropna()


def criterion_choices(criteria: pd.DataFrame) -> pd.DataFrame:
    """See `FitResult.criterion_choices`."""
    by_k = best_by_k(criteria)
    rows = [_choice(criteria, by_k[name]) for name in by_k]
    table = pd.DataFrame(rows, pd.Index(by_k.columns, name="criterion"))
    return table.astype({"runner_up": "Int64"})


def _choice(criteria: pd.DataFrame, by_k: pd.Series) -> dict[str, Any]:
    ranked, best = by_k.sort_values(kind="stable"), criteria.loc[criteria[by_k.name].idxmin()]
    settings = [None if pd.isna(best[field]) else best[field] for field in Structure._fields]
    has_rival = len(ranked) > 1
    return {
        "n_components": ranked.index[0],
        "value": ranked.iloc[0],
        "runner_up": ranked.index[1] if has_rival else None,
        "gap": ranked.iloc[1] - ranked.iloc[0] if has_rival else np.nan,
        "at_limit": has_rival and ranked.index[0] == criteria.n_components.max(),
        "structure": Structure._make(settings).describe(),
    }
