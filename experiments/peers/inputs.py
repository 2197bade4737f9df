"""The blocks as methods without a Beta family need them: real-valued and complete."""

import numpy as np

N_COMPONENTS = 50


def real_blocks(gaussian: np.ndarray | None, beta: np.ndarray | None) -> list[np.ndarray]:
    """The Gaussian block and the Beta block's log2 odds, each of shape (..., n, columns).

    Zeros and ones are moved halfway to the column's nearest interior value, and a missing cell
    becomes its column's mean.
    """
    blocks = [gaussian, None if beta is None else _log2_odds(np.asarray(beta, float))]
    present = (np.asarray(block, float) for block in blocks if block is not None)
    return [np.where(np.isnan(b), np.nanmean(b, axis=-2, keepdims=True), b) for b in present]


def side_by_side(gaussian: np.ndarray | None, beta: np.ndarray | None) -> np.ndarray:
    """The `real_blocks` as one matrix; shape (..., n, p + q)."""
    return np.concatenate(real_blocks(gaussian, beta), axis=-1)


def principal_components(gaussian: np.ndarray | None, beta: np.ndarray | None) -> np.ndarray:
    """The rows' scores on up to `N_COMPONENTS` components of the standardised columns."""
    data = side_by_side(gaussian, beta)
    spread = data.std(axis=0)
    standardised = (data - data.mean(axis=0)) / np.where(spread > 0, spread, 1)
    left, singular, _ = np.linalg.svd(standardised, full_matrices=False)
    return (left * singular)[:, :N_COMPONENTS]


def _log2_odds(beta: np.ndarray) -> np.ndarray:
    interior = (beta > 0) & (beta < 1)
    low, high_gap = (
        side.min(axis=-2, keepdims=True, where=interior, initial=1) / 2 for side in (beta, 1 - beta)
    )
    # The complement is moved on its own, since halfway to 1 can round to 1.
    return np.log2(beta.clip(low, 1 - high_gap) / (1 - beta).clip(high_gap, 1 - low))
