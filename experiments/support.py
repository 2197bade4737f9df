"""Check that stability, uncertainty and the test of K do not flatter."""

import argparse
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

import bgmm
from experiments.accuracy.checks import twin
from experiments.command_line import MAX_REPS, short_errors, whole
from experiments.corpus import data_folder, read_corpus

type Rows = Iterator[dict[str, Any]]

QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}
SURE, ALPHA, FORCED = 0.99, 0.05, 5


class Design(NamedTuple):
    """Equally likely and equally distant clusters. Half of the columns are proportions."""

    n_rows: int
    width: int
    n_clusters: int = 1
    distance: float = 0.0  # between two clusters, in deviations of the noise
    n_informative: int | None = None  # all columns by default
    n_factors: int = 0
    loading: float = 0.5  # the deviation that one factor adds to a column

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gaussian block, the Beta block and the true clusters."""
        rng, k = np.random.default_rng([seed, *self[:3]]), self.n_clusters
        truth, means = rng.integers(k, size=self.n_rows), np.zeros((k, self.width))
        informative = rng.permutation(self.width)[: self.n_informative]
        axes = np.linalg.qr(rng.normal(size=(len(informative), k)))[0]
        means[:, informative] = axes.T * self.distance / np.sqrt(2)
        loadings = rng.normal(0, self.loading, (self.n_factors, self.width))
        cells = means[truth] + rng.normal(size=(self.n_rows, self.width))
        cells += rng.normal(size=(self.n_rows, self.n_factors)) @ loadings
        gaussian, logits = np.hsplit(cells, [self.width // 2])
        return gaussian, expit(logits / 2), truth

    def describe(self) -> str:
        """The design in a few characters."""
        parts = f"{self.n_rows} x {self.width}", f"K = {self.n_clusters}"
        factors = [f"{self.n_factors} factors"] * (self.n_factors > 0)
        return ", ".join([*parts, *[f"{self.distance:g} apart"] * (self.n_clusters > 1), *factors])


CLOUDS = (Design(150, 10, n_factors=2), Design(300, 60, n_factors=3), Design(100, 400, n_factors=3))
SEPARATED = (
    Design(150, 10, 4, 9, n_factors=2),
    Design(500, 60, 2, 9, n_factors=3),
    Design(500, 60, 4, 9, n_factors=3),
    Design(200, 400, 4, 12, n_factors=3),
)
OVERLAPPING = (
    Design(300, 8, 2, 2.5),
    Design(150, 8, 3, 3.5),
    Design(300, 20, 3, 4, n_factors=2),
    Design(200, 400, 3, 4, 40),
    Design(120, 1000, 2, 4.5, 50),
    Design(150, 600, 3, 5.5),
    Design(200, 400, 3, 5.5, n_factors=2),
)


def twins(reps: int) -> Rows:
    """The verdicts on clusters that are cut from the twins of real tables."""
    if (folder := data_folder()) is None:
        raise ValueError("set BGMM_DATA to the folder of real tables")
    for seed, table in enumerate(itertools.islice(read_corpus(folder), reps)):
        result = bgmm.fit(*twin(table, np.random.default_rng(seed)), n_components=FORCED, **QUIET)
        yield {"design": f"twins, K = {FORCED}"} | _verdicts(result)


def separated(reps: int) -> Rows:
    """The verdicts on clusters that are far apart, under continuous factors."""
    for design, seed in itertools.product(SEPARATED, range(reps)):
        result = bgmm.fit(*design.draw(seed)[:2], **QUIET)
        yield {"design": design.describe(), "K": result.n_components} | _verdicts(result)


def uncertainty(reps: int) -> Rows:
    """The stated chance of the right cluster beside the accuracy, at the true K."""
    for design, seed in itertools.product(OVERLAPPING, range(reps)):
        gaussian, beta, truth = design.draw(seed)
        result = bgmm.fit(gaussian, beta, n_components=design.n_clusters, **QUIET)
        stated, right = 1 - result.uncertainty.to_numpy(), is_right(result.labels.to_numpy(), truth)
        yield {
            "design": design.describe(),
            "accuracy": right.mean(),
            "stated": stated.mean(),
            "responsibility": result.responsibilities.max(axis=1).mean(),
            "sure rows": (stated >= SURE).sum(),
            "wrong among them": (~right[stated >= SURE]).sum(),
        }


def level(reps: int) -> Rows:
    """How often the test rejects one cluster in a single cloud with factors."""
    for design, seed in itertools.product(CLOUDS, range(reps)):
        result = bgmm.fit(*design.draw(seed)[:2], n_components=1, **QUIET)
        test = result.likelihood_ratio_test(n_simulations=19, random_state=seed, **QUIET)
        yield {"design": design.describe(), "rejected": test.p_value <= ALPHA}


def is_right(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Mark the rows whose label stands for their true cluster. Noise is never right."""
    clusters = np.arange(truth.max() + 1)
    overlap = (labels[:, None] == clusters).T.astype(int) @ (truth[:, None] == clusters)
    return (linear_sum_assignment(overlap, maximize=True)[1][labels] == truth) & (labels >= 0)


def _verdicts(result: bgmm.FitResult) -> dict[str, float]:
    clusters = result.stability(50, **QUIET).clusters
    means = clusters[["jaccard", "single_cloud"]].mean().to_dict()
    return means | {"stable": (clusters.verdict == "stable").mean()}


CHECKS: dict[str, tuple[Callable[[int], Rows], int]] = {
    "twins": (twins, 46),
    "separated": (separated, 5),
    "uncertainty": (uncertainty, 10),
    "level": (level, 100),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the means of one check."""
    parser = argparse.ArgumentParser("python -m experiments.support", description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--reps", type=whole(1, MAX_REPS), help="tables of each design")
    options = parser.parse_args(arguments)
    check, reps = CHECKS[options.check]
    with short_errors(parser):
        designs = pd.DataFrame(check(options.reps or reps)).groupby("design", sort=False)
        print(designs.mean().assign(tables=designs.size()).round(3).to_string())


if __name__ == "__main__":
    main()
