"""Evaluating a mixture on rows, through the same pass that fits it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bgmm import limits
from bgmm.arrays import Array
from bgmm.data.blocks import title
from bgmm.data.checks import refuse_flaws
from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.profile import first_flaw, profile
from bgmm.engine import passes
from bgmm.engine.packing import Chunk, pack
from bgmm.kernels.simd import LANES
from bgmm.model import recipes
from bgmm.model.assembly import Assembly
from bgmm.workers import SERIAL, Workers

if TYPE_CHECKING:
    from bgmm.model.mixture import Mixture

_PACKED_CELLS = 2**21  # that one thread holds at a time


class Answer(NamedTuple):
    """One thing to report for each row."""

    name: str | None  # None for a table with a column for each component
    extract: Callable[[Array, Array], Array]  # from `posterior` and the components' names

    def blank(self, names: pd.Index, n_rows: int) -> Array:
        """Return an array for so many rows' values, not yet filled."""
        sample = self.extract(np.empty((0, len(names) + 1)), names.to_numpy())
        return np.empty((n_rows, *sample.shape[1:]), sample.dtype)

    def in_pandas(self, values: Array, ids: pd.Index, names: pd.Index) -> Any:
        """Return values as a Series or DataFrame."""
        if self.name:
            return pd.Series(values, ids, name=self.name, copy=False)
        return pd.DataFrame(values, ids, names, copy=False)


LABELS = Answer("cluster", lambda posterior, names: names[posterior[:, :-1].argmax(axis=1)])
RESPONSIBILITIES = Answer(None, lambda posterior, _: posterior[:, :-1])
LOG_DENSITY = Answer("log_density", lambda posterior, _: posterior[:, -1])


class FlawedCell(ValueError):
    """A chunk holds a cell that cannot be modelled."""


def read_new_data(mixture: "Mixture", data: Mapping[str, Any]) -> Dataset:
    """Align new blocks, and keep the model's columns."""
    blocks = read_blocks(data)
    for block in blocks:
        if block.name not in mixture.schemas:
            fitted = " and ".join(f"{name}=" for name in mixture.parameters)
            raise ValueError(f"the model was fitted without {block.title}; pass {fitted} only")
    # A block whose columns were all set aside still contributes its rows.
    return assemble([mixture.schemas[block.name].match(block) for block in blocks])


def posterior(mixture: "Mixture", chunk: Chunk) -> Array:
    """Return the responsibilities and, in a last column, the log-density of a chunk's rows."""
    own = {}
    for name in (name for name in chunk.blocks if name in mixture.parameters):
        cells = chunk.cells(name)
        if flaw := first_flaw(name, cells, chunk.offset):
            raise FlawedCell(f"{title(name)}, row {flaw.row}: {flaw.value:g} is out of range")
        recipe = recipes.for_prediction(mixture.parameters[name], mixture.families.get(name), cells)
        own[name] = recipe._replace(background=(mixture.background or {}).get(name))
    shape = mixture.structure.shape.replace("spherical", "diagonal")
    assembly = Assembly(own, shape, noise=mixture.background is not None)
    model = assembly.coefficients(mixture.weights, mixture.noise_weight, mixture.parameters)
    product, only = assembly.product, np.zeros(1, np.int64)
    step = LANES * max(1, _PACKED_CELLS // (LANES * product.n_stored))
    slabs = (chunk.take(slice(at, at + step)) for at in range(0, chunk.n_rows, step))
    return np.concatenate(
        [passes.posterior(pack(product, s), product, model, only)[0] for s in slabs]
    )


def evaluate(
    mixture: "Mixture", dataset: Dataset, answers: Sequence[Answer], n_jobs: int | None = None
) -> list[Any]:
    """Return each answer for all rows: as pandas, by id, if the data have ids."""
    if dataset.table.is_lazy:
        from bgmm.distributed.answers import evaluate_lazily

        return [evaluate_lazily(mixture, dataset, answer) for answer in answers]
    names, n_rows = mixture.component_names, dataset.table.n_rows
    limits.require_answers(n_rows, sum(1 if answer.name else len(names) for answer in answers))
    codes, outputs = names.to_numpy(), [answer.blank(names, n_rows) for answer in answers]

    def fill(chunk: Chunk) -> None:
        own = posterior(mixture, chunk)
        for output, answer in zip(outputs, answers, strict=True):
            output[chunk.offset : chunk.offset + chunk.n_rows] = answer.extract(own, codes)

    try:
        with Workers(n_jobs) as workers:
            dataset.table.map(fill, workers)
    except FlawedCell:
        refuse_flaws(dataset, profile(dataset.table, SERIAL))
        raise
    if dataset.ids is None:
        return outputs
    return [
        answer.in_pandas(output, dataset.ids, names)
        for output, answer in zip(outputs, answers, strict=True)
    ]
