"""Draw replicates. Each depends only on the seed, the scenario and its own index."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from experiments.scenarios.model import GaussianBlock, Scenario
from experiments.scenarios.varying import add_variation

OUTLIER = -1
OUTLIER_REACH = 10  # in standard deviations of the whole mixture


class Replicate(NamedTuple):
    """One data set.

    Attributes
    ----------
    gaussian, beta : ndarray of shape (n, p) and (n, q), or None
        NaN marks a missing cell.
    labels : ndarray of shape (n,)
        The true clusters; -1 marks an outlier.
    fit_seed : int
        The `random_state` that every method gets for this data set.
    """

    gaussian: np.ndarray | None
    beta: np.ndarray | None
    labels: np.ndarray
    fit_seed: int


class Replicates(NamedTuple):
    """Several data sets: the fields of `Replicate`, stacked along a leading axis."""

    gaussian: np.ndarray | None
    beta: np.ndarray | None
    labels: np.ndarray
    fit_seeds: np.ndarray


def draw_replicate(scenario: Scenario, seed: int, index: int) -> Replicate:
    """Draw replicate number `index` of a scenario."""
    rng = np.random.default_rng([zlib.crc32(scenario.name.encode()), index, seed])
    fit_seed = rng.bit_generator.random_raw() >> 33  # 31 bits, which every peer accepts too
    labels = scenario.weights[:-1].cumsum().searchsorted(rng.random(scenario.n), side="right")
    replicate = Replicate(
        None if scenario.gaussian is None else scenario.gaussian.draw(labels, rng),
        None if scenario.beta is None else scenario.beta.draw(labels, rng),
        labels,
        fit_seed,
    )
    cells = [block for block in (replicate.beta, replicate.gaussian) if block is not None]
    add_variation(cells, labels, scenario, rng)
    if scenario.outliers:
        _plant_outliers(replicate, scenario, rng)
    _overwrite_cells(replicate.beta, 0.0, scenario.zeros, rng)
    _overwrite_cells(replicate.beta, np.nan, scenario.missing, rng)
    _overwrite_cells(replicate.gaussian, np.nan, scenario.missing, rng)
    return replicate


def draw_replicates(scenario: Scenario, seed: int, indices: Iterable[int]) -> Replicates:
    """Draw the replicates with the given numbers, stacked for a batched fit."""
    drawn = [draw_replicate(scenario, seed, index) for index in indices]
    gaussian, beta, labels, fit_seeds = zip(*drawn, strict=True)
    return Replicates(
        None if scenario.gaussian is None else np.array(gaussian),
        None if scenario.beta is None else np.array(beta),
        np.array(labels),
        np.array(fit_seeds),
    )


def _plant_outliers(replicate: Replicate, scenario: Scenario, rng: np.random.Generator) -> None:
    rows = rng.random(scenario.n) < scenario.outliers
    replicate.labels[rows] = OUTLIER
    if replicate.gaussian is not None and scenario.gaussian is not None:
        low, high = _outlier_range(scenario.gaussian, scenario.weights)
        replicate.gaussian[rows] = rng.uniform(low, high, replicate.gaussian[rows].shape)
    if replicate.beta is not None:
        replicate.beta[rows] = rng.random(replicate.beta[rows].shape)


def _outlier_range(block: GaussianBlock, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = weights @ block.mean
    reach = OUTLIER_REACH * np.sqrt(weights @ (block.sd**2 + (block.mean - centre) ** 2))
    return centre - reach, centre + reach


def _overwrite_cells(
    block: np.ndarray | None, value: float, chance: float, rng: np.random.Generator
) -> None:
    if block is not None and chance:
        block[rng.random(block.shape) < chance] = value
