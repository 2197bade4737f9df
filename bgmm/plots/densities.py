"""A mixture's density in one feature or two, over the data or over an earlier plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from bgmm.diagnostics.fitted import Fitted
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.plots.marginals import Feature, weighted_densities
from bgmm.support.arrays import Array

_CURVE, _GRID = 400, 120  # points along an axis
_SHADES = LinearSegmentedColormap.from_list("density", ["white", "#707887"])
_CONTOURS = np.array([0.95, 0.8, 0.5])  # the probability inside each
_HEADROOM = 1.15


def histogram(source: Fitted | Mixture, feature: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a feature's histogram under its fitted components.

    Parameters
    ----------
    source : Fitted or Mixture
        A mixture has no rows. On axes that already hold a plot, it adds its density, dashed.
    feature : column name or (block, column name)
    ax : Axes, optional
    """
    own = Feature.named(_model_of(source), feature)
    ax, cells = style.axes(ax), _cells(source, own)
    is_overlay = isinstance(source, Mixture) and ax.has_data()
    span = own.span(np.array(ax.get_xlim()) if is_overlay else cells)
    grid = _midpoints(span, _CURVE)
    curves = weighted_densities([own], grid[:, None])
    if is_overlay:
        ax.plot(
            grid, curves.sum(axis=1), color=style.INK, linestyle="--", scalex=False, scaley=False
        )
        return ax
    tallest = _draw_bars(ax, own, cells, source, span) if isinstance(source, Fitted) else 0.0
    lines = [
        ax.plot(grid, y, color=c)[0]
        for y, c in zip(curves.T, style.colours(own.model), strict=True)
    ]
    lines += ax.plot(grid, curves.sum(axis=1), color=style.INK, linewidth=1)
    # A Beta density can be infinite at an end, which would flatten the rest.
    top = max(tallest, curves.sum(axis=1)[_CURVE // 40 : -_CURVE // 40].max())
    ax.set(xlim=span, ylim=(0, _HEADROOM * top or 1), ylabel="Density")
    ax.set_xlabel(own.label, **style.AS_TYPED)
    style.legend(ax, lines, [*style.component_labels(own.model), "all"], "Cluster")
    return ax


def density(source: Fitted | Mixture, x: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the mixture's density in two features as a heat map, with the rows and the centres.

    Parameters
    ----------
    source : Fitted or Mixture
        A mixture has no rows. On axes that already hold a plot, it adds dashed contours around
        50%, 80% and 95% of its probability, and its centres as plus signs.
    x, y : column name or (block, column name)
        Of either block.
    ax : Axes, optional
    """
    pair = [Feature.named(_model_of(source), name) for name in (x, y)]
    if pair[0][1:] == pair[1][1:]:
        raise ValueError(f"x and y are both {x!r}; name two features, or draw a histogram")
    ax, cells = style.axes(ax), [_cells(source, own) for own in pair]
    spans = [own.span(values) for own, values in zip(pair, cells, strict=True)]
    grid = np.stack(np.meshgrid(*(_midpoints(span, _GRID) for span in spans)), axis=-1)
    heights = weighted_densities(pair, grid.reshape(-1, 2)).sum(axis=1).reshape(_GRID, _GRID)
    if isinstance(source, Mixture) and ax.has_data():
        _draw_contours(ax, grid, heights)
        ax.scatter(pair[0].centres, pair[1].centres, 90, style.INK, marker="+", zorder=5)
        return ax
    _draw_heat(ax, heights, (*spans[0], *spans[1]))
    palette = style.colours(pair[0].model)
    if isinstance(source, Fitted):
        _draw_rows(ax, cells, palette[source.diagnostic_rows.codes])
    centres = pair[0].centres, pair[1].centres
    ax.scatter(*centres, 110, palette[: len(centres[0])], marker="X", edgecolors="black", zorder=4)
    ax.set_xlabel(pair[0].label, **style.AS_TYPED)
    ax.set_ylabel(pair[1].label, **style.AS_TYPED)
    style.cluster_legend(ax, pair[0].model)
    return ax


def _model_of(source: Fitted | Mixture) -> Mixture:
    if not isinstance(source, Fitted | Mixture):
        raise TypeError(f"pass a result of bgmm.fit or a Mixture, not a {type(source).__name__}")
    return source if isinstance(source, Mixture) else source.model


def _cells(source: Fitted | Mixture, feature: Feature) -> Array:
    if isinstance(source, Mixture):
        return np.empty(0)
    return source.diagnostic_rows.blocks[feature.block][:, feature.position]


def _midpoints(span: tuple[float, float], count: int) -> Array:
    return np.linspace(*span, 2 * count + 1)[1::2]


def _draw_bars(
    ax: Axes, feature: Feature, cells: Array, result: Fitted, span: tuple[float, float]
) -> float:
    """Draw the histogram and return its height. Point masses have no density, so they are text."""
    seen, (atoms, chances) = ~np.isnan(cells), feature.point_masses()
    weights = result.diagnostic_rows.weights * seen
    weights /= weights.sum() or 1
    smooth = seen & ~np.isin(cells, atoms)
    n_bins = int(np.clip(1.5 * np.sqrt(smooth.sum()), 10, 80))
    shares, edges = np.histogram(cells[smooth], n_bins, span, weights=weights[smooth])
    ax.stairs(shares / np.diff(edges), edges, fill=True, color="#dcdfe4")
    remarks = [
        f"Exactly {atom:g}: {weights[cells == atom].sum():.1%} of cells ({chance:.1%} fitted)"
        for atom, chance in zip(atoms, chances, strict=True)
    ]
    if remarks:
        ax.set_title("\n".join(remarks), loc="left", fontsize="small")
    return float((shares / np.diff(edges)).max())


def _draw_heat(ax: Axes, heights: Array, extent: tuple[float, float, float, float]) -> None:
    # The square root keeps broad and rare clusters visible beside a sharp one.
    scale = PowerNorm(0.5, 0, np.quantile(heights, 0.998) or None)
    look: dict[str, Any] = {"aspect": "auto", "origin": "lower", "interpolation": "bilinear"}
    ax.imshow(heights, _SHADES, scale, extent=extent, **look)
    ax.set(xlim=extent[:2], ylim=extent[2:])


def _draw_rows(ax: Axes, cells: list[Array], colours: Array) -> None:
    count = len(colours)
    look: dict[str, Any] = {"linewidths": 0, "rasterized": style.is_crowd(count), "clip_on": False}
    area, opacity = style.dot_area(count) / 2, min(0.9, 40 / count**0.5)
    ax.scatter(cells[0], cells[1], area, colours, alpha=opacity, **look)


def _draw_contours(ax: Axes, grid: Array, heights: Array) -> None:
    ranked = np.sort(heights, axis=None)[::-1]
    levels = np.unique(ranked[ranked.cumsum().searchsorted(_CONTOURS * ranked.sum())])
    look: dict[str, Any] = {"colors": style.INK, "linestyles": "--", "linewidths": 0.9}
    ax.contour(grid[..., 0], grid[..., 1], heights, levels, **look)
