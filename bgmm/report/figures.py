"""The report's plots, as images that the page holds itself."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from bgmm import plots
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.summary import are_criteria_rivals
from bgmm.plots.cluster_means import ordered_blocks

# The browser draws the text, so names in any script show, whichever fonts matplotlib has.
_LOOK = {"svg.fonttype": "none", "svg.hashsalt": "bgmm", "font.size": 9}
_HALF, _FULL = (3.9, 3.0), (7.8, 6.6)  # inches, without the labels


def draw_figures(
    result: Result,
    annotations: pd.DataFrame | None,
    coloured: list[dict[str, Any]],
    leading: list[Any],
    worst: list[Any],
) -> dict[str, str]:
    """Return a data URL for each plot that the result allows.

    `coloured` holds the arguments of each plot of the factors' scores. `leading` holds up to
    two features to draw the density of, and `worst` up to one more.
    """
    computed, n_tried = result.computed, result.criteria.n_components.nunique()
    has_levels, several = len(computed.get("levels", ())) > 1, result.n_components > 1
    ordered = several and ordered_blocks(result.diagnostic_rows)
    lanes = (_FULL[0], min(1.5 + 0.6 * result.n_components, 10))
    wanted: dict[str, tuple[Any, tuple[float, float], Callable[..., Any]]] = {
        "heatmap": (True, _FULL, partial(plots.heatmap, annotations=annotations)),
        "components": (several, _HALF, plots.principal_components),
        "criteria": (n_tried > 1 and are_criteria_rivals(result), _HALF, plots.criteria),
        "levels": (has_levels, _HALF, plots.levels),
        "stability": (several and "stability" in computed, _HALF, plots.stability),
        "consensus": (several and "stability" in computed, _HALF, plots.consensus),
        "stability_by_k": ("stability_by_k" in computed, _HALF, plots.stability_by_k),
        "time_course": (ordered, lanes, plots.time_course),
        "density": (len(leading) == 2, _HALF, lambda r, ax: plots.density(r, *leading, ax=ax)),
        "worst": (worst, _HALF, lambda r, ax: plots.histogram(r, worst[0], ax=ax)),
        "variance": (not several, _HALF, plots.factor_variance),
        "survival": ("survival" in computed, _HALF, plots.survival),
    }
    for at, arguments in enumerate(coloured):
        wanted[f"scores_{at}"] = True, _HALF, partial(plots.factor_scores, **arguments)
    with matplotlib.style.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return {
            name: _image(result, size, plot)
            for name, (applies, size, plot) in wanted.items()
            if applies
        }


def _image(result: Result, size: tuple[float, float], plot: Callable[..., Any]) -> str:
    """Fit the image around its labels. A layout engine would measure them several times."""
    figure, svg = Figure(size), io.BytesIO()
    FigureCanvasAgg(figure)
    box = plot(result, ax=figure.add_axes((0, 0, 1, 1))).get_tightbbox()
    inches = box.transformed(figure.dpi_scale_trans.inverted()).padded(0.08)
    figure.savefig(svg, format="svg", dpi=150, bbox_inches=inches, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
