"""Kaplan-Meier curves, over the numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from bgmm.diagnostics import survival as censored
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.plots import style

_BELOW, _LINE = 44, 11  # points: from the axis to the numbers at risk, and between their lines


def survival(
    result: Result, time: Any = None, event: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each cluster's survival, with ticks at censored times, and the log-rank p-value.

    `time` and `event` are as in `result.survival`. Without them it draws the latest of those.
    """
    if time is not None or event is not None:
        result.computed["survival"] = censored.survival(result, time, event)
    if (found := result.computed.get("survival")) is None:
        raise ValueError("pass a time and an event, or call result.survival(time, event) first")
    ax, lines, end = style.axes(ax, (6.4, 5)), [], found.curves.time.max() or 1.0
    for name, colour in zip(found.table.index, style.colours(result.model), strict=False):
        curve = found.curves[found.curves.cluster == name]
        steps = np.append(0, curve.time), np.append(1, curve.survival)
        lines += ax.step(*steps, where="post", color=colour)
        marks = curve[curve.censored > 0]
        ax.plot(marks.time, marks.survival, "|", color=colour, markersize=5)
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, end))
    ax.set(xticks=ticks[ticks <= end], xlim=(-0.04 * end, 1.04 * end), ylim=(0, 1.03))
    ax.set_xlabel(style.shortened([found.time_name])[0], **style.AS_TYPED)
    ax.set_ylabel("Survival probability")
    labels = style.component_labels(result.model)[: len(lines)]
    if found.degrees_of_freedom:
        ax.set_title(f"Log-rank p = {found.p_value:.2g}", loc="left", fontsize="medium")
    if len(lines) > 1:
        style.legend(ax, lines, labels, "Cluster")
    _write_at_risk(ax, result, found, labels if len(lines) > 1 else ["all"])
    return ax


def _write_at_risk(ax: Axes, result: Result, found: censored.Survival, labels: list[str]) -> None:
    def write(x: float, line: int, text: str, **look: Any) -> None:
        figure: Any = ax.figure
        place = offset_copy(ax.get_xaxis_transform(), figure, 0, -_BELOW - _LINE * line, "points")
        ax.text(x, 0, text, transform=place, size=8, **look, **style.AS_TYPED)

    counts, (left, right) = found.at_risk(ax.get_xticks()), ax.get_xlim()
    rows = Names.of(result).rows
    write(left, 0, f"{rows[:1].upper()}{rows[1:]} at risk", weight="bold")
    for k, (label, colour) in enumerate(zip(labels, style.colours(result.model), strict=False)):
        write(left - 0.02 * (right - left), k + 1, label, ha="right", color=colour, weight="bold")
        for time, count in counts.iloc[k].items():
            write(time, k + 1, f"{count:,}", ha="center")
