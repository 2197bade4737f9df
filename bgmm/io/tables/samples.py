"""Files of one sample each, and pairs of methylation signals, as a column for each sample."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bgmm.io.tables.names import SOLE_VALUE, find_features, squeeze
from bgmm.support.phrases import counted, first_few

# The read counts of salmon, kallisto, RSEM, STAR (those that suit any library) and HTSeq.
_READS = ("numreads", "estcounts", "expectedcount", "unstranded", squeeze(SOLE_VALUE))
COUNTS = "counts"
# What programs and pipelines call their files and folders, which is no part of a sample's name.
_STOCK_WORDS = (
    r"salmon|kallisto|rsem|star|htseq|featurecounts|quant|abundance|genes?|isoforms|results|counts?"
    r"|fpkm|out\.tab|rna_seq\.augmented|sf|tsv|tab|txt|csv|xlsx|parquet|gz|zst"
)
_STOCK_ENDING = re.compile(
    rf"(?:(?:^|[._-])(?:{_STOCK_WORDS})|[._-]?ReadsPerGene(?:\.out)?)+$", re.IGNORECASE
)
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
GDC_SHEET = "gdc_sample_sheet"
_SIGNAL = r"(?:signals?|intensit(?:y|ies))"
_CHANNEL = re.compile(
    rf"[\W_]*(?:(?<=.)signal[\W_]?(?P<letter>[ab])$|(?:{_SIGNAL}[\W_]*)?(?<![a-z])"
    rf"(?P<un>un-?)?meth(?:ylated)?(?:[\W_]*{_SIGNAL})*)(?![a-z\d])[\W_]*",
    re.IGNORECASE,
)


def quantity_of(table: pd.DataFrame, reads: bool = False) -> str | None:
    """Return the column of TPM or else of reads, if a program wrote the table for one sample."""
    names = {squeeze(name): name for name in table.columns}
    counts = next((names[name] for name in _READS if name in names), None)
    if "tpm" in names and (counts or names.keys() & {"length", "fpkm"}):
        return counts if reads else names["tpm"]
    return counts if names.keys() & {"strandedfirst", squeeze(SOLE_VALUE)} else None


def one_sample(table: pd.DataFrame, quantity: str | None) -> pd.Series:
    """Return the values of a file of one sample, named by their quantity if it has to be chosen."""
    is_open = quantity is None or (quantity == COUNTS and quantity not in table)
    name = quantity_of(table, reads=quantity == COUNTS) if is_open else quantity
    if not name and table.shape[1] == 1:
        return table.iloc[:, 0].rename(None)
    if name not in table:
        fault = f"there is no column {quantity!r}" if quantity else "each file is one sample"
        raise ValueError(
            f"{fault}, and this has the columns {first_few(list(table))}. Pass quantity= with "
            "the one to use. If they are samples or features, give them in one table."
        )
    return table[name].rename(None if name == SOLE_VALUE else name)


def side_by_side(
    paths: Sequence[Path], samples: Sequence[pd.Series], barcodes: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Return the samples as the columns of one table, with all the features that any has.

    `barcodes` are those of GDC's sample sheet, by the name of the file.
    """
    names, first, columns = _sample_names(paths, barcodes or {}), samples[0], []
    if not barcodes and all(map(_UUID.match, names)):
        warnings.warn(
            f"the samples have only UUIDs for names, such as {names[0]!r}, which match no other "
            f"table. To name them by barcode, give the cart's {GDC_SHEET} file along with them.",
            stacklevel=3,
        )
    features = first.index
    for path, sample in zip(paths, samples, strict=True):
        if (sample.name or "").lower() != (first.name or "").lower():
            raise ValueError(
                f"{paths[0]} holds {first.name or 'one unnamed quantity'} but {path} holds "
                f"{sample.name or 'an unnamed one'}. Give files of one kind."
            )
        values = sample.to_numpy()
        if not sample.index.equals(features):
            features, values = _on_features(features, sample, path)
        columns.append(values)
    cells = np.full((len(features), len(columns)), np.nan)
    for slot, values in enumerate(columns):
        cells[: len(values), slot] = values
    table = pd.DataFrame(cells, features.rename(first.index.name), names, copy=False)
    notes = [f"took the {first.name or 'values'} of {counted(len(paths), 'sample')}"]
    if short := [n for n, sample in zip(names, samples, strict=True) if len(sample) < len(table)]:
        notes.append(f"features that only other files have are missing in {first_few(short)}")
    table.attrs = {"set_aside": [], "notes": notes, "samples": "columns"}
    return table


