"""The default starts: k-means in several views, then splits and merges of the best fits.

Runs are short and only rank the candidates. `finishing` takes the best ones further.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, Structure
from bgmm.selection.problem import Problem, structures_of
from bgmm.selection.search import Search, Veto
from bgmm.starts import moves
from bgmm.starts.moves import Partitions
from bgmm.starts.views import Views
from bgmm.support.arrays import Array, concatenate, take

_ROUGH_PASSES = 60


def margin(problem: Problem) -> float:
    """Return how far behind on the criterion a roughly converged run may be and yet win."""
    width = sum(problem.blocks[name].width for name in problem.families)
    return 0.5 * np.sqrt(width) * np.log(problem.n)


def rough_rules(problem: Problem) -> StoppingRules:
    """Return the rules for runs that only rank candidates: they stop well within the margin."""
    rules = problem.options.rules
    tol = max(rules.tol, margin(problem) / 20 / problem.n)
    max_iter = min(rules.max_iter, _ROUGH_PASSES)
    return dataclasses.replace(rules, tol=tol, max_iter=max_iter, responsibility_tol=0.0)


def search_from_default_starts(
    problem: Problem, views: Views, is_hopeless: Callable[[Search, int], bool] | None = None
) -> Search:
    """Go up in K, each from fresh partitions and from splits of the last; then split and merge."""
    search = Search(problem)
    for k, sets in search.climb():
        short_runs(search, k, _partitions(search, views, k, sets))
        if is_hopeless and is_hopeless(search, k):
            return search
    lacking = np.flatnonzero(np.isinf(search.best_score()))
    if len(lacking):
        _force(search, views, search.candidates[0], lacking)
    _split_and_merge(search, views)
    return search


def short_runs(search: Search, k: int, partitions: Partitions) -> None:
    """Run partitions under the likeliest structure, then the others from any new leader."""
    problem, before = search.problem, search.score(k).copy()
    rules, allowed, partitions = rough_rules(problem), problem.choices(k), partitions.distinct(k)
    for structure in _structures_to_start_with(search, k, allowed):
        search.run(k, search.from_partitions(k, partitions, [structure]), rules, search.score(k))
        improved = np.flatnonzero(search.score(k) < before)
        others = [other for other in structures_of(allowed) if other != structure]
        if others and len(improved):
            starts = search.from_leaders(k, improved.repeat(len(others)), others * len(improved))
            search.run(k, starts, rules, search.score(k))
        partitions = take(partitions, np.isinf(search.score(k))[partitions.sample])
        if not len(partitions.sample):
            return


def add_seeded_starts(search: Search, views: Views, chosen: int, veto: Veto | None = None) -> None:
    """Add `n_init` starts for each K on one data set, each run in full so that none can do harm."""
    options, sets = search.problem.options, np.array([chosen])
    for k in search.candidates if options.n_init != AUTO else ():
        if np.isfinite(search.score(k)[chosen]):
            structures = search.leading(k, sets)[0]
            search.resume(k, sets, options.rules)
        else:
            structures = structures_of(search.problem.choices(k))[:1]
        if k > 1:
            draws = range(int(options.n_init))
            partitions = [moves.seeded(views, k, sets, options.seed, draw) for draw in draws]
            starts = search.from_partitions(k, concatenate(partitions), structures)
            search.run(k, starts, options.rules, veto=veto)


def _partitions(search: Search, views: Views, k: int, sets: Array) -> Partitions:
    below, known = sets[np.isfinite(search.score(k - 1)[sets])], search.problem.table.known
    labels = search.labels(k - 1, below) if len(below) else None
    inliers = labels < k - 1 if labels is not None and len(below) == len(sets) else None
    parts = [moves.fresh(views, k, sets, search.problem.options.seed, inliers)]
    if labels is not None:
        parts.append(moves.splits(views, k, below, search.problem.options.seed, labels))
    if known is not None and k == search.problem.n_known:
        parts.append(Partitions.named("known labels", sets, np.tile(known, (len(sets), 1))))
    return concatenate(parts)


def _structures_to_start_with(
    search: Search, k: int, allowed: dict[str, list[Any]]
) -> list[Structure]:
    """List the spreads that led at a nearby K, and the fallbacks while every run is rejected."""
    options, first = search.problem.options, structures_of(allowed)[0]
    nearby = [near for near in (k, k - 1, k + 1) if near > 1 and np.isfinite(search.score(near)[0])]
    hint = search.leading(nearby[0], np.zeros(1, int))[0][0] if nearby and k > 1 else first
    noiseless = first._replace(noise=allowed["noise"][-1])
    plain = (
        noiseless._replace(select_columns=False) if options.select_columns == AUTO else noiseless
    )
    likeliest = first._replace(covariance=hint.covariance, beta_precision=hint.beta_precision)
    return list(dict.fromkeys([likeliest, noiseless, plain]))


def _force(search: Search, views: Views, k: int, sets: Array) -> None:
    """Fit more clusters than the data hold, from which free weights let one dwindle away."""
    problem, rules = search.problem, rough_rules(search.problem)
    partitions = concatenate(
        [moves.even(views, k, sets), moves.fresh(views, k, sets, problem.options.seed)]
    )
    free = _structures_to_start_with(search, k, problem.choices(k))[-1]
    equal = free._replace(equal_weights=problem.options.equal_weights is not False)
    for structure, max_iter in ((free, rules.max_iter), (equal, rules.max_iter), (equal, 0)):
        partitions = take(partitions, np.isinf(search.score(k))[partitions.sample])
        if len(partitions.sample):
            starts = search.from_partitions(k, partitions, [structure])
            search.run(k, starts, dataclasses.replace(rules, max_iter=max_iter))


def _split_and_merge(search: Search, views: Views) -> None:
    """Split a cluster of the best fit and merge two again, while that gives a better one."""
    sets, has_split = np.arange(search.problem.n_sets), True
    while len(sets):
        best_k, before = search.best_k(), search.best_score()
        for k in np.unique(best_k[sets]).tolist():
            at_k = sets[(best_k[sets] == k) & np.isfinite(before[sets])]
            if k > 1 and len(at_k) and not (has_split and k + 1 in search.candidates):
                seed, labels = search.problem.options.seed, search.labels(k, at_k)
                short_runs(search, k + 1, moves.splits(views, k + 1, at_k, seed, labels))
            _merge_into(search, views, k, at_k)
            _merge_into(search, views, k - 1, at_k)
        after = search.best_score()
        sets, has_split = sets[after[sets] < before[sets] - margin(search.problem)], False


def _merge_into(search: Search, views: Views, k: int, sets: Array) -> None:
    """Start K clusters from merges of the best fits with K + 1."""
    above = sets[np.isfinite(search.score(k + 1)[sets])]
    if k > 1 and k in search.candidates and len(above):
        short_runs(search, k, moves.merges(views, k, above, search.labels(k + 1, above)))
