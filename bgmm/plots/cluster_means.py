"""Plots of the clusters' means: in the features that mark them, and along ordered columns."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bgmm.diagnostics.features import leading_markers
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import ClusterMeans, Sample
from bgmm.plots import style
from bgmm.plots.features import Place, is_ordered, label_with_block, named_features
from bgmm.support.arguments import one_of, whole_number
from bgmm.support.arrays import Array

_NAMES_PER_INCH = 9  # of columns, upright


def profiles(
    result: Result,
    *,
    n_features: int = 20,
    features: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's mean in some features, in standard deviations of the feature.

    Parameters
    ----------
    result : FitResult
    n_features : int
        Over all blocks: those that best mark each cluster in turn.
    features : iterable or DataFrame, optional
        Draw these instead, as in `heatmap`.
    ax : Axes, optional
    """
    sample, count = result.diagnostic_rows, whole_number("n_features", n_features, 1)
    places = (
        _markers_in_turn(sample, count) if features is None else named_features(sample, features)
    )
    ax, heights = style.axes(ax, (6.4, 5.5)), np.arange(len(places))
    by_block = {block: found.means.scores for block, found in sample.features.items()}
    scores = np.column_stack([by_block[block][:, at] for block, at in places])
    ax.hlines(heights, scores.min(axis=0), scores.max(axis=0), color="#dddddd", zorder=1)
    colours = style.colours(result.model)[: len(scores)].repeat(len(places), axis=0)
    look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "zorder": 2}
    ax.scatter(scores.ravel(), np.tile(heights, len(scores)), 36, colours, **look)
    ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    names = Names.of(result)
    labels = [label_with_block(names, b, sample.features[b].names[at]) for b, at in places]
    ax.set_yticks(heights, labels, fontsize="small", **style.AS_TYPED)
    reach = 1.1 * max(np.abs(scores).max(), 0.5)
    ax.set(xlim=(-reach, reach), ylim=(len(places) - 0.5, -0.5))
    ax.set_xlabel("Cluster mean, as a z-score")
    style.cluster_legend(ax, result.model, with_noise=False)
    return ax


def time_course(
    result: Result,
    *,
    block: str | None = None,
    features: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's mean along ordered columns, with a band of one standard deviation.

    The clusters lie one above another, each on its own scale, in the data's units.

    Parameters
    ----------
    result : FitResult
    block : str, optional
        Its columns are drawn in the table's order. By default, the first that looks ordered.
    features : iterable, optional
        Draw these columns instead, in this order.
    ax : Axes, optional
    """
    sample, k = result.diagnostic_rows, result.n_components
    places = _all_of(sample, block) if features is None else named_features(sample, features)
    cells = np.column_stack([sample.features[name].values[:, at] for name, at in places])
    means, spreads = _means_and_deviations(cells, sample.memberships)
    ax, x = style.axes(ax, (8, float(np.clip(1.5 + 0.6 * k, 4, 10)))), np.arange(len(places))
    _draw_lanes(ax, result, means, spreads)
    shown = x[:: int(np.ceil(len(x) / (_NAMES_PER_INCH * style.size_in_inches(ax)[0])))]
    names = style.shortened(sample.features[places[at][0]].names[places[at][1]] for at in shown)
    ax.set_xticks(shown, names, rotation=90, size=7, **style.AS_TYPED)
    ax.set_xmargin(0.005)
    blocks = ", ".join(dict.fromkeys(Names.of(result).block(name) for name, _ in places))
    ax.set_ylabel(f"Mean and standard deviation ({blocks})", **style.AS_TYPED)
    return ax


def ordered_blocks(sample: Sample) -> list[str]:
    """Return the blocks whose columns look like a time course."""
    return [name for name, features in sample.features.items() if is_ordered(features)]


def _markers_in_turn(sample: Sample, count: int) -> list[Place]:
    """Let the clusters pick; group the picks by cluster, or keep an ordered block's order."""
    picks = [
        (rank, k, marker[:2])
        for k, found in enumerate(leading_markers(sample, count))
        for rank, marker in enumerate(found)
    ]
    owners = dict[Place, int]()
    for _, k, place in sorted(picks):
        if len(owners) < count:
            owners.setdefault(place, k)
    ordered = ordered_blocks(sample)
    places = sorted(owners, key=lambda p: (0, *p) if p[0] in ordered else (1, "", owners[p]))
    return places or _all_of(sample, None)[:count]


def _all_of(sample: Sample, block: str | None) -> list[Place]:
    if block is None:
        block = [*ordered_blocks(sample), *sample.blocks][0]
    block = one_of("block", block, tuple(sample.blocks))
    return [(block, at) for at in range(len(sample.features[block].names))]


def _means_and_deviations(cells: Array, memberships: Array) -> tuple[Array, Array]:
    """Return both (K, m) within the clusters."""
    found = ClusterMeans.of(cells, memberships)
    squares = ClusterMeans.of((cells - found.centre) ** 2, memberships).means
    return found.means, np.sqrt(np.maximum(squares - (found.means - found.centre) ** 2, 0))


def _draw_lanes(ax: Axes, result: Result, means: Array, spreads: Array) -> None:
    """Draw cluster k between the heights -k and 1 - k, with ticks in its own units."""
    colours, labels = style.colours(result.model), style.component_labels(result.model)
    sizes = np.bincount(result.diagnostic_rows.codes, minlength=len(means))
    x, across, ticks = np.arange(means.shape[1]), ax.get_yaxis_transform(), dict[float, str]()
    for k, (mean, spread) in enumerate(zip(means, spreads, strict=True)):
        band = np.array([mean - spread, mean + spread])
        seen = band[~np.isnan(band)]
        ends = (seen.min(), seen.max()) if len(np.unique(seen)) > 1 else (-1.0, 1.0)
        height: Any = functools.partial(np.interp, xp=ends, fp=(0.06 - k, 0.94 - k))
        ax.fill_between(
            x, height(band[0]), height(band[1]), color=colours[k], alpha=0.25, linewidth=0
        )
        ax.plot(x, height(mean), color=colours[k], linewidth=1.5)
        marks = _two_round_values(*ends)
        ticks |= {height(mark): f"{mark:.6g}" for mark in marks}
        ax.hlines(height(marks), 0, 1, "#dddddd", transform=across, linewidth=0.5, zorder=0)
        name = f"Cluster {labels[k]}\nn = {sizes[k]:,}"
        ax.text(1.01, 0.5 - k, name, va="center", size=8, transform=across, **style.AS_TYPED)
    ax.set_yticks(list(ticks), list(ticks.values()), size=7)
    ax.set_ylim(1 - len(means), 1)


def _two_round_values(low: float, high: float) -> Array:
    """Return two that lie well inside a range, and well apart."""
    inset = 0.08 * (high - low)
    values = np.array(MaxNLocator(6, steps=[1, 2, 5]).tick_values(low + inset, high - inset))
    return values[(values >= low + inset / 2) & (values <= high - inset / 2)][[0, -1]]
