"""Matching the rows of several blocks, and per-row options to them, however ids are spelled."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.blocks import Block, computed, is_lazy, label
from bgmm.support.arrays import Array
from bgmm.support.phrases import counted

# A patient, then perhaps a sample's type, its vial, and the aliquot, which differs by platform.
_BARCODE = re.compile(r"(tcga\.\w\w\.\w{4})(?:\.(\d\d)([a-z])?(?:\..*)?)?")
_BARCODE_PARTS = (3, 2, 1)
_R_PREFIX = re.compile(r"^X(?=[\W\d_])")
_PADDING = re.compile(r"(?<=[^\W\d])\.(?=\d)|(?<!\d)(?<!\d\.)0+(?=\d)")
_SYMBOL = re.compile(r"[^\w\s.\-\N{HYPHEN}-\N{EM DASH}]")


def respelled(
    name: str, given: pd.Index, ids: pd.Index, notes: list[str] | None = None
) -> pd.Index:
    """Return a table's ids, with those that are other spellings of the data's `ids` replaced.

    Every match by id goes through here. It is told in `notes` or, without them, in a warning.
    """
    is_numbered = any(isinstance(index, pd.RangeIndex) for index in (given, ids))
    if is_numbered or {given.dtype.kind, ids.dtype.kind} <= set("iuf"):
        return given
    if given.equals(ids) or (unmatched := given[~given.isin(ids)]).empty:
        return given
    try:
        pairs = pair_spellings(unmatched.tolist(), ids[~ids.isin(given)].tolist())
    except ValueError as error:
        raise ValueError(
            f"the ids of {name} are spelled unlike the data's, and {error}. "
            "Spell the ids alike in both, or keep one row for each"
        ) from None
    if not pairs:
        return given
    example = "{!r} is {!r}".format(*next(iter(pairs.items())))
    note = f"Matched {counted(len(pairs), 'id')} of {name} despite another spelling: {example}."
    if notes is None:
        warnings.warn(note, stacklevel=2)
    else:
        notes.append(note)
    return pd.Index([pairs.get(id_, id_) for id_ in given], name=given.name)


def matching(name: str, given: pd.Index, ids: pd.Index) -> pd.Index:
    """Return those of a table's ids that the data have, under any spelling."""
    distinct = given.unique()
    return distinct[respelled(name, distinct, ids, []).isin(ids)]


def align(
    blocks: Sequence[Block], notes: list[str] | None = None
) -> tuple[list[Block], pd.Index | None]:
    """Give all blocks the same rows: by id where all have ids, otherwise by position."""
    first, named = blocks[0], [block for block in blocks if block.ids is not None]
    if _ids_differ(named):
        named = [_with_fetched_ids(block) for block in named]
        if len(named) == len(blocks):
            return _by_id(named, notes)
    for block in blocks:
        _check_length(first, block)
    if _ids_differ(named):
        raise ValueError("the blocks' row ids differ and one has none; pass it as a DataFrame")
    return list(blocks), named[0].ids if named else None


def _ids_differ(named: Sequence[Block]) -> bool:
    return any(not block.ids.equals(named[0].ids) for block in named[1:])  # type: ignore[union-attr]


def _with_fetched_ids(block: Block) -> Block:
    ids = computed(block.ids)
    if ids is not block.ids and not ids.is_unique:
        raise ValueError(
            f"the blocks' row ids differ, and those of {block.title} repeat, as they do when each "
            "partition counts from 0. Call set_index with a column of ids, or match the rows by "
            "position with .to_dask_array()"
        )
    return block._replace(ids=ids)


def _by_id(blocks: Sequence[Block], notes: list[str] | None) -> tuple[list[Block], pd.Index]:
    first, matched = blocks[0], [blocks[0]]
    ids: pd.Index = first.ids
    for block in blocks[1:]:
        given = respelled(block.title, block.ids, ids, notes)
        shared = given.isin(ids)
        if not shared.any():
            raise ValueError(_explain_disjoint(first, block))
        ids = ids if shared.all() else ids.append(given[~shared])
        matched.append(block._replace(ids=given))
    return [_reindexed(block, ids) for block in matched], ids


def per_row(
    name: str, values: Any, ids: pd.Index | None, n_rows: int, notes: list[str] | None = None
) -> Array:
    """Return an option with a value for each row; a Series or dict is matched by id."""
    found = _one_per_row(name, values, ids, n_rows, notes)
    if found.dtype == object and any(map(pd.api.types.is_list_like, found)):
        raise TypeError(
            f"{name} must hold one number or string for each row; join lists and tuples into text"
        )
    return found


def _one_per_row(
    name: str, values: Any, ids: pd.Index | None, n_rows: int, notes: list[str] | None
) -> Array:
    keyed = isinstance(values, dict)
    values = pd.Series(values, dtype=object) if keyed else computed(values)
    if isinstance(values, pd.Series) and ids is None and not keyed:
        _refuse_shuffled(name, values.index, n_rows)
    if isinstance(values, pd.Series) and (keyed or ids is not None or len(values) != n_rows):
        return _by_row_id(
            name, values, pd.RangeIndex(n_rows) if ids is None else computed(ids), notes
        )
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.shape != (n_rows,):
        raise ValueError(f"{name} must have one value for each of {n_rows} rows, not {array.shape}")
    return array