def _on_features(features: pd.Index, sample: pd.Series, path: Path) -> tuple[pd.Index, np.ndarray]:
    """Return the features with a sample's further ones, and its values in their order."""
    if not (features.is_unique and sample.index.is_unique):
        raise ValueError(f"{path} has other rows than the first file, and ids repeat. Merge them.")
    found = find_features(features, sample.index)
    if (found < 0).all():
        raise ValueError(
            f"{path} shares no feature with the files before it (it has {sample.index[0]!r}, "
            f"they {features[0]!r}). Quantify all samples against one reference."
        )
    further = np.setdiff1d(np.arange(len(sample)), found)
    values = np.append(sample, np.nan)[np.append(found, further)]
    return features.append(sample.index[further]), values


def _sample_names(paths: Sequence[Path], barcodes: Mapping[str, str]) -> list[str]:
    """Name samples by their files or, where those are alike, by the nearest folders that differ."""
    choices, known = [], {_STOCK_ENDING.sub("", file): id_ for file, id_ in barcodes.items()}
    for path in paths:
        parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 - links keep their own names
        names = [name for part in parts[::-1] if (name := _STOCK_ENDING.sub("", part))]
        if known and names[0] not in known:
            raise ValueError(f"{path} is not in the sample sheet. Give the sheet of its cart too.")
        choices.append([known[names[0]]] if known else names)
    for level in zip(*choices, strict=False):
        if len(set(level)) == len(level):
            return list(level)
    nearest = pd.Series([choice[0] for choice in choices], paths)
    name = nearest[nearest.duplicated()].iloc[0]
    first, second = nearest.index[nearest == name][:2]
    raise ValueError(f"{first} and {second} are both the sample {name!r}. Rename or leave out one.")


def _channel(name: str) -> re.Match[str] | None:
    """Return the longest match, since a control sample may itself be named "unmeth"."""
    return max(_CHANNEL.finditer(name), key=lambda found: len(found[0]), default=None)


def as_proportions(table: pd.DataFrame) -> pd.DataFrame:
    """Return M / (M + U) for each sample if a table has pairs of signals, or else the table."""
    channels = {name: found for name in table if (found := _channel(name))}
    signals = {n: found for n, found in channels.items() if re.search(_SIGNAL, found[0].lower())}
    # Without the word "signal", a few such names are controls, and Methylated_1 may be a patient.
    is_bare = table.index[0].startswith("cg") or all(f.end() == len(n) for n, f in channels.items())
    channels = channels if is_bare and len(channels) == table.shape[1] else signals
    u, m = dict[str, str](), dict[str, str]()
    for name, found in channels.items():
        is_unmethylated = found["un"] or found["letter"] in ("a", "A")
        sample = f"{name[: found.start()]} {name[found.end() :]}".strip()
        (u if is_unmethylated else m)[sample or SOLE_VALUE] = name
    if not (u.keys() & m.keys() or len(signals) == table.shape[1]):
        return table
    if lone := [name for sample, name in (u | m).items() if sample not in u or sample not in m]:
        raise ValueError(
            f"{lone[0]!r} is one of a pair of methylated and unmethylated signals, and the other "
            f"is absent. Add it, or pass annotations=[{lone[0]!r}] to leave the sample out."
        )
    if table.columns.isin(list(channels)).sum() > 2 * len(m):
        raise ValueError("a sample has more than one pair of signals. Give each pair its own name.")
    # Subtracting the background can leave a signal below 0.
    methylated = table[list(m.values())].set_axis(list(m), axis=1).clip(lower=0)
    total = methylated + table[[u[sample] for sample in m]].clip(lower=0).to_numpy()
    proportions = methylated / total
    proportions.attrs = {
        "set_aside": [*table.attrs["set_aside"], *(n for n in table if n not in channels)],
        "notes": [f"took M / (M + U) from the signals of {counted(len(m), 'sample')}"],
        "samples": "columns",
    }
    return proportions
