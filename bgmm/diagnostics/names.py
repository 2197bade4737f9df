"""The user's words for rows and blocks, which figures, the summary and the report use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bgmm.families.catalog import block_label
from bgmm.model.density import NOISE
from bgmm.model.mixture import Mixture
from bgmm.support.phrases import first_few


@dataclass(frozen=True)
class Names:
    """A plural noun for the `rows`, and a name for any of the `blocks`."""

    rows: str = "rows"
    blocks: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Any) -> Names:
        """Return the names of a result, or the plain ones for a mixture."""
        return getattr(source, "names", None) or cls()

    def block(self, name: str) -> str:
        """Return how a heading names a block."""
        return self.blocks.get(name) or block_label(name)

    def changed(self, model: Mixture, rows: str | None, blocks: Mapping[str, str] | None) -> Names:
        """Check some new names, and add them to these."""
        if rows is not None and not isinstance(rows, str):
            raise TypeError(f"rows must be a plural noun, such as 'tumours', not {rows!r}")
        given = _renaming("blocks", {} if blocks is None else blocks, list(model.schemas))
        return Names(rows or self.rows, {**self.blocks, **{b: str(given[b]) for b in given}})


def with_cluster_names(model: Mixture, clusters: Any) -> Mixture:
    """Rename some clusters by a mapping, or all of them by a list."""
    old = list(model.cluster_names)
    if isinstance(clusters, list | tuple):
        if len(clusters) != len(old):
            raise ValueError(f"clusters has {len(clusters)} names; give {len(old)}, or a dict")
        clusters = dict(zip(old, clusters, strict=True))
    given = _renaming("clusters", clusters, old)
    new = tuple(str(given[name]) if name in given else name for name in old)
    if len({str(name) for name in (*new, NOISE)}) <= len(new):
        raise ValueError(f"clusters must get distinct names other than -1, not {first_few(new)}")
    return replace(model, cluster_names=new)


def _renaming(option: str, given: Any, present: list[Any]) -> dict[Any, Any]:
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"{option} must be a dict from present to new names, not {given!r}")
    for name in (name for name in dict(given) if name not in present):
        known = first_few(list(map(repr, present)))
        raise ValueError(f"{option} names {name!r}, but the result has only {known}")
    return dict(given)
