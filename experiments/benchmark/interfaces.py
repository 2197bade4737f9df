"""Seconds through each interface, with default options, on synthetic tables of 5 subtypes."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import bgmm
from bgmm.datasets import make_synthetic
from experiments.benchmark.timing import once, python

# Rows, columns in each block, and the share of missing cells
INPUTS = {
    "small": (200, 10, 0.0),
    "genes": (20_000, 50, 0.0),
    "tall": (300_000, 8, 0.0),
    "wide": (300, 5_000, 0.0),
    "gappy": (3_000, 25, 0.15),
}


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each interface, with a column for each input."""
    time_all(60, 3, 0.1)  # so that no timing includes an import
    inputs = {"small": (60, 3, 0.0)} if quick else INPUTS
    columns = {
        f"{name}: {rows:,} x {2 * width:,}": time_all(rows, width, gaps)
        for name, (rows, width, gaps) in inputs.items()
    }
    for interface, row in pd.DataFrame(columns).iterrows():
        yield {"interface": interface} | {
            name: f"{own:.3f}"[:5].rstrip(".") for name, own in row.items()
        }


def time_all(n_rows: int, width: int, gaps: float, commands: bool = True) -> dict[str, float]:
    """Return each interface's seconds on a table with `width` columns in each block."""
    *blocks, _ = make_synthetic(n_rows, n_genes=width, n_cpgs=width, n_subtypes=5, informative=0.5)
    rng = np.random.default_rng(0)
    gaussian, beta = (block.mask(rng.random(block.shape) < gaps) for block in blocks)
    with TemporaryDirectory() as folder:
        calls = _in_python(gaussian, beta, Path(folder))
        calls |= _from_files(gaussian, beta, Path(folder)) if commands else {}
        return {name: once(call) for name, call in (calls | _extras(gaussian, beta)).items()}


def _in_python(gaussian: pd.DataFrame, beta: pd.DataFrame, folder: Path) -> dict[str, Callable]:
    result, rng = bgmm.fit(gaussian, beta), np.random.default_rng(1)
    drawn = {"plate": rng.choice(list("ABC"), len(beta)), "age": rng.normal(60, 10, len(beta))}
    samples = pd.DataFrame(drawn, beta.index)
    time, event = (
        pd.Series(v, beta.index)
        for v in (rng.exponential(size=len(beta)), rng.random(len(beta)) < 0.7)
    )
    counts = _as_counts(gaussian, rng)
    return {
        "fit": lambda: bgmm.fit(gaussian, beta),
        "fit, BGMMn": lambda: bgmm.fit(gaussian, beta, method="BGMMn"),
        "fit, factor": lambda: bgmm.fit(gaussian, beta, covariance="factor"),
        "fit, covariates": lambda: bgmm.fit(gaussian, beta, covariates=samples),
        "fit, modules": lambda: bgmm.fit(gaussian, beta, method="modules"),
        "fit, raw counts": lambda: bgmm.fit(counts, beta),
        "predict": lambda: result.model.predict(gaussian, beta),
        "predict, rescaled": lambda: result.model.predict(gaussian, beta, rescale=True),
        "summary": result.summary,
        "uncertainty": lambda: result.uncertainty,
        "labels_at": lambda: result.labels_at(result.n_components + 1),
        # A result keeps its levels, so this asks for one that labels_at did not.
        "at": lambda: result.at(result.n_components + 2),
        "levels, 20 resamples": result.levels,
        "factors": result.factors,
        "survival": lambda: result.survival(time, event),
        "markers": result.markers,
        "associations": lambda: result.associations(samples),
        "stability, 100 refits": result.stability,
        "heat map": lambda: _draw_heatmap(result, folder / "heatmap.png"),
        "report": lambda: result.report(folder / "report.html"),
    }


def _as_counts(gaussian: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Reads with the same subtypes and gaps, at depths that differ from row to row."""
    scores = ((gaussian - gaussian.mean()) / gaussian.std()).fillna(0)
    levels, depths = rng.normal(5, 1.5, scores.shape[1]), rng.normal(0, 0.3, (len(scores), 1))
    reads = rng.poisson(np.exp(scores.to_numpy() + levels + depths))
    return pd.DataFrame(reads, gaussian.index, gaussian.columns).mask(gaussian.isna())


def _draw_heatmap(result: bgmm.FitResult, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    result.plot("heatmap", ax=figure.subplots())
    figure.savefig(path)


def _from_files(gaussian: pd.DataFrame, beta: pd.DataFrame, folder: Path) -> dict[str, Callable]:
    first, second, out = folder / "gaussian.csv", folder / "beta.csv", folder / "out"
    gaussian.round(4).to_csv(first)
    beta.round(4).to_csv(second)
    command = functools.partial(python, "-m", "bgmm")
    files = "--gaussian", first, "--beta", second, "--out"
    return {
        "read_table, both blocks": lambda: [bgmm.read_table(first), bgmm.read_table(second)],
        "bgmm fit, with its report": lambda: command("fit", *files, out),
        "bgmm predict": lambda: command("predict", out / "model.npz", *files, folder / "new"),
    }


def _extras(gaussian: pd.DataFrame, beta: pd.DataFrame) -> dict[str, Callable]:
    calls: dict[str, Callable] = {}
    if importlib.util.find_spec("sklearn"):
        estimator = bgmm.sklearn.BetaGaussianMixture(n_components=None, beta_columns=list(beta))
        calls["scikit-learn estimator"] = lambda: estimator.fit(gaussian.join(beta))
    if importlib.util.find_spec("dask"):
        import dask.array

        lazy = [dask.array.from_array(b.to_numpy(), (len(b) // 4, -1)) for b in (gaussian, beta)]
        calls["fit, Dask arrays"] = lambda: bgmm.fit(*lazy).labels.compute()
    return calls
