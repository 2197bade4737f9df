"""What a reader of a result should know about the data and the search."""

import itertools

import numpy as np

from bgmm.clustering.preparation import Prepared
from bgmm.clustering.sampling import Sampled
from bgmm.em.fits import Status, is_rejected
from bgmm.families.catalog import title
from bgmm.families.parameters import spiked_columns
from bgmm.model.mixture import Mixture
from bgmm.search.criteria import Runs
from bgmm.search.options import Options
from bgmm.search.search import MAX_SEARCHED, PATIENCE
from bgmm.support.arrays import Array, take
from bgmm.support.pca import moments, standardised
from bgmm.support.phrases import first_few
from bgmm.transforms.links import Assay, probed

_ADVISED_ON = 1000  # rows, and columns
_SEARCHING = ("auto", "modules")  # the methods that go past their best K on purpose
_PILED, _FAR_BELOW = 0.01, 2.0  # the share of the cells at a floor, and the gap in deviations
_FEW_LEVELS = 10  # a block with no more values holds scores or calls
_SMALL, _MANY = 10, 4  # the mean rows of a cluster, and the clusters, that suggest replicates
_FAULTS = {
    Status.COLLAPSED: "a cluster collapsed to fewer than {least:g} rows",
    Status.MOSTLY_NOISE: "the noise took most rows",
    Status.NO_COLUMN_SELECTED: "no column told the clusters apart",
    Status.CHANCE_COLUMNS: "the selected columns did no better than chance",
    Status.NO_GAP: "two clusters had no gap between them",
    Status.NO_AXIS_ABOVE_NOISE: "no principal axis stands out from noise",
    Status.LEVELS_ALONE: "the gain came from categorical columns alone",
    Status.REPEATED_ROWS: "the gain came from repeated rows alone",
}


def advice(model: Mixture, sampled: Sampled) -> list[str]:
    """Return warnings on cells that were fitted as they are, but probably should not have been."""
    rows = sampled.chunk.take(slice(0, _ADVISED_ON))
    names = [name for name in model.independent_parts()[1] if name in model.parameters]
    found = {
        name: model.families[name].advice(rows.columns(name, slice(_ADVISED_ON))) for name in names
    }
    return [_sentence(name, text) for name, text in found.items() if text]


def ambiguities(model: Mixture, sampled: Sampled) -> list[str]:
    """Name what may have made the clusters, where the data cannot tell whether it should."""
    rows, notes = sampled.chunk.take(slice(0, _ADVISED_ON)), []
    blocks = {n: rows.columns(n, probed(rows.width(n))) for n in model.continuous_families}
    for name, cells in blocks.items():
        is_given = name not in model.links and not model.families[name].has_ends
        if is_given and (text := _on_floor(cells)):
            notes.append(_sentence(name, text))
    k = model.n_components
    if blocks and k >= _MANY and k < rows.n_rows <= _SMALL * k and _are_replicated(blocks):
        notes.append(
            "Most rows are nearly identical to one or two others, and the clusters are small. If "
            "those are technical replicates, average them (or add up their counts) and fit again."
        )
    return notes


def _on_floor(cells: Array) -> str | None:
    """Describe a much repeated lowest value that lies far below a block's others."""
    floor = np.fmin.reduce(cells, axis=None)
    if (is_floor := cells == floor).mean() < _PILED or len(np.unique(cells)) <= _FEW_LEVELS:
        return None
    others = np.where(is_floor, np.nan, cells)[:, is_floor.any(axis=0)]
    deviations = moments(others)[1][0]
    is_far = np.fmin.reduce(others, axis=0) - floor > _FAR_BELOW * deviations
    if is_far.sum() <= len(is_far) / 2:
        return None
    value = f"cells of {floor:.3g}" if floor else "zeros"
    return (
        f'has {is_floor.mean():.0%} {value}, far below its other values. If they mean "not '
        'detected", make them NaN and fit again, or rows may cluster by their detection rate.'
    )


def _are_replicated(blocks: dict[str, Array]) -> bool:
    """Say whether most rows are under half as far from their nearest row as from their third."""
    points = np.hstack([standardised(cells) for cells in blocks.values()])
    lengths = np.vecdot(points, points)
    squares = np.sort(lengths[:, None] + lengths - 2 * points @ points.T, axis=1)
    return bool(np.mean(4 * squares[:, 1] < squares[:, 3]) > 2 / 3)


def on_links(model: Mixture) -> list[str]:
    """Say what the built-in links did to their blocks."""
    assays = {name: link for name, link in model.links.items() if isinstance(link, Assay)}
    return [_sentence(name, f"{link.in_words()}.") for name, link in assays.items()]


