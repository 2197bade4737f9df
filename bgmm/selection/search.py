"""The one driver: it runs EM from batches of starts, and keeps the best fit for each K.

The default, the paper's methods, simulations and refits differ only in the starts that they give.
"""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bgmm.em.fits import Fits, Status, Step, is_rejected
from bgmm.em.loop import Runs, run_em
from bgmm.em.product import Estimate
from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import Structure
from bgmm.selection import criteria, scoring
from bgmm.selection.criteria import Evidence
from bgmm.selection.problem import Problem
from bgmm.selection.runs import Batch, Leaders, Starts
from bgmm.starts.known import align_labels
from bgmm.starts.moves import Partitions
from bgmm.support.arrays import Array, slices

MAX_SEARCHED = 30  # clusters, where the user gives no range
PATIENCE = 3  # the search goes up in K until this many in a row fail to improve
_BATCH_CELLS = 2**20  # in the statistics of one batch

type Veto = Callable[
    [Array, Fits], Array
]  # from the statistics behind some fits to a `Status` or 0


class Search:
    """The runs of EM on one problem.

    Attributes
    ----------
    batches : list of Batch
    leaders : dict of Leaders
        By K.
    candidates : list of int
        The values of K among which to choose. Others may be fitted on the way.
    hit_limit : bool
        Whether `MAX_SEARCHED` cut the search short.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.batches = problem, list[Batch]()
        self.leaders: dict[int, Leaders] = {}
        self.candidates, self.hit_limit = list[int](), False

    def climb(self) -> Iterator[tuple[int, Array]]:
        """Yield each K to fit, with the data sets that have not yet passed their best one."""
        problem, sets = self.problem, np.arange(self.problem.n_sets)
        options, lowest = problem.options, max(1, problem.n_known)
        highest = max(lowest, min(MAX_SEARCHED, int(problem.n / max(options.min_cluster_size, 1))))
        for k in options.n_components or range(lowest, highest + 1):
            self.candidates.append(k)
            yield k, sets
            if options.n_components is None:
                sets = sets[k - self.best_k()[sets] < PATIENCE]
                if not len(sets):
                    return
        self.hit_limit = options.n_components is None and highest == MAX_SEARCHED

    def score(self, k: int) -> Array:
        """Return the best score (S,) with K clusters."""
        return self.leaders[k].score if k in self.leaders else np.full(self.problem.n_sets, np.inf)

    def best_score(self) -> Array:
        """Return each data set's best score (S,) among the candidates."""
        return np.min([self.score(k) for k in self.candidates], axis=0)

    def beats_one_cluster(self, k: int) -> bool:
        """Say whether the first data set's leader beats one cluster, which need be no candidate."""
        return bool(self.score(k)[0] < self._score(self._single)[0])

    def best_k(self) -> Array:
        """Return each data set's best candidate (S,)."""
        return np.take(self.candidates, np.argmin([self.score(k) for k in self.candidates], axis=0))

    def leading(self, k: int, sets: Array) -> tuple[list[Structure], Array]:
        """Return the structures of some data sets' leaders, and the names of their starts."""
        places = self.leaders[k].places(sets)
        names = np.array([self.batches[batch].name[run] for batch, run in places], object)
        return [self.batches[batch].structure(run) for batch, run in places], names

    def status(self, k: int, sets: Array) -> Array:
        """Return why some data sets' leaders stopped."""
        places = self.leaders[k].places(sets)
        return np.array([self.batches[batch].status[run] for batch, run in places])

    def labels(self, k: int, sets: Array) -> Array:
        """Return each row's likeliest cluster (sets, n) under the leaders; K is the noise."""
        return self.problem.rows.classify(*self._models(k, sets))

    def responsibilities(self, k: int, sets: Array) -> Array:
        """Return the leaders' responsibilities (sets, n, clusters), any noise last."""
        return self.problem.rows.responsibilities(*self._models(k, sets))

    def estimate(self, k: int) -> Estimate:
        """Return the parameters of the first data set's leader."""
        previous, fits = self._models(k, np.zeros(1, int))
        return self.problem.joint.product.estimate(previous, fits, self.problem.n)

    def from_partitions(
        self, k: int, partitions: Partitions, structures: Sequence[Structure]
    ) -> Starts:
        """Return starts from partitions, once those are made to agree with any known labels."""
        sample, name, labels = partitions
        if (known := self.problem.table.known) is not None:
            labels = np.array([align_labels(partition, known, k) for partition in labels])

        def stats(at: slice) -> Array:
            return self.problem.rows.sum_by_label(labels[at], k, sample[at])

        return Starts(sample, name, structures, stats)

    def from_leaders(self, k: int, sets: Array, structures: Sequence[Structure]) -> Starts:
        """Return starts from where some data sets' leaders ended. A set may be named twice."""
        stats = self.leaders[k].stats.copy()
        return Starts(sets, self.leading(k, sets)[1], structures, lambda at: stats[sets[at]])

    def run(
        self,
        k: int,
        starts: Starts,
        rules: StoppingRules,
        to_beat: Array | None = None,
        veto: Veto | None = None,
    ) -> None:
        """Run EM with K clusters. Given scores `to_beat` (S,), hopeless runs are dropped early."""
        rows, one_each = self.problem.rows, len(starts.structures) > 1
        size = max(1, _BATCH_CELLS // (k * rows.product.n_statistics))
        for at in slices(len(starts.sample), size):
            structures = starts.structures[at] if one_each else starts.structures
            fits = self.problem.fits(structures, k, starts.sample[at])
            best = None if to_beat is None else np.minimum(to_beat, self.score(k))
            first_step = rows.first_step(starts.stats(at), fits)
            if starts.rejection is not None:
                np.maximum(first_step.rejection, starts.rejection[at], out=first_step.rejection)
            self.run_from(k, first_step, fits, starts.name[at], structures, rules, best, veto)
        self.problem.on_run(k)

    def run_from(
        self,
        k: int,
        step: Step,
        fits: Fits,
        names: Array,
        structures: Sequence[Structure],
        rules: StoppingRules,
        to_beat: Array | None = None,
        veto: Veto | None = None,
    ) -> None:
        """Run one batch on from its first pass, and record it."""
        problem, rows = self.problem, self.problem.rows
        counts, short_runs = rows.product.n_parameters(k, fits), None
        if to_beat is not None:
            first_score = self._score(scoring.evidence_of(problem, k, step, fits, counts))
            short_runs = scoring.short_run_rule(problem, step, first_score, to_beat)
        runs = run_em(rows, fits, step, rules, short_runs)
        last, status = runs.last, runs.status
        evidence = scoring.evidence_of(problem, k, last, fits, counts)
        score = self._score(evidence)
        self._reject_chance(evidence, score, status)
        if veto is not None:
            vetoed = np.maximum(status, veto(last.previous, fits))
            status = np.where(is_rejected(status), status, vetoed)
        offsets = fits.select_columns * np.log(rows.n) / 2 * counts
        trace = functools.partial(_trace, runs._replace(last=None), offsets)  # type: ignore[arg-type]
        batch = Batch(fits.sample, names, structures, evidence, score, status, runs.n_iter, trace)
        self.batches.append(batch)
        if k not in self.leaders:
            self.leaders[k] = Leaders.none(problem.n_sets, last.stats.shape[1:])
        self.leaders[k].promote(len(self.batches) - 1, batch, last)

    def resume(self, k: int, sets: Array, rules: StoppingRules) -> None:
        """Run some data sets' leaders on. The longer runs stand in for them."""
        starts, leaders = self.from_leaders(k, sets, self.leading(k, sets)[0]), self.leaders[k]
        for batch, run in leaders.places(sets):
            self.batches[batch].score[run] = np.inf
        leaders.score[sets] = np.inf
        self.run(k, starts, rules)

    def reject(self, k: int, sets: Array, status: Status) -> None:
        """Rule out all runs so far with K clusters on some data sets."""
        self.leaders[k].score[sets] = np.inf
        for batch in (batch for batch in self.batches if batch.evidence.n_clusters == k):
            in_sets = (batch.sample[:, None] == sets).any(axis=1)
            batch.status[in_sets & ~is_rejected(batch.status)] = status.value

    def evidence(self, k: int, sets: Array) -> Evidence:
        """Return what the criteria know of some data sets' leaders."""
        batches, runs = self.leaders[k].batch[sets], self.leaders[k].run[sets]
        fields = np.empty((len(Evidence._fields) - 2, len(sets)))
        for batch in np.unique(batches).tolist():
            of_batch, is_in = np.array(self.batches[batch].evidence[2:]), batches == batch
            fields[:, is_in] = of_batch[:, runs[is_in]]
        return Evidence(self.problem.n, k, *fields)

    @functools.cached_property
    def _single(self) -> Evidence:
        return scoring.single_cluster(self.problem)

    def _score(self, evidence: Evidence) -> Array:
        if (criterion := self.problem.options.criterion) == criteria.EBC:
            return criteria.empirical_bayes(evidence, self._single)
        return criteria.classic(criterion, evidence)

    def _reject_chance(self, evidence: Evidence, score: Array, status: Array) -> None:
        """No classic criterion charges for the choice of columns, so noise would win by it."""
        is_classic = self.problem.options.criterion in criteria.CRITERIA
        has_single = self.problem.n_sets == 1 and np.isfinite(self.score(1)[0])
        if is_classic and has_single and evidence.choice.any():
            by_chance = criteria.is_chance(evidence, self.evidence(1, np.zeros(1, int)))
            would_win = (score < self.score(1)) & ~is_rejected(status)
            status[by_chance & would_win] = Status.CHANCE_COLUMNS.value

    def _models(self, k: int, sets: Array) -> tuple[Array, Fits]:
        batches = [self.batches[at] for at in np.unique(self.leaders[k].batch[sets])]
        common = {structure for batch in batches for structure in batch.structures}
        structures = list(common) if len(common) == 1 else self.leading(k, sets)[0]
        return self.leaders[k].previous[sets], self.problem.fits(structures, k, sets)


def _trace(runs: Runs, offsets: Array, run: int) -> Array:
    return runs.trace(run) - offsets[run]
