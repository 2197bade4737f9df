"""Plots of what the clusters look like, over many features."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from bgmm.diagnostics.features import ClusterMeans, cluster_means
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.sample import Sample, feature_names
from bgmm.diagnostics.summary import block_label
from bgmm.plots import style
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array

_MOST_ROWS = 1000  # more would be narrower than a pixel
_MOST_NAMES = 60
_LETTERS = 70  # that fit across the heat map
_SLIGHT = 0.05  # an effect size
_REACH = 2.5  # standard deviations at the ends of the colour scale
_GAP = 1  # between blocks, in features


def heatmap(result: Fitted, *, n_features: int = 25, ax: Axes | None = None) -> Axes:
    """Draw each block's leading features, with the rows across, in order of cluster.

    Parameters
    ----------
    result : Fitted
    n_features : int
        Of each block: those that best mark each cluster in turn.
    ax : Axes, optional
    """
    sample, n_features = result.diagnostic_rows, whole_number("n_features", n_features, 1)
    ax, rows, means = style.axes(ax, (9, 7.5)), _ordered_rows(sample), cluster_means(sample)
    names = list[Any]()
    for position, (block, own) in enumerate(means.items()):
        columns, top = _leading_columns(own, n_features), len(names)
        image = _draw_block(
            ax, block, sample.blocks[block][np.ix_(rows, columns)], own, columns, top
        )
        place = (1.02, 1 - (position + 0.85) / len(means), 0.025, 0.7 / len(means))
        unit = "value" if block == "beta" else "z-score"
        bar = ax.figure.colorbar(image, cax=ax.inset_axes(place))
        bar.set_label(f"{block_label(block)} block: {unit}")
        names += [*feature_names(sample.model, block)[columns], *[""] * _GAP]
    _mark_clusters(ax, sample, sample.codes[rows], len(names) - _GAP)
    _name_ticks(ax.yaxis, names[:-_GAP])
    _name_ticks(ax.xaxis, list(result.dataset.index[sample.positions[rows]]), rotation=90)
    total = result.dataset.table.n_rows
    shown = f"{len(rows):,} of {total:,}" if len(rows) < total else f"{total:,}"
    ax.set_xlabel(f"{shown} rows by cluster, the most certain first; grey cells are missing")
    ax.spines[:].set_visible(False)
    return ax


def profiles(result: Fitted, *, n_features: int = 20, ax: Axes | None = None) -> Axes:
    """Draw each cluster's mean in the leading features, in standard deviations of the feature.

    Parameters
    ----------
    result : Fitted
    n_features : int
        Over all blocks, by effect size.
    ax : Axes, optional
    """
    top = result.rank_features().head(whole_number("n_features", n_features, 1))
    ax, model, means = (
        style.axes(ax, (6.4, 5.5)),
        result.model,
        cluster_means(result.diagnostic_rows),
    )
    features = list(zip(top.block, top.feature, strict=True))
    scores = np.column_stack(
        [means[block].scores[:, model.columns[block].get_loc(name)] for block, name in features]
    )
    heights = np.arange(len(top))
    ax.hlines(heights, scores.min(axis=0), scores.max(axis=0), color="#dddddd", zorder=1)
    for own, colour in zip(scores, style.colours(model), strict=False):
        ax.scatter(own, heights, 36, color=colour, edgecolors="white", linewidths=0.4, zorder=2)
    ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.set_yticks(heights, _with_blocks(top), fontsize="small", **style.AS_TYPED)
    reach = 1.1 * max(np.abs(scores).max(), 0.5)
    ax.set(xlim=(-reach, reach), ylim=(len(top) - 0.5, -0.5), xlabel="Cluster mean, as a z-score")
    style.cluster_legend(ax, model, with_noise=False)
    return ax


def _with_blocks(features: pd.DataFrame) -> list[str]:
    names = zip(style.shortened(features.feature), features.block, strict=True)
    return [f"{name} ({block_label(block)})" for name, block in names]


def _ordered_rows(sample: Sample) -> Array:
    order = np.lexsort((-sample.responsibilities.max(axis=1).round(3), sample.codes))
    return order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ROWS)).round().astype(int)]


def _leading_columns(means: ClusterMeans, count: int) -> Array:
    """Return columns that mark the clusters, grouped by the one that stands out most in each.

    The clusters pick in turn, or the most distinct one would fill the picture.
    """
    scores = means.scores.round(9)
    favourites = np.argsort(-np.abs(scores), axis=1, kind="stable")
    top = pd.unique(favourites.T.ravel())[:count]
    owners = np.abs(scores[:, top]).argmax(axis=0)
    return top[np.lexsort((scores[owners, top] < 0, owners, means.effect_sizes[top] < _SLIGHT))]


def _draw_block(
    ax: Axes, block: str, cells: Array, means: ClusterMeans, columns: Array, top: int
) -> Any:
    if block == "beta":
        shades, low, high = "viridis", 0.0, 1.0
    else:
        cells = (cells - means.centre[columns]) / means.deviation[columns]
        shades, low, high = "RdBu_r", -_REACH, _REACH
    return ax.imshow(
        cells.T,
        colormaps[shades].with_extremes(bad=style.FAINT),
        vmin=low,
        vmax=high,
        extent=(0, len(cells), top + len(columns), top),
        aspect="auto",
        interpolation="nearest",
    )


def _mark_clusters(ax: Axes, sample: Sample, codes: Array, height: int) -> None:
    """Draw a named band over each cluster's rows, and a line between clusters."""
    present, starts, sizes = np.unique(codes, return_index=True, return_counts=True)
    band, labels = 0.025 * height, [style.component_labels(sample.model)[code] for code in present]
    ax.bar(
        starts, band, sizes, -1.3 * band, align="edge", color=style.colours(sample.model)[present]
    )
    ax.vlines(starts[1:], -1.3 * band, height, color="white", linewidth=1)
    ax.set(xlim=(0, len(codes)), ylim=(height, -1.3 * band))
    above = ax.secondary_xaxis("top")
    above.set_xticks(starts + sizes / 2, labels, **style.AS_TYPED)
    for text, room in zip(above.get_xticklabels(), _LETTERS * sizes / len(codes), strict=True):
        text.set_rotation(90 if len(text.get_text()) > 1 + room else 0)
    above.tick_params(length=0, labelsize="small")
    above.spines[:].set_visible(False)


def _name_ticks(axis: Any, names: list[Any], **look: Any) -> None:
    shown = style.shortened(names) if len(names) <= _MOST_NAMES else []
    axis.set_ticks(np.arange(len(shown)) + 0.5, shown, fontsize=7, **look, **style.AS_TYPED)
    axis.set_tick_params(length=0)