def _by_row_id(name: str, values: pd.Series, ids: pd.Index, notes: list[str] | None) -> Array:
    if values.index.equals(ids):
        return values.to_numpy()
    if not values.index.is_unique:
        repeated = label(values.index[values.index.duplicated()], 0)
        raise ValueError(f"{name} has duplicate ids, such as {repeated}; give each row once")
    given = respelled(name, values.index, ids, notes)
    if not (shared := given.isin(ids)).any():
        raise ValueError(
            f"{name} shares no id with the data (it has {label(given, 0)}, the data "
            f"{label(ids, 0)}); index it by row id, or pass a plain array in row order"
        )
    if not ids.is_unique:
        raise ValueError(
            f"{name} cannot be matched to the data's row ids, which repeat; "
            "pass a plain array in row order"
        )
    if notes is not None and not shared.all():
        notes.append(
            f"The data lack {(~shared).sum():,} of the {len(given):,} ids of {name}, "
            f"such as {label(given[~shared], 0)}."
        )
    return values.astype(object).set_axis(given).reindex(ids).to_numpy()


def _refuse_shuffled(name: str, index: pd.Index, n_rows: int) -> None:
    numbers = pd.RangeIndex(n_rows)
    if len(index) == n_rows and not index.equals(numbers) and numbers.isin(index).all():
        raise ValueError(
            f"{name} is indexed by shuffled row numbers, and the data have no ids. Pass "
            "its .to_numpy() to match by position, or its .sort_index() to match by number"
        )


def _check_length(first: Block, other: Block) -> None:
    n, (m, width) = len(first.values), other.values.shape
    if n != m:
        transposed = n == width or first.values.shape[1] in (m, width)
        raise ValueError(
            f"{first.title} has {n} rows but {other.title} has {m}. "
            + ("If a table is transposed, pass table.T. " if transposed else "")
            + "Give both the same rows, or pass DataFrames, which are matched by row id"
        )


def _reindexed(block: Block, ids: pd.Index) -> Block:
    given: pd.Index = block.ids
    if given.equals(ids):
        return block
    if is_lazy(block.values):
        from bgmm.data.distributed.blocks import reordered

        return block._replace(values=reordered(block.values, given.get_indexer(ids)))
    values = np.full((len(ids), block.values.shape[1]), np.nan, np.result_type(block.values, "f4"))
    values[ids.get_indexer(given)] = block.values
    return block._replace(values=values)


def _overlap(first: pd.Index | None, second: pd.Index | None) -> int:
    if first is None or second is None or isinstance(first, pd.RangeIndex):
        return 0
    return int(first.isin(second).sum())


def _explain_disjoint(first: Block, other: Block) -> str:
    text = (
        f"{first.title} and {other.title} have no row id in common "
        f"(their first ids are {label(first.ids, 0)} and {label(other.ids, 0)}). "
    )
    if shared := _overlap(first.columns, other.columns):
        return text + (
            f"They share {shared} column names, so both are probably transposed: to cluster the "
            "columns, pass table.T (on the command line, --cluster columns)"
        )
    if _overlap(first.columns, other.ids) or _overlap(other.columns, first.ids):
        return text + "One's rows are the other's columns, so one is transposed: pass its .T"
    return text + "Spell and type the ids alike in both, and check that neither is transposed"


def pair_spellings(first: Iterable[Any], second: Iterable[Any]) -> dict[Any, Any]:
    """Return, for each id of `first` that has one, its other spelling in `second`.

    The closest likeness comes first: that of the whole id, then of ever shorter TCGA barcodes.
    An id that could be any of several raises a ValueError.
    """
    right = _plain_forms(second)
    left = _plain_forms(first) if right else {}
    found: dict[Any, Any] = {}
    for n_parts in (0, *_BARCODE_PARTS):
        by_key = defaultdict(list)
        for id_, plain in right.items():
            by_key[_key(plain, n_parts)].append(id_)
        by_key.pop(None, None)
        pairs = [
            (id_, other)
            for id_, plain in left.items()
            for other in by_key.get(_key(plain, n_parts), ())
            if not (_differ_in_symbols(id_, other) or _differ_in_sample(plain, right[other]))
        ]
        _refuse_ambiguous(pairs)
        for id_, other in pairs:
            found[id_] = other
            del left[id_], right[other]
    return found


def _plain_forms(ids: Iterable[Any]) -> dict[Any, str]:
    """Drop letter case, the kind of punctuation, and the X that R puts before a digit."""
    return {
        id_: re.sub(r"[\W_]", ".", _R_PREFIX.sub("", str(id_).strip())).casefold()
        for id_ in ids
        if isinstance(id_, str | Integral)
    }


def _key(plain: str, n_parts: int) -> Any:
    """Return the first parts of a barcode if it has so many; for 0, the id without padding."""
    if not n_parts:
        return _PADDING.sub("", plain)
    parts = barcode.groups()[:n_parts] if (barcode := _BARCODE.fullmatch(plain)) else (None,)
    return parts if all(parts) else None


def _differ_in_symbols(first: Any, second: Any) -> bool:
    """Whether ids differ as CD4+ and CD4- do. R's dot may stand for any symbol."""
    texts = str(first), str(second)
    is_from_r = any(re.fullmatch(r"[\w.]*\.[\w.]*", text) for text in texts)
    return not is_from_r and _SYMBOL.findall(texts[0]) != _SYMBOL.findall(texts[1])


def _differ_in_sample(first: str, second: str) -> bool:
    """Whether two barcodes are of different types, as a tumour and normal tissue are."""
    types = [barcode[2] for barcode in map(_BARCODE.fullmatch, (first, second)) if barcode]
    return len(set(types) - {None}) > 1


def _refuse_ambiguous(pairs: list[tuple[Any, Any]]) -> None:
    for side in (0, 1):
        for id_, count in Counter(pair[side] for pair in pairs).most_common(1):
            if count > 1:
                others = [repr(pair[1 - side]) for pair in pairs if pair[side] == id_]
                raise ValueError(f"{id_!r} could be {' or '.join(others[:3])}")
