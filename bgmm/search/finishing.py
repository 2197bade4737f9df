"""Taking a rough search's leaders to all rows and to the user's tolerance."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bgmm.em.fits import Status, is_rejected
from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, Structure
from bgmm.search import moves
from bgmm.search.criteria import Runs
from bgmm.search.gaps import require_gaps, veto_without_gaps
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.support.arrays import Array, concatenate, take


def finish(rough: Search, at: int, whole: Problem, keep_k: bool = False) -> tuple[Search, Runs]:
    """Finish the best K of one of a search's data sets.

    Parameters
    ----------
    rough : Search
    at : int
        Its data set.
    whole : Problem
        On all rows. If the search had fewer, every K is evaluated on all.
    keep_k : bool
        Whether the further rows only repeat those that were searched, and so cannot change K.

    Returns
    -------
    Search, Runs
        The finished runs, and the best run of each K and structure.
    """
    sets, has_new_rows = np.array([at]), whole.table.n_rows != rough.problem.table.n_rows
    has_new_rows |= whole.n != rough.problem.n
    if whole is rough.problem and not whole.options.has_default_starts:  # no run was rough
        return rough, _best_of_each(rough.runs(sets), rough)
    _add_further_starts(rough, sets)
    if rough.problem.needs_gaps and has_new_rows and not keep_k:  # on all rows another K may win
        require_gaps(rough, sets, every_k=True)
    final, runs = Search(whole, rough.candidates), rough.runs(sets)
    sound = sorted(
        (k for k in rough.candidates if len(rough.sound(k, sets))), key=lambda k: rough.score(k)[at]
    )
    for k in sound:
        best, leader = final.best_score()[0], rough.leading(k, at)
        is_near = has_new_rows and not keep_k and abs(k - sound[0]) == 1
        if np.isinf(best) or is_near or _has_lost_a_cluster(final, k + 1):
            _continue(final, rough, k, {at: _contenders(whole, rough, leader, runs)}, whole.rules)
        elif has_new_rows:
            _continue(final, rough, k, {at: [_allowed(whole, leader.structure)]}, _no_passes(whole))
        if keep_k and final.score(k)[0] < best < np.inf:
            final.reject([k], whole.sets, Status.REPEATED_ROWS)
    if sound and np.isinf(final.best_score()[0]):
        _force(final, rough, sound[0], at)
    # A rough run still says something unless it has been redone, or would win by stopping early.
    is_behind = (runs.score > final.best_score()[0]) & (not has_new_rows)
    is_lost = is_rejected(runs.status) & ~np.isin(runs.n_clusters, sound if has_new_rows else [])
    return final, _best_of_each(concatenate([*final.log, take(runs, is_behind | is_lost)]), final)


def finish_together(rough: Search, sets: Array) -> tuple[Search, Array]:
    """Finish the best K of some data sets in one batch, on the rows that were searched.

    Also return the data sets that this settles. One on which a run collapses needs `finish`.
    """
    problem, best_k, runs = rough.problem, rough.best_k(), rough.runs(sets)
    final, runs = (
        Search(problem, rough.candidates),
        take(runs, runs.n_clusters == best_k[runs.sample]),
    )
    for k in np.unique(best_k[sets]).tolist():
        wanted = {
            at: _contenders(problem, rough, rough.leading(k, at), take(runs, runs.sample == at))
            for at in sets[best_k[sets] == k].tolist()
        }
        _continue(final, rough, k, wanted, problem.rules)
    troubled = [batch.sample[is_rejected(batch.status)] for batch in final.log]
    return final, np.setdiff1d(sets, np.concatenate([sets[:0], *troubled]))


def _add_further_starts(search: Search, sets: Array) -> None:
    """Add `n_init` starts for each K, each run in full so that none can do harm."""
    problem, options = search.problem, search.problem.options
    veto = functools.partial(veto_without_gaps, search) if problem.needs_gaps else None
    for k in search.candidates if options.n_init != AUTO and options.has_default_starts else ():
        structures = problem.structures(k)[:1]
        if len(search.sound(k, sets)):
            structures = list(search.leading(k, sets).structure)
            search.resume(k, sets, problem.rules)
        if k > 1:
            starts = [moves.further(search, k, sets, draw) for draw in range(int(options.n_init))]
            search.run(k, concatenate(starts), structures, problem.rules, veto=veto)


def _has_lost_a_cluster(final: Search, k: int) -> bool:
    """Say whether the noise took over one of K clusters, which then was only gross outliers."""
    lost = (
        runs.noise & (runs.status == Status.COLLAPSED) & (runs.n_clusters == k)
        for runs in final.log
    )
    return any(marked.any() for marked in lost)


def _contenders(whole: Problem, rough: Search, leader: Runs, runs: Runs) -> list[Structure]:
    """Return a leader's structure and those of its near rivals."""
    is_near = (runs.n_clusters == leader.n_clusters) & (runs.score <= leader.score + whole.margin)
    structures = [leader.structure, *runs.structure[is_near]]
    is_unseen = whole.n != rough.problem.n or rough.problem.options.noise is False
    if is_unseen and whole.options.noise == AUTO:  # the search could not judge all outliers
        structures.append(leader.structure._replace(noise=True))
    return list(dict.fromkeys(_allowed(whole, structure) for structure in structures))


def _allowed(whole: Problem, structure: Structure) -> Structure:
    return structure._replace(noise=structure.noise or whole.options.noise is True)


def _no_passes(problem: Problem) -> StoppingRules:
    return replace(problem.rules, max_iter=0)


def _continue(
    final: Search,
    rough: Search,
    k: int,
    wanted: Mapping[int, list[Structure]],
    rules: StoppingRules,
    given: Array | None = None,
) -> None:
    """Start some data sets' structures from given statistics or their leaders', on all rows."""
    origins = np.repeat(list(wanted), [len(structures) for structures in wanted.values()])
    product, old = (
        final.problem.product,
        (rough.leaders[k].stats if given is None else given)[origins],
    )
    # The noise comes last, and so do the statistics that only pad a lower rank.
    stats = np.zeros((len(origins), k + product.n_spare, product.n_statistics))
    width = min(old.shape[2], product.n_statistics)
    stats[:, : old.shape[1], :width] = old[..., :width] * (final.problem.n / rough.problem.n)
    sets = origins * (final.problem is rough.problem)
    starts, structures = (
        Starts(sets, rough.leaders[k].runs.start[origins], stats),
        [*itertools.chain(*wanted.values())],
    )
    final.run(k, starts, structures, rules, short=len(stats) > len(wanted) and rules.tol > 0)
    final.resume_outpaced(k, rules)
    _drop_empty_noise(final, k, rules)


def _drop_empty_noise(final: Search, k: int, rules: StoppingRules) -> None:
    """Run on without a noise component that was optional, and has lost its last row."""
    leaders, sets = final.leaders[k], final.sound(k)
    sets = sets[leaders.runs.noise[sets] & (leaders.stats[sets, -1, 0] < 0.5)]
    if len(sets) and final.problem.options.noise == AUTO:
        structures = [own._replace(noise=False) for own in leaders.runs.structure[sets]]
        final.run(k, final.from_leaders(k, sets), structures, rules)


def _force(final: Search, rough: Search, k: int, at: int) -> None:
    """Keep more clusters than the data hold: by equal weights, or else by stopping early."""
    whole = final.problem
    leader = _allowed(whole, rough.leading(k, at).structure)
    if whole.options.equal_weights == AUTO:
        _continue(final, rough, k, {at: [leader._replace(equal_weights=True)]}, whole.rules)
    if np.isinf(final.score(k)[0]):
        _continue(final, rough, k, {at: [leader]}, _no_passes(whole), rough.leaders[k].previous)


def _best_of_each(runs: Runs, search: Search) -> Runs:
    """Keep the best run of each candidate K and structure. A finished one stands for the rough.

    Of rejected runs, the one that got furthest says most.
    """
    is_rough = np.arange(len(runs.score)) >= sum(len(batch.score) for batch in search.log)
    is_superseded = runs.score < search.best_score()[0]
    kept: dict[tuple[int, Structure], int] = {}
    furthest = -runs.status * is_rejected(runs.status)
    for at in np.lexsort((furthest, runs.score, is_rough)).tolist():
        if runs.n_clusters[at] in search.candidates and not is_superseded[at]:
            kept.setdefault((runs.n_clusters[at], runs.structure[at]), at)
    return take(
        runs, np.array(sorted(kept.values(), key=lambda at: (runs.n_clusters[at], at)), int)
    )
