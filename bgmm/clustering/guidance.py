"""Fitting the options to the data: the model, starting labels or parameters, known labels and K."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.alignment import per_row
from bgmm.data.blocks import Block, label
from bgmm.data.dataset import Dataset, assemble, encode_labels
from bgmm.families.catalog import MAIN_BLOCKS, title
from bgmm.families.continuous import ContinuousFamily, continuous_among
from bgmm.families.parameters import take_clusters, take_columns
from bgmm.families.protocol import BlockFamily
from bgmm.families.structure import AUTO, is_factor_model
from bgmm.io.tables.names import find_features
from bgmm.model import answers, prediction
from bgmm.model.mixture import Mixture
from bgmm.search.options import MAX_CLUSTERS, GivenModel, Options
from bgmm.support.arrays import Array

_VOTERS = 200  # rows of each known cluster that match it to a starting model


def guided(options: Options, dataset: Dataset, kept: dict[str, Array], n: float) -> Options:
    """Return the options with `init` in the search's terms, and K within what the data allow."""
    known = dataset.table.known
    if isinstance(options.init, Mixture):
        options = _from_model(options, options.init, dataset, kept)
    elif not isinstance(options.init, str):
        options = _from_labels(options, dataset)
    elif known is not None and (known >= 0).all():
        options = _fixed(options, len(dataset.known_names), "known_labels", init=known)
        options = _defaulted(options, noise=False)
    least = min(options.min_cluster_size, dataset.table.smallest_known_cluster())
    options = dataclasses.replace(options, min_cluster_size=least)  # a known cluster is real
    if unknown := options.hard - {"weights", *MAIN_BLOCKS, *kept}:
        raise ValueError(f"hard takes 'weights' and the names of blocks, not {min(unknown)!r}")
    if options.select_columns == "two_level" and len(options.n_components or ()) != 1:
        raise ValueError(
            "two-level columns make a further cluster almost free, so no criterion can choose K "
            "with them. Give one number as n_components, or leave select_columns out"
        )
    return _with_possible_k(options, len(dataset.known_names), n)


def factor_blocks(
    families: dict[str, BlockFamily], options: Options
) -> dict[str, ContinuousFamily]:
    """Return the blocks that the factor model would join; none, if the options rule it out."""
    free = {name: family for name, family in continuous_among(families).items() if family.is_free}
    needs_columns = options.hard or options.select_columns not in (AUTO, False)
    if is_factor_model_given(families, options):
        if needs_columns or not free:
            raise ValueError(
                "covariance='factor' needs a Gaussian or Beta block, as n_factors does, and takes "
                "neither hard updates, select_columns nor another covariance; leave those out"
            )
        return free
    is_open = options.covariance == AUTO and all(family.is_free for family in families.values())
    return free if is_open and not needs_columns else {}


def is_factor_model_given(families: dict[str, BlockFamily], options: Options) -> bool:
    """Say whether the options or any block's family name the factor model."""
    by_a_block = any(family.wants_factors for family in families.values())
    return by_a_block or is_factor_model(options.covariance) or bool(options.n_factors)


def under(dataset: Dataset, options: Options) -> Dataset:
    """Give the fit's covariance to the blocks that have none of their own."""
    families = {name: family.under(options.covariance) for name, family in dataset.families.items()}
    return dataclasses.replace(dataset, families=families)


def with_roles(dataset: Dataset, kept: dict[str, Array], options: Options) -> Dataset:
    """Give each family the fit's covariance, and its part beside any continuous blocks."""
    dataset = under(dataset, options)
    if not _is_default(dataset, kept, options):
        return dataset
    families = {name: own.beside_continuous() for name, own in dataset.families.items()}
    return dataclasses.replace(dataset, families=families)


def is_level(options: Options, dataset: Dataset, kept: dict[str, Array]) -> bool:
    """Say whether a given K is to be reached from the K that the default chooses."""
    is_given = options.has_default_starts and not options.chooses_k
    return is_given and _is_default(under(dataset, options), kept, options)


def require_rows_for(options: Options, n: float) -> None:
    """Refuse a given K whose clusters could not all have the least size."""
    k, least = max(options.n_components or [1]), options.min_cluster_size
    if k > 1 and k * least > n + 1e-9:
        raise ValueError(
            f"n_components={k} would leave a cluster collapsed to under {least:g} of {n:g} rows. "
            "Ask for fewer clusters, or a lower min_cluster_size"
        )


def _is_default(dataset: Dataset, kept: dict[str, Array], options: Options) -> bool:
    modelled = {name: own for name, own in dataset.families.items() if len(kept[name])}
    return bool(factor_blocks(modelled, options))


def _defaulted(options: Options, **settings: Any) -> Options:
    """Fill in the settings that are still "auto"."""
    open_ = {n: v for n, v in settings.items() if getattr(options, n) == AUTO and v is not None}
    return dataclasses.replace(options, **open_)


