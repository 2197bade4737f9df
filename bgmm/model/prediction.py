"""Evaluating a mixture on rows, through the same pass that fits it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bgmm.data.checks import refuse_flaws
from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.profile import profile
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.model.answers import Answer
from bgmm.model.density import Density, FlawedCell
from bgmm.support import limits
from bgmm.support.workers import SERIAL, Workers


def read_new_data(mixture: Density, data: Mapping[str, Any]) -> Dataset:
    """Align new blocks, and keep the model's columns."""
    tables = {name: table for name, table in data.items() if table is not None}
    for name in (name for name in tables if name not in mixture.schemas):
        fitted = " and ".join(f"{name}=" for name in mixture.parameters)
        raise ValueError(f"the model was fitted without {title(name)}; pass {fitted} only")
    blocks, families = read_blocks(
        {name: (mixture.families[name], tables[name]) for name in tables}
    )
    # A block whose columns were all set aside still contributes its rows.
    return assemble([mixture.schemas[block.name].match(block) for block in blocks], families)


def evaluate(
    mixture: Density, dataset: Dataset, answers: Sequence[Answer], n_jobs: int | None = None
) -> list[Any]:
    """Return each answer for all rows: as pandas, by id, if the data have ids."""
    if dataset.table.is_lazy:
        from bgmm.model.lazy import evaluate_lazily  # which imports Dask

        on_piece = functools.partial(_evaluate_piece, mixture, dataset.columns)
        return [
            evaluate_lazily(on_piece, mixture.component_names, dataset, answer)
            for answer in answers
        ]
    names, n_rows = mixture.component_names, dataset.table.n_rows
    limits.require_answers(n_rows, sum(1 if answer.name else len(names) for answer in answers))
    codes, outputs = names.to_numpy(), [answer.blank(names, n_rows) for answer in answers]

    def fill(chunk: Chunk) -> None:
        own = mixture.posterior(chunk)
        for output, answer in zip(outputs, answers, strict=True):
            output[chunk.offset : chunk.offset + chunk.n_rows] = answer.extract(own, codes)

    try:
        with Workers(n_jobs) as workers:
            dataset.table.map(fill, workers)
    except FlawedCell:
        refuse_flaws(dataset, profile(dataset.table, dataset.families, SERIAL))
        raise
    if dataset.ids is None:
        return outputs
    return [
        answer.in_pandas(output, dataset.ids, names)
        for output, answer in zip(outputs, answers, strict=True)
    ]


def _evaluate_piece(
    mixture: Density,
    columns: dict[str, pd.Index | None],
    answer: Answer,
    chunk: Chunk,
    ids: pd.Index,
) -> Any:
    families = {name: mixture.families[name] for name in chunk.blocks}
    piece = Dataset(Table(chunk._replace(offset=0)), families, ids, columns, {}, [])
    return evaluate(mixture, piece, [answer], n_jobs=1)[0]
