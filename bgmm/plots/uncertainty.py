"""Plots of how sure the clustering is, row by row and cluster by cluster."""

import numpy as np
from matplotlib.axes import Axes

from bgmm.diagnostics.coordinates import leading_axes, scores
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.stability import DISSOLVED, STABLE
from bgmm.plots import style

_DOUBTFUL = 0.2  # the uncertainty from which a row is ringed


def principal_components(result: Fitted, *, ax: Axes | None = None) -> Axes:
    """Draw the rows on the first two principal components, the uncertain ones larger and ringed.

    The components are those of all blocks' standardised features, with Beta values as logits.
    """
    ax, sample = style.axes(ax), result.diagnostic_rows
    points = scores(sample.blocks)
    projected = leading_axes(points, 2)
    doubt = 1 - sample.responsibilities.max(axis=1)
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
    first, second = (projected**2).sum(axis=0) / np.einsum("np,np->", points, points)
    ax.set(xlabel=f"PC 1 ({first:.0%} of the variance)", ylabel=f"PC 2 ({second:.0%})")
    ringed = f"{(doubt >= _DOUBTFUL).sum():,} of {len(doubt):,} rows"
    ax.set_title(f"Ringed: {ringed}, under {1 - _DOUBTFUL:.0%} sure", loc="left", fontsize="small")
    style.cluster_legend(ax, result.model)
    return ax


def stability(result: Fitted, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's Jaccard index: its mean, and its middle 50% and 90% over resamples.

    It draws the latest `result.stability()`, and calls that if there is none.
    """
    jaccard = (result.computed.get("stability") or result.stability()).jaccard
    ax, k = style.axes(ax), result.n_components
    heights, palette = np.arange(k), style.colours(result.model)[:k]
    for tail, width in ((0.05, 1.5), (0.25, 6)):
        low, high = jaccard.quantile([tail, 1 - tail]).to_numpy()
        ax.hlines(heights, low, high, color=palette, linewidth=width)
    ax.scatter(jaccard.mean(), heights, 70, palette, edgecolors=style.INK, zorder=3)
    for mark in (DISSOLVED, STABLE):
        ax.axvline(mark, color=style.FAINT, linestyle=":", zorder=0)
    edges = np.array([0, DISSOLVED, STABLE, 1])
    for middle, verdict in zip(
        edges[1:] - np.diff(edges) / 2, ("unstable", "doubtful", "stable"), strict=True
    ):
        ax.text(
            middle, 1.01, verdict, transform=ax.get_xaxis_transform(), ha="center", size="small"
        )
    ax.set_yticks(heights, style.component_labels(result.model)[:k], **style.AS_TYPED)
    ax.set(xlim=(0, 1.03), ylim=(k - 0.5, -0.5), ylabel="Cluster")
    ax.set_xlabel(f"Jaccard index over {len(jaccard):,} resamples")
    return ax
