"""Check the test's level, the intervals' coverage and the stability index on known truths."""

import argparse
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import bgmm
from bgmm.diagnostics.intervals import Intervals
from bgmm.support.workers import progress_bar, usable_cores
from experiments.command_line import MAX_REPS, short_errors, whole
from experiments.scenarios import Replicate, Scenario, draw_replicate, load_scenarios

SCENARIOS = ("GB+GG", "BB+BGm", "no_clusters")  # far apart, overlapping, and a single cluster
ALPHA = 0.05
FORCED = 3  # clusters into which a single one is cut

type Measure = tuple[str, float]


def calibrate(scenario: Scenario, options: argparse.Namespace) -> pd.DataFrame:
    """Each measure's mean over the replicates, with its standard error."""
    replicate = functools.partial(measure_replicate, scenario, options)
    with ThreadPoolExecutor(options.jobs) as pool:
        answers = pool.map(replicate, range(options.reps))
        rows = list(progress_bar(None, iterable=answers, total=options.reps, desc=scenario.name))
    table = pd.DataFrame(rows).agg(["mean", "sem", "count"]).T
    return table.set_axis(["mean", "std_error", "reps"], axis=1).astype({"reps": int})


def measure_replicate(
    scenario: Scenario, options: argparse.Namespace, index: int
) -> dict[str, float]:
    """Fit one data set at its true K, with all else left to the defaults, and question the fit."""
    data, k = draw_replicate(scenario, options.seed, index), scenario.n_clusters
    quiet: dict[str, Any] = {"random_state": data.fit_seed, "n_jobs": 1, "progress": False}
    fit = functools.partial(
        bgmm.fit, data.gaussian, data.beta, covariance=options.covariance, **quiet
    )
    result = fit(n_components=k)
    test = result.likelihood_ratio_test(n_simulations=options.simulations, **quiet)
    intervals = result.intervals(options.resamples, **quiet)
    measures = {
        f"test rejects at {ALPHA:.0%}": float(test.p_value <= ALPHA),
        **dict(coverage(scenario, intervals, true_clusters(result, data))),
        "refits that collapsed": intervals.n_collapsed / options.resamples,
    }
    if index < options.stability_reps:
        split, name = (result, "true") if k > 1 else (fit(n_components=FORCED), "forced")
        measures[f"Jaccard of {name} clusters"] = split.stability(**quiet).clusters.jaccard.mean()
    return measures


def true_clusters(result: bgmm.FitResult, data: Replicate) -> np.ndarray:
    """The true cluster (K,) that each fitted one stands for."""
    clusters = np.arange(result.n_components)
    overlap = result.responsibilities[clusters].to_numpy().T @ (data.labels[:, None] == clusters)
    return linear_sum_assignment(overlap, maximize=True)[1]


def coverage(scenario: Scenario, intervals: Intervals, partners: np.ndarray) -> Iterator[Measure]:
    """The share of each kind of parameter's intervals that hold the truth."""
    table = intervals.table[intervals.table.cluster >= 0]
    kinds = dict(list(table.groupby([table.block.fillna("mixing"), "parameter"])))
    for kind, truth in true_parameters(scenario).items():
        rows = kinds[kind]
        values = truth[partners[rows.cluster], [0 if pd.isna(j) else j for j in rows.feature]]
        yield f"covers {' '.join(kind)}", np.mean((rows.low <= values) & (values <= rows.high))


def true_parameters(scenario: Scenario) -> dict[tuple[str, str], np.ndarray]:
    """The scenario's values (K, p), by block and parameter."""
    truths = {("mixing", "weight"): scenario.weights[:, None]} if scenario.n_clusters > 1 else {}
    if gaussian := scenario.gaussian:
        variances = np.broadcast_to(gaussian.sd**2, gaussian.mean.shape)
        truths |= {("gaussian", "mean"): gaussian.mean, ("gaussian", "variance"): variances}
    if block := scenario.beta:
        total = block.alpha + block.beta
        named = {"mean": block.alpha / total, "precision": total}
        named |= {"alpha": block.alpha, "beta": block.beta}
        truths |= {("beta", name): values for name, values in named.items()}
    return truths


def main(arguments: Sequence[str] | None = None) -> None:
    """Print a table for each scenario."""
    parser = argparse.ArgumentParser("python -m experiments.calibration", description=__doc__)
    add = parser.add_argument
    add("--scenario", nargs="+", default=SCENARIOS, help=f"default: {' '.join(SCENARIOS)}")
    for name, default, meaning in (
        ("reps", 1000, "replicates"),
        ("n", 300, "rows in a replicate"),
        ("simulations", 39, "of each test; 19, 39, 99 or 199 make the 5%% level exact"),
        ("resamples", 999, "for each set of intervals"),
        ("stability-reps", 100, "replicates whose stability is measured"),
        ("jobs", usable_cores(), "threads"),
    ):
        add(f"--{name}", type=whole(1, MAX_REPS), default=default, help=f"{meaning} ({default})")
    add("--covariance", help="of the fits, such as factor (the default's own choice)")
    add("--seed", type=whole(0), default=0, help="the seed of all replicates (0)")
    options = parser.parse_args(arguments)
    with short_errors(parser):
        for scenario in [one for name in options.scenario for one in load_scenarios(name)]:
            table = calibrate(replace(scenario, n=options.n), options)
            print(f"{scenario.name}, n = {options.n}\n{table.round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
