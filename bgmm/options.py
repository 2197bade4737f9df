"""The options of a fit: each method's defaults, and the checks on what users give."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bgmm.engine.stopping import Rules
from bgmm.model.structure import SHAPES

CRITERIA = ("AIC", "AIC3", "BIC", "ICL")
STARTS = ("gaussian_first", "gaussian_kmeans", "kmeans", "random")
MAX_CLUSTERS = 1000

_AUTO: dict[str, Any] = {
    "criterion": "BIC",
    "covariance": "auto",
    "beta_precision": "auto",
    "select_columns": "auto",
    "noise": "auto",
    "equal_weights": "auto",
    "init": "auto",
    "n_init": "auto",
    "prior_strength": 1.0,
    "min_cluster_size": 2.5,
    "hard": (),
    "tol": 1e-7,
    "max_iter": 1000,
    "accelerate": True,
}
_PAPER: dict[str, Any] = {
    "n_components": range(1, 10),
    "criterion": "AIC",
    "covariance": "tied_diag",
    "beta_precision": "free",
    "select_columns": False,
    "noise": False,
    "equal_weights": False,
    "init": "random",
    "n_init": 1,
    "prior_strength": 0.0,
    "min_cluster_size": 3.0,
    "hard": (),
    "tol": 1e-5,
    "max_iter": 500,
    "accelerate": False,
}
METHODS = {
    "auto": _AUTO,
    "BGMMn": _PAPER | {"init": "gaussian_first"},
    "BGMMs": _PAPER,
    "BGMMa": _PAPER | {"hard": ("weights", "gaussian", "beta")},
    "BGMMh": _PAPER | {"hard": ("beta",)},
}


@dataclass(frozen=True)
class Options:
    """Checked options with the method's defaults filled in; `bgmm.fit` explains each."""

    method: str
    n_components: tuple[int, ...] | None
    range_is_default: bool
    criterion: str
    covariance: str
    beta_precision: str
    select_columns: bool | str
    noise: bool | str
    equal_weights: bool | str
    init: Any
    n_init: int | str
    prior_strength: float
    min_cluster_size: float
    hard: frozenset[str]
    rules: Rules
    seed: int


def resolve(method: str = "auto", random_state: Any = 0, **given: Any) -> Options:
    """Check options, taking those that are None or absent from the method."""
    method = _choice("method", method, tuple(METHODS))
    own = METHODS[method] | {name: value for name, value in given.items() if value is not None}
    if unknown := own.keys() - _PAPER.keys() - {"responsibility_tol"}:
        raise TypeError(f"unknown option {min(unknown)!r}")
    init, n_init = own["init"], own["n_init"]
    if not isinstance(own["hard"], Iterable):
        raise TypeError(f"hard must list blocks, such as ['beta'], not be {own['hard']!r}")
    hard = frozenset([own["hard"]] if isinstance(own["hard"], str) else own["hard"])
    return Options(
        method=method,
        n_components=_candidates(own.get("n_components")),
        range_is_default=given.get("n_components") is None,
        criterion=_choice("criterion", own["criterion"], CRITERIA),
        covariance=_choice("covariance", own["covariance"], ("auto", *SHAPES)),
        beta_precision=_choice("beta_precision", own["beta_precision"], ("auto", "free", "tied")),
        select_columns=_switch("select_columns", own["select_columns"], "two_level"),
        noise=_switch("noise", own["noise"]),
        equal_weights=_switch("equal_weights", own["equal_weights"]),
        init=_choice("init", init, ("auto", *STARTS)) if isinstance(init, str) else init,
        n_init="auto" if str(n_init) == "auto" else whole_number("n_init", n_init, 1),
        prior_strength=_amount("prior_strength", own["prior_strength"]),
        min_cluster_size=_amount("min_cluster_size", own["min_cluster_size"]),
        hard=hard,
        rules=_rules(own, project=method == "auto", hard=bool(hard)),
        seed=as_seed(random_state),
    )


def whole_number(name: str, value: Any, lowest: int) -> int:
    """Return an option that must be an integer of at least `lowest`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    return int(value)


def as_seed(random_state: Any) -> int:
    """Return a 64-bit seed from an integer, a NumPy generator, or None for a fresh one."""
    if random_state is None or isinstance(
        random_state, np.random.Generator | np.random.RandomState
    ):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(8), "little")
    return whole_number("random_state", random_state, 0) % 2**64


def _rules(own: dict[str, Any], project: bool, hard: bool) -> Rules:
    tol = _amount("tol", own["tol"])
    return Rules(
        tol=tol,
        max_iter=whole_number("max_iter", own["max_iter"], 0),
        # Both rest on ascent, which hard updates lack; and tol=0 asks for exactly plain passes.
        project=project and not hard,
        accelerate=bool(own["accelerate"]) and tol > 0 and not hard,
        responsibility_tol=_amount("responsibility_tol", own.get("responsibility_tol", 0.0)),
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


def _choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    for option in allowed:
        if isinstance(value, str) and value.lower() == option.lower():
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _switch(name: str, value: Any, *words: str) -> bool | str:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value in ("auto", *words):
        return value
    allowed = ", ".join(map(repr, ("auto", *words)))
    raise ValueError(f"{name} must be {allowed}, True or False, not {value!r}")


def _amount(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")
    return float(value)
