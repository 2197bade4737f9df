"""How far each column of a Gaussian block moves when its whole row is shifted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.summary import Grouper
from bgmm.support.arrays import Array

_REGROUPINGS = 2
_AGAINST = 0.05  # the share of columns that may move against their row
_WEAKEST = 0.01  # of the mean loading


class Loadings(NamedTuple):
    """The direction of the rows' shifts, which is surveyed once and not fitted by EM."""

    steps: Array  # (p,), positive, in the data's units
    relative: Array  # (p,): the same in standard deviations of the whole column
    n_free: int  # the number of parameters that they are worth


class _Slab(NamedTuple):
    scores: Array  # (n, columns): standardised within groups, and 0 where missing
    seen: Array
    deviations: Array  # (columns,), in the data's units


@dataclass(eq=False)
class ShiftSurvey:
    """A block of a sample. Cells are clipped to within `limits` (p,) of `centre`."""

    sample: Chunk
    name: str
    centre: Array
    limits: Array
    spikes: Array
    grouper: Grouper

    def loadings(self) -> Loadings:
        """Return each column's slope on its row's mean, within groups: clusters would bend it."""
        steps, whole, n_free = self._regress(np.zeros(self.sample.n_rows, int))
        for _ in range(_REGROUPINGS):
            steps, _, n_free = self._regress(self.grouper(self.sample, self.name, steps / whole))
        return Loadings(steps, steps / whole, n_free)

    def _regress(self, groups: Array) -> tuple[Array, Array, int]:
        """Return the steps and deviations (p,) within groups (n,), and the parameters used."""
        means, parts = self._row_means(groups), []
        for scores, seen, deviations in self._slabs(groups):
            leverage = means**2 @ seen + 1e-12
            slopes = means @ scores / leverage
            unexplained = 1 - slopes**2 * leverage / np.maximum(seen.sum(axis=0), 1)
            parts.append((slopes, np.maximum(unexplained, 1e-12) / leverage, deviations))
        slopes, noise, deviations = map(np.concatenate, zip(*parts, strict=True))
        trust = _trust(slopes, noise / max(1 - (groups.max() + 1) / len(groups), 0.1))
        steps = np.maximum(1 + trust * (slopes - 1), _WEAKEST) * deviations
        return steps, deviations, round(trust.sum() * (1 - 1 / len(slopes)))

    def _row_means(self, groups: Array) -> Array:
        sums, counts = np.zeros((2, self.sample.n_rows))
        for scores, seen, _ in self._slabs(groups):
            sums, counts = sums + scores.sum(axis=1), counts + seen.sum(axis=1)
        return sums / np.maximum(counts, 1)

    def _slabs(self, groups: Array) -> Iterator[_Slab]:
        members = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
        for run, cells in self.sample.column_slabs(self.name):
            seen = ~np.isnan(cells) & ~(cells == self.spikes[:, None, run]).any(axis=0)
            scores = np.where(
                seen, ((cells - self.centre[run]) / self.limits[run]).clip(-1, 1), 0.0
            )
            scores -= seen * (members @ scores / np.maximum(members @ seen, 1))[groups]
            squares = np.einsum("np,np->p", scores, scores) / np.maximum(seen.sum(axis=0), 1)
            deviations = np.sqrt(np.where(squares > 1e-20, squares, 1.0))
            yield _Slab(scores / deviations, seen, deviations * self.limits[run])


def _trust(slopes: Array, noise: Array) -> Array:
    """Return how far (p,) to move each loading from 1 towards its slope, by empirical Bayes.

    Where columns go against their row, the slopes follow some other factor. Taking that off could
    hide what is sought, so they are not trusted at all.
    """
    signal = max(np.average((slopes - 1) ** 2 - noise, weights=1 / (noise + noise.mean())), 0.0)
    trust = signal / (signal + noise)
    return trust * (np.mean(1 + trust * (slopes - 1) < 0) <= _AGAINST)
