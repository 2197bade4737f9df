"""The heat map of the rows, by cluster, under tracks of their annotations."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from bgmm.diagnostics.associations import aligned_annotations
from bgmm.diagnostics.factors import largest, latest_factors
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import Sample
from bgmm.plots import style, tracks
from bgmm.plots.features import Place, is_ordered, leading_features, named_features, z_scores
from bgmm.plots.tracks import Keys
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array

_MOST_ROWS = 1000  # more would be narrower than a pixel
_MOST_IDS = 60
_FONTS = (4.5, 8.0)  # points: names that would have to be smaller are thinned
_REACH = 2.5  # standard deviations at the ends of the colour scale
_TRACK, _GAP = 0.028, 0.012  # of the height of all features


def heatmap(
    result: Result,
    *,
    n_features: int = 25,
    features: Iterable[Any] | None = None,
    annotations: pd.DataFrame | pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw features down the page and rows across it, by cluster, the most certain first.

    With one cluster, the rows and the features are those of the first factor, in its order.

    Parameters
    ----------
    result : FitResult
    n_features : int
        Of each block: those that best mark each cluster in turn. They keep the table's order if
        they are all of the block, or if it is ordered like a time course.
    features : iterable or DataFrame, optional
        Draw these instead, in this order: names, or a table from `markers` or `rank_features`.
    annotations : DataFrame or Series, optional
        By row id. Each column becomes a track with a legend.
    ax : Axes, optional
    """
    sample = result.diagnostic_rows
    places, rows = _chosen(result, features, n_features), _ordered_rows(result)
    table = pd.DataFrame()
    if annotations is not None:
        table = aligned_annotations(result.dataset, annotations).iloc[sample.positions[rows]]
    ax = style.axes(ax, (10, 7.5))
    keys, names, labels = Keys(ax), dict[float, Any](), style.component_labels(result.model)
    if len(labels) > 1:
        keys.add_levels("Cluster", _with_sizes(result, labels), style.colours(result.model))
    images, bottom = _draw_blocks(ax, result, places, rows, names)
    top = _draw_tracks(ax, table, keys, names, len(places))
    if len(labels) > 1:
        band = 1.2 * _TRACK * len(places)
        tracks.draw_clusters(ax, result.model, sample.codes[rows], top := top - band, band)
    for title, image in images.items():
        keys.add_scale(title, image)
    edges = np.flatnonzero(np.diff(sample.codes[rows])) + 1
    ax.vlines(edges, top, bottom, color="white", linewidth=1)
    ax.set(xlim=(0, len(rows)), ylim=(bottom, top))
    _label_axes(ax, result, rows, names)
    return ax


def _chosen(result: Result, features: Iterable[Any] | None, n_features: int) -> list[Place]:
    sample = result.diagnostic_rows
    if features is not None:
        return named_features(sample, features)
    count = whole_number("n_features", n_features, 1)
    chosen = {name: leading_features(sample, name, count) for name in sample.blocks}
    if result.n_components == 1:
        for name, own in latest_factors(result).loadings.iloc[:, 0].groupby("block"):
            top = largest(own.reset_index(drop=True), count).sort_values(ascending=False).index
            chosen[name] = np.sort(top) if is_ordered(sample.features[name]) else top.to_numpy()
    return [(name, at) for name, positions in chosen.items() for at in positions]


def _ordered_rows(result: Result) -> Array:
    sample = result.diagnostic_rows
    if result.n_components == 1:
        within = latest_factors(result).scores.to_numpy()[sample.positions, 0]
    else:
        within = -sample.responsibilities.max(axis=1).round(3)
    order = np.lexsort((within, sample.codes))
    return order[style.evenly_spaced(len(order), _MOST_ROWS)]


def _with_sizes(result: Result, labels: list[str]) -> list[str]:
    sample = result.diagnostic_rows
    sizes = np.bincount(sample.codes, minlength=len(labels))
    spec = "{}: {:.0%}" if sample.is_partial else "{}: n = {:,}"
    amounts = sizes / sizes.sum() if sample.is_partial else sizes
    return list(map(spec.format, labels, amounts, strict=True))


