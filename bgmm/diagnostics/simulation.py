"""The parametric bootstrap: data sets that are like the real one in all but their values."""

import numpy as np

from bgmm.diagnostics.components import components
from bgmm.diagnostics.sample import MAX_ROWS, Sample
from bgmm.em.chunk import Chunk
from bgmm.model.mixture import Mixture


def unweighted(sample: Sample) -> Chunk:
    """Return the rows, each as often as its weight says, since simulated rows all differ."""
    copies = sample.weights.round().astype(np.int64)
    if not np.allclose(copies, sample.weights):
        raise ValueError(
            "the test simulates one row for each unit of sample_weight, so it needs whole "
            "numbers; round the weights and fit again"
        )
    if sample.known is not None and (sample.known >= 0).all():
        raise ValueError("known_labels names every row's cluster, which leaves no K to test")
    units = np.random.default_rng(0).choice(copies.sum(), min(copies.sum(), MAX_ROWS), False)
    rows = copies.cumsum().searchsorted(np.sort(units), side="right")
    return sample.chunk._replace(weights=None).take(rows)


def simulate(model: Mixture, observed: Chunk, count: int, rng: np.random.Generator) -> Chunk:
    """Draw data sets with the real one's missing cells and known clusters."""
    known = np.full(observed.n_rows, -1) if observed.known is None else observed.known
    blocks = {name: np.empty((count, *cells.shape)) for name, cells in observed.blocks.items()}
    for pin in np.unique(known):
        rows, source = known == pin, model if pin < 0 else components(model)[pin]
        drawn, _ = source.sample_blocks(count * int(rows.sum()), rng)
        for name, cells in blocks.items():
            cells[:, rows] = np.asarray(drawn[name]).reshape(count, -1, cells.shape[2])
    for name, cells in blocks.items():
        cells[:, np.isnan(observed.blocks[name])] = np.nan
    return observed._replace(blocks=blocks)
