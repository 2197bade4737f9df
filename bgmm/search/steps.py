"""The steps of the textbook algorithms, and the search that runs one of them for each K."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from bgmm.em.fits import Step, is_rejected
from bgmm.em.loop import run_em
from bgmm.families.structure import AUTO
from bgmm.kernels.sweep import UNKNOWN
from bgmm.search.kmeans import Points, align_labels, seeds_for, standard_coordinates, weights_with
from bgmm.search.options import GivenModel
from bgmm.search.problem import Problem
from bgmm.search.search import Search, Starts
from bgmm.support.arrays import Array, objects, take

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
        return Points(
            standard_coordinates(chunk, families, raw), weights_with(chunk, list(families))
        )


class Steps:
    """What an algorithm can do for one K, on a batch of B starts. A partition is (B, n)."""

    def __init__(self, search: Search, blocks: tuple[Blocks, Blocks], k: int, sets: Array) -> None:
        options, seeds = search.problem.options, search.problem.seeds
        count = 1 if k == 1 else _AUTO_STARTS if options.n_init == AUTO else int(options.n_init)
        draws, self._sets = np.arange(count).repeat(len(sets)), np.tile(sets, count)
        self._search, self._k, self._seeds = search, k, seeds_for(seeds[self._sets], k, draws)
        names = [f"{options.init} {draw + 1}" for draw in range(count)]
        self._names = np.array(names, object)[draws]
        self._structures = search.problem.structures(k)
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
        runs = run_em(rows, fits, start, problem.rules)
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
        starts = Starts(self._sets, self._names, stats)
        _run_every_structure(self._search, self._k, starts, self._rejection)

    def _aligned(self, labels: Array) -> Array:
        known = self.all_blocks.problem.table.whole.known
        if known is None:
            return labels
        return np.array([align_labels(partition, known, self._k) for partition in labels])


def from_given_starts(problem: Problem, sets: Array, sample: Problem | None = None) -> Search:
    """Run every K and structure from what `init` names or holds. Starts may use a `sample`."""
    search, every, options = Search(problem), Blocks(sample or problem), problem.options
    blocks = every, every.gaussian()
    for k, climbing in search.climb(sets):
        if options.algorithm is not None:
            options.algorithm(Steps(search, blocks, k, climbing))
        elif isinstance(options.init, GivenModel):
            _from_model(search, k, options.init)
        else:
            labels = np.tile(options.init, (len(climbing), 1))
            starts = Starts.named("given labels", climbing, labels)
            _run_every_structure(
                search, k, starts._replace(state=search.statistics(k, starts)), 0 * climbing
            )
    if options.equal_weights == AUTO and len(sets) and np.isinf(search.best_score()).all():
        # Asked for more clusters than the data hold, free weights let one dwindle away.
        search = from_given_starts(problem.with_options(equal_weights=True), sets, sample)
        search.problem = problem
    return search


def _from_model(search: Search, k: int, given: GivenModel) -> None:
    problem, only, none = search.problem, np.zeros(1, np.int64), np.zeros(1)
    (likelihood, entropy), stats = problem.rows.expect(given.express(problem.product), only)
    # The given model may lie outside the structure, so its objective is no mark to improve on.
    step = Step(stats, stats, likelihood, entropy, none - np.inf, none, none, only)
    for structure in problem.structures(k):
        origins = objects([structure]), objects(["given model"])
        search.run_from(k, step, problem.fits([structure], k, only), origins, problem.rules)


def _run_every_structure(search: Search, k: int, starts: Starts, rejection: Array) -> None:
    structures, rules = search.problem.structures(k), search.problem.rules
    if len(structures) == 1:
        search.run(k, starts, structures, rules, rejection=rejection)
        return
    each = np.tile(np.arange(len(starts.sample)), len(structures))
    repeated = [structure for structure in structures for _ in starts.sample]
    # Rival structures multiply the runs, so the hopeless ones are dropped.
    search.run(
        k, take(starts, each), repeated, rules, short=rules.tol > 0, rejection=rejection[each]
    )
    search.resume_outpaced(k, rules)
