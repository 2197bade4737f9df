"""Measure right K against the distance between centres, for the default and for mclust."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bgmm.io.output import atomic_folder, write_csv
from experiments.command_line import MAX_REPS, short_errors, whole
from experiments.harness.procedures import Auto, Procedure
from experiments.harness.runner import run_apart
from experiments.harness.statistics import accuracy_and_ari
from experiments.harness.study import Arm
from experiments.mclust.rival import mclust, mclust_rivals
from experiments.paper.files import DECIMALS
from experiments.peers.inputs import principal_components
from experiments.scenarios import load_scenarios

DISTANCES = range(3, 9)
OWN_DISTANCE = 5  # of the scenario five_apart
COMPONENTS = 6  # four centres span three axes, and the factors three more; fewer would lose some


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser("python -m experiments.distance", description=__doc__)
    add = parser.add_argument
    add("--reps", type=whole(1, MAX_REPS), default=20, help="at each distance (default: 20)")
    add("--seed", type=whole(0), default=0, help="the seed of all replicates (default: 0)")
    add("--jobs", type=whole(1), default=1, help="processes (default: 1)")
    add("--out", type=Path, default="paper_figures", metavar="DIR", help="default: paper_figures")
    options = parser.parse_args(arguments)
    with short_errors(parser), atomic_folder(options.out) as drafts:
        table = measure(options.reps, options.seed, options.jobs)
        from experiments.paper.rendering import render_distance  # workers need no Matplotlib

        write_csv(table.round(DECIMALS), drafts / "distance.csv", index=False)
        render_distance(table, drafts)
    print((options.out / "distance.md").read_text(encoding="utf-8"))


def measure(reps: int, seed: int, jobs: int) -> pd.DataFrame:
    """Right K and ARI for each distance and method. Only the centres move between distances."""
    [scenario] = load_scenarios("five_apart")
    peer = replace(
        mclust_rivals()(scenario)[0],
        method=f"mclust on {COMPONENTS} PCs",
        function="experiments.distance:mclust_on_components",
        options={"count": COMPONENTS},
    )
    procedures: list[Procedure] = [Auto(), peer]
    arms = {
        Arm(scenario.separated(distance / OWN_DISTANCE), procedure, reps, True): distance
        for distance in DISTANCES
        for procedure in procedures
    }
    stores = run_apart(list(arms), seed, jobs=jobs)
    outcomes = pd.concat(stores.read(arm).assign(distance=own) for arm, own in arms.items())
    return accuracy_and_ari(outcomes, ["scenario", "distance", "method"])


def mclust_on_components(
    gaussian: np.ndarray, beta: None, candidates: Sequence[int], random_state: int, count: int
) -> np.ndarray:
    """Label the rows by Mclust(), with all its models, on `count` principal components."""
    return mclust(principal_components(gaussian, beta)[:, :count], None, candidates, random_state)


if __name__ == "__main__":
    main()