def on_data(prepared: Prepared, model: Mixture) -> list[str]:
    """Say how the blocks overlap, and what was set aside or modelled specially."""
    dataset, profile = prepared.dataset, prepared.profile
    notes = [*on_links(model), *prepared.notes, *dataset.notes]
    n_rows, sizes = dataset.table.n_rows, dataset.sizes
    if min(sizes.values()) < n_rows:
        counts = "; ".join(f"{title(name)} has {size}" for name, size in sizes.items())
        shared = f"{sum(sizes.values()) - n_rows} are in both blocks; " if len(sizes) == 2 else ""
        notes.append(f"Of {n_rows} rows matched by id, {shared}{counts}. All are clustered.")
    remarks = [
        (name, model.families[name].remark(columns)) for name, columns in profile.columns.items()
    ]
    for space in model.projections:
        remarks += [(name, scaling.link.remark()) for name, scaling in space.scalings.items()]
    notes += [_sentence(name, text) for name, text in remarks if text]
    if profile.n_empty:
        notes.append(
            f"{profile.n_empty} rows have no data; their responsibilities are the weights."
        )
    for (name, reason), group in itertools.groupby(prepared.set_aside, lambda row: row[::2]):
        columns = first_few([column for _, column, _ in group])
        notes.append(f"Set aside from {title(name)} as {reason}: {columns}.")
    for name, parameters in model.parameters.items():
        spiked = model.columns[name][spiked_columns(parameters)]
        if len(spiked):
            notes.append(
                f"In {title(name)}, a heavily tied value is modelled as a point mass in "
                f"{first_few(list(spiked))}."
            )
    return notes


def on_search(options: Options, sampled: Sampled, candidates: Runs) -> list[str]:
    """Say what limited the search."""
    winner, notes = take(candidates, candidates.score.argmin()), list[str]()
    tried = set(candidates.n_clusters.tolist())
    for status, lost in _rejected(candidates).items():
        # The default goes past its best K on purpose, and a cluster that is not there must fail.
        is_expected = options.method in _SEARCHING and min(lost) >= winner.n_clusters
        if not is_expected or status >= Status.NO_GAP:
            notes.append(f"K = {first_few(lost)} could not be chosen: {_fault(status, options)}.")
    if (
        not options.n_components
        and MAX_SEARCHED in tried
        and winner.n_clusters > MAX_SEARCHED - PATIENCE
    ):
        notes.append(
            f"The search stopped at its limit of K = {MAX_SEARCHED} before {options.criterion} had "
            "turned. Pass n_components to try more."
        )
    elif len(tried) > 1 and winner.n_clusters == max(tried):
        notes.append(
            f"{options.criterion} was still improving at K = {max(tried)}, the top of the range "
            "searched. Widen n_components to see whether it turns."
        )
    repeats = sampled.repeats
    if repeats.are_copies and len(tried) > 1 and options.method in _SEARCHING:
        notes.append(
            "Some rows are repeated or weighted. Copies are no new evidence, so K was chosen on "
            f"the {len(repeats.firsts):,} distinct rows."
        )
    if sampled.is_partial and options.n_components != (winner.n_clusters,):
        notes.append(
            f"Starts and the search used {sampled.chunk.n_rows} random rows; "
            "the leading candidates were finished and compared on all."
        )
    if winner.status == Status.MAX_ITER and options.rules.tol:
        notes.append(f"EM had not converged after {winner.n_iter} passes. Raise max_iter.")
    return notes


def why_all_rejected(options: Options, candidates: Runs) -> str:
    """Explain a search that left nothing to choose."""
    faults = [
        f"with K = {first_few(lost)}, {_fault(status, options)}"
        for status, lost in _rejected(candidates).items()
    ]
    cures = ["fewer clusters", "more starts (n_init)", "a lower min_cluster_size"]
    cures += ["method='auto'"] if options.method not in _SEARCHING else []
    cures += ["select_columns=False"] if options.select_columns is True else []
    return (
        f"every candidate collapsed or was rejected: {'; '.join(faults)}. Try {', or '.join(cures)}"
    )


def _rejected(candidates: Runs) -> dict[Status, list[int]]:
    """Group the K that have no sound candidate by the reason that their runs got furthest to."""
    sound = set(candidates.n_clusters[~is_rejected(candidates.status)].tolist())
    by_k: dict[int, Status] = {}
    for k, status in zip(
        candidates.n_clusters.tolist(), map(Status, candidates.status), strict=True
    ):
        if k not in sound:
            by_k[k] = max(status, by_k.get(k, status))
    return {
        status: [k for k in by_k if by_k[k] == status] for status in dict.fromkeys(by_k.values())
    }


def _fault(status: Status, options: Options) -> str:
    return _FAULTS[status].format(least=options.min_cluster_size)


def _sentence(block: str, predicate: str) -> str:
    return f"T{title(block)[1:]} {predicate}"
