"""What every transform offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.support.arrays import Array


class Transform(ABC):
    """A fixed map of rows, which adds its log Jacobian to their log-density.

    Attributes
    ----------
    keeps_columns : bool
        True of an *adjustment*, such as a link or the covariates' effects: a result's parameters
        and diagnostics describe the cells that it leaves. False of a *projection*, which makes a
        new block from others, and whose clusters are described in those.
    """

    keeps_columns: ClassVar[bool] = True

    @abstractmethod
    def apply(self, chunk: Chunk) -> Chunk:
        """Return some rows transformed. A block that they lack is left out."""

    def undo(self, blocks: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Return cells that the transform could have taken to drawn blocks."""
        return blocks

    def families_after(self, families: dict[str, BlockFamily]) -> dict[str, BlockFamily]:
        """Return the families of the blocks that are modelled once it is applied."""
        return families

    @property
    def n_parameters(self) -> int:
        """What the criteria charge for it."""
        return 0


def transformed(transforms: Sequence[Transform], chunk: Chunk) -> Chunk:
    """Apply transforms in order."""
    for transform in transforms:
        chunk = transform.apply(chunk)
    return chunk
