"""Bands of colour over a heat map: the clusters, and the columns of an annotation table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array

from bgmm.diagnostics.associations import is_measurement
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.plots.keys import Keys
from bgmm.support.arrays import Array

# Paul Tol's muted and light schemes, so that no level looks like a cluster.
_LEVELS = ["#332288", "#ddcc77", "#882255", "#88ccee", "#117733", "#ee8866", "#aa4499", "#44bb99"]
_LEVELS += ["#999933", "#ffaabb", "#000000", "#77aadd"]
_SCALES = ("Purples", "Greens", "Oranges", "Blues")
_MISSING, _OTHER = "#f2f2f2", "#aaaaaa"
_LETTER = 0.08  # inches


def draw_clusters(ax: Axes, model: Mixture, codes: Array, top: float, height: float) -> None:
    """Draw a band over sorted rows (n,), and name the clusters that have room for it."""
    present, starts, sizes = np.unique(codes, return_index=True, return_counts=True)
    colours, labels = style.colours(model), style.component_labels(model)
    ax.bar(starts, height, sizes, top, align="edge", color=colours[present])
    letters = style.size_in_inches(ax)[0] / _LETTER / len(codes)
    for code, start, size in zip(present, starts, sizes, strict=True):
        if len(labels[code]) + 0.5 <= size * letters:
            style.write_on(ax, start + size / 2, top + height / 2, labels[code], colours[code])


def annotation_colours(table: pd.DataFrame, keys: Keys) -> Array:
    """Return a track of colours (columns, n, 4) for each annotation, and add their keys."""
    tracks, n_scales, n_levels = [], 0, 0
    for title, (_, column) in zip(style.shortened(table.columns), table.items(), strict=True):
        if is_measurement(column) and column.notna().any():
            tracks.append(_measured(column, title, _SCALES[n_scales % len(_SCALES)], keys))
            n_scales += 1
        else:
            tracks.append(_levelled(column, title, np.roll(_LEVELS, -n_levels), keys))
            n_levels += column.nunique()
    return np.array(tracks)


def _measured(column: pd.Series, title: str, shades: str, keys: Keys) -> Array:
    low, high = column.min(), column.max()
    spec = (
        "%Y-%m-%d" if isinstance(low, pd.Timestamp) else "" if column.dtype.kind == "m" else ".3g"
    )
    darker = LinearSegmentedColormap.from_list(shades, colormaps[shades]([0.2, 0.6, 1.0]))
    scale = ScalarMappable(Normalize(0, 1), darker.with_extremes(bad=_MISSING))
    keys.add_scale(title, scale, [format(end, spec) for end in (low, high)])
    return scale.cmap(((column - low) / (high - low)).to_numpy(float, na_value=np.nan))


def _levelled(column: pd.Series, title: str, palette: Any, keys: Keys) -> Array:
    """Colour the commonest levels; the others share a grey."""
    counts = column.value_counts()
    shown = counts[counts > 0].index[: len(palette)]
    is_sortable = shown.inferred_type not in ("mixed", "mixed-integer")
    shown = shown.sort_values() if is_sortable else shown
    codes = np.where(column.isna(), len(shown) + 1, pd.Index(list(shown)).get_indexer(column))
    codes[codes < 0] = len(shown)
    names = [f"{level:.12g}" if isinstance(level, float) else level for level in shown]
    labels = style.shortened([*names, "other", "missing"])
    colours, used = to_rgba_array([*palette[: len(shown)], _OTHER, _MISSING]), np.unique(codes)
    keys.add_levels(title, [labels[code] for code in used], colours[used])
    return colours[codes]
