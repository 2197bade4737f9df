"""The algorithms, step by step, and the defaults of every method.

The published ones each fit one K. They differ in their start, and in which updates are hard: a hard
update takes each row to lie in its likeliest cluster alone. The default also chooses the model.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bgmm.em.stopping import StoppingRules
from bgmm.families.structure import AUTO, COVARIANCES, FACTOR
from bgmm.search.adequacy import inadequacy, obstacle, screened
from bgmm.search.criteria import CRITERIA, EBC
from bgmm.search.gaps import require_gaps
from bgmm.search.options import MAX_CLUSTERS, Options
from bgmm.search.problem import Problem
from bgmm.search.ranks import Choice, RankedScores
from bgmm.search.search import Search
from bgmm.search.split_merge import carried_over, from_default_starts, split_and_merge
from bgmm.search.steps import Steps, from_given_starts
from bgmm.support.arguments import amount, as_seed, one_of, switch, whole_number
from bgmm.support.arrays import Array
from bgmm.transforms.components import PrincipalComponents

_ADEQUATE = "they describe the rows adequately"


def default(problem: Problem, tables: Sequence[PrincipalComponents]) -> list[Choice]:
    """Choose the model and K for each of a problem's data sets, given its principal components."""
    fewest = min(problem.options.n_components or [1])
    # 1. Fit independent columns for each K, unless a quick test shows that they cannot do.
    faults = [
        obstacle(table, fewest, seed) for table, seed in zip(tables, problem.seeds, strict=True)
    ]
    hopeful = np.flatnonzero([fault is None for fault in faults])
    independent = _independent_columns(problem.judged_by(EBC), hopeful, tables[0])
    # 2. Check whether the best of them leaves a correlation, a continuum or skew unexplained.
    for at in hopeful.tolist():
        faults[at] = inadequacy(independent, at, tables[at])
    # 3. Where it does, use factors.
    factors = factor_model(problem, {at: tables[at] for at, fault in enumerate(faults) if fault})
    return [
        factors[at]._replace(why=fault) if fault else Choice(independent, at, why=_ADEQUATE)
        for at, fault in enumerate(faults)
    ]


def factor_model(problem: Problem, tables: Mapping[int, PrincipalComponents]) -> dict[int, Choice]:
    """Choose the rank and K for some of a problem's data sets, given by position."""
    if not tables:
        return {}
    # 1. Project the rows on their leading axes, at each rank.
    scores = RankedScores(problem.judged_by("BIC"), tables)
    # 2. At each rank fit t clusters, raising K until the criterion turns.
    search = search_k(scores.problem, scores.problem.sets)
    # 3. Keep to one cluster where no axis stands above noise.
    scores.without_wide_noise(search)
    # 4. While two of the best K's clusters have no gap between them, merge them and fit again.
    require_gaps(search, scores.problem.sets)
    # 5. Take the rank whose partition is the most typical, or one cluster if none has several.
    return {at: scores.vote(search, at) for at in tables}


def _independent_columns(problem: Problem, sets: Array, table: PrincipalComponents) -> Search:
    """Search on the columns that are likeliest to hold clusters, then judge each K on all."""
    if not len(sets) or not (columns := screened(table)):
        return search_k(problem, sets)
    origins = np.where(np.isin(problem.sets, sets), problem.sets, -1)
    return carried_over(search_k(problem.on_columns(columns), sets), problem, origins)


def search_k(problem: Problem, sets: Array) -> Search:
    """Search K and the structure on some data sets, from the default starts or the given ones."""
    if not problem.options.has_default_starts:
        return from_given_starts(problem, sets)
    search = from_default_starts(Search(problem), sets)
    return search if problem.needs_gaps else split_and_merge(search, sets)  # gaps bring their own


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
    "n_factors": None,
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
    "n_factors": None,
    "top_variable": None,
}
# Modules are cuts of a continuum of shapes, which the factor model would leave whole.
MODULES = DEFAULT | {"covariance": "tied_diag", "select_columns": False, "noise": False}
METHODS = {AUTO: DEFAULT, "BGMMn": BGMMN, "BGMMs": BGMMS, "BGMMa": BGMMA, "BGMMh": BGMMH}
METHODS["modules"] = MODULES


def resolve(method: str = AUTO, random_state: Any = 0, **given: Any) -> Options:
    """Check options, taking those that are None or absent from the method."""
    method = one_of("method", method, tuple(METHODS))
    if unknown := given.keys() - DEFAULT.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")
    wanted = METHODS[method] | {name: value for name, value in given.items() if value is not None}
    init, n_init, hard = wanted["init"], wanted["n_init"], _hard(wanted["hard"])
    init = one_of("init", init, (AUTO, *STARTS)) if isinstance(init, str) else init
    rules = _rules(wanted, project=method in (AUTO, "modules"), hard=bool(hard))
    rank = wanted["n_factors"]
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
        seed=as_seed(random_state),
        top_variable=_top_variable(wanted["top_variable"]),
        n_factors=None if rank is None else whole_number("n_factors", rank, 1),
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
