"""What all plots share: axes, the clusters' colours, and text that stays as it was typed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from bgmm.diagnostics.summary import cluster_label
from bgmm.model.mixture import Mixture
from bgmm.support.arrays import Array

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
INK, FAINT = "#222222", "#999999"

# Okabe and Ito's colours, which stay apart under colour blindness, and then more. Grey is noise.
_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a"]
_PALETTE += ["#c5c21b", "#8c510a", "#98df8a", "#b0003a", "#004d40", "#c5b0d5", "#1a237e"]
_PALETTE += ["#ff9896", "#5c5c00"]
_LEGEND_ROWS = 16
_LONGEST = 40  # characters of a name


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """Return the user's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # picks a backend, which a report has no need of

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(model: Mixture) -> Array:
    """Return a colour (components, 4) for each cluster and, last, for any noise."""
    k = model.n_components
    few = k <= len(_PALETTE)
    chosen = to_rgba_array(_PALETTE[:k]) if few else colormaps["turbo"](np.arange(k) * 0.382 % 1)
    return np.vstack([chosen, to_rgba_array(FAINT)])[: len(model.component_names)]


def component_labels(model: Mixture) -> list[str]:
    """Return the name of each cluster and, last, of any noise."""
    return shortened(cluster_label(model, name) for name in model.component_names)


def shortened(names: Iterable[Any]) -> list[str]:
    """Return names as text, without the middle of one so long that it would crowd out the plot."""
    texts, half = map(str, names), _LONGEST // 2
    return [text if len(text) <= _LONGEST else f"{text[:half]}…{text[-half:]}" for text in texts]


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], title: str = "") -> None:
    """Put a legend to the right of the axes."""
    box = ax.legend(
        handles,
        [" "] * len(labels),  # matplotlib would drop a label that starts with an underscore
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        ncols=-(-len(labels) // _LEGEND_ROWS),
        frameon=False,
        fontsize="small",
        alignment="left",
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def cluster_legend(ax: Axes, model: Mixture, with_noise: bool = True) -> None:
    """Say which colour is which cluster."""
    shown = slice(None if with_noise else model.n_components)
    dots = [Line2D([], [], color=c, marker="o", linestyle="") for c in colours(model)[shown]]
    legend(ax, dots, component_labels(model)[shown], "Cluster")


def dot_area(n_rows: int) -> float:
    """Return a size of marker that leaves so many rows visible."""
    return float(np.clip(500 / np.sqrt(max(n_rows, 1)), 2, 30))


def is_crowd(n_rows: int) -> bool:
    """Say whether so many markers should be pixels even in a vector file."""
    return n_rows > 1000


def evenly_spaced(count: int, most: int) -> Array:
    """Return the positions of all of so many things, or of `most` of them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def size_in_inches(ax: Axes) -> Array:
    """Return the width and height (2,) that some axes have before their labels take room."""
    return np.array([ax.bbox.width, ax.bbox.height]) / ax.figure.dpi


def write_on(ax: Axes, x: float, y: float, text: str, background: Array) -> None:
    """Centre a label on a patch of colour, in whichever of black and white stands out."""
    ink = "black" if background[:3] @ [0.299, 0.587, 0.114] > 0.55 else "white"
    ax.text(x, y, text, color=ink, size=8, ha="center", va="center_baseline", **AS_TYPED)
