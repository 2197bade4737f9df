"""Small fits of every kind of model, made once."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import bgmm
from bgmm.datasets import make_synthetic

ODD_NAMES = ["<b>x</b>", "$a_1$", "_under", r"$\bad{$", "样本"]


class Rates(NamedTuple):
    rates: np.ndarray


class Exponential(bgmm.Family):
    def statistics(self, x):
        return [x]

    def estimate(self, moments):
        return Rates(1 / np.maximum(moments.means[0], 1e-9))

    def natural(self, parameters):
        return [-parameters.rates], -np.log(parameters.rates)

    def sample(self, parameters, rng):
        return rng.exponential(1 / parameters.rates)


@functools.cache
def poisson_of_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(
        next(code for code in blocks if "class Poisson" in code), namespace := {"__name__": "docs"}
    )
    return namespace["Poisson"]


def tables(n=150, **changes):
    return make_synthetic(n, **{"n_genes": 5, "n_cpgs": 3, "informative": 1.0} | changes)


def _messy(covariance="tied"):
    genes, cpgs, _ = tables(200)
    rng = np.random.default_rng(0)
    genes = genes.mask(rng.random(genes.shape) < 0.1).assign(constant=1.0)
    genes.iloc[:30, 0], genes.iloc[30:34, :5] = 5.0, rng.uniform(-30, 50, (4, 5))
    cpgs.iloc[40:55, 0], cpgs.iloc[50:58, 1] = 0.0, 1.0
    genes.iloc[-1] = np.nan
    return bgmm.fit(genes, cpgs.iloc[:-10], n_components=3, noise=True, covariance=covariance)


def _named():
    genes, cpgs, truth = tables(40)
    genes.index = cpgs.index = truth.index = [*ODD_NAMES, *genes.index[5:]]
    genes.columns, cpgs.columns = ODD_NAMES, ["$a_1$", "b & c", "<i>y"]
    known = truth.map({0: "<b>x</b>", 1: "$a_1$"})[:20]
    return bgmm.fit(genes, cpgs, n_components=3, known_labels=known)


def _custom():
    genes, _, truth = tables()
    waits = pd.DataFrame(np.random.default_rng(0).exponential(1 + 4 * truth), truth.index, ["wait"])
    return bgmm.fit(genes, n_components=3, custom={"waits": (Exponential(), waits)})


def _many_blocks(**options):
    genes, cpgs, truth = tables()
    rng = np.random.default_rng(0)
    stage = np.where(rng.random(150) < 0.95, np.array(["I", "II", "III"])[truth], None)
    clinic = pd.DataFrame({"stage": stage, "smoker": rng.random(150) < 0.3}, truth.index)
    counts = pd.DataFrame(rng.poisson(2 + 5 * truth), truth.index, ["reads"])
    custom = {
        "mirna": (bgmm.Gaussian(), genes.iloc[:, 3:]),
        "clinic": (bgmm.Categorical(), clinic),
        "counts": (poisson_of_the_docs()(), counts),
    }
    return bgmm.fit(genes.iloc[:, :3], cpgs, n_components=3, custom=custom, **options)


def _fit(n=150, **options):
    return bgmm.fit(*tables(n)[:2], **{"n_components": 3} | options)


MAKERS = {
    "searched": lambda: _fit(n_components=range(1, 5)),
    "one cluster": lambda: _fit(n_components=1),
    "one column": lambda: bgmm.fit(beta=tables()[1].iloc[:, 0].to_numpy(), n_components=2),
    "selected": lambda: bgmm.fit(*make_synthetic(90, n_genes=20, n_cpgs=10)[:2], n_components=3),
    "equal weights": lambda: _fit(equal_weights=True, covariance="spherical"),
    "weighted": lambda: _fit(sample_weight=np.arange(150) % 3, covariance="full"),
    "hard": lambda: _fit(method="BGMMh", n_init=5),
    "messy": _messy,
    "shifted": lambda: _messy("shifted_tied_diag"),
    "two levels": lambda: _fit(select_columns="two_level"),
    "named": _named,
    "custom": _custom,
    "factors": lambda: _messy("factor"),
    "many blocks": _many_blocks,
    "many blocks and factors": lambda: _many_blocks(covariance="factor"),
}


@functools.cache
def fitted(kind):
    return MAKERS[kind]()
