"""Fitting many small data sets of one shape, as a simulation study does."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bgmm.clustering.cluster import choose, choose_models, on_all_rows, posed
from bgmm.clustering.guidance import factor_blocks
from bgmm.clustering.preparation import prepare
from bgmm.clustering.sampling import SAMPLE_ROWS, Sampled
from bgmm.data.dataset import assemble, read_blocks
from bgmm.data.profile import informative_columns, profile
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import with_families
from bgmm.families.protocol import BlockFamily, BlockSummary
from bgmm.families.structure import AUTO, Structure
from bgmm.methods import resolve
from bgmm.search.criteria import CLASSIC, CRITERIA
from bgmm.search.finishing import finish, finish_together
from bgmm.search.options import Options
from bgmm.search.problem import SELECT_ABOVE, Problem
from bgmm.search.search import Search
from bgmm.search.steps import from_given_starts
from bgmm.support.arrays import Array, Flags, take
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.components import PrincipalComponents

type Families = dict[str, BlockFamily]


class BatchFits(NamedTuple):
    """The fits of R data sets with C candidate values of K.

    Attributes
    ----------
    criteria : dict of ndarray of shape (R, C)
        Each criterion's best value over the structures; infinite where all collapsed.
    collapsed, log_likelihood : ndarray of shape (R, C)
    labels : ndarray of shape (R, C, n) or None
        -1 is the noise.
    """

    criteria: dict[str, Array]
    collapsed: Array
    log_likelihood: Array
    labels: Array | None

    @classmethod
    def all_collapsed(cls, n_sets: int, n_candidates: int, n_labels: int | None) -> BatchFits:
        """Return a record to be filled in."""
        shape = (n_sets, n_candidates)
        values = {name: np.full(shape, np.inf) for name in CRITERIA}
        labels = None if n_labels is None else np.zeros((*shape, n_labels), np.int16)
        return cls(values, np.ones(shape, bool), np.full(shape, np.nan), labels)


def fit_batch(
    gaussian: Array | None,
    beta: Array | None,
    *,
    seeds: Sequence[int] | Array,
    n_components: Sequence[int],
    with_labels: bool = False,
    **options: Any,
) -> BatchFits:
    """Fit each data set as `bgmm.fit` would with its seed, on one thread.

    Parameters
    ----------
    gaussian, beta : ndarray of shape (R, n, p), or None
    seeds : sequence of R ints
    n_components : sequence of C ints, ascending
    with_labels : bool
    **options
        `method` and the other options of `bgmm.fit`. Plain single starts, such as the paper's
        methods, run as one batch; anything else runs data set by data set.

    Returns
    -------
    BatchFits
    """
    resolved, seeds = resolve(n_components=n_components, **options), np.asarray(seeds, np.uint64)
    given = with_families(gaussian, beta, {})
    families = {name: family.under(resolved.covariance) for name, (family, _) in given.items()}
    blocks = {name: np.asarray(block, float) for name, (_, block) in given.items()}
    n_rows = Chunk(blocks).n_rows
    out = BatchFits.all_collapsed(len(seeds), len(n_components), n_rows if with_labels else None)
    can_stack = (
        _is_single_run(resolved) and not factor_blocks(families, resolved) and n_rows <= SAMPLE_ROWS
    )
    plain = _are_plain(blocks, families) & can_stack
    with Workers(1):
        if plain.any():
            stack = blocks if plain.all() else _take_sets(blocks, plain)
            _fit_together(stack, families, resolved, seeds[plain], np.flatnonzero(plain), out)
        for index in np.flatnonzero(~plain).tolist():
            seeded = dataclasses.replace(resolved, seed=int(seeds[index]))
            _fit_alone(_take_sets(blocks, index), families, seeded, index, out)
    return out


def _take_sets(blocks: dict[str, Array], which: Array | int) -> dict[str, Array]:
    return {name: cells[which] for name, cells in blocks.items()}


def _is_single_run(options: Options) -> bool:
    """Say whether the options ask for one start and one structure, with nothing scaled to data."""
    searched = any(getattr(options, name) == AUTO for name in (*Structure._fields, "criterion"))
    one_start = options.algorithm is not None and options.n_init == 1
    return one_start and not (searched or options.noise or options.prior_strength)


def _are_plain(blocks: dict[str, Array], families: Families) -> Array:
    """Mark the data sets (R,) that have no point mass, no constant column and no empty row."""
    plain: Flags = np.True_
    filled: Flags = np.False_
    for name, block in blocks.items():
        flat, missing = block.reshape(len(block), -1), np.isnan(block)
        low, high = families[name].bounds
        plain = plain & (np.fmin.reduce(flat, axis=1) > low) & (np.fmax.reduce(flat, axis=1) < high)
        first = block[:, :8]  # nearly always enough to show that a column varies
        plain &= (np.fmax.reduce(first, axis=1) > np.fmin.reduce(first, axis=1)).all(axis=1)
        filled = filled | (~missing.all(axis=2) if missing.any() else np.True_)
    return plain & (filled.all(axis=1) if filled.ndim else filled)


def _fit_together(
    blocks: dict[str, Array],
    families: Families,
    options: Options,
    seeds: Array,
    places: Array,
    out: BatchFits,
) -> None:
    """Fit data sets (R, n, p) as one problem, each in standard units."""
    standard, jacobians, summaries = {}, np.zeros(len(seeds)), {}
    for position, (name, cells) in enumerate(blocks.items()):
        standard[name], jacobian = families[name].standardise_sets(cells)
        jacobians += jacobian
        summaries[name] = BlockSummary.standard(name, position, cells)
    table = Table(Chunk(standard))
    problem = Problem(table, families, summaries, table.n_rows, options, seeds)
    search = from_given_starts(problem, problem.sets)
    for column, k in enumerate(search.candidates):
        if not len(sound := search.sound(k)):
            continue
        runs, at = search.leading(k, sound), (places[sound], column)
        runs = runs._replace(log_likelihood=runs.log_likelihood - jacobians[sound])
        for name, values in out.criteria.items():
            values[at] = CLASSIC[name].value(runs)
        out.collapsed[at], out.log_likelihood[at] = False, runs.log_likelihood
        if out.labels is not None:
            out.labels[at] = search.labels(k, sound)


def _fit_alone(
    blocks: dict[str, Array], families: Families, options: Options, index: int, out: BatchFits
) -> None:
    table = Table(Chunk(blocks))
    facts = profile(table, families, SERIAL)
    if facts.flaws:
        raise ValueError(f"data set {index} has a cell out of range: {facts.flaws}")
    sampled = Sampled.of(table, informative_columns(facts), facts.n_empty > 0)
    choice, whole = choose(sampled.problem(families, facts, options, SERIAL), sampled)
    search, candidates = finish(choice.search, choice.at, whole, sampled.repeats.are_copies)
    for column, k in enumerate(options.n_components or ()):
        rivals = take(candidates, (candidates.n_clusters == k) & (candidates.score < np.inf))
        if len(rivals.score):
            at = index, column
            for name, values in out.criteria.items():
                values[at] = CLASSIC[name].value(rivals).min()
            out.collapsed[at] = False
            out.log_likelihood[at] = rivals.log_likelihood[rivals.score.argmin()]
            if out.labels is not None and len(search.sound(k)):
                (labels,) = search.labels(k, whole.sets)
                out.labels[at] = np.where(labels == k, -1, labels)


def choose_batch(
    gaussian: Array | None,
    beta: Array | None,
    *,
    seeds: Sequence[int] | Array,
    n_components: Sequence[int],
    criteria: Sequence[str | None] = (None,),
) -> tuple[Array, Array]:
    """Run the whole default on each data set as `bgmm.fit` would with its seed, on one thread.

    Parameters
    ----------
    gaussian, beta : ndarray of shape (R, n, p), or None
    seeds : sequence of R ints
    n_components : sequence of at least two ints
    criteria : sequence of C names
        None is the default's own.

    Returns
    -------
    n_components : ndarray of shape (R, C)
    labels : ndarray of shape (R, C, n)
        -1 is the noise. The clusters are in no particular order.
    """
    with Workers(1):
        tables = ([None] * len(seeds) if block is None else block for block in (gaussian, beta))
        posed_sets = [
            _posed(first, second, resolve(AUTO, int(seed), n_components=n_components))
            for first, second, seed in zip(*tables, seeds, strict=True)
        ]
        chosen = np.zeros((len(seeds), len(criteria)), int)
        labels = np.zeros((*chosen.shape, posed_sets[0][0].table.n_rows), np.int16)
        for places, column, search, sets in _finished(
            posed_sets, [name or AUTO for name in criteria]
        ):
            if np.isinf(search.best_score()[sets]).any():
                raise ValueError(f"every candidate collapsed in data set {places[0]}")
            chosen[places, column] = best_k = search.best_k()[sets]
            for k in np.unique(best_k).tolist():
                found = search.labels(k, sets[best_k == k])
                labels[places[best_k == k], column] = np.where(found == k, -1, found)
    return chosen, labels


def _posed(gaussian: Array | None, beta: Array | None, options: Options) -> tuple[Problem, Sampled]:
    prepared, sampled = prepare(
        assemble(*read_blocks(with_families(gaussian, beta, {}))), {}, options, SERIAL
    )
    return posed(prepared, sampled, options, SERIAL)[1], sampled


def _finished(
    sets: list[tuple[Problem, Sampled]], criteria: Sequence[str]
) -> Iterator[tuple[Array, int, Search, Array]]:
    """Yield some data sets, the position of a criterion, their search, and their places in it."""
    is_plain, only = np.array([_can_stack(*posed_set) for posed_set in sets]), np.zeros(1, int)
    for at, (column, name) in itertools.product(np.flatnonzero(~is_plain), enumerate(criteria)):
        choice, whole = choose(sets[at][0].judged_by(name), sampled := sets[at][1])
        yield (
            only + at,
            column,
            finish(choice.search, choice.at, whole, sampled.repeats.are_copies)[0],
            only,
        )
    if not len(places := np.flatnonzero(is_plain)):
        return
    stack = Problem.stack([sets[at][0] for at in places])
    tables = [PrincipalComponents(part.families, part.table.whole) for part in stack.parts]
    for column, name in enumerate(criteria):
        choices, rest = choose_models(stack.judged_by(name), tables), stack.sets
        if len(together := np.flatnonzero([not choice.rank for choice in choices])):
            search, settled = finish_together(choices[together[0]].search, together)
            yield places[settled], column, search, settled
            rest = np.setdiff1d(rest, settled)
        for at in rest:
            whole = on_all_rows(stack.parts[at].judged_by(name), choices[at], tables[at])
            yield (
                only + places[at],
                column,
                finish(choices[at].search, choices[at].at, whole)[0],
                only,
            )


def _can_stack(problem: Problem, sampled: Sampled) -> bool:
    rows = sampled.evidence()[1]
    if (
        problem.width > SELECT_ABOVE
        or rows is not problem.table.whole
        or rows.kept
        or rows.weights is not None
    ):
        return False
    is_complete = not any(block.columns.missing.any() for block in problem.blocks.values())
    return (
        is_complete
        and len(problem.product.terms) == len(problem.families)
        and all(f.is_free and not f.wants_factors for f in problem.families.values())
    )
