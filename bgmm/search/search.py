"""The one driver: it runs EM from batches of starts, and keeps the best fit for each K.

The default, the paper's methods, simulations and refits differ only in the starts that they give.
"""

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bgmm.em.fits import Fits, Status, Step, is_rejected
from bgmm.em.loop import Endings, run_em
from bgmm.em.product import Estimate
from bgmm.em.stopping import ShortRuns, StoppingRules
from bgmm.families.structure import Structure
from bgmm.search.criteria import CLASSIC, Runs
from bgmm.search.kmeans import align_labels
from bgmm.search.problem import Problem
from bgmm.search.valleys import GAP, valleys, without_gradients
from bgmm.search.views import Views
from bgmm.support.arrays import Array, by_set, concatenate, objects, slices, take

MAX_SEARCHED = 200  # clusters, where the user gives no range
_MANY = 30  # clusters. A continuum rewards ever more, so past this most of them need gaps
_AMPLE_ROWS = 500  # enough for BIC to find clusters that are barely apart
PATIENCE = 3  # the search goes up in K until this many in a row fail to improve, or two plainly do
_BATCH_CELLS = 2**20  # in the statistics of one batch

type Veto = Callable[[Array, Fits], Array]  # from some fits' statistics to a `Status` or 0 for each


class Starts(NamedTuple):
    """Where B runs begin."""

    sample: Array  # (B,): the position of each one's data set
    name: Array  # (B,), for the table of starts
    # Statistics (B, clusters, statistics), or labels (B, n). Among those K is the noise, and a
    # negative label leaves its row out.
    state: Array

    @classmethod
    def named(cls, name: str, sets: Array, state: Array) -> Starts:
        """Give starts one name."""
        return cls(sets, np.full(len(sets), name, object), state)


class Leaders(NamedTuple):
    """The best run with one K on each of S data sets. Without one, the score is infinite."""

    runs: Runs
    previous: Array  # (S, clusters, statistics), as in `Step`
    stats: Array
    traces: Array  # (S,) functions, each of a run's place in its batch
    places: Array


