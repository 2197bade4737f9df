"""Fitting the options to the data: starting labels, a starting model, known labels and K."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bgmm.arrays import Array
from bgmm.data.alignment import per_row
from bgmm.data.blocks import label, title
from bgmm.data.dataset import Dataset, encode_labels
from bgmm.model.mixture import Mixture
from bgmm.model.parameters import take_clusters, take_columns
from bgmm.model.prediction import posterior
from bgmm.options import MAX_CLUSTERS, Options
from bgmm.search.grid import GivenModel

_VOTERS = 200  # rows of each known cluster that match it to a starting model


def guided(options: Options, dataset: Dataset, kept: dict[str, Array], n: float) -> Options:
    """Return the options with `init` in the search's terms, and K within what the data allow."""
    pins = dataset.table.pins
    if isinstance(options.init, Mixture):
        options = _from_model(options, options.init, dataset, kept)
    elif not isinstance(options.init, str):
        options = _from_labels(options, dataset)
    elif pins is not None and (pins >= 0).all():
        options = _fixed(options, len(dataset.known_names), "known_labels", init=pins)
        options = _defaulted(options, noise=False)
    if pins is not None:
        # A known cluster is real, however small.
        smallest = np.bincount(pins[pins >= 0], _weights_of(dataset, pins >= 0)).min()
        options = dataclasses.replace(
            options, min_cluster_size=min(options.min_cluster_size, smallest)
        )
    if unknown := options.hard - {"weights", "gaussian", "beta", *kept}:
        raise ValueError(f"hard takes 'weights' and the names of blocks, not {min(unknown)!r}")
    if options.select_columns == "two_level" and len(options.n_components or ()) != 1:
        raise ValueError(
            "two-level columns make a further cluster almost free, so no criterion can choose K "
            "with them. Give one number as n_components, or leave select_columns out"
        )
    return _within_reach(options, len(dataset.known_names), n)


def _weights_of(dataset: Dataset, rows: Array) -> Array | None:
    return None if dataset.table.weights is None else dataset.table.weights[rows]


def _defaulted(options: Options, **settings: Any) -> Options:
    """Fill in the settings that are still "auto"."""
    open_ = {n: v for n, v in settings.items() if getattr(options, n) == "auto" and v is not None}
    return dataclasses.replace(options, **open_)


def _fixed(options: Options, k: int, source: str, **changes: Any) -> Options:
    if not options.range_is_default and k not in (options.n_components or ()):
        raise ValueError(f"{source} has {k} clusters, unlike n_components; leave n_components out")
    if not 1 <= k <= MAX_CLUSTERS:
        raise ValueError(f"{source} has {k} clusters; give from 1 to {MAX_CLUSTERS}")
    return dataclasses.replace(options, n_components=(k,), range_is_default=False, **changes)


def _from_labels(options: Options, dataset: Dataset) -> Options:
    rows = dataset.ids, dataset.table.n_rows
    codes, names = encode_labels("init", options.init, *rows)
    if options.noise is not False:
        codes[pd.Series(per_row("init", options.init, *rows)).isin([-1])] = len(names)
    return _fixed(options, len(names), "init", init=codes)


def _from_model(
    options: Options, model: Mixture, dataset: Dataset, kept: dict[str, Array]
) -> Options:
    options = _defaulted(options, **model.structure._asdict())
    used = [name for name, positions in kept.items() if len(positions)]
    parameters = {name: _matching(model, name, dataset, kept[name]) for name in used}
    noise = (model.noise_weight or 0.01) if options.noise else 0.0
    weights = model.weights / model.weights.sum() * (1 - noise)
    if dataset.table.pins is not None and len(dataset.known_names) <= model.n_components:
        alone = dataclasses.replace(model, parameters=parameters, noise_weight=0.0, background=None)
        order = _known_first(alone, dataset, kept)
        weights, parameters = (
            weights[order],
            {n: take_clusters(p, order) for n, p in parameters.items()},
        )
    given = GivenModel(lambda assembly: assembly.coefficients(weights, noise, parameters))
    if options.rules.max_iter == 0:
        raise ValueError("max_iter=0 with a starting model fits nothing; use its predict method")
    return _fixed(options, model.n_components, "the starting model", init=given)


def _known_first(model: Mixture, dataset: Dataset, kept: dict[str, Array]) -> Array:
    """Order a model's clusters so that each known cluster gets the one that suits its rows."""
    from scipy.optimize import linear_sum_assignment

    pins: Any = dataset.table.pins
    votes = np.zeros((model.n_components, model.n_components))
    for k in range(len(dataset.known_names)):
        rows = dataset.table.gather(np.flatnonzero(pins == k)[:_VOTERS])
        votes[k] = posterior(model, rows._replace(pins=None, kept=kept))[:, :-1].mean(axis=0)
    return linear_sum_assignment(votes, maximize=True)[1]


def _matching(model: Mixture, name: str, dataset: Dataset, kept: Array) -> Any:
    """Return the starting model's parameters for the columns that are to be fitted."""
    if name not in model.parameters:
        raise ValueError(f"the starting model lacks {title(name)}; start from its labels instead")
    schema, names = model.schemas[name], dataset.names(name)
    if schema.named and dataset.columns[name] is not None:
        positions = schema.modelled.get_indexer(names[kept])
    elif len(names) in (len(schema.columns), len(schema.kept)):
        own = schema.kept if len(names) == len(schema.columns) else np.arange(len(names))
        positions = pd.Index(own).get_indexer(kept)
    else:
        raise ValueError(
            f"{title(name)} has {len(names)} columns but the starting model has "
            f"{len(schema.columns)}; pass the same columns"
        )
    if len(absent := kept[positions < 0]):
        raise ValueError(
            f"the starting model lacks column {label(names, absent[0])} of {title(name)}; "
            "drop it, or start from the model's labels instead"
        )
    return take_columns(model.parameters[name], positions)


def _within_reach(options: Options, n_known: int, n: float) -> Options:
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
