"""`bgmm.fit`: from tables to a result."""

import dataclasses
import logging
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from bgmm import limits, notes
from bgmm.data import checks
from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.profile import informative_columns, profile
from bgmm.data.table import Table
from bgmm.families.base import Family
from bgmm.guidance import guided
from bgmm.model.mixture import Mixture
from bgmm.options import Options, resolve
from bgmm.progress import progress_bar
from bgmm.publishing import assign_rows, publish
from bgmm.result import FitResult
from bgmm.search.candidate import Candidate, Outcome, best_of
from bgmm.search.problem import Problem, pose
from bgmm.search.space import PATIENCE
from bgmm.search.strategy import search
from bgmm.workers import Workers

logger = logging.getLogger("bgmm")


def fit(
    gaussian: Any = None,
    beta: Any = None,
    *,
    n_components: int | Iterable[int] | None = None,
    method: str = "auto",
    criterion: str | None = None,
    covariance: str | None = None,
    beta_precision: str | None = None,
    select_columns: bool | str | None = None,
    noise: bool | str | None = None,
    equal_weights: bool | str | None = None,
    init: Any = None,
    n_init: int | str | None = None,
    prior_strength: float | None = None,
    min_cluster_size: float | None = None,
    hard: Iterable[str] | None = None,
    tol: float | None = None,
    responsibility_tol: float | None = None,
    max_iter: int | None = None,
    accelerate: bool | None = None,
    sample_weight: Any = None,
    known_labels: Any = None,
    custom: Mapping[str, tuple[Family, Any]] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Cluster rows with a joint Beta-Gaussian mixture.

    A method is a set of defaults for the options that are None. One given explicitly wins.

    Parameters
    ----------
    gaussian : DataFrame, Series, AnnData or array of shape (n, p) or (n,), optional
        Real values, such as log expression. NaN is missing. Either block may be a memory map, or a
        Dask array or DataFrame, for which the labels and responsibilities are lazy.
    beta : DataFrame, Series, AnnData or array of shape (n, q) or (n,), optional
        Values in [0, 1], such as methylation. Two tables with ids are matched by id.
    n_components : int or iterable of int, optional
        By default "auto" goes up in K until the criterion turns, and the others try 1 to 9.
    method : {"auto", "BGMMn", "BGMMs", "BGMMa", "BGMMh"}
    criterion : {"AIC", "AIC3", "BIC", "ICL"}, optional
        BIC for "auto", AIC for the others.
    covariance : str, optional
        "auto", "full", "tied", "diag", "spherical" or "tied_diag"; or "shifted_diag" or
        "shifted_tied_diag", which add a hidden shift of all the Gaussian cells of a row.
    beta_precision : {"auto", "free", "tied"}, optional
        Whether the clusters share alpha + beta, column by column.
    select_columns : {"auto", True, False, "two_level"}, optional
        Whether columns that do not separate the clusters share one distribution. With "two_level",
        each of the others has just two: one for the clusters in which it is high, one for the rest.
        That needs a given K.
    noise : {"auto", True, False}, optional
        Whether there is a background component for outliers, labelled -1.
    equal_weights : {"auto", True, False}, optional
        Whether all clusters have the same weight.
    init : str, array-like of shape (n,) or Mixture, optional
        "auto", "gaussian_first", "gaussian_kmeans", "kmeans", "random", starting labels, or a
        model to continue from.
    n_init : int or "auto", optional
        Fresh starts for each K.
    prior_strength : float, optional
        The prior on each cluster's spread counts as this many rows. 0 is maximum likelihood.
    min_cluster_size : float, optional
        A run in which a cluster's expected size falls below this has collapsed.
    hard : iterable of str, optional
        The blocks that are updated with each row in its likeliest cluster alone. With "weights"
        among them, everything is.
    tol : float, optional
        In log-likelihood per row: the estimated remaining gain for "auto", the last step for the
        others. 0 runs exactly `max_iter` passes.
    responsibility_tol : float, optional
        Also stop once no responsibility changes by this much in a pass.
    max_iter : int, optional
        Passes in each stage, after the one that evaluates the start.
    accelerate : bool, optional
        Whether to extrapolate EM by SQUAREM.
    sample_weight : array-like of shape (n,) or Series, optional
        Frequency weights.
    known_labels : array-like of shape (n,), Series or dict, optional
        Clusters that are known, under any names. None, NaN and -1 are unknown.
    custom : dict, optional
        Further blocks, as ``{name: (family, table)}`` with a `bgmm.Family`.
    random_state : int, numpy.random.Generator or None
    n_jobs : int, optional
        Threads; all usable cores by default. The result does not depend on it.
    progress : bool, optional
        By default a bar appears for long work on a terminal or in a notebook.

    Returns
    -------
    FitResult

    Raises
    ------
    ValueError, TypeError
        For bad input, for a request that cannot fit in memory, and if every candidate collapses.
    """
    options = resolve(
        method,
        random_state,
        n_components=n_components,
        criterion=criterion,
        covariance=covariance,
        beta_precision=beta_precision,
        select_columns=select_columns,
        noise=noise,
        equal_weights=equal_weights,
        init=init,
        n_init=n_init,
        prior_strength=prior_strength,
        min_cluster_size=min_cluster_size,
        hard=hard,
        tol=tol,
        responsibility_tol=responsibility_tol,
        max_iter=max_iter,
        accelerate=accelerate,
    )
    families, tables = _split_custom(custom or {})
    blocks = read_blocks({"gaussian": gaussian, "beta": beta, **tables})
    dataset = assemble(blocks, sample_weight, known_labels)
    if isinstance(init, Mixture) and not dataset.known_names and init.has_names:
        dataset = dataclasses.replace(dataset, known_names=list(init.cluster_names))
    _refuse_too_large(dataset.table, options)
    with Workers(n_jobs) as workers:
        return _fit(dataset, families, options, workers, progress)


def _refuse_too_large(table: Table, options: Options) -> None:
    tried = options.n_components or (1, 1 + PATIENCE)  # the least that a search gets to
    limits.require_model(table.widths, options.covariance, min(max(tried), table.n_rows))
    if not table.is_lazy:
        limits.require_answers(table.n_rows, min(tried) + 1)


def _split_custom(custom: Mapping[str, Any]) -> tuple[dict[str, Family], dict[str, Any]]:
    for name, pair in custom.items():
        if name in ("gaussian", "beta", "weights") or not str(name).isidentifier():
            raise ValueError(f"{name!r} cannot name a custom block; choose another plain word")
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], Family)):
            raise TypeError(
                f"custom[{name!r}] must be a pair (an instance of bgmm.Family, a table)"
            )
    return {n: pair[0] for n, pair in custom.items()}, {n: pair[1] for n, pair in custom.items()}


def _fit(
    dataset: Dataset,
    families: dict[str, Family],
    options: Options,
    workers: Workers,
    progress: bool | None,
) -> FitResult:
    facts = profile(dataset.table, workers)
    checks.refuse_flaws(dataset, facts)
    kept = informative_columns(facts)
    fitted_options = guided(options, dataset, kept, facts.n)
    problem = pose(dataset.table, facts, kept, families, fitted_options, workers)
    hints = checks.hints((problem.sample or problem).table.whole)
    for hint in hints:
        warnings.warn(hint, stacklevel=3)
    outcome, winner = _search(problem, progress)
    model = publish(problem, winner, dataset, kept, families)
    for candidate in (*outcome.runs, *outcome.candidates):
        candidate.forget()
    answers, left_out = assign_rows(model, problem, dataset, kept), notes.set_aside(dataset, facts)
    remarks = hints + notes.on_data(dataset, facts, left_out, model)
    remarks += notes.on_search(problem, outcome, winner)
    return FitResult(model, *answers, left_out, remarks, dataset, options, outcome, winner)


def _search(problem: Problem, progress: bool | None) -> tuple[Outcome, Candidate]:
    with progress_bar(progress, desc="Fitting", unit=" rounds") as bar:

        def report(n_clusters: int) -> None:
            logger.info("finished a round of runs with K = %d", n_clusters)
            bar.set_postfix_str(f"K = {n_clusters}", refresh=False)
            bar.update()

        problem.on_run = (problem.sample or problem).on_run = report
        outcome = search(problem)
    problem.release()
    winner = best_of(outcome.candidates)
    if winner.collapsed:
        raise ValueError(notes.why_all_collapsed(problem.options, outcome))
    return outcome, winner
