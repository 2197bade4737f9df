"""How far each column of a Gaussian block moves when its whole row is shifted."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.packing import Chunk

_SLAB_CELLS = 2**19
_REGROUPINGS = 2
_AGAINST = 0.05  # the share of columns that may move against their row
_WEAKEST = 0.01  # of the mean loading
_FLAT = 1.5  # the most that the means on one level may vary, over noise

# From rows, and loadings by which to take their shifts off, to small groups (n,) of alike rows
Grouper = Callable[[Chunk, Array], Array]


class Loadings(NamedTuple):
    """The direction of the rows' shifts, which is surveyed once and not fitted by EM."""

    steps: Array  # (p,), positive, in the data's units
    relative: Array  # (p,): the same in standard deviations of the whole column
    n_free: int  # the number of parameters that they are worth


class _Slab(NamedTuple):
    scores: Array  # (n, columns): standardised within groups, and 0 in the gaps
    seen: Array
    deviations: Array  # (columns,), in the data's units


@dataclass(eq=False)
class ShiftSurvey:
    """A sample's shifts, measured on demand. Cells are pulled in to `reach` (p,) from `centre`."""

    sample: Chunk
    centre: Array
    reach: Array
    spikes: Array
    grouper: Grouper

    @functools.cached_property
    def share(self) -> float:
        """The part of the variance that the rows' means hold beyond chance."""
        means, counts = self._row_means(np.zeros(self.sample.n_rows, int))
        inflation = counts @ means**2 / max(np.count_nonzero(counts), 1)
        return float(inflation - 1) / len(self.centre)

    @functools.cached_property
    def loadings(self) -> Loadings:
        """Each column's slope on its row's mean, within groups, or clusters would bend it."""
        steps, whole, n_free = self._regress(np.zeros(self.sample.n_rows, int))
        for _ in range(_REGROUPINGS):
            steps, _, n_free = self._regress(self.grouper(self.sample, steps / whole))
        return Loadings(steps, steps / whole, n_free)

    def falls_in_steps(self, groups: Array) -> bool:
        """Say whether, in groups (n,), a few levels fit the rows' means better than a Gaussian."""
        means, counts = self._row_means(groups)
        noise = max(1 - np.mean(means**2), 1e-12) / max(counts.mean(), 1)  # a mean's variance
        gain = left = 0.0
        for own in (np.sort(means[groups == group]) for group in np.unique(groups)):
            steps = np.split(own, 1 + np.flatnonzero(np.diff(own) > np.sqrt(noise)))
            sizes = np.array([len(step) for step in steps])
            left += sizes @ [step.var() for step in steps]
            gain += len(own) / 2 * np.log(max(own.var() / noise, 1))
            gain += sizes @ np.log(sizes / len(own)) - (len(steps) - 1) * np.log(len(means))
        return bool(gain > 0 and left < _FLAT * noise * len(means))

    def _regress(self, groups: Array) -> tuple[Array, Array, int]:
        """Return the steps and deviations (p,) within groups (n,), and the parameters used."""
        means, parts = self._row_means(groups)[0], []
        for scores, seen, deviations in self._slabs(groups):
            leverage = means**2 @ seen + 1e-12
            slopes = means @ scores / leverage
            unexplained = 1 - slopes**2 * leverage / np.maximum(seen.sum(axis=0), 1)
            parts.append((slopes, np.maximum(unexplained, 1e-12) / leverage, deviations))
        slopes, noise, deviations = map(np.concatenate, zip(*parts, strict=True))
        trust = _trust(slopes, noise / max(1 - (groups.max() + 1) / len(groups), 0.1))
        steps = np.maximum(1 + trust * (slopes - 1), _WEAKEST) * deviations
        return steps, deviations, round(trust.sum() * (1 - 1 / len(slopes)))

    def _row_means(self, groups: Array) -> tuple[Array, Array]:
        sums, counts = np.zeros((2, self.sample.n_rows))
        for scores, seen, _ in self._slabs(groups):
            sums, counts = sums + scores.sum(axis=1), counts + seen.sum(axis=1)
        return sums / np.maximum(counts, 1), counts

    def _slabs(self, groups: Array) -> Iterator[_Slab]:
        members = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
        for run, cells in self.sample.column_slabs("gaussian", _SLAB_CELLS):
            seen = ~np.isnan(cells) & ~(cells == self.spikes[:, None, run]).any(axis=0)
            scores = np.where(seen, ((cells - self.centre[run]) / self.reach[run]).clip(-1, 1), 0.0)
            scores -= seen * (members @ scores / np.maximum(members @ seen, 1))[groups]
            squares = np.einsum("np,np->p", scores, scores) / np.maximum(seen.sum(axis=0), 1)
            deviations = np.sqrt(np.where(squares > 1e-20, squares, 1.0))
            yield _Slab(scores / deviations, seen, deviations * self.reach[run])


def _trust(slopes: Array, noise: Array) -> Array:
    """Return how far (p,) to move each loading from 1 towards its slope, by empirical Bayes.

    Where columns go against their row, the slopes follow some other factor. Taking that off could
    hide what is sought, so they are not trusted at all.
    """
    signal = max(np.average((slopes - 1) ** 2 - noise, weights=1 / (noise + noise.mean())), 0.0)
    trust = signal / (signal + noise)
    return trust * (np.mean(1 + trust * (slopes - 1) < 0) <= _AGAINST)
