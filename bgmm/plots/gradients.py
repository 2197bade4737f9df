"""Plots of the latest `result.factors()`: their blocks, their features and the rows' scores."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bgmm.diagnostics.associations import aligned_annotations
from bgmm.diagnostics.factors import RotatedFactors, largest, latest_factors
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.plots import style, tracks
from bgmm.support.arguments import whole_number


def factor_variance(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw the share of each block's variance that each factor explains."""
    table, names = latest_factors(result).variance_explained, Names.of(result)
    ax, shares = style.axes(ax, (2 + 1.2 * table.shape[1], 1.5 + 0.3 * len(table))), table.values
    shades = colormaps["Blues"](0.9 * shares / max(shares.max(), 1e-12))
    ax.imshow(shades, aspect="auto", interpolation="none")
    for (row, column), share in np.ndenumerate(shares):
        style.write_on(ax, column, row, f"{share:.1%}", shades[row, column])
    totals = zip(style.shortened(map(names.block, table)), shares.sum(axis=0), strict=True)
    labels = [f"{name}\n{total:.0%} in all" for name, total in totals]
    ax.set_xticks(range(len(labels)), labels, **style.AS_TYPED)
    ax.set_yticks(range(len(table)), list(map(_spoken, table.index)))
    ax.set_title("Variance explained", loc="left", fontsize="medium")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def factor_loadings(
    result: Result, factor: int | str = 1, *, n_features: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw each block's `n_features` that follow a factor most, given by its number or name."""
    found, names = latest_factors(result), Names.of(result)
    name, blocks = _named(found, factor), found.variance_explained.columns
    count, each = whole_number("n_features", n_features, 1), found.loadings[name].groupby("block")
    leading = pd.concat([largest(each.get_group(b), count).sort_values() for b in blocks[::-1]])
    ax, homes = style.axes(ax), blocks.get_indexer(leading.index.get_level_values("block"))
    palette = np.resize(tracks.LEVELS, len(blocks))
    ax.barh(range(len(leading)), leading, 0.7, color=palette[homes])
    ax.axvline(0, color=style.INK, linewidth=0.8)
    labels = style.shortened(leading.index.get_level_values("feature"))
    ax.set_yticks(range(len(leading)), labels, fontsize="small", **style.AS_TYPED)
    ax.set(xlim=(-1, 1), xticks=np.linspace(-1, 1, 5), ylim=(-0.7, len(leading) - 0.3))
    ax.set_xlabel(f"Correlation with {_spoken(name).lower()}")
    shown = np.unique(homes)
    patches = [Patch(color=colour) for colour in palette[shown]]
    style.legend(ax, patches, style.shortened(map(names.block, blocks[shown])))
    return ax


def factor_scores(
    result: Result,
    x: int | str = 1,
    y: int | str | None = None,
    *,
    colour: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows on two factors or, if there is only one, by their rank on it.

    Parameters
    ----------
    result : FitResult
    x, y : int or str
        A factor's number, from 1, or its name. By default `y` is the first of the others.
    colour : Series, optional
        An annotation by row id. By default the rows have their clusters' colours.
    ax : Axes, optional
    """
    found, sample = latest_factors(result), result.diagnostic_rows
    scores, first = found.scores.iloc[sample.positions], _named(found, x)
    second = next(iter(scores.columns.drop(first)), None) if y is None else _named(found, y)
    ax = style.axes(ax)
    if colour is not None:
        table = aligned_annotations(result.dataset, colour).iloc[sample.positions]
        if table.shape[1] != 1:
            raise ValueError(f"colour has {table.shape[1]} columns; pass one, as table[name]")
        colours = tracks.annotation_colours(table, tracks.Keys(ax))[0]
    else:
        colours = style.colours(result.model)[sample.codes]
        if len(result.model.component_names) > 1:
            style.cluster_legend(ax, result.model)
    heights, n = scores[second] if second else scores[first].rank(), len(scores)
    look: dict[str, Any] = {"linewidths": 0.2, "rasterized": style.is_crowd(n)}
    ax.scatter(scores[first], heights, style.dot_area(n), colours, edgecolors=style.INK, **look)
    ax.set_xlabel(_with_shares(result, first), **style.AS_TYPED)
    ax.set_ylabel(_with_shares(result, second) if second else "Rank", **style.AS_TYPED)
    return ax


def _spoken(factor: str) -> str:
    """Return a factor's name as a label."""
    return factor.replace("_", " ").capitalize()


def _named(found: RotatedFactors, factor: Any) -> str:
    name, names = factor if isinstance(factor, str) else f"factor_{factor}", found.scores.columns
    if name not in names:
        raise ValueError(
            f"there is no factor {factor!r}; give a number from 1 to {len(names)}, or call "
            "result.factors(n) for more"
        )
    return name


def _with_shares(result: Result, factor: str) -> str:
    shares = latest_factors(result).variance_explained.loc[factor].nlargest(2)
    blocks = style.shortened(map(Names.of(result).block, shares.index))
    parts = (f"{block} {share:.0%}" for block, share in zip(blocks, shares, strict=True))
    return f"{_spoken(factor)} ({', '.join(parts)})"
