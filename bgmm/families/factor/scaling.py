"""Putting all continuous blocks on one scale, on which each block has the same total variance."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.continuous import ContinuousFamily
from bgmm.families.prior import quantiles_of
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array, slabs
from bgmm.support.workers import Workers

KNEE = 1.5  # standard deviations: beyond it, asinh compresses a cell's distance
_WINSOR = 2.0  # times the span between a column's outer deciles, beyond each of them
_LEVEL_SHARE, _LEVEL_ROWS = 0.02, 3  # of a column's cells, for a value to be a level
_PROBED = 500  # columns from which a block's kind of link is chosen

type Families = Mapping[str, ContinuousFamily]


class Scaling(NamedTuple):
    """A block's map to weight * (KNEE * asinh((link(cell) - centre) / (KNEE * scale)) - mean)."""

    link: Array  # (2, p)
    centre: Array  # (p,), like the rest
    scale: Array
    mean: Array
    weight: Array
    low: Array  # the range of x in the fitted rows
    high: Array


class Scaled(NamedTuple):
    """Rows on the common scale. Columns come first, so that a slab of them is contiguous."""

    values: Array  # (P, n), 0 where missing
    missing: Array | None  # (P, n)
    log_slopes: Array  # (n,): the log Jacobian of each row's map


class _Slab(NamedTuple):
    family: ContinuousFamily
    name: str
    columns: slice  # of the block
    place: slice  # among all P columns


def fit_scalings(
    families: Families, chunk: Chunk, workers: Workers
) -> tuple[dict[str, Scaling], Scaled, Array]:
    """Return each block's scaling, the rows under it, and the step (P,) between coarse levels."""
    layout = _layout(families, {name: chunk.width(name) for name in families}, chunk.n_rows)
    values = np.empty((layout[-1].place.stop, chunk.n_rows))
    kinds = {name: family.choose_link(_probe(chunk, name)) for name, family in families.items()}
    parts = workers.map(lambda slab: _fit_slab(slab, chunk, kinds[slab.name], values), layout)
    steps, scalings = np.concatenate([part[1] for part in parts]), {}
    for name in families:
        places = [slab.place for slab in layout if slab.name == name]
        pieces = (part[0] for slab, part in zip(layout, parts, strict=True) if slab.name == name)
        link, centre, scale, mean, variance, low, high = map(np.hstack, zip(*pieces, strict=True))
        weight, block = max(variance.sum(), 1e-12) ** -0.5, slice(places[0].start, places[-1].stop)
        values[block] *= weight
        steps[block] *= weight
        weights = np.full(len(mean), weight)
        scalings[name] = Scaling(link, centre, scale, mean, weights, low * weight, high * weight)
    return scalings, _finish(values, np.sum([part[2] for part in parts], axis=0), scalings), steps


def apply_scalings(families: Families, scalings: Mapping[str, Scaling], chunk: Chunk) -> Scaled:
    """Put rows on the common scale. A block that they lack is missing."""
    layout = _layout(families, {name: len(scalings[name].mean) for name in families}, chunk.n_rows)
    values = np.full((layout[-1].place.stop, chunk.n_rows), np.nan)
    log_slopes = np.zeros(chunk.n_rows)
    for slab in (slab for slab in layout if slab.name in chunk.blocks):
        link, centre, scale, mean, weight, *_ = (a[..., slab.columns] for a in scalings[slab.name])
        line, link_slopes = slab.family.to_line(_columns(chunk, slab), link)
        compressed, slopes = _compress_tails(line, centre, scale, link_slopes)
        np.multiply(compressed - mean[:, None], weight[:, None], out=values[slab.place])
        log_slopes += slopes
    return _finish(values, log_slopes, scalings)


def undo_scalings(
    families: Families, scalings: Mapping[str, Scaling], values: Array
) -> dict[str, Array]:
    """Return each block's cells (n, p) for values (P, n), folded back into the fitted range."""
    blocks, first = {}, 0
    for name, family in families.items():
        centre, scale, mean, weight, low, high = (a[:, None] for a in scalings[name][1:])
        block = values[first : first + len(mean)]
        inside = (2 * block.clip(low, high) - block).clip(low, high)  # a cut would leave piles
        compressed = inside / weight + mean
        line = centre + KNEE * scale * np.sinh(compressed / KNEE)
        blocks[name], first = family.from_line(line, scalings[name].link).T, first + len(mean)
    return blocks


def _layout(families: Families, widths: Mapping[str, int], n_rows: int) -> list[_Slab]:
    found, offset = [], 0
    for name, family in families.items():
        for run in slabs(widths[name], n_rows):
            found.append(_Slab(family, name, run, slice(offset + run.start, offset + run.stop)))
        offset += widths[name]
    return found


def _columns(chunk: Chunk, slab: _Slab) -> Array:
    return np.array(chunk.columns(slab.name, slab.columns).T, order="C")


def _probe(chunk: Chunk, name: str) -> Array:
    """Return evenly spaced columns (m, n) of a block, each sorted."""
    spaced = slice(None, None, -(-chunk.width(name) // _PROBED))
    return np.sort(np.array(chunk.columns(name, spaced).T, order="C"), axis=1)


def _fit_slab(slab: _Slab, chunk: Chunk, kind: int, values: Array) -> tuple[Scaling, Array, Array]:
    """Scale some columns into `values`. The returned `weight` holds their variances."""
    columns, weights = _columns(chunk, slab), chunk.row_weights
    ordered = np.sort(columns, axis=1)
    has_missing = np.isnan(ordered[:, -1]).any()
    seen = ~np.isnan(columns) if has_missing else np.ones((1, chunk.n_rows), bool)
    counts, observed = seen.sum(axis=1), np.maximum(seen @ weights, 1e-300)

    def mean_of(cells: Array) -> Array:
        return (np.where(seen, cells, 0.0) if has_missing else cells) @ weights / observed

    link = slab.family.fit_link(ordered, kind)
    line, link_slopes = slab.family.to_line(columns, link)
    marks = quantiles_of(ordered, counts + np.zeros(len(ordered), int), np.array([0, 0.1, 0.9, 1]))
    least, low, high, most = slab.family.to_line(marks, link)[0].T
    margin = np.where(high > low, _WINSOR * (high - low), np.inf)
    winsorised = np.minimum(np.maximum(line, (low - margin)[:, None]), (high + margin)[:, None])
    centre = mean_of(winsorised)
    winsorised -= centre[:, None]
    scale = np.sqrt(mean_of(np.square(winsorised, out=winsorised)))
    scale[~(scale > 1e-60)] = 1.0
    compressed, slopes = _compress_tails(line, centre, scale, link_slopes)
    mean = mean_of(compressed)
    centred = np.subtract(compressed, mean[:, None], out=values[slab.place])
    ends = _compress_tails(np.column_stack([least, most]), centre, scale, None)[0].T - mean
    scaling = Scaling(link, centre, scale, mean, mean_of(centred**2), ends[0], ends[1])
    return scaling, level_steps(ordered, centred), slopes


def _compress_tails(
    line: Array, centre: Array, scale: Array, link_slopes: Array | None
) -> tuple[Array, Array]:
    """Standardise columns (p, n) and compress their tails. Also sum each row's log slopes (n,)."""
    ratios = line - centre[:, None]
    ratios *= 1 / (KNEE * scale[:, None])
    roots = np.square(ratios)
    roots += 1
    slopes = log(np.sqrt(roots, out=roots))
    slopes += np.log(scale)[:, None]
    if link_slopes is not None:
        slopes -= link_slopes
    sums = slopes.sum(axis=0)
    roots += np.abs(ratios)
    asinh = np.copysign(log(roots), ratios, out=ratios)
    asinh *= KNEE
    return asinh, -(np.nansum(slopes, axis=0) if np.isnan(sums).any() else sums)


def level_steps(ordered: Array, scaled: Array) -> Array:
    """Return each column's longest step (p,) from a much repeated value to the other values."""
    lag, steps = max(_LEVEL_ROWS, int(_LEVEL_SHARE * ordered.shape[1])) - 1, np.zeros(len(ordered))
    repeats = ordered[:, lag:] == ordered[:, :-lag]
    if not (coarse := repeats.any(axis=1)).any():
        return steps
    repeats, values = repeats[coarse], np.sort(scaled[coarse], axis=1)
    ends, starts = (np.pad(repeats, [(0, 0), pad]) for pad in [(lag, 0), (0, lag)])
    rises = np.nan_to_num(np.diff(values, axis=1)) * (ends[:, :-1] | starts[:, 1:])
    # A pile at either end, such as exact zeros, stands apart from the bulk, not just from the tail.
    counts = (~np.isnan(values)).sum(axis=1)
    least, lower, upper, most = quantiles_of(values, counts, np.array([0, 0.25, 0.75, 1])).T
    at_top = ends[np.arange(len(counts)), counts - 1]
    steps[coarse] = np.max(
        [rises.max(axis=1), starts[:, 0] * (lower - least), at_top * (most - upper)], axis=0
    )
    return steps


def _finish(values: Array, log_slopes: Array, scalings: Mapping[str, Scaling]) -> Scaled:
    """Mark the missing cells, and add the blocks' weights to the Jacobian."""
    log_weights = np.log(np.concatenate([scaling.weight for scaling in scalings.values()]))
    if not np.isnan(np.ones(len(values)) @ values).any():
        return Scaled(values, None, log_slopes + log_weights.sum())
    missing = np.isnan(values)
    values[missing] = 0.0
    return Scaled(values, missing, log_slopes + np.einsum("p,pn->n", log_weights, ~missing))
