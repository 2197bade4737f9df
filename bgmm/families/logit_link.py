"""The scale on which proportions join the factor model.

A link holds what each column's 0 and 1 count as before their logits are taken. It is NaN for a
block that stays on the scale of proportions.
"""

import numpy as np

from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array

_AT_ENDS, _TIED = 0.001, 0.25  # shares of the cells at each end, and of the others that repeat
_EDGE = 1e-16


def has_few_reads(ordered: Array) -> bool:
    """Say whether sorted columns (m, n) are ratios of small counts, as in shallow sequencing.

    Such a ratio is unbiased at any depth. Its logit is not, and would sort the rows by depth.
    """
    inside = (ordered > 0) & (ordered < 1)
    tied = (ordered[:, 1:] == ordered[:, :-1]) & inside[:, 1:]
    at_ends = min((ordered == 0).mean(), (ordered == 1).mean())
    return bool(at_ends > _AT_ENDS and tied.sum() >= _TIED * inside.sum())


def fit(ordered: Array, kind: int) -> Array:
    """Return the link (2, p), which puts 0 and 1 halfway to a column's nearest other values."""
    if kind:
        return np.full((2, len(ordered)), np.nan)
    each, last = np.arange(len(ordered)), ordered.shape[1] - 1
    lowest = ordered[each, np.minimum((ordered == 0).sum(axis=1), last)]
    highest = ordered[each, np.maximum((ordered < 1).sum(axis=1) - 1, 0)]
    low, high = np.fmin(lowest, 0.5) / 2, (1 + np.fmax(highest, 0.5)) / 2
    return np.array([low.clip(1e-300), high.clip(max=1 - _EDGE)])


def to_line(columns: Array, link: Array) -> tuple[Array, Array | None]:
    """Return columns (p, n) on their link's scale, and the log slopes unless all are 0."""
    if np.isnan(link).any():
        return columns, None
    inside = np.minimum(np.maximum(columns, link[0, :, None]), link[1, :, None])
    logs, complements = log(inside), log(1 - inside)
    logits = np.subtract(logs, complements, out=inside)
    logs += complements
    return logits, np.negative(logs, out=logs)


def from_line(values: Array, link: Array) -> Array:
    """Undo `to_line`."""
    return values.clip(0, 1) if np.isnan(link).any() else 1 / (1 + np.exp(-values.clip(-700, 36)))


def in_words(link: Array) -> str | None:
    """Say if no logits are taken."""
    if not np.isnan(link).any():
        return None
    return "holds ratios of few reads, so it is modelled as proportions and not as logits."
