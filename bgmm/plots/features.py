"""Which features a plot shows, and in which order."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bgmm.diagnostics.features import margins
from bgmm.diagnostics.names import Names
from bgmm.diagnostics.sample import Features, Sample
from bgmm.model.mixture import Mixture
from bgmm.plots import style
from bgmm.support.arrays import Array

type Place = tuple[str, int]  # a block, and a position in it

_SLIGHT = 0.05  # an effect size
_FEWEST_ORDERED, _MOST_ORDERED = 6, 200  # columns
_NEIGHBOURLY = 0.25  # by which neighbours must correlate more than any two columns do


def find_column(model: Mixture, name: Any) -> Place:
    """Find a modelled column by its name, or by a pair of its block and name."""
    blocks = list(model.parameters)
    if isinstance(name, tuple) and len(name) == 2 and name[0] in model.schemas:
        blocks, name = [name[0]], name[1]
    homes = [block for block in blocks if name in model.columns[block]]
    if len(homes) == 1:
        return homes[0], model.columns[homes[0]].get_loc(name)
    if homes:
        raise ValueError(
            f"more than one block has a feature {name!r}; name it as {(homes[0], name)!r}"
        )
    if any(name in one.columns and name not in one.modelled for one in model.schemas.values()):
        raise ValueError(f"{name!r} was set aside from the fit; choose one of model.columns")
    raise ValueError(f"the model has no feature {name!r} there; choose one of model.columns")


def named_features(sample: Sample, names: Iterable[Any]) -> list[Place]:
    """Find a user's features, each once and in their order. A table of markers will do."""
    if isinstance(names, pd.DataFrame) and {"block", "feature"} <= set(names.columns):
        names = zip(names.block, names.feature, strict=True)
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise ValueError("features is empty; name some, or leave it out")
    return list(dict.fromkeys(place for name in names for place in _places(sample, name)))


def leading_features(sample: Sample, block: str, count: int) -> Array:
    """Return features of a block that mark the clusters, grouped by cluster unless it is ordered.

    The clusters pick in turn, or the most distinct one would fill the picture.
    """
    features = sample.features[block]
    sizes, are_high = margins(sample, features)
    top = pd.unique(np.argsort(-sizes, axis=1, kind="stable").T.ravel())[:count]
    if len(top) == len(features.names) or is_ordered(features):
        return np.sort(top)
    owners = sizes[:, top].argmax(axis=0)
    is_slight = features.means.effect_sizes[top] < _SLIGHT
    return top[np.lexsort((~are_high[owners, top], owners, is_slight))]


def is_ordered(features: Features) -> bool:
    """Say whether neighbouring columns move together, as the points of a time course do."""
    width = len(features.names)
    if features.is_level.any() or not _FEWEST_ORDERED <= width <= _MOST_ORDERED:
        return False
    scores = np.nan_to_num(z_scores(features, np.arange(width)))
    products = scores.T @ scores / len(scores)
    anywhere = products[np.triu_indices(width, 1)].mean()
    return bool(np.diagonal(products, 1).mean() - anywhere > _NEIGHBOURLY)


def z_scores(features: Features, positions: Array) -> Array:
    """Return some features' cells (n, m) in standard deviations from their means."""
    means = features.means
    return (features.values[:, positions] - means.centre[positions]) / means.deviation[positions]


def label_with_block(names: Names, block: str, name: Any) -> str:
    """Return a feature as an axis names it."""
    return f"{style.shortened([name])[0]} ({names.block(block)})"


def _places(sample: Sample, name: Any) -> list[Place]:
    """Return the level that is so named, or all the features of a column."""
    for block, features in sample.features.items():
        for at in np.flatnonzero(features.is_level).tolist():
            if name in (features.names[at], (block, features.names[at])):
                return [(block, at)]
    block, column = find_column(sample.model, name)
    return [(block, at) for at in np.flatnonzero(sample.features[block].columns == column).tolist()]
