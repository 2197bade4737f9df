"""What the clusters of a mixture share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgmm.arrays import Array
from bgmm.engine.fits import Fits

# Each covariance, and which statistics it needs
SHAPES = {
    "tied_diag": "diagonal",
    "diag": "diagonal",
    "spherical": "spherical",
    "shifted_tied_diag": "shifted",
    "shifted_diag": "shifted",
    "tied": "correlated",
    "full": "correlated",
}
# Each covariance that the clusters share, and its like that they do not
UNTIED = {"tied_diag": "diag", "shifted_tied_diag": "shifted_diag", "tied": "full"}


class Structure(NamedTuple):
    """A model's form, apart from K. A setting is None where its block is absent."""

    covariance: str | None = None
    beta_precision: str | None = None
    select_columns: bool | str = False
    noise: bool = False
    equal_weights: bool = False

    @property
    def shape(self) -> str:
        """Which statistics the Gaussian block needs. Structures of one shape can share a batch."""
        return SHAPES[self.covariance or "diag"]

    @property
    def has_two_levels(self) -> bool:
        """Whether each selected column parts the clusters into just two groups."""
        return self.select_columns == "two_level"

    def describe(self) -> str:
        """Return the structure in words."""
        parts = {
            f"{self.covariance} covariance": self.covariance,
            f"{self.beta_precision} Beta precision": self.beta_precision,
            "selected columns": self.select_columns,
            "two levels in each": self.has_two_levels,
            "a noise component": self.noise,
            "equal weights": self.equal_weights,
        }
        return ", ".join(words for words, present in parts.items() if present) or "free parameters"


def as_fits(
    structures: Sequence[Structure], min_size: Array | float, sample: Array | int = 0
) -> Fits:
    """Return a batch with one fit for each structure, or one structure for each sample."""
    return Fits.of(
        max(len(structures), np.size(sample)),
        sample=sample,
        min_size=min_size,
        tied_variance=[s.covariance in UNTIED for s in structures],
        tied_precision=[s.beta_precision == "tied" for s in structures],
        select_columns=[bool(s.select_columns) for s in structures],
        two_levels=[s.has_two_levels for s in structures],
        noise=[s.noise for s in structures],
        equal_weights=[s.equal_weights for s in structures],
    )
