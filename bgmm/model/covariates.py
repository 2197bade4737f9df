"""The effects of covariates, which all clusters share, and taking them off the cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bgmm.data.design import Covariate
from bgmm.em.chunk import Chunk
from bgmm.families.scales import Scale
from bgmm.families.stored import Entries
from bgmm.support.arrays import Array


class Effects(NamedTuple):
    """One block's linear effects (d, p) on its scale."""

    scale: Scale
    coefficients: Array

    def take(self, columns: slice | Array) -> Effects:
        """Return the effects on some columns."""
        return Effects(self.scale.take(columns), self.coefficients[:, columns])

    def removed(self, cells: Array, design: Array) -> Array:
        """Return cells (n, p) as they would be at the average of their design (n, d)."""
        return self.scale.shifted(np.asarray(cells, float), -design @ self.coefficients)


@dataclass(frozen=True, eq=False)
class Covariates:
    """What a model knows of its covariates.

    Attributes
    ----------
    variables : tuple of Covariate
    effects : dict of Effects
        By continuous block. `coefficients` (d, p) has a row for each of `terms`, and a column for
        each modelled column: in logits for a Beta block, and in logs for raw positive values.
    """

    variables: tuple[Covariate, ...]
    effects: dict[str, Effects]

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

    def adjust(self, chunk: Chunk, design: Array) -> tuple[Chunk, Array]:
        """Take the effects off some rows. Also return each row's log Jacobian (n,)."""
        blocks = {name: chunk.cells(name) for name in chunk.blocks}
        log_jacobians = np.zeros(chunk.n_rows)
        for name in (name for name in self.effects if name in blocks):
            cells, effects = blocks[name], self.effects[name]
            blocks[name] = effects.removed(cells, design)
            log_jacobians += effects.scale.log_jacobians(cells, blocks[name])
        return chunk._replace(blocks=blocks, kept=None), log_jacobians

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        arrays = {"means": np.concatenate([variable.means for variable in self.variables])}
        for name, (scale, coefficients) in self.effects.items():
            fields = scale._asdict() | {"coefficients": coefficients}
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
                Scale.from_arrays(entries.under(name), width),
                entries.under(name).finite("coefficients", edges[-1], width),
            )
            for name, width in widths.items()
        }
        return cls(tuple(map(Covariate, levels, levels.values(), means, strict=True)), effects)
