"""Evaluating a mixture on rows, through the same pass that fits it."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.blocks import Block
from bgmm.data.dataset import Dataset, assemble, read_blocks
from bgmm.data.design import new_design
from bgmm.data.profile import profile, refuse_flaws
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.model.answers import LABELS, RESPONSIBILITIES, Answer
from bgmm.model.cohort import CURE, FEWEST_ROWS, some_positions
from bgmm.model.density import NOISE, Density, FlawedCell
from bgmm.support import limits
from bgmm.support.arrays import Array, Flags
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.base import Transform, transformed
from bgmm.transforms.covariates import DESIGN
from bgmm.transforms.links import Assay
from bgmm.transforms.rescaling import Margins, Rescaling

_DRAWN_CELLS, _FEWEST_DRAWN, _MOST_DRAWN = 2**23, 500, 20_000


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
    if mixture.covariates:
        design = new_design(mixture.covariates.variables, covariates, dataset, rescale)
        dataset = dataset.with_block(DESIGN, design)
    elif covariates is not None:
        raise ValueError("the model was fitted without covariates; leave them out")
    with _naming_flaws(dataset):
        adjustments = _with_rescaling(mixture, dataset.table) if rescale else mixture.adjustments
    if notes is not None:
        notes += dataset.notes
    return evaluate(mixture, dataset, answers, adjustments=adjustments)


def read_new_data(mixture: Density, data: Mapping[str, Any], allow_absent: bool = False) -> Dataset:
    """Align new blocks, and keep the model's columns."""
    tables = {name: table for name, table in data.items() if table is not None}
    for name in (name for name in tables if name not in mixture.schemas):
        fitted = " and ".join(f"{name}=" for name in mixture.parameters)
        raise ValueError(f"the model was fitted without {title(name)}; pass {fitted} only")
    blocks, families = read_blocks({name: (mixture.sources[name], tables[name]) for name in tables})
    # A block whose columns were all set aside still contributes its rows.
    return assemble([_matched(mixture, block, allow_absent) for block in blocks], families)


def _matched(mixture: Density, block: Block, allow_absent: bool) -> Block:
    """Find a block's modelled columns and, for an assay, as many of the others as it has."""
    schema, link = mixture.schemas[block.name], mixture.links.get(block.name)
    modelled, width = schema.match(block, allow_absent), block.values.shape[1]
    if not isinstance(link, Assay) or len(schema.kept) == len(schema.columns):
        return modelled
    if block.columns is None or not schema.named:
        is_whole = width == len(schema.columns)
        block = block._replace(columns=schema.columns if is_whole else schema.modelled)
    if link.is_rowwise and 2 * width < len(schema.columns) and not allow_absent:
        warnings.warn(
            f"Each row of {block.title} is scaled by all its cells, and it has only {width:,} of "
            f"the {len(schema.columns):,} fitted columns. Pass the others too, if you have them.",
            stacklevel=7,
        )
    return schema._replace(named=True, kept=np.arange(len(schema.columns))).match(block, True)


def evaluate(
    mixture: Density,
    dataset: Dataset,
    answers: Sequence[Answer],
    n_jobs: int | None = None,
    adjustments: Sequence[Transform] | None = None,
) -> list[Any]:
    """Return each answer for all rows: as pandas, by id, if the data have ids.

    Rows without a list of `adjustments` are taken as fitted ones: already adjusted, and never far.
    """
    names = mixture.component_names
    if dataset.table.is_lazy:
        from bgmm.model.lazy import evaluate_lazily  # which imports Dask

        on_piece = functools.partial(_evaluate_piece, mixture, dataset.columns, adjustments)
        return [evaluate_lazily(on_piece, names, dataset, answer) for answer in answers]
    n_values = sum(1 if answer.name else len(names) for answer in answers)
    limits.require_answers(dataset.table.n_rows, n_values)
    with _naming_flaws(dataset), Workers(n_jobs) as workers:
        outputs = _answer_all(mixture, dataset.table, answers, adjustments, workers)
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
    adjustments: Sequence[Transform] | None,
    workers: Workers,
) -> list[Array]:
    names, far = mixture.component_names, np.zeros(table.n_rows, bool)
    outputs = [answer.blank(names, table.n_rows) for answer in answers]
    mismatch = adjustments is not None and _mismatch(mixture, table, answers, adjustments)
    cohort = mixture.cohort if adjustments is not None and LABELS in answers else None

    def fill(chunk: Chunk) -> None:
        rows = slice(chunk.offset, chunk.offset + chunk.n_rows)
        chunk = _adjusted(mixture, adjustments, chunk) if adjustments else chunk
        posterior = mixture.posterior(chunk)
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
    mixture: Density, table: Table, answers: Sequence[Answer], adjustments: Sequence[Transform]
) -> str | None:
    """Say how a cohort is off as a whole. Densities are always given, since they show it."""
    if mixture.cohort is None or not {LABELS, RESPONSIBILITIES} & set(answers):
        return None
    rows = _adjusted(mixture, adjustments, table.gather(some_positions(table)))
    if (mismatch := mixture.cohort.mismatch(rows)) and RESPONSIBILITIES in answers:
        raise ValueError(mismatch)
    return mismatch


def _adjusted(mixture: Density, adjustments: Sequence[Transform], chunk: Chunk) -> Chunk:
    mixture.check(chunk, mixture.sources)  # first, since moving a bad cell would hide it
    return transformed(adjustments, chunk)


def _with_rescaling(mixture: Density, table: Table) -> list[Transform]:
    """Return a model's adjustments, with a rescaling of these rows before any covariates."""
    if len(positions := some_positions(table)) < FEWEST_ROWS:
        raise ValueError(
            f"rescale=True needs a cohort of at least {FEWEST_ROWS} rows, not {len(positions)}. "
            "Pass the whole cohort, or normalise these rows together with the fitted ones"
        )
    covariates, margins = mixture.covariates, {}
    links = [one for one in mixture.adjustments if one is not covariates]
    rows = _adjusted(mixture, links, table.gather(positions))
    for name, family in mixture.continuous_families.items():
        if name in rows.blocks:
            target = mixture.cohort.margins[name] if mixture.cohort else _drawn(mixture, name)
            if covariates:
                target = target.with_effects(rows.blocks[DESIGN], *covariates.effects[name][1:])
            margins[name] = Margins.of(family, rows.cells(name), np.ones(rows.n_rows)), target
    return [*links, Rescaling(margins), *([covariates] if covariates else [])]


def _drawn(mixture: Density, name: str) -> Margins:
    """Return the margins of a model that has no fitted cohort, from its own draws."""
    family, rng = mixture.continuous_families[name], np.random.default_rng(0)
    size = np.clip(_DRAWN_CELLS // len(mixture.columns[name]), _FEWEST_DRAWN, _MOST_DRAWN)
    codes = rng.choice(mixture.n_components, size, p=mixture.weights / mixture.weights.sum())
    return Margins.of(family, family.draw(mixture.parameters[name], codes, rng), np.ones(size))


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
    adjustments: Sequence[Transform] | None,
    answer: Answer,
    chunk: Chunk,
    ids: pd.Index,
) -> Any:
    every = mixture.families if adjustments is None else mixture.sources
    families = {name: every[name] for name in columns}
    piece = Dataset(Table(chunk._replace(offset=0)), families, ids, columns, {}, [])
    return evaluate(mixture, piece, [answer], 1, adjustments)[0]
