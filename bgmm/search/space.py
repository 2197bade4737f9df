"""Which structures and which K a search may try."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from bgmm.model.structure import Structure
from bgmm.search.problem import Problem

MAX_SEARCHED = 30  # clusters, where the user gives no range
PATIENCE = 3  # the search goes up in K until this many in a row fail to improve


def choices(problem: Problem, n_clusters: int) -> dict[str, list[Any]]:
    """Return the values that each field of a structure may take, the default start first."""
    options, widths = problem.options, problem.widths
    several = n_clusters > 1
    guesses: dict[str, list[Any]] = {
        "covariance": _covariances(problem, n_clusters),
        "beta_precision": ["tied", "free"][: 1 + several],
        "select_columns": [problem.has_many_columns and several],
        "noise": [True, False],
        "equal_weights": [False],  # unless they settle K: see `close_calls`
    }
    given = {name: getattr(options, name) for name in guesses}
    allowed = {name: guesses[name] if own == "auto" else [own] for name, own in given.items()}
    absent = {"covariance": "gaussian" not in widths, "beta_precision": "beta" not in widths}
    return allowed | {name: [None] for name, gone in absent.items() if gone}


def combinations(allowed: Mapping[str, list[Any]]) -> list[Structure]:
    """Return every structure that the choices allow."""
    return [
        Structure(**dict(zip(allowed, own, strict=True)))
        for own in itertools.product(*allowed.values())
    ]


def climb(problem: Problem, scores: Mapping[int, float], notes: list[str]) -> Iterator[int]:
    """Yield each K to try, while the caller fills in `scores`; say if a limit cuts it short."""
    options, lowest = problem.options, max(1, problem.n_known)
    if options.n_components is not None:
        yield from options.n_components
        return
    highest = max(lowest, min(MAX_SEARCHED, int(problem.n / max(options.min_cluster_size, 1))))
    for n_clusters in range(lowest, highest + 1):
        yield n_clusters
        if (
            n_clusters - min(scores, key=scores.__getitem__) >= PATIENCE
            and n_clusters > problem.proven
        ):
            return
    if highest == MAX_SEARCHED:
        notes.append(
            f"The search stopped at its limit of K = {MAX_SEARCHED} before {options.criterion} had "
            "turned. Pass n_components to try more."
        )


def _covariances(problem: Problem, n_clusters: int) -> list[str]:
    matrices = problem.n_matrices
    possible = {
        "tied_diag": True,
        "diag": n_clusters > 1,
        "shifted_tied_diag": problem.has_shifts,
        "shifted_diag": problem.has_shifts and n_clusters > 1,
        "tied": matrices >= 1,
        "full": matrices >= n_clusters > 1,
    }
    return [name for name, supported in possible.items() if supported]