def _draw_blocks(
    ax: Axes, result: Result, places: list[Place], rows: Array, names: dict[float, Any]
) -> tuple[dict[str, AxesImage], float]:
    """Draw each run of one block's features, and note their `names` by height.

    Return an image for each colour scale, and the height at which the last one ends.
    """
    sample, images, top = result.diagnostic_rows, {}, 0.0
    runs = [
        (name, [at for _, at in run]) for name, run in itertools.groupby(places, lambda p: p[0])
    ]
    gap = _GAP * len(places) * (len(runs) == len(dict(runs)))  # none if the blocks alternate
    for block, positions in runs:
        features = sample.features[block]
        cells, unit, look = _shading(sample, block, np.array(positions))
        image = _draw_image(ax, cells[rows].T, top, 1, **look)
        if unit:
            images[f"{Names.of(result).block(block)}: {unit}"] = image
        names |= {top + i + 0.5: name for i, name in enumerate(features.names[positions])}
        top += len(positions) + gap
    return images, top - gap


def _shading(sample: Sample, block: str, positions: Array) -> tuple[Array, str, dict[str, Any]]:
    """Return the cells (n, m) to draw, their unit and their colours. Levels need no key."""
    features = sample.features[block]
    if features.is_level.any():
        cells, unit, shades, ends = features.values[:, positions], "", "binary", (-0.05, 1.0)
    elif sample.model.families[block].bounds == (0, 1):
        cells, unit, shades, ends = features.values[:, positions], "value", "viridis", (0.0, 1.0)
    else:
        cells, unit, shades = z_scores(features, positions), "z-score", "RdBu_r"
        ends = (-_REACH, _REACH)
    look = {"cmap": colormaps[shades].with_extremes(bad=style.FAINT), "clim": ends}
    return cells, unit, look


def _draw_tracks(
    ax: Axes, table: pd.DataFrame, keys: Keys, names: dict[float, Any], n_features: int
) -> float:
    """Draw the annotations above the features, and return the height at which they begin."""
    gap, height = _GAP * n_features, _TRACK * n_features
    if table.empty:
        return -gap
    top = -gap - height * table.shape[1]
    _draw_image(ax, tracks.annotation_colours(table, keys), top, height)
    ax.hlines(top + height * np.arange(1, table.shape[1]), 0, len(table), "white", linewidth=1)
    names |= {top + height * (i + 0.5): name for i, name in enumerate(table.columns)}
    return top - gap / 2


def _draw_image(ax: Axes, cells: Array, top: float, height: float, **look: Any) -> AxesImage:
    extent = (0, cells.shape[1], top + height * len(cells), top)
    return ax.imshow(cells, extent=extent, aspect="auto", interpolation="nearest", **look)


def _label_axes(ax: Axes, result: Result, rows: Array, names: dict[float, Any]) -> None:
    sample, total = result.diagnostic_rows, result.dataset.table.n_rows
    room = 72 * style.size_in_inches(ax)[1] / np.ptp(ax.get_ylim())  # points for each feature
    step = int(np.ceil(_FONTS[0] / room))
    shown = {y: name for at, (y, name) in enumerate(names.items()) if y < 0 or at % step == 0}
    look: dict[str, Any] = {"size": np.clip(0.95 * room * step, *_FONTS), **style.AS_TYPED}
    ax.set_yticks(list(shown), style.shortened(shown.values()), **look)
    ids = result.dataset.index[sample.positions[rows]] if len(rows) <= _MOST_IDS else []
    ax.set_xticks(
        np.arange(len(ids)) + 0.5, style.shortened(ids), size=7, rotation=90, **style.AS_TYPED
    )
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    count = f"{len(rows):,} of {total:,}" if len(rows) < total else f"{total:,}"
    has_gaps = any(np.ma.is_masked(image.get_array()) for image in ax.images)
    label = (
        f"{count} {Names.of(result).rows}{', in order of factor 1' * (result.n_components == 1)}"
    )
    ax.set_xlabel(f"{label}{'; grey cells are missing' * has_gaps}", **style.AS_TYPED)
