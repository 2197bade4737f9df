"""Run whatever a study still lacks."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from experiments.harness.store import Store
from experiments.harness.study import Arm, Study
from experiments.harness.tasks import split_into_tasks
from experiments.harness.workers import run_tasks


def run_study(study: Study, folder: Path, jobs: int = 1, scheduler: str | None = None) -> Store:
    """Complete a study in `folder`, reusing the replicates that are already there.

    Parameters
    ----------
    study : Study
    folder : Path
        New, or holding earlier results of the same configuration.
    jobs : int
        Local worker processes. The outcomes do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the tasks.
    """
    store, arms = Store(folder, study), study.distinct_arms()
    tasks = [task for arm in arms for task in split_into_tasks(arm, study.seed, store.missing(arm))]
    total = sum(arm.reps for arm in arms)
    done = total - sum(len(task.indices) for task in tasks)
    with (
        tqdm(total=total, initial=done, unit=" replicates", disable=None) as progress,
        closing(run_tasks(tasks, jobs, scheduler)) as finished,
    ):
        for task, outcomes in finished:
            store.add(task.arm, outcomes)
            progress.update(len(task.indices))
    return store


class Stores(dict[Arm, Store]):
    """The store that holds each arm."""

    def read(self, arm: Arm) -> pd.DataFrame:
        """As `Store.read`."""
        return self[arm].read(arm)


def run_apart(
    arms: Sequence[Arm],
    seed: int,
    folder: Path | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Stores:
    """Run our arms and the peers' as two studies, so that a change to bgmm redoes only ours.

    Ours go in `folder`, and the peers' in a folder inside it. By default both are under results/.
    """
    ours = Study([arm for arm in arms if arm.procedure.uses_bgmm], seed)
    peers = Study([arm for arm in arms if not arm.procedure.uses_bgmm], seed)
    peers_folder = peers.default_folder("peers")
    folders = {
        ours: folder or ours.default_folder("paper"),
        peers: folder / peers_folder.name if folder else peers_folder,
    }
    stores = Stores()
    for study, place in folders.items():
        if study.arms:
            stores |= dict.fromkeys(study.arms, run_study(study, place, jobs, scheduler))
    return stores
