"""Plots of the search: the criteria against K, and the winning run's ascent."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bgmm.diagnostics.choice import best_by_k
from bgmm.diagnostics.fitted import Fitted
from bgmm.plots import style

_MARKERS = "^vosD"


def criteria(result: Fitted, *, ax: Axes | None = None) -> Axes:
    """Draw each criterion against K, at its best structure, with a ring around its choice."""
    ax, by_k, lines = style.axes(ax), best_by_k(result.criteria), []
    for marker, (name, values) in zip(_MARKERS, by_k.items(), strict=False):
        in_use = name == result.options.criterion
        emphasis = {"color": style.INK, "linewidth": 2, "zorder": 3} if in_use else {"linewidth": 1}
        lines += ax.plot(values.index, values, marker=marker, markersize=4, **emphasis)
        colour = lines[-1].get_color()
        ax.scatter(values.idxmin(), values.min(), 140, facecolors="none", edgecolors=colour)
    ax.axvline(result.n_components, color=style.FAINT, linestyle=":", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Number of clusters, K", ylabel="Criterion (lower is better)")
    ax.ticklabel_format(axis="y", useOffset=False)
    style.legend(ax, lines, list(by_k))
    return ax


def trace(result: Fitted, *, ax: Axes | None = None) -> Axes:
    """Draw the objective after each step of the winning run's last stage."""
    ax, values = style.axes(ax), result.trace
    ax.plot(np.arange(1, len(values) + 1), values, marker="o", markersize=3, color=style.INK)
    is_plain = not (result.options.prior_strength or result.model.structure.select_columns)
    ax.set(xlabel="EM step", ylabel="Log-likelihood" if is_plain else "Penalised log-likelihood")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(values) and np.ptp(values) < 1:  # or rounding error would be drawn as a steep climb
        ax.set_ylim(values.max() - 1.1, values.max() + 0.1)
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax
