"""What a reader of a result should know about the data and the search."""

import numpy as np
import pandas as pd

from bgmm.data.dataset import Dataset
from bgmm.data.profile import Profile
from bgmm.em.fits import Status
from bgmm.families.catalog import title
from bgmm.families.parameters import spiked_columns
from bgmm.model.mixture import Mixture
from bgmm.selection.options import Options
from bgmm.selection.outcome import Outcome
from bgmm.selection.sampling import Sampled
from bgmm.selection.search import MAX_SEARCHED
from bgmm.support.arrays import Array
from bgmm.support.phrases import first_few

_ADVISED_ON = 1000  # rows, and columns
_FAULTS = {
    Status.COLLAPSED: "a cluster collapsed to fewer than {least:g} rows",
    Status.MOSTLY_NOISE: "the noise took most rows",
    Status.NO_COLUMN_SELECTED: "no column told the clusters apart",
    Status.CHANCE_COLUMNS: "the selected columns did no better than chance",
    Status.NO_GAP: "two clusters had no gap between them",
    Status.NO_AXIS_ABOVE_NOISE: "no principal axis stands out from noise",
    Status.REPEATED_ROWS: "the gain came from repeated rows alone",
}


def set_aside(dataset: Dataset, profile: Profile, kept: dict[str, Array]) -> pd.DataFrame:
    """List the columns that were left out."""
    rows = []
    for name, columns in profile.columns.items():
        left_out = np.delete(np.arange(len(columns.low)), kept[name])
        is_empty, varies = (columns.low > columns.high)[left_out], columns.varies[left_out]
        reasons = np.select([is_empty, varies], ["empty", "a copy of another column"], "constant")
        pairs = zip(dataset.names(name)[left_out], reasons.tolist(), strict=True)
        rows += [(name, column, reason) for column, reason in pairs]
    return pd.DataFrame(rows, columns=["block", "column", "reason"])


def advice(model: Mixture, sampled: Sampled) -> list[str]:
    """Return warnings on cells that were fitted as they are, but probably should not have been."""
    rows = sampled.chunk.take(slice(0, _ADVISED_ON))
    linked = model.factors.space.families if model.factors else {}
    names = [name for name in model.parameters if name not in linked]
    found = {
        name: model.families[name].advice(rows.columns(name, slice(_ADVISED_ON))) for name in names
    }
    return [_sentence(name, text) for name, text in found.items() if text]


def on_data(
    dataset: Dataset, profile: Profile, left_out: pd.DataFrame, model: Mixture
) -> list[str]:
    """Say how the blocks overlap, and what was set aside or modelled specially."""
    notes, n_rows, sizes = [*dataset.notes], dataset.table.n_rows, dataset.sizes
    if min(sizes.values()) < n_rows:
        counts = "; ".join(f"{title(name)} has {size}" for name, size in sizes.items())
        shared = f"{sum(sizes.values()) - n_rows} are in both blocks; " if len(sizes) == 2 else ""
        notes.append(f"Of {n_rows} rows matched by id, {shared}{counts}. All are clustered.")
    remarks = [
        (name, model.families[name].remark(columns)) for name, columns in profile.columns.items()
    ]
    if model.factors:
        families, scalings = model.factors.space.families, model.factors.space.scalings
        remarks += [(name, families[name].link_in_words(scalings[name].link)) for name in scalings]
    notes += [_sentence(name, text) for name, text in remarks if text]
    if profile.n_empty:
        notes.append(
            f"{profile.n_empty} rows have no data; their responsibilities are the weights."
        )
    groups = left_out.groupby(["block", "reason"], sort=False) if len(left_out) else ()
    for (name, reason), group in groups:
        notes.append(f"Set aside from {title(name)} as {reason}: {first_few(list(group.column))}.")
    for name, parameters in model.parameters.items():
        spiked = model.columns[name][spiked_columns(parameters)]
        if len(spiked):
            notes.append(
                f"In {title(name)}, a heavily tied value is modelled as a point mass in "
                f"{first_few(list(spiked))}."
            )
    return notes


def on_search(options: Options, sampled: Sampled, outcome: Outcome) -> list[str]:
    """Say what limited the search."""
    winner, notes = outcome.winner, list[str]()
    tried = {candidate.n_clusters for candidate in outcome.candidates}
    for status, lost in _rejected(outcome).items():
        # The default goes past its best K on purpose, and a cluster that is not there must fail.
        if options.method != "auto" or min(lost) < winner.n_clusters or status >= Status.NO_GAP:
            notes.append(f"K = {first_few(lost)} could not be chosen: {_fault(status, options)}.")
    if outcome.hit_limit:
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
    if repeats.are_copies and len(tried) > 1 and options.method == "auto":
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


def why_all_rejected(options: Options, outcome: Outcome) -> str:
    """Explain a search that left nothing to choose."""
    faults = [
        f"with K = {first_few(lost)}, {_fault(status, options)}"
        for status, lost in _rejected(outcome).items()
    ]
    cures = ["fewer clusters", "more starts (n_init)", "a lower min_cluster_size"]
    cures += ["method='auto'"] if options.method != "auto" else []
    cures += ["select_columns=False"] if options.select_columns is True else []
    return (
        f"every candidate collapsed or was rejected: {'; '.join(faults)}. Try {', or '.join(cures)}"
    )


def _rejected(outcome: Outcome) -> dict[Status, list[int]]:
    """Group the K that have no sound candidate by the reason that their runs got furthest to."""
    sound = {candidate.n_clusters for candidate in outcome.candidates if not candidate.is_rejected}
    by_k: dict[int, Status] = {}
    for run in outcome.candidates:
        if run.n_clusters not in sound:
            by_k[run.n_clusters] = max(run.status, by_k.get(run.n_clusters, run.status))
    return {
        status: [k for k in by_k if by_k[k] == status] for status in dict.fromkeys(by_k.values())
    }


def _fault(status: Status, options: Options) -> str:
    return _FAULTS[status].format(least=options.min_cluster_size)


def _sentence(block: str, predicate: str) -> str:
    return f"T{title(block)[1:]} {predicate}"
