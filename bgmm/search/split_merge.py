"""The default starts: k-means in several views, then splits and merges of the best fits.

Runs are short and only rank the candidates. `finishing` takes the best ones further.
"""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bgmm.em.fits import is_rejected
from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, Structure
from bgmm.search import moves
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.support.arrays import Array, concatenate, objects, take

_ROUGH_PASSES = 60
_ROUGH_SHARE = 0.15  # of the margin: the last step of a rough run


def rough_rules(problem: Problem) -> StoppingRules:
    """Return the rules for runs that only rank candidates: they stop well within the margin."""
    rules, passes = problem.rules, min(problem.rules.max_iter, _ROUGH_PASSES)
    tol = max(rules.tol, _ROUGH_SHARE * problem.margin / problem.n)
    return replace(rules, tol=tol, max_iter=passes, responsibility_tol=0.0)


def from_default_starts(search: Search, sets: Array) -> Search:
    """Go up in K, each from fresh partitions and from splits of the last."""
    for k, climbing in search.climb(sets):
        short_runs(search, k, _partitions(search, k, climbing))
    if len(sets):
        force(search, search.candidates[0], sets[np.isinf(search.best_score()[sets])])
    return search


def short_runs(search: Search, k: int, starts: Starts) -> None:
    """Run partitions under the likeliest structure, then the others from any new leader."""
    before, rules = search.score(k).copy(), rough_rules(search.problem)
    starts, allowed = moves.distinct(k, starts), search.problem.structures(k)
    for first in _structures_to_start_with(search, k, allowed):
        search.run(k, starts, first[starts.sample], rules, short=True)
        improved = np.flatnonzero(search.score(k) < before).tolist()
        if pairs := [(at, other) for at in improved for other in allowed if other != first[at]]:
            sets, others = zip(*pairs, strict=True)
            search.run(k, search.from_leaders(k, np.array(sets)), others, rules, short=True)
        starts = take(starts, np.isinf(search.score(k))[starts.sample])
        if not len(starts.sample):
            return


def carried_over(source: Search, problem: Problem, origins: Array) -> Search:
    """Start a problem with more columns from another search of its rows.

    `origins` (S,) names each data set's place in that search, or is -1 to leave it out.
    """
    search, wanted = Search(problem, source.candidates), np.flatnonzero(origins >= 0)
    for k in source.candidates:
        if len(sets := wanted[source.score(k)[origins[wanted]] < np.inf]):
            leaders = source.leading(k, origins[sets])
            starts = Starts(sets, leaders.start, source.labels(k, origins[sets]))
            search.run(k, starts, leaders.structure, rough_rules(problem))
    for runs in source.log:  # the table of criteria says why the other K were rejected
        sets, lost = np.nonzero((origins[:, None] == runs.sample) & is_rejected(runs.status))
        search.log += [take(runs, lost)._replace(sample=sets)] if len(sets) else []
    return search


def force(search: Search, k: int, sets: Array, *others: Starts) -> None:
    """Fit more clusters than some data sets hold, from which free weights let one dwindle away."""
    if not len(sets):
        return
    problem, rules = search.problem, rough_rules(search.problem)
    starts = concatenate([*others, moves.even(search, k, sets), moves.fresh(search, k, sets)])
    free = _plainest(problem, k)
    equal = free._replace(equal_weights=problem.options.equal_weights is not False)
    for structure, max_iter in ((free, rules.max_iter), (equal, rules.max_iter), (equal, 0)):
        starts = take(starts, np.isinf(search.score(k))[starts.sample])
        search.run(k, starts, [structure], replace(rules, max_iter=max_iter))


