"""What a reader of a result should know about its covariates."""

import numpy as np

from bgmm.data.design import Covariate
from bgmm.support.arrays import Array
from bgmm.support.phrases import listed

_CONFOUNDED = 0.8  # the share of a covariate's variance that lies between clusters


def describe(variables: tuple[Covariate, ...], slopes: Array, is_settled: bool) -> str:
    """Say what was adjusted for, given the slopes (r, P) of a `Regression`."""
    share = np.minimum((slopes**2).sum(axis=0), 1).mean()
    return (
        f"Cells were adjusted for {listed(v.describe() for v in variables)}, whose effects make up "
        f"{share:.0%} of a column's variance on average. A difference that coincides with a "
        "covariate counts as its effect."
    ) + ("" if is_settled else " The clusters were still changing when the rounds ended.")


def confounded(variables: tuple[Covariate, ...], design: Array, shares: Array) -> list[str]:
    """Warn of each covariate that the clusters all but determine."""
    edges, advice = np.cumsum([len(variable.means) for variable in variables])[:-1], []
    centred = design - design.mean(axis=0)
    sizes = np.maximum(shares.sum(axis=0), 1e-9)[:, None]
    between = ((shares.T @ centred) ** 2 / sizes).sum(axis=0)
    ratios = between / np.maximum((centred**2).sum(axis=0), 1e-300) * (np.ptp(design, axis=0) > 0)
    for variable, part in zip(variables, np.split(ratios, edges), strict=True):
        if part.max() > _CONFOUNDED:
            level = f" = {variable.levels[part.argmax()]}" if variable.levels else ""
            advice.append(
                f"The covariate {variable.name}{level} is confounded with the clusters, which "
                f"explain {part.max():.0%} of it, so its effect cannot be told from their "
                "differences. Compare with a fit that leaves it out."
            )
    return advice
