"""The gradients along which the rows differ, whatever the model: rotated principal components."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.dataset import Dataset
from bgmm.diagnostics.associations import factor_associations
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.sample import Sample, feature_names
from bgmm.em.chunk import Chunk
from bgmm.families.gaussian import Gaussian
from bgmm.families.protocol import BlockFamily
from bgmm.model.mixture import Mixture
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers
from bgmm.transforms.components import PrincipalComponents
from bgmm.transforms.factors import SCORES, FactorSpace

_READABLE = 10  # factors, unless more are asked for
_TURNED_ON = 1000  # features of each block: enough to fix the few angles of a rotation
_STEPS, _SETTLED = 300, 1e-4  # of the rotation, and its slope at the end as a share of the penalty


@dataclass(frozen=True, eq=False, repr=False)
class RotatedFactors:
    """Uncorrelated gradients, named factor_1, factor_2, ... by falling variance.

    Attributes
    ----------
    scores : DataFrame of shape (n, q)
        By row id, in standard deviations. NaN for a row that has no cell in these blocks.
    loadings : DataFrame of shape (P, q)
        By block and feature: its correlation with the factor, on the factor model's scale.
    variance_explained : DataFrame of shape (q, blocks)
        The share of each block's variance.
    n_above_noise : int
        The last principal axis, up to the 16th, that exceeds what independent columns would give.
    """

    scores: pd.DataFrame
    loadings: pd.DataFrame
    variance_explained: pd.DataFrame
    n_above_noise: int
    _dataset: Dataset

    def associations(
        self, table: pd.DataFrame | pd.Series, *, survival: tuple[Any, Any] | None = None
    ) -> pd.DataFrame:
        """Measure how strongly each column of a table, by row id, follows each factor.

        Returns
        -------
        DataFrame
            By annotation, with a row for each `factor`, strongest first. The other columns, and
            `survival`, are as in `FitResult.associations`; `marked_by` goes with high scores.
        """
        return factor_associations(self._dataset, self.scores, table, survival)

    def __repr__(self) -> str:
        table = self.variance_explained.to_string(float_format="{:.1%}".format)
        caveat = "\nNone of them stands out from noise." * (not self.n_above_noise)
        return f"The share of each block's variance that each factor explains:\n{table}{caveat}"


def largest(loadings: pd.Series, count: int) -> pd.Series:
    """Return the largest loadings (count,) of either sign, the largest first."""
    return loadings.iloc[np.argsort(-loadings.abs().to_numpy(), kind="stable")[:count]]


def latest_factors(result: Result) -> RotatedFactors:
    """Return the latest `result.factors()`, and call that if there is none."""
    if "factors" not in result.computed:
        result.computed["factors"] = factors(result, None)
    return result.computed["factors"]


def factors(result: Result, n_factors: int | None) -> RotatedFactors:
    """See `FitResult.factors`."""
    sample, families = result.diagnostic_rows, _families(result.model)
    with Workers(1) as workers:
        components = PrincipalComponents(families, _numbers(result.model, sample.chunk), workers)
        axes = components.expected_scores(len(components.variances))
        # The two levels of a column are one variable twice, and more levels overlap less.
        n_above_noise = _count_above_noise(
            components, axes, 1 if result.model.continuous_families else 2
        )
        rank = _rank(n_factors, result.options.n_factors, n_above_noise, axes.shape[1])
        space, axes = components.space(rank), components.expected_scores(rank)
        turn, loadings, shares = _rotated(components, space, axes)
        scores = _all_scores(result, space, axes, workers) @ turn
    names = pd.Index([f"factor_{k + 1}" for k in range(rank)], name="factor")
    features = {name: _feature_names(sample, name) for name in families}
    blocks = np.repeat(list(features), [len(own) for own in features.values()])
    places = [blocks, np.concatenate(list(features.values()))]
    return RotatedFactors(
        pd.DataFrame(scores, result.dataset.index, names),
        pd.DataFrame(
            loadings, pd.MultiIndex.from_arrays(places, names=["block", "feature"]), names
        ),
        pd.DataFrame(shares.T, names, pd.Index(list(families), name="block")),
        n_above_noise,
        result.dataset,
    )


def _families(model: Mixture) -> Mapping[str, BlockFamily]:
    """Return the continuous blocks or, if there are none, the others as Gaussian ones."""
    return model.continuous_families or dict.fromkeys(model.parameters, Gaussian())


def _numbers(model: Mixture, chunk: Chunk) -> Chunk:
    """Return the rows of those blocks, with a column for each level of a categorical one."""
    blocks = {
        name: model.families[name].features(chunk.cells(name), feature_names(model, name))[0]
        for name in _families(model)
    }
    return Chunk(blocks, chunk.weights)


def _feature_names(sample: Sample, block: str) -> Array:
    names = feature_names(sample.model, block)
    return sample.model.families[block].features(sample.blocks[block], names)[1]


def _rank(asked: int | None, fitted: int | None, n_above_noise: int, most: int) -> int:
    if asked is None:
        return min(fitted or int(np.clip(n_above_noise, 1, _READABLE)), most)
    if whole_number("n_factors", asked, 1) > most:
        raise ValueError(f"n_factors must be at most {most} for this table, not {asked}")
    return asked


def _count_above_noise(components: PrincipalComponents, axes: Array, overlap: int) -> int:
    """Return how many leading axes it takes to hold all that stand out, jointly or in a block.

    `n_signal` takes all columns as equally noisy, and so runs high where the blocks differ.
    """
    values, shares = components.scaled.values, components.weights / components.weights.sum()
    explained = (axes.T * shares @ values.T) ** 2 / np.maximum(shares @ axes**2, 1e-300)[:, None]
    both = np.vstack([explained, np.einsum("pn,pn,n->p", values, values, shares)])
    parts = [both, *components.space(1).by_block(both).values()]
    return max(
        _last_above_noise(part[:-1], part[-1], components.shape[0], overlap) for part in parts
    )


def _last_above_noise(explained: Array, variances: Array, n_rows: int, overlap: int) -> int:
    """Take axes (q, p) while they exceed Gordon's bound on what is left (p,), were it noise."""
    last = 0
    for rank, at in enumerate(np.argsort(-explained.sum(axis=1), kind="stable").tolist()):
        free = max(n_rows - 1 - rank, 1)
        bound = np.sqrt(variances.sum() / free) + np.sqrt(overlap * variances.max())
        if explained[at].sum() <= bound**2 + 1e-9:  # each block's variances sum to 1
            break
        last, variances = max(last, at + 1), (variances - explained[at]).clip(0)
    return last