class Search:
    """The runs of EM on one problem.

    Attributes
    ----------
    log : list of Runs
        Every batch of runs.
    leaders : dict of Leaders
        By K.
    candidates : list of int
        The values of K among which to choose. Others may be fitted on the way.
    """

    def __init__(self, problem: Problem, candidates: Iterable[int] = ()) -> None:
        self.problem, self.candidates = problem, list(candidates)
        self.log, self.leaders = list[Runs](), dict[int, Leaders]()

    @functools.cached_property
    def views(self) -> Views:
        """The rows as points, for starts."""
        return Views(self.problem)

    def climb(self, sets: Array) -> Iterator[tuple[int, Array]]:
        """Yield each K to fit, with those of some data sets that have not yet passed their best."""
        options, lowest = self.problem.options, max(1, self.problem.n_known)
        highest = min(MAX_SEARCHED, int(self.problem.n / max(options.min_cluster_size, 1)))
        for k in options.n_components or range(lowest, max(lowest, highest) + 1):
            if not len(sets):
                return
            self.candidates.append(k)
            yield k, sets
            sets = sets if options.n_components else self._still_climbing(k, sets)

    def score(self, k: int) -> Array:
        """Return the best score (S,) with K clusters."""
        leaders = self.leaders.get(k)
        return leaders.runs.score if leaders else np.full(len(self.problem.seeds), np.inf)

    def sound(self, k: int, sets: Array | None = None) -> Array:
        """Return those of all or some data sets that have a fit with K clusters."""
        sets = self.problem.sets if sets is None else sets
        return sets[self.score(k)[sets] < np.inf]

    def best_score(self) -> Array:
        """Return each data set's best score (S,) among the candidates."""
        return np.min([self.score(k) for k in self.candidates], axis=0)

    def best_k(self) -> Array:
        """Return each data set's best candidate (S,)."""
        return np.take(self.candidates, np.argmin([self.score(k) for k in self.candidates], axis=0))

    def leading(self, k: int, sets: Array | int) -> Runs:
        """Return the record of some data sets' leaders, or of one's."""
        return take(self.leaders[k].runs, sets)

    def runs(self, sets: Array) -> Runs:
        """Return every run on some data sets."""
        is_named = np.bincount(sets, minlength=len(self.problem.seeds)) > 0
        every = concatenate(self.log)
        return take(every, np.flatnonzero(is_named[every.sample]))

    def trace(self, k: int, at: int) -> Array:
        """Return the objective after each step of one data set's leader."""
        return self.leaders[k].traces[at](self.leaders[k].places[at])

    def labels(self, k: int, sets: Array) -> Array:
        """Return each row's likeliest cluster (sets, n) under the leaders; K is the noise."""
        return self.problem.rows.classify(*self._models(k, sets))

    def responsibilities(self, k: int, sets: Array) -> Array:
        """Return the leaders' responsibilities (sets, n, clusters), any noise last."""
        return self.problem.rows.responsibilities(*self._models(k, sets))

    def valleys(self, sets: Array, responsibilities: Array) -> Array:
        """Return the valleys (B, K, K) between the clusters of some fits (B, n, clusters)."""
        k, views = responsibilities.shape[2] - self.problem.product.n_spare, self.views
        memberships = responsibilities[..., :k] * by_set(views.weights, sets)[..., None]
        each = zip(
            by_set(views.coordinates, sets), memberships, by_set(views.blurs, sets), strict=True
        )
        known = self.problem.n_known
        return np.array(
            [without_gradients(valleys(x, w, known, blur), x, w) for x, w, blur in each]
        )

    def estimate(self, k: int, at: int = 0) -> Estimate:
        """Return the parameters of one data set's leader."""
        return self.problem.product.estimate(*self._models(k, np.array([at])), self.problem.n)

    def from_leaders(self, k: int, sets: Array) -> Starts:
        """Return starts from where some data sets' leaders ended. A set may be named twice."""
        return Starts(sets, self.leaders[k].runs.start[sets], self.leaders[k].stats[sets])

    def statistics(self, k: int, starts: Starts) -> Array:
        """Return those of some starts. Partitions are first made to agree with any known labels."""
        if (state := starts.state).ndim == 3:
            return state
        if (known := self.problem.table.known) is not None:
            state = np.array([align_labels(partition, known, k) for partition in state])
        return self.problem.rows.sum_by_label(state, k, starts.sample)

    def run(
        self,
        k: int,
        starts: Starts,
        structures: Sequence[Structure] | Array,
        rules: StoppingRules,
        *,
        short: bool = False,
        veto: Veto | None = None,
        rejection: Array | None = None,
    ) -> None:
        """Run EM with K clusters, under one structure for all starts or one for each.

        With `short`, a run that cannot catch its data set's leader is dropped early. A start
        may bring the `rejection` (B,) of an earlier stage, as in `Step`.
        """
        rows, is_shared = self.problem.rows, len(structures) == 1
        every = objects(structures).repeat(len(starts.sample) if is_shared else 1)
        for at in slices(len(every), max(1, _BATCH_CELLS // (k * rows.product.n_statistics))):
            some = take(starts, at)
            fits = self.problem.fits(structures if is_shared else every[at], k, some.sample)
            first = rows.first_step(self.statistics(k, some), fits)
            if rejection is not None:
                np.maximum(first.rejection, rejection[at], out=first.rejection)
            self.run_from(k, first, fits, (every[at], some.name), rules, short, veto)
        self.problem.on_run(k)

    def run_from(
        self,
        k: int,
        first: Step,
        fits: Fits,
        origins: tuple[Array, Array],
        rules: StoppingRules,
        short: bool = False,
        veto: Veto | None = None,
    ) -> None:
        """Run one batch on from its first pass. `origins` are its structures and starts' names."""
        rows = self.problem.rows
        counts, short_runs = rows.product.n_parameters(k, fits), None
        if short:
            short_runs = self._short_runs(k, first, self._record(k, first, fits, origins, counts))
        last, status, n_iter, _ = endings = run_em(rows, fits, first, rules, short_runs)
        runs = self._record(k, last, fits, origins, counts)._replace(status=status, n_iter=n_iter)
        self._reject_chance(runs)
        if veto is not None:
            np.maximum(status, veto(last.previous, fits), out=status, where=~is_rejected(status))
        runs.score[is_rejected(status)] = np.inf
        offsets = fits.select_columns * np.log(rows.n) / 2 * counts
        self.log.append(runs)
        self._promote(runs, last, functools.partial(_trace, endings._replace(last=None), offsets))  # type: ignore[arg-type]

    def resume(self, k: int, sets: Array, rules: StoppingRules) -> None:
        """Run some data sets' leaders on. The longer runs stand in for them."""
        starts, structures = self.from_leaders(k, sets), self.leaders[k].runs.structure[sets]
        self.leaders[k].runs.score[sets] = np.inf
        self.run(k, starts, structures, rules)

    def resume_outpaced(self, k: int, rules: StoppingRules) -> None:
        """Run on the leaders that were dropped for a rival which then fell back."""
        sound = self.sound(k)
        if len(sound := sound[self.leaders[k].runs.status[sound] == Status.OUTPACED]):
            self.resume(k, sound, rules)

    def reject(self, values_of_k: Container[int], sets: Array, status: Status) -> None:
        """Rule out all runs so far with some K on some data sets."""
        for k in (k for k in self.leaders if k in values_of_k):
            self.leaders[k].runs.score[sets] = np.inf
        is_named = np.bincount(sets, minlength=len(self.problem.seeds)) > 0
        for runs in (runs for runs in self.log if int(runs.n_clusters[0]) in values_of_k):
            ruled_out = is_named[runs.sample] & ~is_rejected(runs.status)
            runs.status[ruled_out], runs.score[ruled_out] = status.value, np.inf

    @functools.cached_property
    def single(self) -> Runs:
        """Each data set's fit of one cluster without noise, whatever labels are known."""
        rows, sets = self.problem.rows, self.problem.sets
        structure = self.problem.structures(1)[0]._replace(noise=False, select_columns=False)
        fits, zeros = self.problem.fits([structure], 1, sets), np.zeros(len(sets))
        stats = rows.sum_by_label(np.zeros((len(sets), rows.n_rows), np.int16), 1, sets)
        coefficients = rows.product.estimate(stats, fits, rows.n).coefficients
        return Runs(*[zeros] * len(Runs._fields))._replace(
            n_clusters=zeros + 1,
            n=zeros + rows.n,
            log_likelihood=rows.unlabelled_likelihood(coefficients, sets),
            n_parameters=rows.product.n_parameters(1, fits),
        )

    def _still_climbing(self, k: int, sets: Array) -> Array:
        """Return the data sets on which a K above this one may yet win."""
        best_k = self.best_k()
        if self.problem.needs_gaps and self.problem.n > _AMPLE_ROWS:
            best_k = np.minimum(best_k, self._last_plausible())
        # Clusters that are all equally far apart may beat one cloud only once all are found.
        is_far_behind = (self.score(k) > self.best_score() + self.problem.margin) & (best_k > 1)
        sets = sets[(k - best_k + (is_far_behind & self.problem.needs_gaps))[sets] < PATIENCE]
        if k >= _MANY and len(judged := self.sound(k, sets)):
            is_apart = self.valleys(judged, self.responsibilities(k, judged)) <= GAP
            is_alone = is_apart.all(axis=1) & is_apart.all(axis=2)
            return np.setdiff1d(sets, judged[is_alone.mean(axis=1) < 0.5])
        return sets

    def _last_plausible(self) -> Array:
        """Return the highest K (S,) that adds a distinct cluster, or that few rows would support.

        On many rows BIC buys ever more clusters to mend the shape of one, and none has a gap.
        """
        every = [self.leaders[k].runs for k in self.candidates]
        runs = Runs(*map(np.array, zip(*every, strict=True)))
        few = runs._replace(
            n=_AMPLE_ROWS, log_likelihood=runs.log_likelihood * _AMPLE_ROWS / runs.n
        )
        values = np.array([CLASSIC["ICL"].value(runs), CLASSIC["BIC"].value(few)])
        best = np.where(runs.score < np.inf, values, np.inf).argmin(axis=1).max(axis=0)
        return np.take(self.candidates, best)

    def _record(
        self, k: int, step: Step, fits: Fits, origins: tuple[Array, Array], counts: Array
    ) -> Runs:
        """Describe fits that have `counts` (B,) parameters before column selection."""
        size, free = len(counts), counts - step.n_shared
        fitted = step.log_likelihood, free, step.entropy, step.choice, fits.noise
        runs = Runs(
            fits.sample, np.full(size, k), *origins, np.full(size, self.problem.n), *fitted, 0, 0, 0
        )
        score = self.problem.criterion.score(runs, lambda: take(self.single, fits.sample))
        return runs._replace(score=score)

    def _short_runs(self, k: int, first: Step, runs: Runs) -> ShortRuns:
        """Take each run's penalty from its first pass, less the part that changes with each."""
        criterion = self.problem.criterion
        cost, with_entropy = criterion.cost(self.problem.n) / 2, criterion.with_entropy
        changing = cost * first.n_shared - with_entropy * first.entropy
        penalties = runs.score / 2 + first.log_likelihood + changing
        return ShortRuns(penalties, cost, with_entropy, -self.score(k) / 2)

    def _reject_chance(self, runs: Runs) -> None:
        """No classic criterion charges for the choice of columns, so noise would win by it."""
        if 1 in self.leaders and runs.choice.any():
            single = self.leading(1, runs.sample)
            would_win = (runs.score < single.score) & (single.score < np.inf)
            by_chance = self.problem.criterion.is_chance(runs, single) & ~is_rejected(runs.status)
            runs.status[by_chance & would_win] = Status.CHANCE_COLUMNS.value

    def _promote(self, runs: Runs, last: Step, trace: Callable[[int], Array]) -> None:
        """Let a batch's best run on each data set lead, if it beats the leader."""
        k, sample, score = int(runs.n_clusters[0]), runs.sample, runs.score
        if k not in self.leaders:
            first = np.zeros(len(self.problem.seeds), int)  # a placeholder for every data set
            blank = take(runs, first)._replace(score=first + np.inf)
            stats = last.previous[first], last.stats[first]
            self.leaders[k] = Leaders(blank, *stats, first.astype(object), first)
        leaders, order = self.leaders[k], np.lexsort((score, sample))
        best = order[np.append(True, sample[order[1:]] != sample[order[:-1]])]
        best = best[score[best] < leaders.runs.score[sample[best]]]
        sets = sample[best]
        olds = *leaders.runs, leaders.previous, leaders.stats
        for old, new in zip(olds, (*runs, last.previous, last.stats), strict=True):
            old[sets] = new[best]
        leaders.traces[sets], leaders.places[sets] = trace, best

    def _models(self, k: int, sets: Array) -> tuple[Array, Fits]:
        leaders = self.leaders[k]
        return leaders.previous[sets], self.problem.fits(leaders.runs.structure[sets], k, sets)


def _trace(endings: Endings, offsets: Array, run: int) -> Array:
    return endings.trace(run) - offsets[run]