def _partitions(search: Search, k: int, sets: Array) -> Starts:
    below, known = search.sound(k - 1, sets), search.problem.table.known
    inliers: Any = 1.0
    parts = []
    if k > 1 and k - 1 not in search.leaders:
        below, labels = sets, moves.further(search, k - 1, sets, 0).state
    elif len(below) and ((labels := search.labels(k - 1, below)) == k - 1).any():
        inliers = np.ones((len(sets), labels.shape[1]), bool)
        inliers[np.isin(sets, below)] = labels < k - 1  # k-means would spend centres on the noise
    if len(below):
        parts += [move(search, k, below, labels) for move in (moves.splits, moves.outliers)]
    if known is not None and k == search.problem.n_known:
        parts.append(Starts.named("known labels", sets, np.tile(known, (len(sets), 1))))
    return concatenate([moves.fresh(search, k, sets, inliers), *parts])


def _structures_to_start_with(search: Search, k: int, allowed: list[Structure]) -> Iterator[Array]:
    """Yield one for each data set (S,): the spreads that led at a nearby K, then fallbacks."""
    first, n_sets = allowed[0], len(search.problem.seeds)
    likeliest = objects([first] * n_sets)
    for near in (k + 1, k - 1, k) if k > 1 and len(allowed) > 1 else ():
        if near > 1 and len(sets := search.sound(near)):
            likeliest[sets] = objects(
                first._replace(covariance=hint.covariance, beta_precision=hint.beta_precision)
                for hint in search.leaders[near].runs.structure[sets]
            )
    yield likeliest
    for fallback in dict.fromkeys(
        [first._replace(noise=allowed[-1].noise), _plainest(search.problem, k)]
    ):
        if len(allowed) > 1 or fallback != first:
            yield objects([fallback] * n_sets)


def _plainest(problem: Problem, k: int) -> Structure:
    """Return the starting structure, without the noise and the selection that were left open."""
    first, *_, last = problem.structures(k) * 2
    is_open = problem.options.select_columns == AUTO and problem.structure is None
    return first._replace(noise=last.noise, select_columns=not is_open and first.select_columns)


def split_and_merge(search: Search, sets: Array) -> Search:
    """Split a cluster of the best fit and merge two again, while that gives a better one."""
    has_split = True
    while len(sets):
        best_k, before = search.best_k(), search.best_score()
        for k in np.unique(best_k[sets]).tolist():
            at_k = search.sound(k, sets[best_k[sets] == k])
            if k > 1 and len(at_k) and not (has_split and k + 1 in search.candidates):
                short_runs(search, k + 1, moves.splits(search, k + 1, at_k, search.labels(k, at_k)))
            _merge_into(search, k, at_k)
            _merge_into(search, k - 1, at_k)
        after = search.best_score()
        sets, has_split = sets[after[sets] < before[sets] - search.problem.margin], False
    return search


def _merge_into(search: Search, k: int, sets: Array) -> None:
    """Start K clusters from merges of the best fits with K + 1."""
    if k > 1 and k in search.candidates and len(above := search.sound(k + 1, sets)):
        short_runs(search, k, moves.merges(search, k, above, search.labels(k + 1, above)))


def levels_from(search: Search, k: int, labels: Array, last: int) -> Iterator[tuple[int, Array]]:
    """Yield each K from that of every data set's partition (S, n) to another, with its labels.

    Each is fitted from the one before, by the split or the merge that is best for the sum of
    squares. Choosing among several by likelihood would spend clusters on the shape of the others.
    """
    sets, step = search.problem.sets, 1 if last > k else -1
    tries = max(search.problem.tries or moves.MAX_TRIES, moves.SPLIT_TRIES)
    move = functools.partial(moves.splits, tries=tries) if step > 0 else moves.merges
    for level in range(k + step, last + step, step):
        best = take(move(search, level, sets, labels), sets)
        short_runs(search, level, best)
        lost = np.flatnonzero(np.isinf(search.score(level)))
        force(search, level, lost, take(best, lost))
        labels = best.state
        if len(sound := search.sound(level)):
            labels[sound] = search.labels(level, sound)
        yield level, labels


def ends(k: int, wanted: Collection[int]) -> list[int]:
    """Return how far to go down from k, and how far up, to pass all the wanted K."""
    return sorted({min(k, *wanted), max(k, *wanted)} - {k})
