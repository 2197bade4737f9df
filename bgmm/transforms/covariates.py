"""The effects of covariates, which all clusters share, and taking them off the cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.data.design import Covariate
from bgmm.em.chunk import Chunk
from bgmm.families.stored import Entries
from bgmm.support.arrays import Array
from bgmm.transforms.base import Transform
from bgmm.transforms.links import Exact

DESIGN = "covariates"  # the block in which rows carry their design, a name that no user's has


class Effects(NamedTuple):
    """One block's linear effects (d, p) on its link's scale."""

    link: Exact
    coefficients: Array

    def take(self, columns: slice | Array) -> Effects:
        """Return the effects on some columns."""
        return Effects(self.link.take(columns), self.coefficients[:, columns])

    def removed(self, cells: Array, design: Array) -> tuple[Array, Array | float]:
        """Return cells (n, p) as at the average of their design (n, d), and their log Jacobians."""
        values = self.link.movable(cells)
        stays = np.isnan(values)
        moved = np.where(stays, cells, self.link.from_line(values - design @ self.coefficients))
        before, after = self.link.log_slopes(cells), self.link.log_slopes(moved)
        if before is None or after is None:
            return moved, 0.0
        return moved, np.subtract(before, after, where=~stays, out=np.zeros(cells.shape)).sum(
            axis=1
        )


@dataclass(frozen=True, eq=False)
class Covariates(Transform):
    """What a model knows of its covariates.

    Attributes
    ----------
    variables : tuple of Covariate
    effects : dict of Effects
        By continuous block. `coefficients` (d, p) has a row for each of `terms`, and a column for
        each modelled column: in logits for a Beta block, and in logs for raw positive values.
    rank : int
        Of the fitted design. A model file does not keep it.
    """

    variables: tuple[Covariate, ...]
    effects: dict[str, Effects]
    rank: int = 0

    @property
    def names(self) -> list[Any]:
        """The covariates' names."""
        return [variable.name for variable in self.variables]

    @property
    def terms(self) -> list[str]:
        """The names (d,) of the design's columns, such as "age" and "plate = B"."""
        return [
            f"{name} = {level}" if levels else str(name)
            for name, levels, _ in self.variables
            for level in levels or [""]
        ]

    @property
    def n_parameters(self) -> int:
        """The number of free effects."""
        return self.rank * sum(block.coefficients.shape[1] for block in self.effects.values())

    def apply(self, chunk: Chunk) -> Chunk:
        """Take the effects off some rows, which carry their design."""
        for name in filter(chunk.blocks.__contains__, self.effects):
            cells, jacobians = self.effects[name].removed(chunk.cells(name), chunk.blocks[DESIGN])
            chunk = chunk.with_blocks({name: cells}, jacobians)
        return chunk

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        arrays = {"means": np.concatenate([variable.means for variable in self.variables])}
        for name, (link, coefficients) in self.effects.items():
            fields = link.to_arrays() | {"coefficients": coefficients}
            arrays |= {f"{name}/{field}": values for field, values in fields.items()}
        return arrays

    @classmethod
    def from_arrays(
        cls, entries: Entries, levels: Mapping[Any, tuple[str, ...]], widths: Mapping[str, int]
    ) -> Covariates:
        """Return checked covariates from a model file, given each one's levels."""
        edges = np.cumsum([len(known) or 1 for known in levels.values()]).tolist()
        means = np.split(entries.finite("means", edges[-1]), edges[:-1])
        effects = {
            name: Effects(
                Exact.from_arrays(entries.under(name), width),
                entries.under(name).finite("coefficients", edges[-1], width),
            )
            for name, width in widths.items()
        }
        return cls(tuple(map(Covariate, levels, levels.values(), means, strict=True)), effects)
