"""`bgmm.fit`: from tables to a result."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bgmm.clustering import notes
from bgmm.clustering.cluster import cluster
from bgmm.clustering.covariates import cluster_with_covariates
from bgmm.clustering.guidance import guided, is_level, require_rows_for, under
from bgmm.clustering.preparation import prepare
from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.table import detached, is_mapped
from bgmm.diagnostics.result import level
from bgmm.families.catalog import with_families
from bgmm.families.protocol import BlockFamily
from bgmm.methods import DEFAULT, resolve
from bgmm.model.mixture import Mixture
from bgmm.result import FitResult
from bgmm.search.options import Options
from bgmm.search.search import PATIENCE
from bgmm.support import limits
from bgmm.support.workers import Workers
from bgmm.transforms.links import Link


def fit(
    gaussian: Any = None,
    beta: Any = None,
    *,
    n_components: int | Iterable[int] | None = None,
    method: str = "auto",
    criterion: str | None = None,
    covariance: str | None = None,
    n_factors: int | None = None,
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
    top_variable: int | Mapping[str, int] | None = None,
    covariates: Any = None,
    sample_weight: Any = None,
    known_labels: Any = None,
    custom: Mapping[str, tuple[BlockFamily | Link, Any]] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Cluster rows with a joint Beta-Gaussian mixture.

    A method is a set of defaults for the options that are None. One given explicitly wins.

    Parameters
    ----------
    gaussian : DataFrame, Series, AnnData or array of shape (n, p) or (n,), optional
        Real values, such as log expression, or read counts, which the default logs and scales for
        depth. NaN is missing. Either block may be a memory map, or a Dask array or DataFrame, for
        which the labels and responsibilities are lazy.
    beta : DataFrame, Series, AnnData or array of shape (n, q) or (n,), optional
        Values in [0, 1], such as methylation. Two tables with ids are matched by id.
    n_components : int or iterable of int, optional
        By default K goes up until the criterion turns; the published methods try 1 to 9.
        Under the default, one number k gives ``fit(...).at(k)``.
    method : {"auto", "modules", "BGMMn", "BGMMs", "BGMMa", "BGMMh"}
        "modules" cuts rows, such as genes, by the shape of their profiles, and requires no gap.
        The last four are the published methods, which take the cells as they are.
    criterion : {"AIC", "AIC3", "BIC", "ICL"}, optional
        AIC for the published methods. By default "auto" judges the factor model by BIC,
        independent columns by an empirical Bayes criterion, and a named covariance by BIC.
    covariance : str, optional
        "factor" lets rows vary continuously inside their cluster, across all Gaussian and Beta
        blocks, and "auto" uses it unless independent columns are adequate. For the Gaussian blocks
        alone: "full", "tied", "diag", "spherical" or "tied_diag"; or "shifted_diag" or
        "shifted_tied_diag", which add a hidden shift of all the cells of a row.
    n_factors : int, optional
        Fixes the factor model's rank.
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
        Starts for each K. With ``init="auto"`` they come on top of its own.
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
    top_variable : int or dict, optional
        Model only this many columns of each Gaussian or Beta block: those with the highest
        variance times number of cells observed, on the log scale for counts and TPM. Prediction
        needs the others only for the depth of counts. A dict gives a number for each of some
        blocks, by name.
    covariates : DataFrame or Series, optional
        By row id: numbers such as age, and levels such as plate (text, booleans, a pandas
        category or whole-number codes). Their effects on every continuous block are shared by the
        clusters and estimated with them. Parameters and diagnostics describe the adjusted cells.
    sample_weight : array-like of shape (n,) or Series, optional
        Frequency weights.
    known_labels : array-like of shape (n,), Series or dict, optional
        Clusters that are known, under any names. None, NaN and -1 are unknown.
    custom : dict, optional
        Further blocks, as ``{name: (family, table)}``. The family is `bgmm.Gaussian()`,
        `bgmm.Beta()`, `bgmm.Categorical()`, `bgmm.Counts()`, `bgmm.PValues()` or your own
        `bgmm.Family` or `bgmm.Link`.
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
        n_factors=n_factors,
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
        top_variable=top_variable,
    )
    with limits.explaining_shortage(), Workers(n_jobs) as workers:
        custom, links = _split_links(custom or {})
        blocks, families = read_blocks(with_families(gaussian, beta, custom))
        dataset = assemble(blocks, families, sample_weight, known_labels)
        if isinstance(init, Mixture) and not dataset.known_names and init.has_names:
            dataset = dataclasses.replace(dataset, known_names=list(init.cluster_names))
        _refuse_too_large(under(dataset, options), options)
        return _fit(dataset, links, covariates, options, workers, progress)


def _split_links(custom: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Link]]:
    """Give each block that has a link the family that reads it, and return the links too."""
    pairs = {
        name: pair for name, pair in custom.items() if isinstance(pair, tuple) and len(pair) == 2
    }
    links = {
        n: link
        for n, (link, table) in pairs.items()
        if isinstance(link, Link) and table is not None
    }
    return {**custom} | {name: (links[name].source, pairs[name][1]) for name in links}, links


def _fit(
    dataset: Dataset,
    links: dict[str, Link],
    covariates: Any,
    options: Options,
    workers: Workers,
    progress: bool | None,
) -> FitResult:
    prepared, sampled = prepare(dataset, links, options, workers)
    given = options.n_components if is_level(options, prepared.dataset, prepared.kept) else None
    if given:  # a K that cannot be had is refused before any search
        require_rows_for(
            guided(options, prepared.dataset, prepared.kept, prepared.profile.n), prepared.profile.n
        )
    options = replace(options, n_components=None, range_is_default=True) if given else options
    if covariates is None:
        found, advice = cluster(prepared, sampled, options, workers, progress), list[str]()
    else:
        found, advice = cluster_with_covariates(prepared, covariates, options, workers, progress)
    advice = notes.advice(found.model, sampled) + advice
    for warning in advice:
        warnings.warn(warning, stacklevel=3)
    remarks = advice + notes.ambiguities(found.model, sampled)
    kept = replace(found.dataset, table=detached(found.dataset.table))
    prepared = replace(found.prepared, dataset=kept, notes=remarks + found.prepared.notes)
    result = found.as_a(FitResult, notes=remarks + found.notes, prepared=prepared)
    return _at_given_k(result, given[0], workers) if given else result


def _at_given_k(searched: FitResult, k: int, workers: Workers) -> FitResult:
    """Return the level at a K, unless it broke a least size that the user set."""
    result, least = level(searched, k, workers), searched.options.min_cluster_size
    if result.options.min_cluster_size < least != DEFAULT["min_cluster_size"]:
        raise ValueError(
            f"with K = {k}, a cluster collapsed to fewer than {least:g} rows. Try fewer clusters, "
            "or a lower min_cluster_size"
        )
    return result


def _refuse_too_large(dataset: Dataset, options: Options) -> None:
    table, tried = dataset.table, options.n_components or (1, 1 + PATIENCE)  # the least of a search
    most, widths = min(max(tried), table.n_rows), dict(table.widths)
    for name, family in dataset.families.items():
        if family.is_continuous and (count := options.top_count(name)):
            widths[name] = min(widths[name], count)
    limits.require_model(sum(widths.values()), most)
    for name, family in dataset.families.items():
        family.require_memory(widths[name], most)
    if not table.is_lazy:
        limits.require_answers(table.n_rows, min(tried) + 1)
        held = sum(block.nbytes for block in table.whole.blocks.values() if not is_mapped(block))
        limits.require_fit(held, table.n_rows, sum(widths.values()))
