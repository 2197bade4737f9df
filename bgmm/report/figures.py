"""The report's plots, as images that the page holds itself."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from bgmm import plots
from bgmm.diagnostics.fitted import Fitted

# The browser draws the text, so names in any script show, whichever fonts matplotlib has.
_LOOK = {"svg.fonttype": "none", "svg.hashsalt": "bgmm", "font.size": 9}
_HALF, _TALL, _FULL = (5.2, 3.6), (5.2, 4.8), (10, 7.2)  # inches


def draw_figures(result: Fitted, leading: list[Any], worst: Any) -> dict[str, str]:
    """Return a data URL for each plot that the result allows.

    `leading` holds the features, at most two, to draw densities of; `worst` is one more, or None.
    """
    figures = {
        "heatmap": _image(_FULL, plots.heatmap, result),
        "components": _image(_HALF, plots.principal_components, result),
    }
    if result.criteria.n_components.nunique() > 1:
        figures["criteria"] = _image(_HALF, plots.criteria, result)
    if len(result.trace) > 1:
        figures["trace"] = _image(_HALF, plots.trace, result)
    if result.n_components > 1:
        figures["profiles"] = _image(_TALL, plots.profiles, result)
    if "stability" in result.computed:
        figures["stability"] = _image(_HALF, plots.stability, result)
    if leading:
        figures["leading"] = _image(_HALF, plots.histogram, result, leading[0])
    if len(leading) == 2:
        figures["density"] = _image(_HALF, plots.density, result, *leading)
    if worst is not None:
        figures["worst"] = _image(_HALF, plots.histogram, result, worst)
    return figures


def _image(size: tuple[float, float], plot: Callable[..., Any], *arguments: Any) -> str:
    with matplotlib.style.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        plot(*arguments, ax=figure.add_subplot())
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
