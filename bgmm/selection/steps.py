"""The steps of the textbook algorithms, and the search that runs one of them for each K."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from bgmm.em.fits import Status, Step, is_rejected
from bgmm.em.loop import run_em
from bgmm.families.structure import AUTO
from bgmm.kernels.sweep import UNKNOWN
from bgmm.selection.options import GivenModel
from bgmm.selection.problem import Problem, structures_of
from bgmm.selection.runs import Starts
from bgmm.selection.search import Search
from bgmm.starts.classic import coordinates
from bgmm.starts.known import align_labels
from bgmm.starts.moves import Partitions
from bgmm.starts.points import Points, seeds_for, weights_with
from bgmm.support.arrays import Array

_AUTO_STARTS = 5


@dataclass(eq=False)
class Blocks:
    """Some of a problem's blocks, on the rows from which starts are made."""

    problem: Problem

    def gaussian(self) -> Blocks:
        """Return the Gaussian blocks alone, with soft updates; all blocks, if there is none."""
        problem = self.problem
        families = {
            name: family for name, family in problem.families.items() if family.starts_first
        }
        if not families or (len(families) == len(problem.families) and not problem.options.hard):
            return self
        return Blocks(replace(problem.with_options(hard=frozenset()), families=families))

    @functools.cached_property
    def points(self) -> Points:
        """The rows on standardised columns, with proportions as logits."""
        return self._points(raw=False)

    @functools.cached_property
    def raw_points(self) -> Points:
        """The rows on standardised columns."""
        return self._points(raw=True)

    def _points(self, raw: bool) -> Points:
        chunk, families = self.problem.table.whole, self.problem.families
        return Points(coordinates(chunk, families, raw), weights_with(chunk, list(families)))


class Steps:
    """What an algorithm can do for one K, on a batch of B starts. A partition is (B, n)."""

    def __init__(self, search: Search, blocks: tuple[Blocks, Blocks], k: int, seeds: Array) -> None:
        options, n_sets = search.problem.options, search.problem.n_sets
        count = 1 if k == 1 else _AUTO_STARTS if options.n_init == AUTO else int(options.n_init)
        draws, self._sets = np.arange(count).repeat(n_sets), np.tile(np.arange(n_sets), count)
        self._search, self._k, self._seeds = search, k, seeds_for(seeds[self._sets], k, draws)
        names = [f"{options.init} {draw + 1}" for draw in range(count)]
        self._names = np.array(names, object)[draws]
        self._structures = structures_of(search.problem.choices(k))
        self._rejection = np.zeros(len(draws), int)  # the `Status` of starts that `em_on` rejects
        self.all_blocks, self.gaussian_blocks = blocks

    def random_rows(self, blocks: Blocks) -> Array:
        """Take K distinct rows as centres, and give each row to the nearest."""
        return self._aligned(
            blocks.raw_points.partition(self._k, self._seeds, self._sets, random=True)
        )

    def kmeans(self, blocks: Blocks) -> Array:
        """Seed K centres by k-means++, and take Lloyd's steps."""
        return self._aligned(blocks.points.partition(self._k, self._seeds, self._sets))

    def em_on(self, blocks: Blocks, partition: Array) -> Step | None:
        """Run EM on some blocks alone, if they are Gaussian and there is anything to learn."""
        problem = blocks.problem
        if self._k == 1 or not all(family.starts_first for family in problem.families.values()):
            return None
        rows, fits = problem.rows, problem.fits(self._structures[:1], self._k, self._sets)
        start = rows.first_step(rows.sum_by_label(partition, self._k, self._sets), fits)
        runs = run_em(rows, fits, start, problem.options.rules)
        self._rejection = np.where(is_rejected(runs.status), runs.status, 0)
        return runs.last

    def likeliest(self, blocks: Blocks, fitted: Step | None, partition: Array) -> Array:
        """Give each row to its likeliest cluster. A row that the partition left out stays out."""
        if fitted is not None and (sound := self._rejection == 0).any():
            fits = blocks.problem.fits(self._structures[:1], self._k, self._sets[sound])
            labels = blocks.problem.rows.classify(fitted.previous[sound], fits)
            partition[sound] = np.where(partition[sound] == UNKNOWN, UNKNOWN, labels)
        return partition

    def joint_em(self, partition: Array) -> None:
        """Estimate all blocks' parameters from a partition, and run EM on them together."""
        sample, problem = self.all_blocks.problem, self._search.problem
        stats = sample.rows.sum_by_label(partition, self._k, self._sets)
        stats *= problem.n / sample.n
        _run_every_structure(self._search, self._k, self._sets, self._names, stats, self._rejection)

    def _aligned(self, labels: Array) -> Array:
        known = self.all_blocks.problem.table.whole.known
        if known is None:
            return labels
        return np.array([align_labels(partition, known, self._k) for partition in labels])


def search_from_given_starts(
    problem: Problem, sample: Problem, seeds: Array | None = None
) -> Search:
    """Run every K and structure from what `init` names or holds. Starts come from `sample`."""
    search, every, options = Search(problem), Blocks(sample), problem.options
    blocks = every, every.gaussian()
    seeds = np.full(problem.n_sets, options.seed, np.uint64) if seeds is None else seeds
    for k, _ in search.climb():
        if options.algorithm is not None:
            options.algorithm(Steps(search, blocks, k, seeds))
        elif isinstance(options.init, GivenModel):
            _from_model(search, k, options.init)
        else:
            _from_labels(search, k, options.init)
    if options.equal_weights == AUTO and np.isinf(search.best_score()).all():
        # Asked for more clusters than the data hold, free weights let one dwindle away.
        search = search_from_given_starts(problem.with_options(equal_weights=True), sample, seeds)
        search.problem = problem
    return search


def _from_labels(search: Search, k: int, labels: Array) -> None:
    sets = np.arange(search.problem.n_sets)
    partitions = Partitions.named("given labels", sets, np.tile(labels, (len(sets), 1)))
    stats = search.from_partitions(k, partitions, []).stats(slice(None))
    _run_every_structure(search, k, sets, partitions.name, stats, 0 * sets)


def _from_model(search: Search, k: int, given: GivenModel) -> None:
    problem, only, none = search.problem, np.zeros(1, np.int64), np.zeros(1)
    (likelihood, entropy), stats = problem.rows.expect(given.express(problem.joint), only)
    # The given model may lie outside the structure, so its objective is no mark to improve on.
    step = Step(stats, stats, likelihood, entropy, none - np.inf, none, none, only)
    for structure in structures_of(problem.choices(k)):
        fits, names = problem.fits([structure], k, only), np.array(["given model"], object)
        search.run_from(k, step, fits, names, [structure], problem.options.rules)


def _run_every_structure(
    search: Search, k: int, sets: Array, names: Array, stats: Array, rejection: Array
) -> None:
    structures, rules = structures_of(search.problem.choices(k)), search.problem.options.rules
    if len(structures) == 1:
        search.run(k, Starts(sets, names, structures, stats.__getitem__, rejection), rules)
        return
    each = np.tile(np.arange(len(sets)), len(structures))
    repeated = [structure for structure in structures for _ in sets]
    starts = Starts(sets[each], names[each], repeated, lambda at: stats[each[at]], rejection[each])
    # Rival structures multiply the runs, so the hopeless ones are dropped.
    search.run(k, starts, rules, search.score(k) if rules.tol else None)
    sound = np.flatnonzero(np.isfinite(search.score(k)))
    dropped = sound[search.status(k, sound) == Status.OUTPACED]  # by one that then fell back
    if len(dropped):
        search.resume(k, dropped, rules)
