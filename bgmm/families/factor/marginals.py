"""Drawing a few columns of the factor model, at a cost that the other columns do not add to."""

from collections.abc import Mapping

import numpy as np

from bgmm.families.factor.family import Students
from bgmm.families.factor.scaling import Scaling, undo_scalings
from bgmm.families.factor.space import FactorSpace
from bgmm.support.arrays import Array


def draw_marginal(
    space: FactorSpace,
    clusters: Students,
    columns: Mapping[str, Array],
    labels: Array,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Draw some blocks' given columns (n, m) from each of the given clusters (n,)."""
    places = space.by_block(np.arange(len(space.loadings)))
    chosen = np.concatenate([places[name][at] for name, at in columns.items()])
    values = space.loadings[chosen] @ clusters.draw(labels, rng).T
    values += _residuals(space, chosen, len(labels), rng)
    scalings = {name: _widened(space.scalings[name], at) for name, at in columns.items()}
    return undo_scalings({name: space.families[name] for name in columns}, scalings, values)


def _widened(scaling: Scaling, columns: Array) -> Scaling:
    """Take some columns. Held to the fitted range, their tails would pile up at its ends."""
    taken = Scaling(*(field[..., columns] for field in scaling))
    margin = (taken.high - taken.low) / 2
    return taken._replace(low=taken.low - margin, high=taken.high + margin)


def _residuals(space: FactorSpace, chosen: Array, n: int, rng: np.random.Generator) -> Array:
    """Draw noise (m, n) held to V'e = 0, to which the other columns add one Gaussian vector."""
    deviations = np.sqrt(space.residual_variances)[:, None]
    every = space.loadings * deviations
    some, total = every[chosen], every.T @ every
    variances, axes = np.linalg.eigh(total - some.T @ some)
    noise = rng.standard_normal((len(chosen), n))
    others = axes * np.sqrt(variances.clip(0)) @ rng.standard_normal((space.rank, n))
    noise -= some @ np.linalg.solve(total, some.T @ noise + others)
    return deviations[chosen] * noise
