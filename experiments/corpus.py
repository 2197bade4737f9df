"""The labelled real tables, in the folder that BGMM_DATA names. They are not shipped."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bgmm.support.agreement import adjusted_rand_index

# The sets beside corpus/: the column with their classes, and the cohort that their rows are from.
SEPARATE_SETS = {
    "tcga_brca": ("pam50", "tcga_brca"),
    "tcga_brca_small": ("pam50", "tcga_brca"),
    "rpmm_tissues": ("tissue", "rpmm_tissues"),
    "nutrimouse": ("genotype_diet", "nutrimouse"),
    "yeast_cellcycle/core": ("peak_phase", "yeast_cellcycle"),
}
# One run is not a measurement: a few rows more or less can change K.
SEEDS = range(5)
KEPT_SHARE = 0.95


class LabelledTable(NamedTuple):
    """A real table and its study's classes.

    Attributes
    ----------
    name : str
    cohort : str
        Tables of one cohort share rows.
    gaussian, beta : ndarray of shape (n, p) and (n, q), or None
    classes : Series of length n
        By row id; some are missing.
    """

    name: str
    cohort: str
    gaussian: np.ndarray | None
    beta: np.ndarray | None
    classes: pd.Series

    def agreement(self, labels: np.ndarray) -> float:
        """The adjusted Rand index of a partition, over the rows that have a class."""
        truth = self.classes.factorize()[0]
        return float(adjusted_rand_index(truth[truth >= 0], labels[truth >= 0]))

    def take(self, rows: np.ndarray) -> Self:
        """The table of these rows, by position."""
        gaussian, beta = (None if b is None else b[rows] for b in (self.gaussian, self.beta))
        return self._replace(gaussian=gaussian, beta=beta, classes=self.classes.iloc[rows])

    def rng(self, seed: int) -> np.random.Generator:
        """A random stream that depends only on the table's name and the seed."""
        return np.random.default_rng([zlib.crc32(self.name.encode()), seed])

    def subsample(self, seed: int) -> Self:
        """The `KEPT_SHARE` of the rows that every method gets with this seed, in their order."""
        n = len(self.classes)
        return self.take(np.sort(self.rng(seed).permutation(n)[: round(KEPT_SHARE * n)]))


def data_folder() -> Path | None:
    """The folder that BGMM_DATA names, if it is set."""
    return Path(folder) if (folder := os.environ.get("BGMM_DATA")) else None


def read_corpus(folder: Path) -> Iterator[LabelledTable]:
    """Read the tables that corpus/index.csv lists, then those of `SEPARATE_SETS` that exist."""
    for entry in pd.read_csv(folder / "corpus" / "index.csv").itertuples():
        yield read_labelled(folder / "corpus", entry.name, "label", entry.cohort)
    for name, (column, cohort) in SEPARATE_SETS.items():
        if (folder / name).is_dir():
            yield read_labelled(folder, name, column, cohort)


def read_labelled(folder: Path, name: str, column: str, cohort: str) -> LabelledTable:
    """Read a set's gaussian, beta and labels files, with the classes in `column`."""
    paths = (folder / name).glob("*.csv*")
    files = {path.name.split(".")[0]: pd.read_csv(path, index_col=0) for path in paths}
    ids = files["gaussian" if "gaussian" in files else "beta"].index
    gaussian, beta = (
        files[block].loc[ids].to_numpy(float) if block in files else None
        for block in ("gaussian", "beta")
    )
    return LabelledTable(name, cohort, gaussian, beta, files["labels"][column].reindex(ids))
