"""The fit at any other K: EM in the same model and space, from its clusters merged or split."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from bgmm.clustering.cluster import AllRejectedError, choose_models, conclude, on_evidence
from bgmm.clustering.fitted import Fitted
from bgmm.clustering.guidance import factor_blocks
from bgmm.data.dataset import table_of
from bgmm.families.structure import AUTO
from bgmm.methods import DEFAULT, search_k
from bgmm.search.options import MAX_CLUSTERS
from bgmm.search.ranks import Choice
from bgmm.search.search import Search
from bgmm.search.split_merge import ends, levels_from
from bgmm.support.arguments import whole_number
from bgmm.support.arrays import Array
from bgmm.support.workers import SERIAL, Workers
from bgmm.transforms.components import PrincipalComponents

KEPT_SHARE = 0.9  # of the rows, in a subsample
_ANY_SIZE = 0.5  # rows: a cluster need only keep one


def at_levels[F: Fitted](root: F, wanted: Collection[int], workers: Workers) -> dict[int, F]:
    """Return the whole fit at each of some K, given the one at the K that was searched for.

    A K that cannot keep to the known labels or to the least size is fitted without them.
    """
    found: dict[int, F] = {}
    sizes = dict.fromkeys([root.options.min_cluster_size, _least_size(root), _ANY_SIZE])
    for keeps_known, least in itertools.product([True, False], sizes):
        rest = [k for k in wanted if k not in found and _suits_known(root, k) == keeps_known]
        if rest := [k for k in rest if k * least <= root.n + 1e-9]:
            found |= _fitted_levels(_relaxed(root, keeps_known, least), rest, workers)
    return {k: replace(one, root=root) for k, one in found.items()}


def _fitted_levels[F: Fitted](root: F, wanted: list[int], workers: Workers) -> dict[int, F]:
    """Return the fits at those K at which no cluster falls under the least size."""
    (whole, sampled), model, found = root.problem(workers), root.model, {}
    whole = whole.with_options(init=AUTO, algorithm=None, n_init=AUTO)
    problem = on_evidence(whole, sampled).with_options(noise=model.structure.noise)
    search = Search(problem)
    labels = model.posterior(problem.table.whole)[None, :, :-1].argmax(axis=2)
    for last in ends(root.n_components, wanted):
        for k in (
            k for k, _ in levels_from(search, root.n_components, labels, last) if k in wanted
        ):
            search.candidates = [k]
            fixed: dict[str, Any] = {"n_components": (k,), "range_is_default": False}
            choice, at_k = Choice(search, 0, why=root.why), whole.with_options(**fixed)
            try:
                fitted = conclude(choice, at_k, root.prepared, sampled, root.asked)
            except AllRejectedError:
                if root.options.min_cluster_size <= _ANY_SIZE:
                    raise
            else:
                found[k] = fitted.as_a(type(root), options=replace(root.options, **fixed))
    return found


def choices_on_resamples(root: Fitted, count: int, rng: np.random.Generator) -> Array:
    """Return the K (count,) that the whole search chooses on subsamples of the rows.

    They are drawn without replacement, since a row's copy would count as evidence of a cluster.
    """
    asked, sampled = root.asked, root.prepared.sample(root.asked)
    if not asked.chooses_k:
        has_named_starts = isinstance(asked.init, str)
        asked = replace(asked, n_components=None, init=asked.init if has_named_starts else AUTO)
    whole = sampled.problem(root.dataset.families, root.prepared.profile, asked, SERIAL)
    problem = on_evidence(whole, sampled)
    rows, joined = problem.table.whole, factor_blocks(problem.families, asked)
    is_kept = np.arange(rows.n_rows) < max(2, round(KEPT_SHARE * rows.n_rows))
    kept = rng.permuted(np.tile(is_kept, (count, 1)), axis=1) * rows.row_weights
    weights = kept * KEPT_SHARE * problem.n / kept.sum(axis=1, keepdims=True)
    stack = problem.on(rows._replace(weights=weights))
    if not joined:
        return search_k(stack.judged_by("BIC"), stack.sets).best_k()
    choices = choose_models(stack, PrincipalComponents(joined, rows).reweighted(weights))
    return np.array([choice.n_clusters for choice in choices])


def checked_level(fitted: Fitted, k: Any) -> int:
    """Check a K that a user asks about."""
    k = whole_number("n_components", k, 1)
    if k > (most := highest_level(fitted)):
        raise ValueError(
            f"n_components={k} is more than these rows allow; give at most {most}, or a lower "
            "min_cluster_size. If the table is transposed, pass table.T"
        )
    return k


def highest_level(fitted: Fitted) -> int:
    """Return the largest K that the rows allow."""
    rows = min(fitted.n / max(_least_size(fitted), 1), fitted.dataset.table.n_rows)
    return max(fitted.n_components, min(MAX_CLUSTERS, int(rows + 1e-9)))


def _suits_known(root: Fitted, k: int) -> bool:
    known, n_known = root.dataset.table.known, len(root.dataset.known_names)
    return bool(known is None or k == n_known or (k > n_known and (known < 0).any()))


def _relaxed[F: Fitted](root: F, keeps_known: bool, least: float) -> F:
    if not keeps_known:
        table = table_of(root.dataset.table.whole._replace(known=None))
        dataset = replace(root.dataset, table=table, known_names=[])
        root = replace(root, prepared=replace(root.prepared, dataset=dataset))
    return replace(root, options=replace(root.options, min_cluster_size=least))


def _least_size(fitted: Fitted) -> float:
    return min(fitted.options.min_cluster_size, DEFAULT["min_cluster_size"])
