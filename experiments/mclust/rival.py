"""Mclust() as a rival, and the models that it is spared on large tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from experiments.harness.rivals import Rival
from experiments.mclust.bridge import fit_mclust, mclust_version
from experiments.scenarios import Scenario

DIAGONAL = ("EII", "VII", "EEI", "VEI", "EVI", "VVI")
MODELS = ("E", "V", *DIAGONAL, "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
DROPPED_MODELS = (
    "EVE and VVE are dropped above 15 columns; all correlated models but EEE above 100,000 cells; "
    "and all of them above 110 columns or below 2 rows a column."
)


def practical_models(gaussian: np.ndarray | None, beta: np.ndarray | None) -> tuple[str, ...]:
    """The models that `DROPPED_MODELS` leaves, or none to mean all. The rest take minutes."""
    shapes = [block.shape for block in (gaussian, beta) if block is not None]
    rows, columns = shapes[0][0], sum(shape[1] for shape in shapes)
    if columns > 110 or rows < 2 * columns:
        return DIAGONAL
    if rows * columns > 100_000 and columns > 1:
        return (*DIAGONAL, "EEE")
    return (*DIAGONAL, "EEE", "VEE", "EEV", "VEV", "EVV", "VVV") if columns > 15 else ()


def mclust(
    gaussian: np.ndarray | None,
    beta: np.ndarray | None,
    candidates: Sequence[int],
    random_state: int,
    models: Sequence[str] = (),
    noise: bool = False,
) -> np.ndarray:
    """Label the rows by Mclust(), which chooses K and the model by BIC.

    Parameters
    ----------
    gaussian, beta : ndarray of shape (n, p) and (n, q), or None
    candidates : sequence of int
    random_state : int
        Unused: R's seed is always 0.
    models : sequence of str
        By default, `practical_models`.
    noise : bool
        Whether to add mclust's noise component.
    """
    models = models or practical_models(gaussian, beta)
    fit = fit_mclust(gaussian, beta, candidates, models, noise=noise)
    if not fit.n_components:
        raise ValueError("Mclust() could fit no model")
    return fit.labels


def mclust_rival(models: Sequence[str] = ()) -> Callable[[Scenario], Rival]:
    """Return what gives mclust for a scenario: with its noise component if that has outliers."""
    if (version := mclust_version()) is None:
        raise ValueError("this needs R with the mclust package (on Debian: r-cran-mclust)")
    plain = Rival.named(f"{__name__}:mclust")
    named = replace(plain, method="mclust", version=f"{version} {plain.version}", criterion="BIC")
    return lambda s: replace(named, options={"models": list(models), "noise": s.outliers > 0})
