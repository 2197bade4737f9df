"""What a column's name says about it: that it holds ids, annotation or measurements."""

import re
from collections.abc import Sequence
from itertools import pairwise

from bgmm.io.tables.numbers import MISSING, is_number, is_word

_THINGS = (
    "gene|probe|probeset|cpg|site|feature|transcript|protein|orf|locus|marker|sample|patient"
    "|subject|case|donor|individual|cell|tumou?r|row|entrez|entrezgene|hugo|ensembl|ilmn"
)
_LABELS = "id|idref|identifier|name|symbol|barcode|accession|index|number|no|nr"
_ID_NAME = re.compile(rf"(?:{_THINGS})?(?:{_LABELS})?s?(?<!^s)")
_ID_SUFFIX = re.compile(r"(?:[_ .][Ii]|[a-z]I)[Dd]$")
_ANNOTATION_NAME = re.compile(
    rf"(?:{_THINGS})(?:{_LABELS})|id|name|symbol|description|cytoband|gweight|gorder|\w*entrez\w*"
    "|chr|chrom|chromosome|mapinfo|genomiccoordinate|genelength|transcriptlength"
)
_CHROMOSOME_NAME = re.compile("chr|chrom|chromosome|chromosomename|seqnames?")
_COORDINATE_NAME = re.compile(
    "(?:chrom|gene|tx)?(?:start|end|stop)(?:position|pos|bp)?|pos|position|strand|length|width"
)


def names_ids(name: str) -> bool:
    """Whether a header is blank or announces ids, as ``gene`` and ``Sample ID`` do."""
    is_known = _ID_NAME.fullmatch(_squeeze(name)) or _ID_SUFFIX.search(name)
    return bool(is_known) and not is_number(name)


def named_as_annotation(names: Sequence[str]) -> set[int]:
    """Return the positions of headers, such as ``Entrez_Gene_Id``, whose numbers are not data."""
    squeezed = [_squeeze(name) for name in names]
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


def _squeeze(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
