"""How far each column of a Gaussian block moves when its whole row is shifted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.packing import Chunk

_SLAB_CELLS = 2**19
_AGAINST = 0.05  # the share of columns that may move against their row
_WEAKEST = 0.05  # of the mean loading


class Loadings(NamedTuple):
    """The direction of the rows' shifts, which is surveyed once and not fitted by EM.

    Attributes
    ----------
    relative : ndarray of shape (p,)
        Positive, in units of `deviations`, and about 1 on average.
    deviations : ndarray of shape (p,)
        The columns' standard deviations, with outlying cells pulled in.
    n_free : int
        The number of parameters that `relative` is worth.
    share : float
        The part of the variance that the rows' means hold beyond chance.
    """

    relative: Array
    deviations: Array
    n_free: int
    share: float


def survey_loadings(sample: Chunk, centre: Array, reach: Array, spikes: Array) -> Loadings:
    """Regress each column on the rows' means. Cells are pulled in to `reach` (p,) from `centre`."""
    sums, counts = np.zeros((2, sample.n_rows))
    for scores, seen, _ in _slabs(sample, centre, reach, spikes):
        sums, counts = sums + scores.sum(axis=1), counts + seen.sum(axis=1)
    means, parts = sums / np.maximum(counts, 1), []
    for scores, seen, deviations in _slabs(sample, centre, reach, spikes):
        leverage = means**2 @ seen + 1e-12
        slopes = means @ scores / leverage
        unexplained = 1 - slopes**2 * leverage / np.maximum(seen.sum(axis=0), 1)
        parts.append((slopes, np.maximum(unexplained, 1e-12) / leverage, deviations))
    slopes, noise, deviations = map(np.concatenate, zip(*parts, strict=True))
    trust = _trust(slopes, noise)
    relative = np.maximum(1 + trust * (slopes - 1), _WEAKEST)
    inflation = (sums * means).sum() / max(np.count_nonzero(counts), 1)
    n_free = round(trust.sum() * (1 - 1 / len(slopes)))
    return Loadings(relative, deviations, n_free, float(inflation - 1) / len(slopes))


def _trust(slopes: Array, noise: Array) -> Array:
    """Return how far (p,) to move each loading from 1 towards its slope, by empirical Bayes.

    Where columns go against their row, the slopes follow some other factor, or the clusters
    themselves. Taking that off would hide what is sought, so they are not trusted at all.
    """
    signal = max(np.median((slopes - 1) ** 2) / 0.455 - np.median(noise), 0.0)  # 0.455: chi-square
    trust = signal / (signal + noise)
    return trust * (np.mean(1 + trust * (slopes - 1) < 0) <= _AGAINST)


def _slabs(
    sample: Chunk, centre: Array, reach: Array, spikes: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield standardised columns with 0 in their gaps, which cells they have, and their scale."""
    for run, cells in sample.column_slabs("gaussian", _SLAB_CELLS):
        seen = ~np.isnan(cells) & ~(cells == spikes[:, None, run]).any(axis=0)
        counts = np.maximum(seen.sum(axis=0), 1)
        scores = np.where(seen, ((cells - centre[run]) / reach[run]).clip(-1, 1), 0.0)
        scores -= seen * (scores.sum(axis=0) / counts)
        deviations = np.sqrt(np.einsum("np,np->p", scores, scores) / counts)
        deviations[deviations == 0] = 1.0
        yield scores / deviations, seen, deviations * reach[run]
