"""A simulation replicate: K = 1 to 6 on 100 rows and 4 + 4 columns.

The peers run in a serial loop, so the rows with one core are the ratios on equal cores.
"""

import importlib.util
import statistics
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bgmm.support.workers import usable_cores
from experiments.benchmark.timing import REPEATS, median_seconds, once, python
from experiments.harness.procedures import PAPER_METHODS
from experiments.mclust.bridge import fit_each, mclust_version
from experiments.peers.inputs import side_by_side
from experiments.scenarios import draw_replicates, load_scenarios

_PEER_REPS = 50
_DEFAULT_REPS = 400


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each way to run scenarios GB+GG and BB+GG."""
    reps = 20 if quick else 10_000
    peers = _peers(2 if quick else _PEER_REPS)
    for jobs in sorted({usable_cores(), 1}, reverse=True):
        yield from _bgmmn_rows(reps, jobs, peers, 1 if quick else REPEATS)
    seconds = _simulate(reps, usable_cores(), PAPER_METHODS)
    work = f"All four methods, 2 x {reps:,}"
    yield {"work": work, "cores": usable_cores(), "seconds": f"{seconds:.1f}"}
    yield _default_row(2 if quick else _DEFAULT_REPS)


def _default_row(reps: int) -> dict[str, Any]:
    """The difference of two runs leaves out the start of the command."""
    auto = ["auto", "--criterion", "own"]
    short, whole = (_simulate(count, 1, auto) for count in (reps // 2, reps))
    each = (whole - short) / (2 * (reps - reps // 2))
    work = "The default, each further replicate"
    return {"work": work, "cores": 1, "ms a replicate": f"{each * 1e3:.1f}"}


def _bgmmn_rows(
    reps: int, jobs: int, peers: dict[str, float], repeats: int
) -> Iterator[dict[str, Any]]:
    short, whole = (
        statistics.median(_simulate(count, jobs, ["BGMMn"]) for _ in range(repeats))
        for count in (reps // 10, reps)
    )
    runs = {
        f"BGMMn, the whole command for 2 x {reps:,}": (f"{whole:.1f}", whole / (2 * reps)),
        "BGMMn, each further replicate": ("", (whole - short) / (2 * (reps - reps // 10))),
    }
    for work, (seconds, each) in runs.items():
        row = {"work": work, "cores": jobs, "seconds": seconds}
        ratios = {
            f"{name} ({own * 1e3:.1f} ms)": f"{own / each:.0f}x" for name, own in peers.items()
        }
        yield row | {"ms a replicate": f"{each * 1e3:.3f}"} | ratios


def _simulate(reps: int, jobs: int, methods: Sequence[str]) -> float:
    with TemporaryDirectory() as folder:
        options = f"-m experiments.simulate --scenario GG --reps {reps} --jobs {jobs}".split()
        return once(lambda: python(*options, "--out", Path(folder, "out"), "--methods", *methods))


def _peers(reps: int) -> dict[str, float]:
    """Return each installed peer's seconds a replicate."""
    scenarios = load_scenarios("GG")
    drawn = [draw_replicates(scenario, 0, range(reps)) for scenario in scenarios]
    data = np.concatenate([side_by_side(own.gaussian, own.beta) for own in drawn])
    peers, candidates = {}, scenarios[0].candidates
    if importlib.util.find_spec("sklearn"):
        peers["scikit-learn"] = median_seconds(lambda: _scikit_learn(data, candidates)) / len(data)
    if mclust_version():
        peers["mclust EEI"] = statistics.median(
            f.seconds for f in fit_each(data, candidates, ["EEI"])
        )
    return peers


def _scikit_learn(data: np.ndarray, candidates: tuple[int, ...]) -> None:
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for rows in data:
            for k in candidates:
                GaussianMixture(k, covariance_type="diag", random_state=0).fit(rows).aic(rows)
