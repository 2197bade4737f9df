"""An assay that was run on only some of the samples."""

from dataclasses import dataclass

import numpy as np

from experiments.scenarios.model import BetaBlock


@dataclass(frozen=True, eq=False)
class PartialBetaBlock(BetaBlock):
    """Beta columns that a row lacks altogether, with the chance `absent`."""

    absent: float

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row for each label; shape (n, q)."""
        cells = super().draw(labels, rng)
        cells[rng.random(len(labels)) < self.absent] = np.nan
        return cells
