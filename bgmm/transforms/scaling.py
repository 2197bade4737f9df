"""Putting all continuous blocks on one scale, on which each block has the same total variance."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.protocol import BlockFamily
from bgmm.kernels.logarithm import log
from bgmm.support.arrays import Array, slabs
from bgmm.support.workers import Workers
from bgmm.transforms.links import Asinh, Link, Logit, finite_link, probed, sorted_columns

_WINSOR = 2.0  # times the span between a column's outer deciles, beyond each of them
_LEVEL_SHARE, _LEVEL_ROWS = 0.02, 3  # of a column's cells, for a value to be a level


class Scaling(NamedTuple):
    """A block's map to weight * (knee * asinh((link(cell) - centre) / (knee * scale)) - mean)."""

    link: Asinh | Logit
    centre: Array  # (p,), like the rest
    scale: Array
    mean: Array
    weight: Array
    low: Array  # the range of x in the fitted rows
    high: Array
    knee: Array

    def take(self, columns: slice | Array) -> Scaling:
        """Return the scaling of some columns."""
        return Scaling(self.link.take(columns), *(field[columns] for field in self[1:]))

    @classmethod
    def side_by_side(cls, parts: Sequence[Scaling]) -> Scaling:
        """Join the scalings of several runs of columns."""
        links, *fields = zip(*parts, strict=True)
        link = type(links[0])(np.hstack([link.table for link in links]))
        return cls(link, *map(np.concatenate, fields))


class Scaled(NamedTuple):
    """Rows on the common scale. Columns come first, so that a slab of them is contiguous."""

    values: Array  # (P, n), 0 where missing
    missing: Array | None  # (P, n)
    log_slopes: Array  # (n,): the log Jacobian of each row's map


class _Slab(NamedTuple):
    name: str
    columns: slice  # of the block
    place: slice  # among all P columns


def fit_scalings(
    families: Mapping[str, BlockFamily], chunk: Chunk, workers: Workers
) -> tuple[dict[str, Scaling], Scaled, Array]:
    """Return each block's scaling, the rows under it, and the step (P,) between coarse levels."""
    layout = _layout({name: chunk.width(name) for name in families}, chunk.n_rows)
    values = np.empty((layout[-1].place.stop, chunk.n_rows))
    fitters = {name: _link_fitter(family, chunk, name) for name, family in families.items()}
    parts = workers.map(
        lambda slab: _fit_slab(slab, chunk, fitters[slab.name], families[slab.name].knee, values),
        layout,
    )
    steps, scalings = np.concatenate([part[1] for part in parts]), {}
    for name in families:
        own = [at for at, slab in enumerate(layout) if slab.name == name]
        found = Scaling.side_by_side([parts[at][0] for at in own])
        weight = max(found.weight.sum(), 1e-12) ** -0.5
        block = slice(layout[own[0]].place.start, layout[own[-1]].place.stop)
        values[block] *= weight
        steps[block] *= weight
        scalings[name] = found._replace(
            weight=np.full(len(found.mean), weight),
            low=found.low * weight,
            high=found.high * weight,
        )
    return scalings, _finish(values, np.sum([part[2] for part in parts], axis=0), scalings), steps


def apply_scalings(scalings: Mapping[str, Scaling], chunk: Chunk) -> Scaled:
    """Put rows on the common scale. A block that they lack is missing."""
    layout = _layout({name: len(own.mean) for name, own in scalings.items()}, chunk.n_rows)
    values = np.full((layout[-1].place.stop, chunk.n_rows), np.nan)
    log_slopes = np.zeros(chunk.n_rows)
    for slab in (slab for slab in layout if slab.name in chunk.blocks):
        link, centre, scale, mean, weight, *_, knee = scalings[slab.name].take(slab.columns)
        line, link_slopes = _linked(link, _columns(chunk, slab))
        compressed, slopes = _compress_tails(line, centre, scale, knee, link_slopes)
        np.multiply(compressed - mean[:, None], weight[:, None], out=values[slab.place])
        log_slopes += slopes
    return _finish(values, log_slopes, scalings)


def undo_scalings(scalings: Mapping[str, Scaling], values: Array) -> dict[str, Array]:
    """Return each block's cells (n, p) for values (P, n), folded back into the fitted range."""
    blocks, first = {}, 0
    for name, scaling in scalings.items():
        centre, scale, mean, weight, low, high, knee = (a[:, None] for a in scaling[1:])
        block = values[first : first + len(mean)]
        inside = (2 * block.clip(low, high) - block).clip(low, high)  # a cut would leave piles
        compressed = inside / weight + mean
        line = centre + knee * scale * np.sinh(compressed / knee)
        blocks[name], first = scaling.link.from_line(line.T), first + len(mean)
    return blocks


def _layout(widths: Mapping[str, int], n_rows: int) -> list[_Slab]:
    found, offset = [], 0
    for name in widths:
        for run in slabs(widths[name], n_rows):
            found.append(_Slab(name, run, slice(offset + run.start, offset + run.stop)))
        offset += widths[name]
    return found


