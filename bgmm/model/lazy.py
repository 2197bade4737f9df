"""Labels, responsibilities and scores as Dask collections, which nothing computes until asked."""

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import pandas as pd
from dask.delayed import Delayed

from bgmm.data.dataset import Dataset
from bgmm.data.distributed.blocks import LazyIds
from bgmm.data.distributed.scheduling import shared
from bgmm.data.distributed.table import DaskTable
from bgmm.em.chunk import Chunk
from bgmm.model.answers import Answer


def evaluate_lazily(
    on_piece: Callable[..., Any], names: pd.Index, dataset: Dataset, answer: Answer
) -> Any:
    """Return one answer for all rows: a Dask Series or DataFrame if they have ids, or an array."""
    table, ids = dataset.table, dataset.ids
    assert isinstance(table, DaskTable)
    job = shared(functools.partial(on_piece, answer))
    parts = [
        table.task(at, _run, job, _ids_of(ids, span), ids is not None)
        for at, span in enumerate(table.spans)
    ]
    empty = answer.blank(names, 0)
    if ids is None:
        shapes = [(span.stop - span.start, *empty.shape[1:]) for span in table.spans]
        return da.concatenate(
            list(map(functools.partial(da.from_delayed, meta=empty), parts, shapes, strict=True))
        )
    no_ids = ids.meta if isinstance(ids, LazyIds) else ids[:0]
    meta = answer.in_pandas(empty, no_ids, names)
    return _frame(parts, meta, _divisions(ids, table.spans))


def _ids_of(ids: Any, span: slice) -> Delayed:
    if isinstance(ids, LazyIds):
        return ids.between(span.start, span.stop)
    return shared(pd.RangeIndex(span.start, span.stop) if ids is None else ids[span])


def _divisions(ids: Any, spans: list[slice]) -> tuple[int, ...] | None:
    """Return each partition's first id and the very last, if the ids are row numbers."""
    if not (isinstance(ids, pd.RangeIndex) and ids.step > 0):
        return None
    return (*(ids[span.start] for span in spans), ids[-1])


def _frame(parts: list[Delayed], meta: Any, divisions: tuple[int, ...] | None) -> Any:
    import dask.dataframe as dd  # slow to import, and not needed to predict for arrays

    # Dask would turn the numbers among a mix of cluster names and numbers into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta, divisions, verify_meta=False)


def _run(chunk: Chunk, job: Any, ids: pd.Index, by_id: bool) -> Any:
    values = job(chunk, ids)
    return values if by_id else values.to_numpy()