def _rotated(
    components: PrincipalComponents, space: FactorSpace, axes: Array
) -> tuple[Array, Array, Array]:
    """Return the map (q, q) from axes (n, q) to factors, their loadings and shares (blocks, q)."""
    shares = components.weights / components.weights.sum()
    spreads, directions = np.linalg.eigh(axes.T * shares @ axes)
    turn = directions / np.sqrt(np.maximum(spreads, 1e-300)) @ directions.T
    blocks = space.by_block(_correlations(components, axes @ turn)[0].T).values()
    some = [block.T[:: -(-block.shape[1] // _TURNED_ON)] for block in blocks]
    turn = turn @ sparse_rotation(some, 1 / components.shape[0])
    loadings, variances = _correlations(components, axes @ turn)
    explained = space.by_block(np.vstack([loadings.T**2 * variances, variances])).values()
    by_block = np.array([part[:-1].sum(axis=1) / max(part[-1].sum(), 1e-300) for part in explained])
    order = np.argsort(-by_block.sum(axis=0), kind="stable")
    signs = np.where((loadings**3).sum(axis=0) < 0, -1, 1)  # the leading features rise with it
    return (turn * signs)[:, order], (loadings * signs)[:, order], by_block[:, order]


def _correlations(components: PrincipalComponents, scores: Array) -> tuple[Array, Array]:
    """Return the columns' correlations (P, q) with scores, and their variances, where observed."""
    (values, missing, _), weights = components.scaled, components.weights
    moments = np.column_stack([weights, weights[:, None] * scores**2])
    seen = moments.sum(axis=0)[None] if missing is None else ~missing @ moments
    squares = np.einsum("pn,pn,n->p", values, values, weights)
    scale = np.sqrt(np.maximum(squares[:, None] * seen[:, 1:], 1e-300))
    return values @ (weights[:, None] * scores) / scale, squares / np.maximum(seen[:, 0], 1e-300)


def sparse_rotation(blocks: list[Array], noise: float) -> Array:
    """Return the rotation (q, q) that leaves each factor in the fewest blocks and features.

    It minimises the sparse group lasso's penalty on the blocks' loadings (p, q), by gradient
    projection. Varimax knows no blocks, and can mix a shared factor with one of a single block.
    Squared loadings as small as `noise` count as none.
    """

    def penalty(rotation: Array) -> tuple[float, Array]:
        total, gradient = 0.0, np.zeros(rotation.shape)
        for block in blocks:
            turned = block @ rotation
            each = np.sqrt(turned**2 + noise)
            whole = np.sqrt((each**2).mean(axis=0))
            total += (each.mean(axis=0) + whole).sum()
            gradient += block.T @ (turned / each + turned / whole) / len(block)
        return total, (gradient - rotation @ gradient.T @ rotation) / 2

    rotation, step = np.eye(blocks[0].shape[1]), 1.0
    least, slope = penalty(rotation)
    for _ in range(_STEPS):
        left, _, right = np.linalg.svd(rotation - step * slope)
        value, gradient = penalty(left @ right)
        if least - value < step * (slope**2).sum() / 2:  # Armijo's rule
            step /= 2
        else:
            rotation, least, slope, step = left @ right, value, gradient, 2 * step
        if np.linalg.norm(slope) < _SETTLED * least:
            break
    return rotation


def _all_scores(result: Result, space: FactorSpace, axes: Array, workers: Workers) -> Array:
    """Extend the scores of the diagnostics' rows to every row."""
    table, model = result.dataset.table, result.model
    if len(axes) == table.n_rows and len(space.scalings) == len(model.parameters):
        return axes
    project = functools.partial(_projected, model, space)
    return np.vstack(table.restricted(model.kept, False).reduce(project, operator.add, workers))


def _projected(model: Mixture, space: FactorSpace, chunk: Chunk) -> list[Array]:
    cells = space.apply(_numbers(model, chunk)).blocks[SCORES]
    has_cells = space.family.parts(cells)[1] > 0
    return [np.where(has_cells[:, None], space.family.unbounded(cells), np.nan)]