def _columns(chunk: Chunk, slab: _Slab) -> Array:
    return np.array(chunk.columns(slab.name, slab.columns).T, order="C")


def _link_fitter(family: BlockFamily, chunk: Chunk, name: str) -> Callable[[Array], Asinh | Logit]:
    """Choose a block's kind of link, and return what fits it to sorted columns."""
    kind, probe = finite_link(family), chunk.columns(name, probed(chunk.width(name)))
    return functools.partial(kind.of, choice=kind.choose(sorted_columns(probe)))


def _linked(link: Link, columns: Array) -> tuple[Array, Array | None]:
    values, slopes = link.to_line(columns.T)
    return values.T, None if slopes is None else slopes.T


def _fit_slab(
    slab: _Slab,
    chunk: Chunk,
    fit_link: Callable[[Array], Asinh | Logit],
    bend: float,
    values: Array,
) -> tuple[Scaling, Array, Array]:
    """Scale some columns into `values`. The returned `weight` holds their variances."""
    columns, weights = _columns(chunk, slab), chunk.row_weights
    ordered = np.sort(columns, axis=1)
    has_missing = np.isnan(ordered[:, -1]).any()
    seen = ~np.isnan(columns) if has_missing else np.ones((1, chunk.n_rows), bool)
    counts, observed = seen.sum(axis=1), np.maximum(seen @ weights, 1e-300)

    def mean_of(cells: Array) -> Array:
        return (np.where(seen, cells, 0.0) if has_missing else cells) @ weights / observed

    link = fit_link(ordered)
    line, link_slopes = _linked(link, columns)
    # Cells, since a decile between a pile of zeros and the next cell would give a tiny scale.
    ranks = np.rint(np.outer(np.maximum(counts - 1, 0), [0, 0.1, 0.9, 1])).astype(int)
    marks = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1))
    least, low, high, most = _linked(link, marks)[0].T
    margin = np.where(high > low, _WINSOR * (high - low), np.inf)
    winsorised = np.minimum(np.maximum(line, (low - margin)[:, None]), (high + margin)[:, None])
    centre = mean_of(winsorised)
    winsorised -= centre[:, None]
    scale = np.sqrt(mean_of(np.square(winsorised, out=winsorised)))
    scale[~(scale > 1e-60)] = 1.0
    knee = np.full(len(scale), bend)
    compressed, slopes = _compress_tails(line, centre, scale, knee, link_slopes)
    mean = mean_of(compressed)
    centred = np.subtract(compressed, mean[:, None], out=values[slab.place])
    ends = _compress_tails(np.column_stack([least, most]), centre, scale, knee, None)[0].T - mean
    scaling = Scaling(link, centre, scale, mean, mean_of(centred**2), ends[0], ends[1], knee)
    return scaling, _level_steps(ordered, centred), slopes


def _compress_tails(
    line: Array, centre: Array, scale: Array, knee: Array, link_slopes: Array | None
) -> tuple[Array, Array]:
    """Standardise columns (p, n) and compress their tails. Also sum each row's log slopes (n,)."""
    ratios = line - centre[:, None]
    ratios *= 1 / (knee * scale)[:, None]
    roots = np.square(ratios)
    roots += 1
    slopes = log(np.sqrt(roots, out=roots))
    slopes += np.log(scale)[:, None]
    if link_slopes is not None:
        slopes -= link_slopes
    sums = slopes.sum(axis=0)
    roots += np.abs(ratios)
    asinh = np.copysign(log(roots), ratios, out=ratios)
    asinh *= knee[:, None]
    return asinh, -(np.nansum(slopes, axis=0) if np.isnan(sums).any() else sums)


def _level_steps(ordered: Array, scaled: Array) -> Array:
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
    rows, last = np.arange(len(counts)), counts - 1
    least, most = values[:, 0], values[rows, last]
    n_least, n_most = ((values == end[:, None]).sum(axis=1) for end in (least, most))
    above = values[rows, np.minimum((3 * n_least + counts) // 4, last)] - least
    below = most - values[rows, 3 * (counts - n_most) // 4]
    steps[coarse] = np.max([rises.max(axis=1), starts[:, 0] * above, ends[rows, last] * below], 0)
    return steps


def _finish(values: Array, log_slopes: Array, scalings: Mapping[str, Scaling]) -> Scaled:
    """Mark the missing cells, and add the blocks' weights to the Jacobian."""
    log_weights = np.log(np.concatenate([scaling.weight for scaling in scalings.values()]))
    if not np.isnan(np.ones(len(values)) @ values).any():
        return Scaled(values, None, log_slopes + log_weights.sum())
    missing = np.isnan(values)
    values[missing] = 0.0
    return Scaled(values, missing, log_slopes + np.einsum("p,pn->n", log_weights, ~missing))
