"""What a column's or a row's name says: that it holds ids, annotation or measurements."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from bgmm.io.tables.raw import MISSING, RawTable, is_decorated_number, is_number, is_word

_THINGS = (
    "gene|probe|probeset|cpg|site|feature|transcript|protein|orf|locus|marker|sample|patient"
    "|subject|case|donor|individual|cell|tumou?r|row|entrez|entrezgene|hugo|ensembl|ilmn"
)
_LABELS = "id|idref|identifier|name|symbol|barcode|accession|index|number|no|nr"
_ID_NAME = re.compile(rf"(?:{_THINGS})?(?:{_LABELS})?s?(?<!^s)")
_ID_SUFFIX = re.compile(r"(?:[_ .][Ii]|[a-z]I)[Dd]$")
_ANNOTATION_NAME = re.compile(
    rf"(?:{_THINGS})(?:{_LABELS}|ids)|id|name|symbol|description|cytoband|gweight|gorder"
    r"|\w*entrez\w*|chr|chrom|chromosome|mapinfo|genomiccoordinate|genelength|transcriptlength"
)
_CHROMOSOME_NAME = re.compile("chr|chrom|chromosome|chromosomename|seqnames?")
_COORDINATE_NAME = re.compile(
    "(?:chrom|gene|tx)?(?:start|end|stop)(?:position|pos|bp)?|pos|position|strand|length|width"
)

_HTSEQ = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
STAR_TOTALS = ("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous")
# Old versions of HTSeq write no underscores, and R puts an X before them.
READ_TOTALS = [*STAR_TOTALS, *(prefix + name for name in _HTSEQ for prefix in ("__", "", "X__"))]
SOLE_VALUE = "sample_value"  # the column of a file that has one sample and no header
# Ensembl's and RefSeq's ids. GENCODE may add a version on GRCh37 (_2) and the rest of a FASTA
# header. Anything else that follows, such as _PAR_Y, tells genes apart.
_VERSIONED = re.compile(r"^(ENS[A-Z]+\d+|[NX][MRP]_\d+)\.\d+(?:_\d+)?(?:\|ENS.*\|$)?")

_COMPANION = re.compile(
    r"detection[\W_]*(?:p(?:val|\b|_)|score|$)|^effective_?length$|^Unnamed: 0", re.IGNORECASE
)
_P_VALUE = re.compile(r"(.+?)[\W_]+(?:p[\W_]?val(?:ue)?|det[\W_]?p(?:val)?)s?", re.IGNORECASE)
_GENOMESTUDIO_SUFFIX = re.compile(r"(?<=.)[\W_]AVG[\W_](?:Beta|Signal)$", re.IGNORECASE)
_GEO_ACCESSION = re.compile(r"^GSM\d+$")
_GEO_VALUE = re.compile("^VALUE$", re.IGNORECASE)
_FEATURE_IDS = re.compile("gene|transcript|feature|probe|ensembl|symbol|target", re.IGNORECASE)
_COORDINATES = {"start", "end", "strand", "length", "width"}


def names_ids(name: str) -> bool:
    """Whether a header is blank or announces ids, as ``gene`` and ``Sample ID`` do."""
    is_known = _ID_NAME.fullmatch(squeeze(name)) or _ID_SUFFIX.search(name)
    return bool(is_known) and not is_number(name)


def without_version(name: str) -> str:
    """Return a gene's or a transcript's id as it is in every release."""
    return _VERSIONED.sub(r"\1", name)


def find_features(wanted: pd.Index, given: pd.Index) -> np.ndarray:
    """Return where each wanted name is among the given ones, under any version, or -1."""
    positions = given.get_indexer(wanted)
    if len(absent := np.flatnonzero(positions < 0)):
        spare = np.setdiff1d(np.arange(len(given)), positions)
        left, right = _by_stable_id(wanted, absent), _by_stable_id(given, spare)
        shared = left.index.intersection(right.index)
        positions[left[shared].to_numpy()] = right[shared].to_numpy()
    return positions


def _by_stable_id(names: pd.Index, positions: np.ndarray) -> pd.Series:
    """Return positions by their ids without versions. Two versions of one id are left out."""
    ids = [without_version(n) if isinstance(n, str) else n for n in names[positions]]
    found = pd.Series(positions, pd.Index(ids, object, tupleize_cols=False))
    return found[~found.index.duplicated(keep=False)]


def named_as_annotation(names: Sequence[str]) -> set[int]:
    """Return the positions of headers, such as ``Entrez_Gene_Id``, whose numbers are not data."""
    squeezed = [squeeze(name) for name in names]
    patterns = [_ANNOTATION_NAME]
    # Away from a chromosome, "length" or "position" may well be a measurement.
    if any(map(_CHROMOSOME_NAME.fullmatch, squeezed)):
        patterns += [_CHROMOSOME_NAME, _COORDINATE_NAME]
    return {
        position
        for position, name in enumerate(squeezed)
        if _ID_SUFFIX.search(names[position]) or any(known.fullmatch(name) for known in patterns)
    }


def could_be_values(labels: Sequence[str], *, table_has_fractions: bool) -> bool:
    """Whether the supposed ids or headers could as well be a column or row of measurements."""
    if any(map(is_word, labels)):
        # A stray word must not turn a column of measurements into ids.
        return 2 * sum(is_number(label) and not label.isdecimal() for label in labels) > len(labels)
    if all(label in MISSING for label in labels):
        return False
    if any(re.fullmatch(r"0\d+", label) for label in labels):
        return False
    if len(labels) < 3 or not all(label.isdecimal() for label in labels):
        return True
    counts_up = all(int(second) == int(first) + 1 for first, second in pairwise(labels))
    return not counts_up and not (table_has_fractions and len(set(labels)) == len(labels))


def squeeze(name: str) -> str:
    """Return a name without its punctuation and letter case."""
    return re.sub(r"[\W_]", "", name).lower()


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
    return (
        named | wordy | declared | (_companions(names) & among) | _scores(names, among - declared)
    )


def sample_name(header: str) -> str:
    """Return a header without the quantity that GenomeStudio appends to it."""
    return _GENOMESTUDIO_SUFFIX.sub("", header)


def _companions(names: list[str]) -> set[int]:
    """Return the columns of quality scores, and all others where the format marks its samples."""
    is_sample = _sample_pattern(names).search
    if any(map(is_sample, names)):
        return {position for position, name in enumerate(names) if not is_sample(name)}
    return {i for i, name in enumerate(names) if name in READ_TOTALS or _COMPANION.search(name)}


def _scores(names: list[str], among: set[int]) -> set[int]:
    """Return the p-values that follow a sample's values. By themselves, p-values are data."""
    stems = {i: found[1] for i in among if (found := _P_VALUE.fullmatch(names[i]))}
    values = among - stems.keys()
    return {i for i, stem in stems.items() if i - 1 in values and names[i - 1].startswith(stem)}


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
