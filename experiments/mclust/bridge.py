"""Call R's Mclust() on NumPy arrays."""

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from experiments.peers.inputs import side_by_side

SCRIPT = Path(__file__).with_name("fit.R")


class MclustFit(NamedTuple):
    """The model that Mclust() chose by BIC.

    Attributes
    ----------
    labels : ndarray of shape (n,)
    n_components : int
        0 if no model could be fitted.
    model : str
        mclust's name for the covariance structure, such as "EEI".
    seconds : float
        The time inside Mclust(), without starting R or moving data.
    """

    labels: np.ndarray
    n_components: int
    model: str
    seconds: float


def mclust_version() -> str | None:
    """The installed version of mclust, or None without it or without R."""
    try:
        return rscript(["-e", 'cat(format(packageVersion("mclust")))'], quiet=True)
    except OSError:
        return None


def fit_mclust(
    gaussian: np.ndarray | None,
    beta: np.ndarray | None,
    n_components: Iterable[int] = range(1, 10),
    models: Sequence[str] = (),
    timeout: float | None = None,
    noise: bool = False,
    seed: int = 0,
) -> MclustFit:
    """Run Mclust() on one data set, prepared by `side_by_side`.

    Parameters
    ----------
    gaussian, beta : ndarray of shape (n, p) and (n, q), or None
    n_components : iterable of int
        The candidates; by default mclust's own.
    models : sequence of str
        The covariance structures to try; by default mclust's own.
    timeout : float, optional
        Seconds after which R is stopped and `subprocess.TimeoutExpired` is raised.
    noise : bool
        Whether to add mclust's noise component, whose rows get the label -1.
    seed : int
        R's seed. Mclust() draws on it only above 2,000 rows, to start from a subset.
    """
    data = side_by_side(gaussian, beta)[None]
    return fit_each(data, n_components, models, timeout, noise, seed)[0]


def fit_each(
    data: np.ndarray,
    n_components: Iterable[int],
    models: Sequence[str] = (),
    timeout: float | None = None,
    noise: bool = False,
    seed: int = 0,
) -> list[MclustFit]:
    """Run Mclust() on each matrix of `data`, of shape (R, n, columns), in one R process."""
    sets, rows, columns = data.shape
    candidates = ",".join(map(str, n_components))
    with TemporaryDirectory() as folder:
        data.astype(float).tofile(path := Path(folder, "data"))
        arguments = [SCRIPT, path, rows, columns, sets, candidates, noise, seed, *models]
        output = rscript(arguments, timeout)
    return [
        MclustFit(np.array(labels, int), int(k), model, float(seconds))
        for k, model, seconds, *labels in map(str.split, output.splitlines())
    ]


def rscript(arguments: Sequence[object], timeout: float | None = None, quiet: bool = False) -> str:
    """Run Rscript and return what it prints."""
    finished = subprocess.run(
        ["Rscript", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        text=True,
        timeout=timeout,
    )
    if finished.returncode:
        raise OSError(f"Rscript ended with status {finished.returncode}")
    return finished.stdout
