"""Legends and colour bars, stacked beside a plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from bgmm.plots import style

_FONT = 8  # points; the rest are inches
_LINE, _LETTER, _SPACE = 0.15, 0.068, 0.16
_BAR = (1.0, 0.1)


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
