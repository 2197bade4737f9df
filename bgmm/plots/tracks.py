"""Bands of colour over a heat map, for clusters and annotations, and the keys stacked beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from bgmm.data.design import is_measurement
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.support.arrays import Array

_FONT = 8  # points; the rest are inches
_LINE, _LETTER, _SPACE = 0.15, 0.068, 0.16
_BAR = (1.0, 0.1)

# Paul Tol's muted and light schemes, so that no level looks like a cluster.
LEVELS = ["#332288", "#ddcc77", "#882255", "#88ccee", "#117733", "#ee8866", "#aa4499", "#44bb99"]
LEVELS += ["#999933", "#ffaabb", "#000000", "#77aadd"]
_SCALES = ("Purples", "Greens", "Oranges", "Blues")
_MISSING, _OTHER = "#f2f2f2", "#aaaaaa"
_LABEL_LETTER = 0.08  # inches


class Keys:
    """Columns of keys to the right of some axes, filled from the top."""

    def __init__(self, ax: Axes) -> None:
        self._ax, self._height = ax, style.size_in_inches(ax)[1]
        of_axes: Any = ax.transAxes
        self._corner = ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, of_axes)
        self._left, self._used, self._width = _SPACE, 0.0, 0.0

    def add_levels(self, title: str, labels: Sequence[str], colours: Any) -> None:
        """Add a legend."""
        n_columns = 1 + int(_LINE * (len(labels) + 1) // self._height)
        width = max(n_columns * (4 + max(map(len, labels), default=0)), len(title)) * _LETTER
        legend = Legend(
            self._ax,
            [Patch(facecolor=colour) for colour in colours],
            [" "] * len(labels),  # matplotlib would drop a label that starts with an underscore
            loc="upper left",
            bbox_to_anchor=self._place(width, _LINE * (1 + np.ceil(len(labels) / n_columns))),
            bbox_transform=self._corner,
            ncols=n_columns,
            frameon=False,
            fontsize=_FONT,
            title=title,
            title_fontsize=_FONT,
            alignment="left",
            handlelength=0.9,
            handletextpad=0.5,
            labelspacing=0.3,
            borderpad=0,
            borderaxespad=0,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **style.AS_TYPED)
        legend.get_title().set(**style.AS_TYPED)
        self._ax.add_artist(legend).set_clip_on(False)

    def add_scale(self, title: str, scale: ScalarMappable, ends: Sequence[str] = ()) -> None:
        """Add a colour bar whose two ends are named, by default by their values."""
        low, high = ends or (f"{end:.3g}" for end in scale.get_clim())
        width, height = max(_BAR[0], len(f"{low}   {high}") * _LETTER), _BAR[1]
        left, top = self._place(max(width, len(title) * _LETTER), 2 * _LINE + height)
        place = (left, top - _LINE - height, width, height)
        bar = self._ax.inset_axes(place, transform=self._corner)
        bar.set_axis_off()  # ticks and their layout would cost more than all the rest
        bar.imshow(scale.cmap(np.linspace(0, 1, 64))[None], aspect="auto", extent=(0, 1, 0, 1))
        look: dict[str, Any] = {"size": _FONT, **style.AS_TYPED}
        bar.text(0, 1.25, title, va="bottom", **look)
        bar.text(0, -0.25, low, va="top", **look)
        bar.text(1, -0.25, high, va="top", ha="right", **look)

    def _place(self, width: float, height: float) -> tuple[float, float]:
        """Take room for a key, and return its upper left corner."""
        if self._used and self._used + height > self._height:
            self._left, self._used, self._width = self._left + self._width + _SPACE, 0.0, 0.0
        top = -self._used
        self._used, self._width = self._used + height + _SPACE, max(self._width, width)
        return self._left, top


def draw_clusters(ax: Axes, model: Mixture, codes: Array, top: float, height: float) -> None:
    """Draw a band over sorted rows (n,), and name the clusters that have room for it."""
    present, starts, sizes = np.unique(codes, return_index=True, return_counts=True)
    colours, labels = style.colours(model), style.component_labels(model)
    ax.bar(starts, height, sizes, top, align="edge", color=colours[present])
    letters = style.size_in_inches(ax)[0] / _LABEL_LETTER / len(codes)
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
            tracks.append(_levelled(column, title, np.roll(LEVELS, -n_levels), keys))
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
