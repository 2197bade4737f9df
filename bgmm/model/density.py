"""A model's transforms and parameters, and the density that they give to rows."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from bgmm.data.profile import first_flaw
from bgmm.em import passes
from bgmm.em.chunk import Chunk
from bgmm.em.passes import pack
from bgmm.em.product import Product
from bgmm.em.term import View
from bgmm.families.catalog import title
from bgmm.families.continuous import ContinuousFamily, continuous_among
from bgmm.families.parameters import take_clusters
from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import Structure
from bgmm.families.student import Students
from bgmm.kernels.simd import LANES
from bgmm.model.cohort import Cohort
from bgmm.model.schema import Schema
from bgmm.support.arrays import Array, Flags, slices
from bgmm.transforms.base import Transform, transformed
from bgmm.transforms.covariates import Covariates
from bgmm.transforms.factors import SCORES, FactorSpace
from bgmm.transforms.links import Link, Linked

NOISE = -1
_PACKED_CELLS = 2**21  # that one thread holds at a time


class FlawedCell(ValueError):
    """A chunk holds a cell that cannot be modelled."""


class Factors(NamedTuple):
    """The factor model: the space that the continuous blocks share, and the clusters in it."""

    space: FactorSpace
    clusters: Students


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """The fields of a `Mixture`, which documents them."""

    weights: Array
    noise_weight: float
    parameters: dict[str, Any]
    cluster_names: tuple[Any, ...]
    structure: Structure
    schemas: dict[str, Schema]
    families: dict[str, BlockFamily]
    background: dict[str, Any] | None = None
    transforms: tuple[Transform, ...] = ()
    latent: dict[str, Any] = field(default_factory=dict)
    cohort: Cohort | None = None

    @property
    def adjustments(self) -> list[Transform]:
        """The transforms that come first, and leave the cells that `parameters` describe."""
        widths = {name: len(schema.columns) for name, schema in self.schemas.items()}
        return [
            one.narrowed(self.kept, widths) if isinstance(one, Linked) else one
            for one in self.transforms
            if one.keeps_columns
        ]

    @property
    def projections(self) -> list[FactorSpace]:
        """The transforms that make new blocks of those cells."""
        return [one for one in self.transforms if isinstance(one, FactorSpace)]

    @property
    def factors(self) -> Factors | None:
        """The factor model's `space` and the `clusters` in it, or None for any other model."""
        return next((Factors(space, self.latent[SCORES]) for space in self.projections), None)

    @property
    def covariates(self) -> Covariates | None:
        """The covariates' `names`, `terms` and `effects`, or None."""
        return next((one for one in self.transforms if isinstance(one, Covariates)), None)

    @property
    def links(self) -> Mapping[str, Link]:
        """The links of the blocks that have one, such as `Counts`."""
        return next((one.links for one in self.transforms if isinstance(one, Linked)), {})

    @property
    def sources(self) -> dict[str, BlockFamily]:
        """The families that read and check each block's cells as they are given."""
        return self.families | {name: link.source for name, link in self.links.items()}

    @property
    def n_components(self) -> int:
        """K, which does not count the noise component."""
        return len(self.weights)

    @property
    def n_factors(self) -> int:
        """The rank of the factor model, or 0 for any other."""
        return self.factors.space.rank if self.factors else 0

    @property
    def has_names(self) -> bool:
        """Whether the clusters have names other than their numbers."""
        return self.cluster_names != tuple(range(self.n_components))

    @property
    def columns(self) -> dict[str, pd.Index]:
        """Each block's modelled columns, in the order of its parameters."""
        return {name: schema.modelled for name, schema in self.schemas.items()}

    @property
    def kept(self) -> dict[str, Array]:
        """The positions of those columns among all that each block came with."""
        return {name: schema.kept for name, schema in self.schemas.items()}

    @property
    def continuous_families(self) -> dict[str, ContinuousFamily]:
        """The families of the continuous blocks that have modelled columns."""
        return continuous_among({name: self.families[name] for name in self.parameters})

    @property
    def component_names(self) -> pd.Index:
        """The cluster names and, last, -1 if there is a noise component."""
        return pd.Index([*self.cluster_names, *[NOISE] * self.structure.noise], name="cluster")

    @property
    def component_weights(self) -> Array:
        """The clusters' weights and, last, that of the noise if there is any."""
        return np.append(self.weights, self.noise_weight)[: len(self.component_names)]

    def take(self, clusters: Any) -> Self:
        """Return some of the clusters, in the given order, with their weights as they are."""
        return replace(
            self,
            weights=self.weights[clusters],
            parameters={
                name: take_clusters(block, clusters) for name, block in self.parameters.items()
            },
            cluster_names=tuple(self.cluster_names[k] for k in clusters),
            latent={name: take_clusters(block, clusters) for name, block in self.latent.items()},
        )

    def without_noise(self) -> Self:
        """Return the clusters alone."""
        return replace(
            self, noise_weight=0.0, background=None, structure=self.structure._replace(noise=False)
        )

    def check(self, chunk: Chunk, families: Mapping[str, BlockFamily]) -> None:
        """Refuse a cell that is outside its family's bounds."""
        for name in (name for name in families if name in chunk.blocks and chunk.width(name)):
            if flaw := first_flaw(families[name], chunk.cells(name), chunk.offset):
                raise FlawedCell(f"{title(name)}, row {flaw.row}: {flaw.value:g} is out of range")

    def projected(self, chunk: Chunk) -> Chunk:
        """Check some adjusted rows, unless a transform has, and add the blocks made of them."""
        if chunk.log_jacobians is None:
            self.check(chunk, self.families)
        return transformed(self.projections, chunk)

    def posterior(self, chunk: Chunk) -> Array:
        """Return the responsibilities and, in a last column, the log-density of adjusted rows."""
        chunk = self.projected(chunk)
        families, parameters, background = self.independent_parts()
        builders = {}
        for name in (name for name in chunk.blocks if name in parameters):
            cells = chunk.cells(name)
            has_missing: Flags = np.isnan(cells).any(axis=0)
            view = View(name, 0, has_missing)
            builders[name] = functools.partial(
                families[name].terms_for, parameters[name], view, cells
            )
        product = Product(builders, background if self.structure.noise else None)
        model = product.coefficients(self.weights, self.noise_weight, parameters)
        step = LANES * max(1, _PACKED_CELLS // (LANES * product.n_stored))
        slabs, only = map(chunk.take, slices(chunk.n_rows, step)), np.zeros(1, np.int64)
        found = np.concatenate(
            [passes.posterior(pack(product, s), product, model, only)[0] for s in slabs]
        )
        found[:, -1] += 0.0 if chunk.log_jacobians is None else chunk.log_jacobians
        return found

    def independent_parts(self) -> tuple[dict[str, BlockFamily], dict[str, Any], dict[str, Any]]:
        """Return the families, parameters and noise of the blocks whose densities multiply."""
        families, every = self.families, self.parameters | self.latent
        for transform in self.transforms:
            families = transform.families_after(families)
        parameters = {name: block for name, block in every.items() if name in families}
        made = {name: families[name].background(cast(Any, None)) for name in self.latent}
        return families, parameters, (self.background or {}) | made
