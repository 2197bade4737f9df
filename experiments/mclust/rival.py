"""Mclust() as a rival, and the models that it is spared on large tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments.harness.rivals import Rival
from experiments.mclust.bridge import fit_mclust, mclust_version
from experiments.peers.inputs import principal_components
from experiments.scenarios import Scenario

DIAGONAL = ("EII", "VII", "EEI", "VEI", "EVI", "VVI")
MODELS = ("E", "V", *DIAGONAL, "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
DROPPED_MODELS = (
    "EVE and VVE are dropped above 15 columns; all correlated models but EEE above 100,000 cells; "
    "and all of them above 110 columns or below 2 rows a column."
)
MCLUST = "mclust"
FEW_COMPONENTS = 5
ON_COMPONENTS = f"mclust on {FEW_COMPONENTS} PCs"


def is_wide(rows: int, columns: int) -> bool:
    """Whether a table leaves mclust only its diagonal models."""
    return columns > 110 or rows < 2 * columns


def practical_models(gaussian: np.ndarray | None, beta: np.ndarray | None) -> tuple[str, ...]:
    """The models that `DROPPED_MODELS` leaves, or none to mean all. The rest take minutes."""
    shapes = [block.shape for block in (gaussian, beta) if block is not None]
    rows, columns = shapes[0][0], sum(shape[1] for shape in shapes)
    if is_wide(rows, columns):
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
    models : sequence of str
        By default, `practical_models`.
    noise : bool
        Whether to add mclust's noise component.
    """
    models = models or practical_models(gaussian, beta)
    fit = fit_mclust(gaussian, beta, candidates, models, noise=noise, seed=random_state)
    if not fit.n_components:
        raise ValueError("Mclust() could fit no model")
    return fit.labels


def mclust_on_components(
    gaussian: np.ndarray | None,
    beta: np.ndarray | None,
    candidates: Sequence[int],
    random_state: int,
    **options: Any,
) -> np.ndarray:
    """`mclust` on the leading principal components, where it can afford correlated models."""
    scores = principal_components(gaussian, beta)[:, :FEW_COMPONENTS]
    return mclust(scores, None, candidates, random_state, **options)


def mclust_rivals(models: Sequence[str] = ()) -> Callable[[Scenario], list[Rival]]:
    """Return what gives a scenario's arms: on the columns and, if it is wide, on components.

    Each has the noise component if the scenario has outliers.
    """
    if (version := mclust_version()) is None:
        raise ValueError("this needs R with the mclust package (on Debian: r-cran-mclust)")

    def rivals(scenario: Scenario) -> list[Rival]:
        functions = {MCLUST: "mclust"}
        if is_wide(scenario.n, scenario.n_cells // scenario.n):
            functions[ON_COMPONENTS] = "mclust_on_components"
        options = {"models": list(models), "noise": scenario.outliers > 0}
        return [
            Rival(method, f"{__name__}:{function}", version, options, "BIC", uses_bgmm=False)
            for method, function in functions.items()
        ]

    return rivals
