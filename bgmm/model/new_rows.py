"""What happens to new rows before a mixture sees them: rescaling, then adjusting for covariates."""

from typing import Any, NamedTuple

import numpy as np

from bgmm.data.dataset import Dataset
from bgmm.data.design import new_design
from bgmm.em.chunk import Chunk
from bgmm.model.cohort import FEWEST_ROWS, some_positions
from bgmm.model.density import Density
from bgmm.model.rescaling import Margins, rescaled
from bgmm.support.arrays import Array

_DRAWN_CELLS, _FEWEST_DRAWN, _MOST_DRAWN = 2**23, 500, 20_000


class Preparation(NamedTuple):
    """How to bring a table's rows to a mixture's scale.

    Attributes
    ----------
    margins : dict
        For each block that is rescaled, its own margins and those that it is to have.
    design : ndarray of shape (n, d) or None
    """

    margins: dict[str, tuple[Margins, Margins]]
    design: Array | None

    @classmethod
    def of(cls, mixture: Density, dataset: Dataset, covariates: Any, rescale: bool) -> Preparation:
        """Read the new rows' covariates and, if they are to be rescaled, their margins."""
        design = None
        if mixture.covariates:
            design = new_design(mixture.covariates.variables, covariates, dataset, rescale)
        elif covariates is not None:
            raise ValueError("the model was fitted without covariates; leave them out")
        return cls(_margins(mixture, dataset, design) if rescale else {}, design)

    def take(self, rows: slice | Array) -> Preparation:
        """Return the preparation of some of the rows."""
        return self if self.design is None else self._replace(design=self.design[rows])

    def apply(self, mixture: Density, chunk: Chunk) -> tuple[Chunk, Array]:
        """Return all its rows prepared, and the log Jacobian (n,) of their adjustment."""
        if self.margins or self.design is not None:  # moving a bad cell would hide it
            mixture.check(chunk)
        if self.margins:
            blocks = {name: chunk.cells(name) for name in chunk.blocks}
            blocks |= {name: rescaled(blocks[name], *pair) for name, pair in self.margins.items()}
            chunk = chunk._replace(blocks=blocks, kept=None)
        if mixture.covariates and self.design is not None:
            return mixture.covariates.adjust(chunk, self.design)
        return chunk, np.zeros(chunk.n_rows)


def _margins(
    mixture: Density, dataset: Dataset, design: Array | None
) -> dict[str, tuple[Margins, Margins]]:
    positions, found = some_positions(dataset.table), {}
    if len(positions) < FEWEST_ROWS:
        raise ValueError(
            f"rescale=True needs a cohort of at least {FEWEST_ROWS} rows, not {len(positions)}. "
            "Pass the whole cohort, or normalise these rows together with the fitted ones"
        )
    rows = dataset.table.gather(positions)
    mixture.check(rows)
    for name, family in mixture.continuous_families.items():
        if name in rows.blocks:
            target = mixture.cohort.margins[name] if mixture.cohort else _drawn(mixture, name)
            if mixture.covariates and design is not None:
                coefficients = mixture.covariates.effects[name].coefficients
                target = target.with_effects(design[positions], coefficients)
            found[name] = Margins.of(family, rows.cells(name), np.ones(rows.n_rows)), target
    return found


def _drawn(mixture: Density, name: str) -> Margins:
    """Return the margins of a model that has no fitted cohort, from its own draws."""
    family, rng = mixture.continuous_families[name], np.random.default_rng(0)
    size = np.clip(_DRAWN_CELLS // len(mixture.columns[name]), _FEWEST_DRAWN, _MOST_DRAWN)
    codes = rng.choice(mixture.n_components, size, p=mixture.weights / mixture.weights.sum())
    return Margins.of(family, family.draw(mixture.parameters[name], codes, rng), np.ones(size))
