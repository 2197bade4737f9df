"""Matching the rows of several blocks, and per-row options to them, however ids are spelled."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.blocks import Block, computed, is_lazy, label, without_placeholders
from bgmm.io.tables.names import without_version
from bgmm.support.arrays import Array
from bgmm.support.phrases import counted

# A patient, then perhaps a sample's type, its vial, and the aliquot, which differs by platform.
_BARCODE = re.compile(r"(tcga\.\w\w\.\w{4})(?:\.(\d\d)([a-z])?(\..*)?)?")
_BARCODE_PARTS = (3, 2, 1)
_FIRST_NORMAL_TYPE = "10"  # 01 to 09 are tumours; then come normal tissues, and controls
# featureCounts names a sample by its alignments: out/S1.sorted.bam, or out/S1/Aligned.out.bam.
_BAM = re.compile(r"^(?:.*?/)??([^/]+?)(?:[._/]?Aligned|[._](?:sort\w*|out|markdup|dedup))*\.bam$")
_R_PREFIX = re.compile(r"^X(?=[\W\d_])")
_PADDING = re.compile(r"(?<=[^\W\d])\.(?=\d)|(?<!\d)(?<!\d\.)0+(?=\d)")
_SYMBOL = re.compile(r"[^\w\s.\-\N{HYPHEN}-\N{EM DASH}]")


def respelled(
    name: str, given: pd.Index, ids: pd.Index, notes: list[str] | None = None
) -> pd.Index:
    """Return a table's ids, with those that are other spellings of the data's `ids` replaced.

    The match is one to one. It is told in `notes` or, without them, in a warning.
    """
    if _must_be_equal(given, ids):
        return given
    pairs = _pairs(name, given[~given.isin(ids)], ids[~ids.isin(given)], notes)
    _tell_matches(name, list(pairs.items()), notes)
    return pd.Index([pairs.get(id_, id_) for id_ in given], name=given.name) if pairs else given


def rows_for(
    name: str,
    given: pd.Index,
    ids: pd.Index,
    notes: list[str] | None = None,
    tumours_only: bool = False,
) -> Array:
    """Return the row (n,) of a table that describes each of the data's `ids`, or -1.

    Unlike in `respelled`, a TCGA patient's row serves all of that patient's samples. With
    `tumours_only` it passes normal tissue by, as a subtype should.
    """
    rows = given.get_indexer(ids)
    if _must_be_equal(given, ids) or (open_ids := ids[rows < 0].unique()).empty:
        return rows
    covering = _covering(given, open_ids)
    spare = given[~(given.isin(ids) | given.isin(list(covering.values())))]
    sources = covering | {id_: own for own, id_ in _pairs(name, spare, open_ids, notes).items()}
    if normal := [(own, id_) for id_, own in sources.items() if _is_patient_and_normal(own, id_)]:
        _tell_normal(name, normal, notes, used=not tumours_only)
        for _, id_ in normal if tumours_only else ():
            del sources[id_]
    _tell_matches(name, [(own, id_) for id_, own in sources.items()], notes)
    return given.get_indexer([sources.get(id_, id_) for id_ in ids]) if sources else rows


def matching(name: str, given: pd.Index, ids: pd.Index) -> pd.Index:
    """Return those of a table's ids that the data have, under any spelling."""
    rows = rows_for(name, distinct := given.unique(), ids, [])
    return distinct[np.unique(rows[rows >= 0])]


def _must_be_equal(given: pd.Index, ids: pd.Index) -> bool:
    """Whether no other spelling need be sought, as for row numbers."""
    is_numbered = any(isinstance(index, pd.RangeIndex) for index in (given, ids))
    return is_numbered or {given.dtype.kind, ids.dtype.kind} <= set("iuf") or given.equals(ids)


def _pairs(name: str, given: pd.Index, ids: pd.Index, notes: list[str] | None) -> dict[Any, Any]:
    try:
        pairs, normal = pair_spellings(given.tolist(), ids.tolist()) if len(given) else ({}, [])
    except ValueError as error:
        raise ValueError(
            f"the ids of {name} are spelled unlike the data's, and {error}. "
            "Spell the ids alike in both, or keep one row for each"
        ) from None
    if normal:
        _tell_normal(name, normal, notes, used=False)
    return pairs


def _tell_matches(name: str, pairs: list[tuple[Any, Any]], notes: list[str] | None) -> None:
    if pairs:
        count, example = counted(len(dict(pairs)), "id"), "{!r} is {!r}".format(*pairs[0])
        _tell(f"Matched {count} of {name} despite another spelling: {example}.", notes)


def _tell_normal(
    name: str, pairs: list[tuple[Any, Any]], notes: list[str] | None, used: bool
) -> None:
    patient, sample = sorted(pairs[0], key=len)
    fate = "also describe" if used else "stand for tumours, so they were not matched to"
    samples = f"{counted(len(pairs), 'sample')} of normal tissue ({patient!r} and {sample!r})"
    _tell(f"In matching {name}, patients' ids {fate} {samples}.", notes)


