"""Plots of how well the clusters come back in resamples of the rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bgmm.diagnostics import stability as resampling
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.resampling import Effort
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.stability import DISSOLVED, STABLE, Stability
from bgmm.plots import style, tracks
from bgmm.plots.tracks import Keys

_MOST_ROWS = 600  # along each side of the consensus matrix
_BAND = 0.05  # of that side
_SINGLE_CLOUD: dict[str, Any] = {"color": "#b0003a", "linestyle": "--", "linewidth": 1}


def stability(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's Jaccard index: its mean, and its middle 50% and 90% over resamples.

    It draws the latest `result.stability()`, and calls that if there is none.
    """
    found = _latest_stability(result)
    ax, k, jaccard = style.axes(ax), result.n_components, found.jaccard
    heights, palette = np.arange(k), style.colours(result.model)[:k]
    for tail, width in ((0.05, 1.5), (0.25, 6)):
        low, high = jaccard.quantile([tail, 1 - tail]).to_numpy()
        ax.hlines(heights, low, high, color=palette, linewidth=width)
    ax.scatter(jaccard.mean(), heights, 70, palette, edgecolors=style.INK, zorder=3)
    for mark in (DISSOLVED, STABLE):
        ax.axvline(mark, color=style.FAINT, linestyle=":", zorder=0)
    key = f"Dotted: unstable under {DISSOLVED}, stable from {STABLE}"
    if k > 1:
        ax.axvline(found.single_cloud, **_SINGLE_CLOUD)
        key += "\nDashed: the best cut of a single cloud"
    ax.set_title(key, loc="left", fontsize="small")
    ax.set_yticks(heights, style.component_labels(result.model)[:k], **style.AS_TYPED)
    ax.set(xlim=(0, 1.03), ylim=(k - 0.5, -0.5), ylabel="Cluster")
    ax.set_xlabel(f"Jaccard index over {len(jaccard):,} resamples")
    return ax


def consensus(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw how often each pair of rows shared a cluster, with the rows in order of cluster.

    It draws the latest `result.stability()`, and calls that if there is none.
    """
    found, codes = _latest_stability(result), result.diagnostic_rows.codes
    order = np.lexsort((-found.labels.mean(axis=0), -found.rows.to_numpy(), codes))
    rows, k = order[style.evenly_spaced(len(order), _MOST_ROWS)], result.n_components
    # The whole matrix of a long table would not fit in memory.
    members = np.vstack([found.labels[:, rows] == cluster for cluster in range(k)], dtype="f4")
    ax, n = style.axes(ax, (6.4, 5)), len(rows)
    look: dict[str, Any] = {"extent": (0, n, n, 0), "aspect": "auto", "interpolation": "none"}
    image = ax.imshow(members.T @ members / len(found.labels), "Blues", vmin=0, vmax=1, **look)
    tracks.draw_clusters(ax, result.model, codes[rows], -1.2 * _BAND * n, _BAND * n)
    Keys(ax).add_scale("Together in", image, ["0%", "100%"])
    ax.set(xlim=(0, n), ylim=(n, -1.2 * _BAND * n), xticks=[], yticks=[])
    label = f"{n:,} {Names.of(result).rows} by cluster, over {len(found.labels):,} resamples"
    ax.set_xlabel(label, **style.AS_TYPED)
    ax.spines[:].set_visible(False)
    return ax


def stability_by_k(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw the clusters' mean and lowest Jaccard index against K, over that of a single cloud.

    It draws the latest `result.stability_by_k()`, and calls that if there is none.
    """
    if "stability_by_k" not in result.computed:
        effort = Effort(30, 0, None, None)
        result.computed["stability_by_k"] = resampling.stability_by_k(result, None, effort)
    ax, table = style.axes(ax), result.computed["stability_by_k"]
    lines = [
        *ax.plot(table.n_components, table.jaccard, "o-", color=style.INK, linewidth=2),
        *ax.plot(table.n_components, table.lowest, "v-", color="#0072b2", linewidth=1),
        *ax.plot(table.n_components, table.single_cloud, marker="x", **_SINGLE_CLOUD),
    ]
    ax.axvline(result.n_components, color=style.FAINT, linestyle=":", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Number of clusters, K", ylabel="Jaccard index", ylim=(0, 1.03))
    style.legend(ax, lines, ["mean cluster", "weakest cluster", "a single cloud"])
    return ax


def _latest_stability(result: Result) -> Stability:
    if "stability" not in result.computed:
        result.computed["stability"] = resampling.stability(result, Effort(100, 0, None, None))
    return result.computed["stability"]
