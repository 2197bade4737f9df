"""Evaluating a mixture on rows, through the same pass that fits it."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.profile import profile, refuse_flaws
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.model.answers import LABELS, RESPONSIBILITIES, Answer
from bgmm.model.cohort import CURE, FEWEST_ROWS, some_positions
from bgmm.model.density import NOISE, Density, FlawedCell
from bgmm.model.new_rows import Preparation
from bgmm.support import limits
from bgmm.support.arrays import Array, Flags
from bgmm.support.workers import SERIAL, Workers


def predict(
    mixture: Density,
    tables: Mapping[str, Any],
    answers: Sequence[Answer],
    *,
    covariates: Any = None,
    allow_absent: bool = False,
    rescale: bool = False,
    notes: list[str] | None = None,
) -> list[Any]:
    """Return each answer for new tables, given by block. `Mixture.predict` explains the options.

    A cohort that is off as a whole is refused if responsibilities are asked for, and otherwise left
    unassigned. How ids were matched is told in `notes`, if they are given.
    """
    dataset = read_new_data(mixture, tables, allow_absent)
    with _naming_flaws(dataset):
        preparation = Preparation.of(mixture, dataset, covariates, rescale)
    if notes is not None:
        notes += dataset.notes
    return evaluate(mixture, dataset, answers, preparation=preparation)


def read_new_data(mixture: Density, data: Mapping[str, Any], allow_absent: bool = False) -> Dataset:
    """Align new blocks, and keep the model's columns."""
    tables = {name: table for name, table in data.items() if table is not None}
    for name in (name for name in tables if name not in mixture.schemas):
        fitted = " and ".join(f"{name}=" for name in mixture.parameters)
        raise ValueError(f"the model was fitted without {title(name)}; pass {fitted} only")
    blocks, families = read_blocks(
        {name: (mixture.families[name], tables[name]) for name in tables}
    )
    # A block whose columns were all set aside still contributes its rows.
    return assemble([mixture.schemas[b.name].match(b, allow_absent) for b in blocks], families)


def evaluate(
    mixture: Density,
    dataset: Dataset,
    answers: Sequence[Answer],
    n_jobs: int | None = None,
    preparation: Preparation | None = None,
) -> list[Any]:
    """Return each answer for all rows: as pandas, by id, if the data have ids.

    Rows without a `preparation` are taken as fitted ones: already adjusted, and never far.
    """
    names = mixture.component_names
    if dataset.table.is_lazy:
        from bgmm.model.lazy import evaluate_lazily  # which imports Dask

        on_piece = functools.partial(_evaluate_piece, mixture, dataset.columns, preparation)
        return [evaluate_lazily(on_piece, names, dataset, answer) for answer in answers]
    n_values = sum(1 if answer.name else len(names) for answer in answers)
    limits.require_answers(dataset.table.n_rows, n_values)
    with _naming_flaws(dataset), Workers(n_jobs) as workers:
        outputs = _answer_all(mixture, dataset.table, answers, preparation, workers)
    if dataset.ids is None:
        return outputs
    return [
        answer.in_pandas(output, dataset.ids, names)
        for output, answer in zip(outputs, answers, strict=True)
    ]


def _answer_all(
    mixture: Density,
    table: Table,
    answers: Sequence[Answer],
    preparation: Preparation | None,
    workers: Workers,
) -> list[Array]:
    names, far = mixture.component_names, np.zeros(table.n_rows, bool)
    outputs = [answer.blank(names, table.n_rows) for answer in answers]
    mismatch = preparation and _mismatch(mixture, table, answers, preparation)
    cohort = mixture.cohort if preparation and LABELS in answers else None

    def fill(chunk: Chunk) -> None:
        rows, log_jacobians = slice(chunk.offset, chunk.offset + chunk.n_rows), np.zeros(1)
        if preparation:
            chunk, log_jacobians = preparation.take(rows).apply(mixture, chunk)
        posterior = mixture.posterior(chunk)
        posterior[:, -1] += log_jacobians
        if cohort:
            far[rows] = True if mismatch else cohort.is_far(chunk, posterior[:, :-1].argmax(axis=1))
        for output, answer in zip(outputs, answers, strict=True):
            output[rows] = answer.extract(posterior, names.to_numpy())

    table.map(fill, workers)
    if mismatch:
        warnings.warn(f"No row was assigned, because {mismatch}.", stacklevel=6)
    elif len(far) >= FEWEST_ROWS and far.mean() > 0.5:
        warnings.warn(f"Most rows of the table are far from every cluster. {CURE}.", stacklevel=6)
    pairs = zip(outputs, answers, strict=True)
    return [_unassigned(output, far) if answer == LABELS else output for output, answer in pairs]


def _mismatch(
    mixture: Density, table: Table, answers: Sequence[Answer], preparation: Preparation
) -> str | None:
    """Say how a cohort is off as a whole. Densities are always given, since they show it."""
    if mixture.cohort is None or not {LABELS, RESPONSIBILITIES} & set(answers):
        return None
    positions = some_positions(table)
    mixture.check(rows := table.gather(positions))
    rows, _ = preparation.take(positions).apply(mixture, rows)
    if (mismatch := mixture.cohort.mismatch(rows)) and RESPONSIBILITIES in answers:
        raise ValueError(mismatch)
    return mismatch


def _unassigned(labels: Array, far: Flags) -> Array:
    if far.any():
        labels = labels if labels.dtype.kind in "if" else labels.astype(object)
        labels[far] = NOISE
    return labels


@contextlib.contextmanager
def _naming_flaws(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except FlawedCell:
        refuse_flaws(dataset, profile(dataset.table, dataset.families, SERIAL))
        raise


def _evaluate_piece(
    mixture: Density,
    columns: dict[str, pd.Index | None],
    preparation: Preparation | None,
    answer: Answer,
    chunk: Chunk,
    ids: pd.Index,
) -> Any:
    families = {name: mixture.families[name] for name in chunk.blocks}
    piece = Dataset(Table(chunk._replace(offset=0)), families, ids, columns, {}, [])
    rows = slice(chunk.offset, chunk.offset + chunk.n_rows)
    return evaluate(mixture, piece, [answer], 1, preparation and preparation.take(rows))[0]
