"""Which ids of two tables name the same row, though they are spelled differently."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from numbers import Integral
from typing import Any

# A patient, then perhaps a sample's type, its vial, and the aliquot, which differs by platform.
_BARCODE = re.compile(r"(tcga\.\w\w\.\w{4})(?:\.(\d\d)([a-z])?(?:\..*)?)?")
_BARCODE_PARTS = (3, 2, 1)
_R_PREFIX = re.compile(r"^X(?=[\W\d_])")
_PADDING = re.compile(r"(?<=[^\W\d])\.(?=\d)|(?<!\d)(?<!\d\.)0+(?=\d)")
_SYMBOL = re.compile(r"[^\w\s.\-\N{HYPHEN}-\N{EM DASH}]")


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
