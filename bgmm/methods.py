"""The published algorithms, and the defaults of every method.

Each algorithm fits one K. They differ in their start, which is written out below, and in which
updates are hard: a hard update takes each row to lie in its likeliest cluster alone.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, COVARIANCES, FACTOR
from bgmm.selection.criteria import CRITERIA
from bgmm.selection.options import MAX_CLUSTERS, Options
from bgmm.selection.steps import Steps
from bgmm.support.arguments import amount, as_seed, one_of, switch, whole_number


def gaussian_first(steps: Steps) -> None:
    """Run BGMMn. Without a Gaussian block, steps 1 to 3 are k-means on the logits."""
    gaussian = steps.gaussian_blocks
    start = steps.kmeans(gaussian)  # 1. Choose starting values on the Gaussian block.
    fitted = steps.em_on(gaussian, start)  # 2. Run EM on that block alone.
    partition = steps.likeliest(gaussian, fitted, start)  # 3. Give each row to a cluster.
    steps.joint_em(partition)  # 4. Estimate both blocks from that; 5. run EM on the joint model.


def random_start(steps: Steps) -> None:
    """Run BGMMs, BGMMa or BGMMh, according to which updates are hard."""
    partition = steps.random_rows(steps.all_blocks)  # 1. Take K rows as centres.
    steps.joint_em(partition)  # 2. Estimate both blocks from that; 3. run EM on the joint model.


def gaussian_kmeans(steps: Steps) -> None:
    """Run BGMMn without its Gaussian EM."""
    steps.joint_em(steps.kmeans(steps.gaussian_blocks))


def kmeans(steps: Steps) -> None:
    """Run joint EM from k-means on all columns."""
    steps.joint_em(steps.kmeans(steps.all_blocks))


STARTS = {
    "gaussian_first": gaussian_first,
    "gaussian_kmeans": gaussian_kmeans,
    "kmeans": kmeans,
    "random": random_start,
}

_PUBLISHED: dict[str, Any] = {
    "n_components": range(1, 10),
    "criterion": "AIC",
    "covariance": "tied_diag",
    "beta_precision": "free",
    "select_columns": False,
    "noise": False,
    "equal_weights": False,
    "n_init": 1,
    "prior_strength": 0.0,
    "min_cluster_size": 3.0,
    "tol": 1e-5,
    "responsibility_tol": 0.0,
    "max_iter": 500,
    "accelerate": False,
    "top_variable": None,
}
BGMMN = _PUBLISHED | {"init": "gaussian_first", "hard": ()}
BGMMS = _PUBLISHED | {"init": "random", "hard": ()}  # standard EM
BGMMA = _PUBLISHED | {"init": "random", "hard": ("weights", "gaussian", "beta")}  # approximated EM
BGMMH = _PUBLISHED | {"init": "random", "hard": ("beta",)}  # hybrid EM

_SEARCHED = (
    "criterion",
    "covariance",
    "beta_precision",
    "select_columns",
    "noise",
    "equal_weights",
    "init",
    "n_init",
)
DEFAULT: dict[str, Any] = dict.fromkeys(_SEARCHED, AUTO) | {
    "n_components": None,
    "prior_strength": 1.0,
    "min_cluster_size": 2.5,
    "hard": (),
    "tol": 1e-7,
    "responsibility_tol": 0.0,
    "max_iter": 1000,
    "accelerate": True,
    "top_variable": None,
}
METHODS = {AUTO: DEFAULT, "BGMMn": BGMMN, "BGMMs": BGMMS, "BGMMa": BGMMA, "BGMMh": BGMMH}


def resolve(method: str = AUTO, random_state: Any = 0, **given: Any) -> Options:
    """Check options, taking those that are None or absent from the method."""
    method = one_of("method", method, tuple(METHODS))
    if unknown := given.keys() - DEFAULT.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    wanted = METHODS[method] | {name: value for name, value in given.items() if value is not None}
    init, n_init, hard = wanted["init"], wanted["n_init"], _hard(wanted["hard"])
    init = one_of("init", init, (AUTO, *STARTS)) if isinstance(init, str) else init
    rules = _rules(wanted, project=method == AUTO, hard=bool(hard))
    return Options(
        method=method,
        n_components=_candidates(wanted["n_components"]),
        range_is_default=given.get("n_components") is None,
        criterion=one_of("criterion", wanted["criterion"], (*CRITERIA, AUTO)),
        covariance=one_of("covariance", wanted["covariance"], (AUTO, FACTOR, *COVARIANCES)),
        beta_precision=one_of("beta_precision", wanted["beta_precision"], (AUTO, "free", "tied")),
        select_columns=switch("select_columns", wanted["select_columns"], "two_level"),
        noise=switch("noise", wanted["noise"]),
        equal_weights=switch("equal_weights", wanted["equal_weights"]),
        init=init,
        algorithm=STARTS.get(init) if isinstance(init, str) else None,
        n_init=AUTO if str(n_init) == AUTO else whole_number("n_init", n_init, 1),
        prior_strength=amount("prior_strength", wanted["prior_strength"]),
        min_cluster_size=amount("min_cluster_size", wanted["min_cluster_size"]),
        hard=hard,
        rules=rules,
        requested_rules=rules,
        seed=as_seed(random_state),
        top_variable=_top_variable(wanted["top_variable"]),
    )


def _hard(blocks: Any) -> frozenset[str]:
    if not isinstance(blocks, Iterable):
        raise TypeError(f"hard must list blocks, such as ['beta'], not be {blocks!r}")
    return frozenset([blocks] if isinstance(blocks, str) else blocks)


def _rules(wanted: dict[str, Any], project: bool, hard: bool) -> StoppingRules:
    tol = amount("tol", wanted["tol"])
    return StoppingRules(
        tol=tol,
        max_iter=whole_number("max_iter", wanted["max_iter"], 0),
        # Both rest on ascent, which hard updates lack; and tol=0 asks for exactly plain passes.
        project=project and not hard,
        accelerate=bool(wanted["accelerate"]) and tol > 0 and not hard,
        responsibility_tol=amount("responsibility_tol", wanted["responsibility_tol"]),
    )


def _candidates(n_components: Any) -> tuple[int, ...] | None:
    if n_components is None:
        return None
    n_components = n_components.tolist() if isinstance(n_components, np.ndarray) else n_components
    many = isinstance(n_components, Iterable) and not isinstance(n_components, str)
    found = set()
    for k in n_components if many else [n_components]:
        found.add(whole_number("n_components", k, 1))
        if k > MAX_CLUSTERS:
            raise ValueError(f"n_components={k} is above the limit of {MAX_CLUSTERS} clusters")
    if not found:
        raise ValueError("n_components is empty; give a number or a range such as range(1, 10)")
    return tuple(sorted(found))


def _top_variable(top: Any) -> int | dict[str, int] | None:
    if isinstance(top, Mapping):
        return {name: whole_number("top_variable", count, 1) for name, count in top.items()}
    return None if top is None else whole_number("top_variable", top, 1)
