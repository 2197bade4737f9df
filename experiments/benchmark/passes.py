"""One EM pass, from the same start and in double precision."""

import functools
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import bgmm
from experiments.benchmark.plain_em import plain_em
from experiments.benchmark.timing import matmul_rate, seconds_per_pass

type Fit = Callable[[int], float]  # from a number of passes to the log-likelihood after them


class Shape(NamedTuple):
    """The size of a problem."""

    rows: int
    gaussian: int
    clusters: int
    beta: int = 0
    covariance: str = "diag"

    @property
    def operations(self) -> int:
        """The floating-point operations of a pass's two matrix products."""
        squares = (
            self.gaussian * (self.gaussian + 1) // 2 if self.covariance == "full" else self.gaussian
        )
        return 4 * self.rows * self.clusters * (self.gaussian + squares + 2 * self.beta)


HEADLINE = [
    Shape(200_000, 20, 8),
    Shape(200_000, 10, 8, beta=10),
    Shape(200_000, 20, 8, covariance="full"),
]
OTHERS = [
    Shape(2_000, 2, 2),
    Shape(2_000, 20, 5),
    Shape(2_000, 2_000, 2),
    Shape(2_000, 2_000, 50),
    Shape(7_777, 133, 13),
    Shape(20_000, 2_000, 10),
    Shape(50_000, 7, 50),
    Shape(30_000, 60, 3, covariance="full"),
    Shape(2_000_000, 2, 2),
    Shape(2_000_000, 10, 20),
]


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each shape."""
    rate = matmul_rate()
    for shape in [Shape(2_000, 2, 2, beta=2), Shape(2_000, 2, 2)] if quick else HEADLINE + OTHERS:
        fits = _fits(shape, every_peer=quick or shape in HEADLINE)
        ours = seconds_per_pass(fits.pop("bgmm"))
        row = {"rows": f"{shape.rows:,}", "Gaussian + Beta": f"{shape.gaussian} + {shape.beta}"}
        row |= {
            "K": str(shape.clusters),
            "covariance": shape.covariance,
            "bgmm, ms": f"{ours * 1e3:.3g}",
        }
        row[f"of {rate / 1e9:.0f} GFLOP/s"] = f"{shape.operations / ours / rate:.0%}"
        yield row | {name: f"{seconds_per_pass(fit) / ours:.1f}x" for name, fit in fits.items()}


def _fits(shape: Shape, every_peer: bool) -> dict[str, Fit]:
    """Return ours and each installed peer, having checked that those with our model match us."""
    start = _model(shape)
    gaussian, beta, _ = start.sample(shape.rows)
    options = {"method": "BGMMs", "covariance": shape.covariance, "tol": 0, "min_cluster_size": 0}
    fits: dict[str, Fit] = {
        "bgmm": lambda n: bgmm.fit(gaussian, beta, init=start, max_iter=n, **options).log_likelihood  # type: ignore[arg-type]
    }
    if beta is not None:
        fits["NumPy"] = functools.partial(plain_em, gaussian, beta, start)
    exact = {"NumPy"} if beta is not None else {"scikit-learn"}
    # With Beta columns, the Gaussian peers get as many Gaussian ones.
    as_gaussian = _model(shape._replace(gaussian=shape.gaussian + shape.beta, beta=0))
    columns = gaussian if beta is None else as_gaussian.sample(shape.rows)[0]
    peers = {"scikit-learn": ("sklearn", _scikit_learn)}
    peers |= {"pomegranate": ("pomegranate", _pomegranate)} if every_peer else {}
    for name, (module, peer) in peers.items():
        if importlib.util.find_spec(module):
            fits[name] = functools.partial(peer, columns, as_gaussian, shape.covariance)
    for name in exact & fits.keys():
        np.testing.assert_allclose(fits[name](2), fits["bgmm"](2), rtol=1e-8, err_msg=name)
    return fits


def _model(shape: Shape) -> bgmm.Mixture:
    """Return overlapping clusters, so that no responsibility is exactly 0."""
    rng, k = np.random.default_rng(0), shape.clusters
    means = rng.normal(size=(k, shape.gaussian)) * 2 / np.sqrt(shape.gaussian)
    alpha, beta = rng.uniform(3, 6, (2, k, shape.beta)) if shape.beta else (None, None)
    return bgmm.Mixture.from_parameters(
        np.ones(k), means=means, variances=1, alpha=alpha, beta=beta
    )


def _scikit_learn(data: np.ndarray, start: bgmm.Mixture, covariance: str, n_passes: int) -> float:
    from sklearn.mixture import GaussianMixture

    own = start.parameters["gaussian"]
    model = GaussianMixture(
        start.n_components,
        covariance_type=covariance,
        tol=0,
        reg_covar=0,
        max_iter=n_passes,
        init_params="random_from_data",
        weights_init=start.weights,
        means_init=own.means,
        precisions_init=np.linalg.inv(own.covariances)
        if covariance == "full"
        else 1 / own.variances,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(data).score(data) * len(data)


def _pomegranate(data: np.ndarray, start: bgmm.Mixture, covariance: str, n_passes: int) -> float:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    own = start.parameters["gaussian"]
    spreads = own.covariances if covariance == "full" else own.variances
    parts = [
        Normal(torch.tensor(mean), torch.tensor(spread), covariance_type=covariance)
        for mean, spread in zip(own.means, spreads, strict=True)
    ]
    model, rows = GeneralMixtureModel(parts, torch.tensor(start.weights)), torch.from_numpy(data)
    for _ in range(n_passes):  # what its `fit` does, without the early stop
        model.summarize(rows)
        model.from_summaries()
    return float(model.log_probability(rows).sum())