def _fixed(options: Options, k: int, origin: str, **changes: Any) -> Options:
    if not options.range_is_default and k not in (options.n_components or ()):
        raise ValueError(f"{origin} has {k} clusters, unlike n_components; leave n_components out")
    if not 1 <= k <= MAX_CLUSTERS:
        raise ValueError(f"{origin} has {k} clusters; give from 1 to {MAX_CLUSTERS}")
    return dataclasses.replace(
        options, n_components=(k,), range_is_default=False, algorithm=None, **changes
    )


def _from_labels(options: Options, dataset: Dataset) -> Options:
    n_rows = dataset.table.n_rows
    labels = per_row("init", options.init, dataset.ids, n_rows, dataset.notes)
    codes, names = encode_labels("init", labels, None, n_rows)
    if options.noise is not False:
        codes[pd.Series(labels).isin([-1])] = len(names)
    return _fixed(options, len(names), "init", init=codes)


def _from_model(
    options: Options, model: Mixture, dataset: Dataset, kept: dict[str, Array]
) -> Options:
    options = _defaulted(options, **model.structure._asdict())
    if is_factor_model(options.covariance):
        return _fixed(
            options, model.n_components, "the starting model", init=_labels_under(model, dataset)
        )
    used = [name for name, positions in kept.items() if len(positions)]
    parameters = {name: _matching(model, name, dataset, kept[name]) for name in used}
    noise = (model.noise_weight or 0.01) if options.noise else 0.0
    weights = model.weights / model.weights.sum() * (1 - noise)
    if dataset.table.known is not None and len(dataset.known_names) <= model.n_components:
        alone = dataclasses.replace(
            model.without_noise(), parameters=parameters, transforms=(), latent={}
        )
        order = _known_first(alone, dataset, kept)
        weights = weights[order]
        parameters = {name: take_clusters(block, order) for name, block in parameters.items()}
    given = GivenModel(lambda product: product.coefficients(weights, noise, parameters))
    if options.rules.max_iter == 0:
        raise ValueError("max_iter=0 with a starting model fits nothing; use its predict method")
    return _fixed(options, model.n_components, "the starting model", init=given)


def _labels_under(model: Mixture, dataset: Dataset) -> Array:
    """Return the rows' clusters (n,) by position. The factor space is made anew."""
    whole = dataset.table.whole
    for name in (name for name in whole.blocks if name not in model.parameters):
        raise ValueError(f"the starting model lacks {title(name)}; start from its labels instead")
    blocks = [
        model.schemas[n].match(Block(n, cells, None, dataset.columns[n]))
        for n, cells in whole.blocks.items()
    ]
    (labels,) = prediction.evaluate(model, assemble(blocks, dataset.families), [answers.LABELS])
    return model.component_names.get_indexer(np.asarray(labels))


def _known_first(model: Mixture, dataset: Dataset, kept: dict[str, Array]) -> Array:
    """Order a model's clusters so that each known cluster gets the one that suits its rows."""
    from scipy.optimize import linear_sum_assignment

    known: Any = dataset.table.known
    votes = np.zeros((model.n_components, model.n_components))
    for k in range(len(dataset.known_names)):
        rows = dataset.table.gather(np.flatnonzero(known == k)[:_VOTERS])
        votes[k] = model.posterior(rows._replace(known=None, kept=kept))[:, :-1].mean(axis=0)
    return linear_sum_assignment(votes, maximize=True)[1]


def _matching(model: Mixture, name: str, dataset: Dataset, kept: Array) -> Any:
    """Return the starting model's parameters for the columns that are to be fitted."""
    if name not in model.parameters:
        raise ValueError(f"the starting model lacks {title(name)}; start from its labels instead")
    schema, names = model.schemas[name], dataset.names(name)
    if schema.named and dataset.columns[name] is not None:
        positions = find_features(names[kept], schema.modelled)
    elif len(names) in (len(schema.columns), len(schema.kept)):
        modelled = schema.kept if len(names) == len(schema.columns) else np.arange(len(names))
        positions = pd.Index(modelled).get_indexer(kept)
    else:
        raise ValueError(
            f"{title(name)} has {len(names)} columns but the starting model has "
            f"{len(schema.columns)}; pass the same columns"
        )
    absent = kept[positions < 0]
    if len(absent):
        raise ValueError(
            f"the starting model lacks column {label(names, absent[0])} of {title(name)}; "
            "drop it, or start from the model's labels instead"
        )
    return take_columns(model.parameters[name], positions)


def _with_possible_k(options: Options, n_known: int, n: float) -> Options:
    if n < 2:
        raise ValueError(
            f"the rows' weights add up to {n:g}. sample_weight counts copies of a row, so scale it "
            "to add up to the number of observations"
        )
    if options.n_components is None:
        return options
    if not options.range_is_default and max(options.n_components) > n:
        raise ValueError(
            f"n_components={max(options.n_components)} is above the number of rows, {n:g}. Ask for "
            "fewer clusters or, if the table is transposed, pass table.T"
        )
    possible = tuple(k for k in options.n_components if n_known <= k <= n)
    if not possible and not options.range_is_default:
        raise ValueError(f"known_labels has {n_known} clusters; make n_components at least that")
    return dataclasses.replace(options, n_components=possible or (n_known,))
