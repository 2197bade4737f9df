"""The rows as points, with how sure their clusters are."""

import numpy as np
from matplotlib.axes import Axes

from bgmm.diagnostics.names import Names
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.separation import points_of
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.plots import style
from bgmm.support.pca import principal_scores

_DOUBTFUL = 0.2  # the uncertainty from which a row is ringed


def principal_components(result: Result, *, ax: Axes | None = None) -> Axes:
    """Draw the rows on the first two principal components, the uncertain ones larger and ringed.

    The components are those of the factor scores and of any other blocks' standardised features.
    """
    ax, sample = style.axes(ax), result.diagnostic_rows
    projected, doubt = principal_scores(points_of(result)[0], 2), sample_uncertainty(result)
    order, is_crowd = np.argsort(doubt, kind="stable"), style.is_crowd(len(doubt))
    ax.scatter(
        projected[order, 0],
        projected[order, 1],
        s=style.dot_area(len(order)) * (0.7 + 4 * doubt[order]),
        c=style.colours(result.model)[sample.codes[order]],
        edgecolors=style.INK,
        linewidths=np.where(doubt[order] >= _DOUBTFUL, 0.3 if is_crowd else 0.6, 0.0).tolist(),
        alpha=0.85,
        rasterized=is_crowd,
    )
    ax.set(xlabel="PC 1", ylabel="PC 2")
    ringed = f"{(doubt >= _DOUBTFUL).sum():,} of {len(doubt):,} {Names.of(result).rows}"
    ax.set_title(f"Ringed: {ringed}, under {1 - _DOUBTFUL:.0%} sure", loc="left", fontsize="small")
    style.cluster_legend(ax, result.model)
    return ax
