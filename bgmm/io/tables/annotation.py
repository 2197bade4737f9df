"""The columns and rows that come with measurements but are none."""

import re

from bgmm.io.tables.names import named_as_annotation
from bgmm.io.tables.numbers import MISSING, is_decorated_number, is_number
from bgmm.io.tables.raw import RawTable

_HTSEQ = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
_STAR = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
# Old versions of HTSeq write no underscores, and R puts an X before them.
READ_TOTALS = [*_STAR, *(prefix + name for name in _HTSEQ for prefix in ("__", "", "X__"))]

_COMPANION = re.compile(
    r"detection[\W_]*(?:p(?:val|\b|_)|score|$)|^effective_?length$|^Unnamed: 0", re.IGNORECASE
)
_GENOMESTUDIO_SUFFIX = re.compile(r"(?<=.)[\W_]AVG[\W_](?:Beta|Signal)$", re.IGNORECASE)
_GEO_ACCESSION = re.compile(r"^GSM\d+$")
_GEO_VALUE = re.compile("^VALUE$", re.IGNORECASE)
_FEATURE_IDS = re.compile("gene|transcript|feature|probe|ensembl|symbol|target", re.IGNORECASE)
_COORDINATES = {"start", "end", "strand", "length", "width"}


def named_annotation(names: list[str]) -> set[int]:
    """Return the positions of the headers, such as ``Length``, whose whole numbers are not data."""
    lowered = [name.lower() for name in names]
    found = {position for position, name in enumerate(lowered) if name in _COORDINATES}
    # A gene's length is no sample, whereas a fish's is a measurement.
    if found and not any(map(_FEATURE_IDS.search, names[: min(found)])):
        found = {1} if lowered[:2] in (["", "length"], ["id", "length"]) else set()
    return found | named_as_annotation(names)


def find_annotation(table: RawTable, among: set[int]) -> set[int]:
    """Return those of the given columns that hold no measurements."""
    names = table.names
    named = {i for i in named_annotation(names) & among if not _holds_fractions(table, i)}
    wordy = {i for i in table.text.keys() & among - named if _holds_only_words(table, i)}
    declared = {i for i in among if names[i] in table.options.annotations}
    return named | wordy | declared | (_companions(names) & among)


def sample_name(header: str) -> str:
    """Return a header without the quantity that GenomeStudio appends to it."""
    return _GENOMESTUDIO_SUFFIX.sub("", header)


def _companions(names: list[str]) -> set[int]:
    """Return the columns of quality scores, and all others where the format marks its samples."""
    is_sample = _sample_pattern(names).search
    if any(map(is_sample, names)):
        return {position for position, name in enumerate(names) if not is_sample(name)}
    return {i for i, name in enumerate(names) if name in READ_TOTALS or _COMPANION.search(name)}


def _sample_pattern(names: list[str]) -> re.Pattern[str]:
    """Return what marks the values: in a GEO DataSet, in a GEO sample, or else in GenomeStudio."""
    upper = {name.upper() for name in names}
    if upper >= {"ID_REF", "IDENTIFIER"} and any(map(_GEO_ACCESSION.search, names)):
        return _GEO_ACCESSION
    return _GEO_VALUE if upper >= {"ID_REF", "VALUE"} else _GENOMESTUDIO_SUFFIX


def _holds_fractions(table: RawTable, position: int) -> bool:
    return position not in table.text and bool((table.numbers[position] % 1 > 0).any())


def _holds_only_words(table: RawTable, position: int) -> bool:
    """Whether a column is text throughout: one number makes its words errors, not annotation."""
    filled = set(table.text[position]) - MISSING - {*table.options.missing}
    return not any(map(is_number, filled)) and not all(map(is_decorated_number, filled))
