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
    """One block's effects on its link's scale.

    Attributes
    ----------
    link : Exact
    coefficients : ndarray of shape (d, p)
        The linear effects.
    log_scales : ndarray of shape (d, p), optional
        The effects on the log of the spread about `centres` (p,). They are taken off first.
    """

    link: Exact
    coefficients: Array
    log_scales: Array | None = None
    centres: Array | None = None

    @classmethod
    def from_arrays(cls, entries: Entries, n_terms: int, width: int) -> Effects:
        """Return checked effects from a model file."""
        effects = cls(
            Exact.from_arrays(entries, width), entries.finite("coefficients", n_terms, width)
        )
        if "log_scales" not in entries.names:
            return effects
        log_scales = entries.finite("log_scales", n_terms, width)
        return effects._replace(log_scales=log_scales, centres=entries.finite("centres", width))

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        fields = zip(self._fields[1:], self[1:], strict=True)
        return self.link.to_arrays() | {name: a for name, a in fields if a is not None}

    def take(self, columns: slice | Array) -> Effects:
        """Return the effects on some columns."""
        arrays: list[Any] = [a if a is None else a[..., columns] for a in self[1:]]
        return Effects(self.link.take(columns), *arrays)

    def removed(self, cells: Array, design: Array) -> tuple[Array, Array | float]:
        """Return cells (n, p) as at the average of their design (n, d), and their log Jacobians."""
        values, slopes = self.link.movable(cells), None
        stays = np.isnan(values)
        if self.log_scales is not None:
            slopes = -design @ self.log_scales
            values = self.centres + (values - self.centres) * np.exp(slopes)
        moved = np.where(stays, cells, self.link.from_line(values - design @ self.coefficients))
        before, after = self.link.log_slopes(cells), self.link.log_slopes(moved)
        if before is not None and after is not None:
            by_link = np.subtract(before, after, where=~stays, out=np.zeros(cells.shape))
            slopes = by_link if slopes is None else slopes + by_link
        return moved, 0.0 if slopes is None else slopes.sum(axis=1, where=~stays)


@dataclass(frozen=True, eq=False)
class Covariates(Transform):
    """What a model knows of its covariates.

    Attributes
    ----------
    variables : tuple of Covariate
    effects : dict of Effects
        By continuous block. `coefficients` (d, p) has a row for each of `terms`, and a column for
        each modelled column: in logits for a Beta block, and in logs for raw positive values.
    unknown : ndarray of shape (d,), optional
        1 for each level whose effect could not be estimated. Its rows' cells count as missing.
    n_free : int
        The number of free effects. A model file does not keep it.
    """

    variables: tuple[Covariate, ...]
    effects: dict[str, Effects]
    unknown: Array | None = None
    n_free: int = 0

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
        return self.n_free

    def apply(self, chunk: Chunk) -> Chunk:
        """Take the effects off some rows, which carry their design."""
        design = chunk.blocks[DESIGN]
        for name in filter(chunk.blocks.__contains__, self.effects):
            cells = chunk.cells(name)
            if self.unknown is not None:
                cells = np.where((design @ self.unknown > 0)[:, None], np.nan, cells)
            cells, jacobians = self.effects[name].removed(cells, design)
            chunk = chunk.with_blocks({name: cells}, jacobians)
        return chunk

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by their names in a model file."""
        arrays = {"means": np.concatenate([variable.means for variable in self.variables])}
        for name, block in self.effects.items():
            arrays |= {f"{name}/{field}": values for field, values in block.to_arrays().items()}
        return arrays if self.unknown is None else arrays | {"unknown": self.unknown}

    @classmethod
    def from_arrays(
        cls, entries: Entries, levels: Mapping[Any, tuple[str, ...]], widths: Mapping[str, int]
    ) -> Covariates:
        """Return checked covariates from a model file, given each one's levels."""
        edges = np.cumsum([len(known) or 1 for known in levels.values()]).tolist()
        means = np.split(entries.finite("means", edges[-1]), edges[:-1])
        effects = {
            name: Effects.from_arrays(entries.under(name), edges[-1], width)
            for name, width in widths.items()
        }
        unknown = (
            entries.probabilities("unknown", edges[-1]) if "unknown" in entries.names else None
        )
        variables = tuple(map(Covariate, levels, levels.values(), means, strict=True))
        return cls(variables, effects, unknown)
