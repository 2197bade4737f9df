"""Apply a scenario's variation to rows that were drawn from its plain mixture."""

import math
import zlib
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from experiments.scenarios.model import BetaBlock, GaussianBlock, Scenario
from experiments.scenarios.variation import Variation


class _Rows(NamedTuple):
    """What the blocks of a replicate share. All but `labels` have shape (n, 1)."""

    labels: np.ndarray
    noise_scale: np.ndarray
    purity: np.ndarray


def add_variation(
    cells: list[np.ndarray], labels: np.ndarray, scenario: Scenario, rng: Generator
) -> None:
    """Change `cells`, which holds an array for each of the scenario's blocks, in place."""
    if (variation := scenario.variation) is None:
        return
    # Loadings, runs and copies are part of the model, and so are the same in every replicate.
    fixed = np.random.default_rng(zlib.crc32(scenario.name.encode()))
    rows = _draw_rows(labels, variation, rng)
    shifts = _shifts([values.shape[1] for values in cells], len(labels), variation, rng, fixed)
    for values, block, shift in zip(cells, scenario.blocks, shifts, strict=True):
        centre, spread = block.real_moments()
        noise = (block.to_real(values) - centre[labels]) / spread[labels]
        noise = _varied_noise(noise, variation, rng, fixed) * rows.noise_scale
        centres = _row_centres(block, rows, variation, fixed)
        values[:] = block.from_real(centres + spread[labels] * noise + spread.mean(axis=0) * shift)
        _copy_columns(values, variation.copies, fixed)


def _draw_rows(labels: np.ndarray, variation: Variation, rng: Generator) -> _Rows:
    size, lowest = (len(labels), 1), variation.purity.lowest if variation.purity else 1
    return _Rows(labels, rng.lognormal(0, variation.row_noise, size), rng.uniform(lowest, 1, size))


def _shifts(
    widths: list[int], n_rows: int, variation: Variation, rng: Generator, fixed: Generator
) -> list[np.ndarray]:
    """Factors and batches, drawn for all columns at once because the blocks share them."""
    total = np.zeros((n_rows, sum(widths)))
    for source in (variation.factors, variation.batches):
        if source is not None:
            total += source.shifts(n_rows, sum(widths), rng, fixed)
    return np.split(total, np.cumsum(widths)[:-1], axis=1)


def _varied_noise(
    noise: np.ndarray, variation: Variation, rng: Generator, fixed: Generator
) -> np.ndarray:
    if variation.cells:
        noise = variation.cells.draw(noise.shape, rng)
    if variation.runs:
        variation.runs.correlate(noise, fixed)
    return noise


def _row_centres(
    block: GaussianBlock | BetaBlock, rows: _Rows, variation: Variation, fixed: Generator
) -> np.ndarray:
    """Each row's centre on the real line. Proportions are mixed as proportions, not as log odds."""
    centre, spread = block.real_moments()
    if variation.purity is None:
        return centre[rows.labels]
    offset = fixed.normal(0, variation.purity.distance * spread.mean(axis=0))
    own, contaminant = map(block.from_real, (centre[rows.labels], centre.mean(axis=0) + offset))
    return block.to_real(rows.purity * own + (1 - rows.purity) * contaminant)


def _copy_columns(values: np.ndarray, share: float, fixed: Generator) -> None:
    later = np.arange(1, values.shape[1])
    for column in np.sort(fixed.permutation(later)[: math.ceil(share * values.shape[1])]):
        values[:, column] = values[:, column - 1]
