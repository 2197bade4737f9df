"""A mixture's density in one feature or two, over the data or over an earlier plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import MaxNLocator

from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.plots.marginals import Bins, Feature, binned_densities
from bgmm.support.arrays import Array

_SHADES = LinearSegmentedColormap.from_list("density", ["white", "#707887"])
_CONTOURS = np.array([0.95, 0.8, 0.5])  # the probability inside each
_HEADROOM = 1.15


def histogram(source: Result | Mixture, feature: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a feature's histogram under its fitted components.

    Parameters
    ----------
    source : FitResult or Mixture
        A mixture has no rows. On axes that already hold a plot, it adds its density, dashed.
    feature : column name or (block, column name)
    ax : Axes, optional
    """
    column = Feature.named(_model_of(source), feature)
    ax, cells = style.axes(ax), _cells(source, column)
    is_overlay = isinstance(source, Mixture) and ax.has_data()
    (bins,), curves = binned_densities([column], [np.array(ax.get_xlim()) if is_overlay else cells])
    look: dict[str, Any] = {"marker": "o", "markersize": 4} if bins.is_discrete else {}
    look |= {"linestyle": ""} if column.levels() else {}
    if is_overlay:
        look |= {"color": style.INK, "linestyle": "--", "scalex": False, "scaley": False}
        ax.plot(bins.middles, curves.sum(axis=0), **look)
        return ax
    tallest = _draw_bars(ax, column, cells, source, bins) if isinstance(source, Result) else 0.0
    colours = style.colours(column.model)
    lines = [
        ax.plot(bins.middles, y, color=c, **look)[0] for y, c in zip(curves, colours, strict=True)
    ]
    lines += ax.plot(bins.middles, curves.sum(axis=0), color=style.INK, linewidth=1, **look)
    # A Beta density can be infinite at an end, which would flatten the rest.
    margin = 0 if bins.is_discrete else len(bins.middles) // 40
    top = max(tallest, curves.sum(axis=0)[margin : len(bins.middles) - margin].max())
    ax.set(xlim=bins.span, ylim=(0, _HEADROOM * top or 1))
    ax.set_ylabel("Probability" if bins.is_discrete else "Density")
    _label(ax.xaxis, column, bins, Names.of(source))
    style.legend(ax, lines, [*style.component_labels(column.model), "all"], "Cluster")
    return ax


def density(source: Result | Mixture, x: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the mixture's density in two features as a heat map, with the rows and the centres.

    Parameters
    ----------
    source : FitResult or Mixture
        A mixture has no rows. On axes that already hold a plot, it adds dashed contours around
        50%, 80% and 95% of its probability, and its centres as plus signs.
    x, y : column name or (block, column name)
        Of any blocks.
    ax : Axes, optional
    """
    pair = [Feature.named(_model_of(source), name) for name in (x, y)]
    if pair[0][1:] == pair[1][1:]:
        raise ValueError(f"x and y are both {x!r}; name two features, or draw a histogram")
    ax, cells = style.axes(ax), [_cells(source, column) for column in pair]
    bins, heights = binned_densities(pair, cells)
    heights, centres = heights.sum(axis=0).T, [column.centres() for column in pair]
    if isinstance(source, Mixture) and ax.has_data():
        _draw_contours(ax, bins, heights)
        ax.scatter(centres[0], centres[1], 90, style.INK, marker="+", zorder=5)
        return ax
    _draw_heat(ax, bins, heights)
    palette = style.colours(pair[0].model)
    if isinstance(source, Result):
        _draw_rows(ax, cells, bins, palette[source.diagnostic_rows.codes])
    look: dict[str, Any] = {"marker": "X", "edgecolors": "black", "zorder": 4}
    ax.scatter(centres[0], centres[1], 110, palette[: len(centres[0])], **look)
    for axis, column, its_bins in zip((ax.xaxis, ax.yaxis), pair, bins, strict=True):
        _label(axis, column, its_bins, Names.of(source))
    style.cluster_legend(ax, pair[0].model)
    return ax


def _model_of(source: Result | Mixture) -> Mixture:
    if not isinstance(source, Result | Mixture):
        raise TypeError(f"pass a result of bgmm.fit or a Mixture, not a {type(source).__name__}")
    return source if isinstance(source, Mixture) else source.model


def _cells(source: Result | Mixture, feature: Feature) -> Array:
    if isinstance(source, Mixture):
        return np.empty(0)
    return source.diagnostic_rows.blocks[feature.block][:, feature.position]


def _label(axis: Axis, feature: Feature, bins: Bins, names: Names) -> None:
    axis.set_label_text(feature.label(names), **style.AS_TYPED)
    if levels := feature.levels():
        axis.set_ticks(list(levels), style.shortened(levels.values()), **style.AS_TYPED)
    elif bins.is_discrete:
        axis.set_major_locator(MaxNLocator(integer=True))


def _draw_bars(ax: Axes, feature: Feature, cells: Array, result: Result, bins: Bins) -> float:
    """Draw the histogram and return its height. Point masses have no density, so they are text."""
    seen, (atoms, chances) = ~np.isnan(cells), feature.point_masses()
    weights = result.diagnostic_rows.weights * seen
    weights /= weights.sum() or 1
    smooth = seen & ~np.isin(cells, atoms)
    n_bins = int(np.clip(1.5 * np.sqrt(smooth.sum()), 10, 80))
    edges = bins.edges if bins.is_discrete else np.linspace(*bins.span, n_bins + 1)
    shares = np.histogram(cells[smooth], edges, weights=weights[smooth])[0]
    ax.stairs(shares / np.diff(edges), edges, fill=True, color="#dcdfe4")
    remarks = [
        f"Exactly {atom:g}: {weights[cells == atom].sum():.1%} of cells ({chance:.1%} fitted)"
        for atom, chance in zip(atoms, chances, strict=True)
    ]
    if remarks:
        ax.set_title("\n".join(remarks), loc="left", fontsize="small")
    return float((shares / np.diff(edges)).max())


def _draw_heat(ax: Axes, bins: list[Bins], heights: Array) -> None:
    # The square root keeps broad and rare clusters visible beside a sharp one.
    scale = PowerNorm(0.5, 0, np.quantile(heights, 0.998) or None)
    extent = (*bins[0].span, *bins[1].span)
    look: dict[str, Any] = {"aspect": "auto", "origin": "lower", "interpolation": "none"}
    ax.imshow(heights, _SHADES, scale, extent=extent, **look)
    ax.set(xlim=extent[:2], ylim=extent[2:])


def _draw_rows(ax: Axes, cells: list[Array], bins: list[Bins], colours: Array) -> None:
    count = len(colours)
    jitters = np.random.default_rng(0).uniform(-0.3, 0.3, (2, count))  # or equal rows would hide
    x, y = (cells[i] + jitters[i] * bins[i].is_discrete for i in range(2))
    look: dict[str, Any] = {"linewidths": 0, "rasterized": style.is_crowd(count), "clip_on": False}
    area, opacity = style.dot_area(count) / 2, min(0.9, 40 / count**0.5)
    ax.scatter(x, y, area, colours, alpha=opacity, **look)


def _draw_contours(ax: Axes, bins: list[Bins], heights: Array) -> None:
    ranked = np.sort(heights, axis=None)[::-1]
    levels = np.unique(ranked[ranked.cumsum().searchsorted(_CONTOURS * ranked.sum())])
    look: dict[str, Any] = {"colors": style.INK, "linestyles": "--", "linewidths": 0.9}
    ax.contour(bins[0].middles, bins[1].middles, heights, levels, **look)
