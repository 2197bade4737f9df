"""Any table that users pass, as a `Block`."""

import os
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.blocks import Block, is_lazy, label, matrix, numbers
from bgmm.families.catalog import title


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