def _tell(note: str, notes: list[str] | None) -> None:
    if notes is None:
        warnings.warn(note, stacklevel=4)
    else:
        notes.append(note)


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
    name: str,
    values: Any,
    ids: pd.Index | None,
    n_rows: int,
    notes: list[str] | None = None,
    tumours_only: bool = False,
) -> Array:
    """Return an option with a value for each row; a Series or dict is matched by id."""
    keyed = isinstance(values, dict)
    values = without_placeholders(pd.Series(values, dtype=object) if keyed else computed(values))
    if isinstance(values, pd.Series) and ids is None and not keyed:
        _refuse_shuffled(name, values.index, n_rows)
    if isinstance(values, pd.Series) and (keyed or ids is not None or len(values) != n_rows):
        ids = pd.RangeIndex(n_rows) if ids is None else computed(ids)
        found = _by_row_id(name, values, ids, notes, tumours_only)
    else:
        found = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if found.shape != (n_rows,):
        raise ValueError(f"{name} must have one value for each of {n_rows} rows, not {found.shape}")
    if found.dtype == object and any(map(pd.api.types.is_list_like, found)):
        raise TypeError(
            f"{name} must hold one number or string for each row; join lists and tuples into text"
        )
    return found


def _by_row_id(
    name: str, values: pd.Series, ids: pd.Index, notes: list[str] | None, tumours_only: bool
) -> Array:
    if values.index.equals(ids):
        return values.to_numpy()
    if not values.index.is_unique:
        repeated = label(values.index[values.index.duplicated()], 0)
        raise ValueError(f"{name} has duplicate ids, such as {repeated}; give each row once")
    given = values.index
    rows = rows_for(name, given, ids, notes, tumours_only)
    if not (shared := np.isin(np.arange(len(given)), rows)).any():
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
    return np.append(values.astype(object).to_numpy(), np.nan)[rows]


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
    if _is_patient_and_normal(first.ids[0], other.ids[0]):  # type: ignore[index]
        return text + "A patient's id stands for the tumour: give normal tissue its full barcode"
    if shared := _overlap(first.columns, other.columns):
        return text + (
            f"They share {shared} column names, so both are probably transposed: to cluster the "
            "columns, pass table.T (on the command line, --cluster columns)"
        )
    if _overlap(first.columns, other.ids) or _overlap(other.columns, first.ids):
        return text + "One's rows are the other's columns, so one is transposed: pass its .T"
    return text + "Spell and type the ids alike in both, and check that neither is transposed"


def pair_spellings(
    first: Iterable[Any], second: Iterable[Any]
) -> tuple[dict[Any, Any], list[tuple[Any, Any]]]:
    """Return, for each id of `first` that has one, its other spelling in `second`.

    The closest likeness comes first: that of the whole id, then of ever shorter TCGA barcodes.
    An id that could be any of several raises a ValueError. A patient stands for the tumour;
    the pairs of a patient and normal tissue, which are not made, are returned as well.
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
        normal = [pair for pair in pairs if n_parts == 1 and _is_patient_and_normal(*pair)]
        pairs = [pair for pair in pairs if pair not in normal]
        _refuse_ambiguous(pairs)
        for id_, other in pairs:
            found[id_] = other
            del left[id_], right[other]
    return found, normal


def _barcodes(ids: Iterable[Any]) -> dict[Any, tuple[str, ...]]:
    """Return the parts of those ids that are TCGA barcodes."""
    likely = (id_ for id_ in ids if isinstance(id_, str) and "tcga" in id_.lower())
    found = {id_: _BARCODE.fullmatch(plain) for id_, plain in _plain_forms(likely).items()}
    return {id_: tuple(filter(None, parts.groups())) for id_, parts in found.items() if parts}


def _covering(given: pd.Index, ids: pd.Index) -> dict[Any, Any]:
    """Return, for each barcode of `ids`, the longest of the given ones that it merely extends."""
    samples = _barcodes(ids)
    known = {parts: id_ for id_, parts in _barcodes(given if samples else ()).items()}
    return {
        id_: known[parts[:n]]
        for id_, parts in samples.items()
        for n in range(1, len(parts))
        if parts[:n] in known
    }


def _is_patient_and_normal(first: Any, second: Any) -> bool:
    """Whether one id is a TCGA patient's, and the other that of any sample that is no tumour."""
    types = sorted("".join(parts[1:2]) for parts in _barcodes([first, second]).values())
    return len(types) == 2 and not types[0] and types[1] >= _FIRST_NORMAL_TYPE


def _plain_forms(ids: Iterable[Any]) -> dict[Any, str]:
    """Drop letter case, the kind of punctuation, and the X that R puts before a digit."""
    return {
        id_: re.sub(r"[\W_]", ".", _R_PREFIX.sub("", _core(id_))).casefold()
        for id_ in ids
        if isinstance(id_, str | Integral)
    }


def _core(id_: Any) -> str:
    """Return an id without its version, or without the path and endings of a BAM file."""
    return without_version(_BAM.sub(r"\1", str(id_).strip()))


def _key(plain: str, n_parts: int) -> Any:
    """Return the first parts of a barcode if it has so many; for 0, the id without padding."""
    if not n_parts:
        return _PADDING.sub("", plain)
    parts = barcode.groups()[:n_parts] if (barcode := _BARCODE.fullmatch(plain)) else (None,)
    return parts if all(parts) else None


def _differ_in_symbols(first: Any, second: Any) -> bool:
    """Whether ids differ as CD4+ and CD4- do. R's dot may stand for any symbol."""
    texts = _core(first), _core(second)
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
