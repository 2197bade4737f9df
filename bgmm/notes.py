"""What a reader of a result should know about the data and the search."""

import pandas as pd

from bgmm.data.blocks import title
from bgmm.data.checks import reasons_to_set_aside
from bgmm.data.dataset import Dataset
from bgmm.data.profile import Profile
from bgmm.engine.stopping import Reason
from bgmm.model.mixture import Mixture
from bgmm.options import Options
from bgmm.phrases import first_few
from bgmm.search.candidate import CLOSE_CALL, Candidate, Outcome
from bgmm.search.problem import Problem


def set_aside(dataset: Dataset, profile: Profile) -> pd.DataFrame:
    """List the columns that were left out."""
    rows = [
        (name, dataset.names(name)[position], reason)
        for name, columns in profile.columns.items()
        for position, reason in reasons_to_set_aside(columns).items()
    ]
    return pd.DataFrame(rows, columns=["block", "column", "reason"])


def on_data(
    dataset: Dataset, profile: Profile, left_out: pd.DataFrame, model: Mixture
) -> list[str]:
    """Say how the blocks overlap, and what was set aside or modelled specially."""
    notes, n_rows, sizes = [], dataset.table.n_rows, dataset.sizes
    if min(sizes.values()) < n_rows:
        counts = "; ".join(f"{title(name)} has {size}" for name, size in sizes.items())
        shared = f"{sum(sizes.values()) - n_rows} are in both blocks; " if len(sizes) == 2 else ""
        notes.append(f"Of {n_rows} rows matched by id, {shared}{counts}. All are clustered.")
    if (own := profile.columns.get("gaussian")) and own.low.min() >= 0 and own.high.max() <= 1:
        notes.append("The Gaussian block lies in [0, 1]. Proportions belong in the Beta block.")
    if profile.n_empty:
        notes.append(
            f"{profile.n_empty} rows have no data; their responsibilities are the weights."
        )
    if len(left_out):
        for (name, reason), own in left_out.groupby(["block", "reason"], sort=False):
            notes.append(
                f"Set aside from {title(name)} as {reason}: {first_few(list(own.column))}."
            )
    for name, parameters in model.parameters.items():
        if name not in model.families and parameters.p_spikes.any():
            spiked = model.columns[name][parameters.p_spikes.any(axis=(0, 1))]
            notes.append(
                f"In {title(name)}, a heavily tied value is modelled as a point mass in "
                f"{first_few(list(spiked))}."
            )
    return notes


def on_search(problem: Problem, outcome: Outcome, winner: Candidate) -> list[str]:
    """Say what limited the search."""
    options, notes = problem.options, list(outcome.notes)
    tried = {candidate.n_clusters for candidate in outcome.candidates}
    sound = {candidate.n_clusters for candidate in outcome.candidates if not candidate.collapsed}
    if lost := sorted(tried - sound):
        notes.append(f"Every run collapsed for K = {first_few(lost)}, which could not be chosen.")
    if len(tried) > 1 and not outcome.notes and winner.n_clusters == max(tried):
        notes.append(
            f"{options.criterion} was still improving at K = {max(tried)}, the top of the range "
            "searched. Widen n_components to see whether it turns."
        )
    if winner.start == CLOSE_CALL and len(tried) > 1:
        notes.append(
            f"K = {winner.n_clusters} was a close call. The integrated likelihood supports it, so "
            f"a leaner model with that K was tried, which {options.criterion} prefers."
        )
    repeats = (problem.sample or problem).repeats
    if repeats and repeats.echo >= 1.5 and len(tried) > 1 and options.method == "auto":
        notes.append(
            f"Rows are repeated or weighted about {repeats.echo:.2g} times over. Copies are no new "
            "evidence, so a larger K that won only by them counts as collapsed."
        )
    if problem.obstacle:
        notes.append(
            f"No tied or full covariance was tried for the Gaussian block, because "
            f"{problem.obstacle}. Pass covariance='tied' or 'full' to fit one."
        )
    if problem.sample is not None and options.n_components != (winner.n_clusters,):
        notes.append(
            f"Starts and the search used {problem.sample.table.n_rows} random rows; "
            "the leading candidates were finished and compared on all."
        )
    if winner.reason == Reason.MAX_ITER and options.rules.tol:
        notes.append(f"EM had not converged after {winner.n_iter} passes. Raise max_iter.")
    return notes


def why_all_collapsed(options: Options, outcome: Outcome) -> str:
    """Explain a search that left nothing to choose."""
    tried = sorted({candidate.n_clusters for candidate in outcome.candidates})
    cures = ["fewer clusters", "more starts (n_init)", "a lower min_cluster_size"]
    cures += ["method='auto'"] if options.method != "auto" else []
    cures += ["select_columns=False"] if options.select_columns is True else []
    return (
        f"every candidate collapsed (K = {first_few(tried)}): a cluster was left with fewer than "
        f"{options.min_cluster_size:g} rows, or with nothing to tell it apart. "
        f"Try {', or '.join(cures)}"
    )
