"""A user's blocks and per-row options, aligned and named."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.alignment import align, per_row
from bgmm.data.blocks import Block, computed, is_lazy, label, matrix, numbers, without_placeholders
from bgmm.data.table import Table
from bgmm.em.chunk import Chunk
from bgmm.families.catalog import title
from bgmm.families.protocol import BlockFamily
from bgmm.kernels.sweep import UNKNOWN
from bgmm.support.arrays import Array


@dataclass(frozen=True)
class Dataset:
    """The table that the numerical core reads, and the names that it does not know.

    Attributes
    ----------
    table : Table
    families : dict of BlockFamily
    ids : Index or None
        Row ids, if any block had them. Those of a Dask DataFrame are `LazyIds`.
    columns : dict of Index or None
        Each block's column names, if it had them.
    sizes : dict of int
        How many rows each block came with.
    known_names : list
        The user's names for clusters 0, 1, ..., from `known_labels`.
    notes : list of str
        How ids were matched, where that took more than equal spelling.
    """

    table: Table
    families: dict[str, BlockFamily]
    ids: pd.Index | None
    columns: dict[str, pd.Index | None]
    sizes: dict[str, int]
    known_names: list[Any]
    notes: list[str] = field(default_factory=list)

    @property
    def index(self) -> pd.Index:
        """Row ids, or row numbers. Lazy ids are fetched."""
        return pd.RangeIndex(self.table.n_rows) if self.ids is None else computed(self.ids)

    def names(self, block: str) -> pd.Index:
        """Return a block's column names, or column numbers."""
        columns = self.columns[block]
        return pd.RangeIndex(self.table.widths[block]) if columns is None else columns

    def with_block(self, name: str, cells: Any) -> Dataset:
        """Return the data with one block more, or with other cells in one."""
        whole = self.table.whole
        return replace(self, table=table_of(whole._replace(blocks=whole.blocks | {name: cells})))

    def frame(self, block: str) -> pd.DataFrame:
        """Return a block with all rows and columns, (n, p)."""
        whole = self.table.gather(np.arange(self.table.n_rows))
        values = whole.cells(block) if block in (whole.kept or {}) else whole.blocks[block]
        return pd.DataFrame(values, self.index, self.names(block), copy=False)


def read_blocks(
    tables: Mapping[str, tuple[BlockFamily, Any]],
) -> tuple[list[Block], dict[str, BlockFamily]]:
    """Have each family turn its table into numbers. Also return the families as they then are."""
    if not tables:
        raise ValueError("no data: pass a Gaussian block, a Beta block or both")
    read = {
        name: family.read(without_placeholders(table)) for name, (family, table) in tables.items()
    }
    blocks = [as_block(name, table) for name, (_, table) in read.items()]
    return blocks, {name: family for name, (family, _) in read.items()}


def assemble(
    blocks: list[Block],
    families: dict[str, BlockFamily],
    sample_weight: Any = None,
    known_labels: Any = None,
) -> Dataset:
    """Align blocks and attach the per-row options."""
    notes: list[str] = []
    aligned, ids = align(blocks, notes)
    n_rows = len(aligned[0].values)
    weights = None if sample_weight is None else _weights(sample_weight, ids, n_rows, notes)
    known, names = None, list[Any]()
    if known_labels is not None:
        known, names = encode_labels("known_labels", known_labels, ids, n_rows, notes)
    values = {block.name: block.values for block in aligned}
    kept = {block.name: block.kept for block in aligned if block.kept is not None}
    table = table_of(Chunk(values, weights, known if names else None, kept=kept or None))
    columns = {block.name: block.columns for block in blocks}
    sizes = {block.name: len(block.values) for block in blocks}
    return Dataset(table, families, ids, columns, sizes, names, notes)


def table_of(whole: Chunk) -> Table:
    """Return the kind of table that holds these blocks."""
    if not any(map(is_lazy, whole.blocks.values())):
        return Table(whole)
    from bgmm.data.distributed.table import DaskTable

    return DaskTable(whole)


def encode_labels(
    name: str, labels: Any, ids: pd.Index | None, n_rows: int, notes: list[str] | None = None
) -> tuple[Array, list]:
    """Number labels in sorted order, and return the names. None, NaN and -1 become `UNKNOWN`."""
    values = pd.Series(per_row(name, labels, ids, n_rows, notes, tumours_only=True))
    codes, found = pd.factorize(values.mask(values.isin([-1])))
    if not all(map(pd.api.types.is_scalar, found)):
        raise TypeError(f"{name} must hold one number or string for each row")
    names = [int(n) if isinstance(n, float) and n.is_integer() else n for n in found.tolist()]
    names = [n.item() if isinstance(n, np.generic) else n for n in names]
    order = sorted(range(len(names)), key=lambda at: (isinstance(names[at], str), names[at]))
    ranks = np.append(np.argsort(order), UNKNOWN).astype(int)
    return ranks[codes], [names[at] for at in order]


def _weights(sample_weight: Any, ids: pd.Index | None, n_rows: int, notes: list[str]) -> Array:
    given = per_row("sample_weight", sample_weight, ids, n_rows, notes)
    weights = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(
            f"sample_weight is {given[bad[0]]} for row {label(ids, bad[0])}; "
            "give every row a finite weight of at least 0"
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; give some rows a positive weight")
    return weights


def as_block(name: str, data: Any) -> Block:
    """Accept a DataFrame, a Series, an AnnData object, or a dense or sparse array; or Dask's."""
    if isinstance(data, str | os.PathLike):
        raise TypeError(f"{title(name)} is a path; read it first with bgmm.read_table(path)")
    if is_lazy(data):
        from bgmm.data.distributed.blocks import lazy_block

        block = lazy_block(name, data)
    elif hasattr(data, "obs_names"):
        block = _from_anndata(name, data)
    elif isinstance(data, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(data)
        unnamed = isinstance(data, pd.Series) and data.name is None
        block = Block(name, numbers(name, frame), frame.index, None if unnamed else frame.columns)
    else:
        block = Block(name, matrix(name, data))
    _check_shape(block)
    return block


def _from_anndata(name: str, data: Any) -> Block:
    if hasattr(data, "mod"):
        example = f"mdata[{next(iter(data.mod), 'rna')!r}]"
        raise TypeError(f"{title(name)} is a whole MuData; pass one modality, such as {example}")
    if data.X is None:
        raise ValueError(f"{title(name)} has no X; pass a layer with adata.to_df(layer=...)")
    values = data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
    return as_block(name, values)._replace(ids=data.obs_names, columns=data.var_names)


def _check_shape(block: Block) -> None:
    """Refuse an empty block, and repeated names. Lazy ids may repeat until they are matched."""
    if 0 in block.values.shape:
        raise ValueError(f"{block.title} is empty: its shape is {block.values.shape}")
    for kind, names in (("row id", block.ids), ("column name", block.columns)):
        if isinstance(names, pd.Index) and not names.is_unique:
            repeats = np.flatnonzero(names.duplicated())
            raise ValueError(
                f"{block.title} has a duplicate {kind}, {label(names, repeats[0])} "
                f"({len(repeats)} in all). Average or rename the duplicates; if the table is "
                "transposed, pass table.T"
            )
