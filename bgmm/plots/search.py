"""Plots of the search: the criteria against K, the winning run's ascent, and the levels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result, codes_by_level, level, usual_levels
from bgmm.diagnostics.summary import best_by_k
from bgmm.plots import style
from bgmm.support.arrays import Array

_MARKERS = "^vosD"

_FLOW, _BAR = 0.4, 0.2  # the opacity of a flow, and half the height of a bar
_LETTER = 0.08  # inches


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
    """Draw the clusters of `at(k)` as a bar for each k, with the rows' flows between them.

    Every row keeps the colour of its fitted cluster, and a bar has that of most of its rows.
    """
    ax, sample, ks = style.axes(ax), result.diagnostic_rows, usual_levels(result)
    codes = codes_by_level(result, ks)
    paths, which = np.unique(np.column_stack(list(codes.values())), axis=0, return_inverse=True)
    shares = np.bincount(which, sample.weights) / sample.weights.sum()
    colours = style.colours(result.model)[paths[:, ks.index(result.n_components)]]
    lefts = _laid_out(paths, shares)
    for at, k in enumerate(ks):
        for cluster in np.unique(paths[:, at]):
            inside = np.flatnonzero(paths[:, at] == cluster)
            name = style.component_labels(level(result, k).model)[cluster]
            _bar(
                ax,
                k,
                lefts[inside, at].min(),
                shares[inside].sum(),
                name,
                colours[inside[shares[inside].argmax()]],
            )
        if at:
            _flows(ax, k, lefts[:, at - 1 : at + 1], shares, colours)
    ax.set_yticks(ks, [f"{'fitted: ' * (k == result.n_components)}{k}" for k in ks])
    ax.set(xlim=(0, 1), ylim=(ks[-1] + 2 * _BAR, ks[0] - 2 * _BAR), xticks=[])
    ax.set(
        xlabel=f"Widths are shares of the {Names.of(result).rows}", ylabel="Number of clusters, k"
    )
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "bottom"]].set_visible(False)
    return ax


def _laid_out(paths: Array, shares: Array) -> Array:
    """Return where each path (m, levels) starts at each level. Clusters lie under their rows."""
    lefts, before = np.empty(paths.shape), np.zeros(len(paths))
    for at, clusters in enumerate(paths.T):
        centres = np.bincount(clusters, shares * before) / (np.bincount(clusters, shares) + 1e-300)
        order = np.lexsort((*paths[:, :at:-1].T, before, clusters, centres[clusters].round(9)))
        lefts[order, at] = shares[order].cumsum() - shares[order]
        before = lefts[:, at]
    return lefts


def _bar(ax: Axes, k: int, left: float, width: float, name: str, colour: Array) -> None:
    ax.barh(k, width, 2 * _BAR, left, color=colour, edgecolor="white", linewidth=1.2, zorder=2)
    if width * style.size_in_inches(ax)[0] > _LETTER * (len(name) + 0.5):
        style.write_on(ax, left + width / 2, k, name, colour)


def _flows(ax: Axes, k: int, lefts: Array, shares: Array, colours: Array) -> None:
    """Draw each path from its place (m, 2) in the level above to that in level k."""
    steps = np.linspace(0, 1, 12)
    left = lefts[:, :1] + np.diff(lefts) * steps**2 * (3 - 2 * steps)
    xs, ys = (
        np.hstack([left, (left + shares[:, None])[:, ::-1]]),
        k - 1 + _BAR + (1 - 2 * _BAR) * steps,
    )
    outlines = np.dstack(np.broadcast_arrays(xs, np.r_[ys, ys[::-1]]))
    ax.add_collection(PolyCollection(list(outlines), facecolors=colours, alpha=_FLOW, linewidths=0))
