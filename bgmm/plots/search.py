"""Plots of the search: the criteria against K, the winning run's ascent, and the levels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bgmm.diagnostics import levels as nesting
from bgmm.diagnostics.sample import Result
from bgmm.diagnostics.summary import best_by_k
from bgmm.plots import style
from bgmm.support.arrays import Array

_MARKERS = "^vosD"

_MERGED = "#c9cdd4"
_TINT = 0.45  # the share of white in a part of a fitted cluster
_LETTER, _LINE = 0.08, 0.13  # inches


def criteria(result: Result, *, ax: Axes | None = None) -> Axes:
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


def trace(result: Result, *, ax: Axes | None = None) -> Axes:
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


def levels(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw a band for each k of `labels_at`, in which each cluster lies under its parent.

    The fitted clusters have their colours, their parts are paler, and their unions are grey.
    """
    tree, fitted = nesting.levels(result), result.n_components
    ax, ks = style.axes(ax), np.arange(1, len(tree.groups) + 1)
    order = np.lexsort(tree.groups[::-1])
    groups, edges = tree.groups[:, order], np.append(0, tree.weights[order].cumsum())
    (width, height), boxes, colours = style.size_in_inches(ax), [], []
    for k, level in enumerate(groups, 1):
        names = style.component_labels(result.model) if k == fitted else list(map(str, range(k)))
        for cluster in range(k):
            leaves = np.flatnonzero(level == cluster)
            left, right = edges[leaves[0]], edges[leaves[-1] + 1]
            boxes.append([(left, k - 0.45), (right, k - 0.45), (right, k + 0.45), (left, k + 0.45)])
            colours.append(_colour(result, groups[fitted - 1], leaves))
            has_room = (right - left) * width > _LETTER * (len(names[cluster]) + 0.5)
            if has_room and height / len(ks) > _LINE:
                style.write_on(ax, (left + right) / 2, k, names[cluster], colours[-1])
    ax.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", linewidths=1))
    shown = ks[(ks - fitted) % int(np.ceil(_LINE * len(ks) / height)) == 0]
    ax.set_yticks(shown, [f"{'fitted: ' * bool(k == fitted)}{k}" for k in shown])
    ax.set(xlim=(0, edges[-1]), ylim=(len(ks) + 0.5, 0.5))
    ax.set(xlabel="Share of the rows", ylabel="Number of clusters, k")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _colour(result: Result, fitted: Array, leaves: Array) -> Array:
    """Colour some leaves, given the fitted cluster (L,) of every leaf."""
    homes = np.unique(fitted[leaves])
    if len(homes) > 1:
        return np.array(to_rgba(_MERGED))
    colour = style.colours(result.model)[homes[0]]
    return colour + _TINT * (1 - colour) * (len(leaves) < (fitted == homes[0]).sum())
