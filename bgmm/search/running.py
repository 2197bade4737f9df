"""From starts to candidates, through the EM loop."""

from collections.abc import Mapping, Sequence

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.fits import Fits, Step
from bgmm.engine.loop import Runs, run_em
from bgmm.engine.rows import Rows
from bgmm.engine.stopping import Race, Reason, Rules
from bgmm.model.structure import Structure
from bgmm.search.candidate import Candidate, Start, best_of
from bgmm.search.criteria import cost_per_parameter, criteria
from bgmm.search.problem import Problem
from bgmm.search.spurious import is_spurious

_BATCH_CELLS = 2**20  # in the totals of one batch
_FIRST_NOISE = 0.01  # the weight of a noise component that starts with no rows


def starts_from(
    problem: Problem, partitions: Mapping[str, Array], structure: Structure, n_clusters: int
) -> list[Start]:
    """Turn named partitions (n,) into starts."""
    labels, samples = np.array(list(partitions.values())), np.zeros(len(partitions), np.int64)
    rows = problem.rows(structure.shape)
    size = max(1, _BATCH_CELLS // (n_clusters * len(rows.product.pairs)))
    batches = [slice(first, first + size) for first in range(0, len(labels), size)]
    totals = [own for at in batches for own in rows.tally(labels[at], n_clusters, samples[at])]
    return [Start(name, structure, own) for name, own in zip(partitions, totals, strict=True)]


def first_step(rows: Rows, totals: Array, fits: Fits) -> Step:
    """Estimate parameters from starting totals (B, clusters, statistics), and evaluate them."""
    if rows.product.n_spare:
        totals = totals.copy()
        totals[totals[:, -1, 0] < 0.5, -1, 0] = _FIRST_NOISE * rows.n
    return rows.step(totals, fits)


def run(
    problem: Problem,
    starts: Sequence[Start],
    rules: Rules,
    bar: float | None = None,
    final: bool = True,
) -> list[Candidate]:
    """Run EM from starts of one shape and K. Given a score to beat, the runs race.

    Runs that are not `final` will be resumed before one is published, so they may share totals.
    """
    size, found = max(1, _BATCH_CELLS // starts[0].totals.size), list[Candidate]()
    for first in range(0, len(starts), size):
        found += _run_batch(problem, starts[first : first + size], rules, bar)
        bar = None if bar is None else min(bar, *(candidate.score for candidate in found))
        if not final:
            share_totals(found)
    problem.on_run(found[0].n_clusters)
    return found


def race_partitions(
    problem: Problem,
    partitions: Mapping[str, Array],
    structure: Structure,
    k: int,
    rules: Rules,
    bar: float,
) -> list[Candidate]:
    """Race partitions (n,) and a score. Huge tables of totals are made only as their turn comes."""
    if 2 * k * len(problem.rows(structure.shape).product.pairs) <= _BATCH_CELLS:
        return run(problem, starts_from(problem, partitions, structure, k), rules, bar)
    found: list[Candidate] = []
    for name, labels in partitions.items():
        bar = min(bar, best_of(found).score) if found else bar
        found += run(problem, starts_from(problem, {name: labels}, structure, k), rules, bar)
        share_totals(found)
    return found


def resume(problem: Problem, start: Start, step: Step, rules: Rules) -> Candidate:
    """Run EM on from the evaluation of a given model."""
    return _run_batch(problem, [start], rules, None, step)[0]


def share_totals(racers: list[Candidate]) -> list[Candidate]:
    """Keep one table of totals where they are huge: any racer can go on from the leader's."""
    totals = best_of(racers).totals
    if 2 * totals.size > _BATCH_CELLS:
        for candidate in racers:
            candidate.source = candidate.totals = totals
    return racers


def _run_batch(
    problem: Problem,
    starts: Sequence[Start],
    rules: Rules,
    bar: float | None,
    step: Step | None = None,
) -> list[Candidate]:
    rows = problem.rows(starts[0].structure.shape)
    n_clusters = len(starts[0].totals) - rows.product.n_spare
    fits = problem.fits([start.structure for start in starts], n_clusters)
    counts = rows.product.n_parameters(n_clusters, fits)
    criterion = problem.options.criterion
    cost = cost_per_parameter(criterion, rows.n) / 2
    race = None if bar is None else Race(cost * counts, cost, criterion == "ICL", -bar / 2)
    step = step or first_step(rows, np.array([start.totals for start in starts]), fits)
    runs = run_em(rows, fits, step, rules, race)
    found = [
        _candidate(problem, runs, i, start, n_clusters, counts[i]) for i, start in enumerate(starts)
    ]
    for i, candidate in enumerate(found):
        if candidate.reason != Reason.OUTPACED:
            penalty = fits.select_columns[i] * np.log(rows.n) / 2 * counts[i]
            candidate.trace = runs.trace(i) - penalty
        if not candidate.collapsed and is_spurious(problem, candidate, runs.last.choice[i]):
            found[i] = candidate.as_collapsed()
    problem.records.setdefault(n_clusters, []).extend(own for own in found if not own.collapsed)
    return found


def _candidate(
    problem: Problem, runs: Runs, fit: int, start: Start, n_clusters: int, count: float
) -> Candidate:
    last, reason = runs.last, Reason(runs.reasons[fit])
    log_likelihood = float(last.log_likelihood[fit])
    n_parameters = round(count - last.n_shared[fit])
    values = criteria(log_likelihood, n_parameters, float(last.entropy[fit]), problem.n)
    return Candidate(
        n_clusters=n_clusters,
        structure=start.structure,
        start=start.name,
        n=problem.n,
        log_likelihood=log_likelihood,
        n_parameters=n_parameters,
        criteria=values,
        score=np.inf if reason == Reason.COLLAPSED else values[problem.options.criterion],
        reason=reason,
        n_iter=int(runs.n_iter[fit]),
        source=last.source[fit].copy(),
        totals=last.totals[fit].copy(),
    )
