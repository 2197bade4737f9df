"""Joint Beta-Gaussian mixture models. Start with `bgmm.fit`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bgmm.annotation import annotate as annotate
    from bgmm.families.beta import Beta as Beta
    from bgmm.families.categorical import Categorical as Categorical
    from bgmm.families.gaussian import Gaussian as Gaussian
    from bgmm.families.independent import Family as Family
    from bgmm.fitting import fit as fit
    from bgmm.io.tables import read_table as read_table
    from bgmm.model.mixture import Mixture as Mixture
    from bgmm.model.mixture import load as load
    from bgmm.result import FitResult as FitResult
    from bgmm.transforms.assays import Counts as Counts
    from bgmm.transforms.assays import PValues as PValues
    from bgmm.transforms.links import Link as Link

__version__ = "0.3.0"

# Names load on first use, so that `bgmm --help` and a worker process import only what they need.
_HOMES = {
    "Beta": "bgmm.families.beta",
    "Categorical": "bgmm.families.categorical",
    "Counts": "bgmm.transforms.assays",
    "Family": "bgmm.families.independent",
    "FitResult": "bgmm.result",
    "Gaussian": "bgmm.families.gaussian",
    "Link": "bgmm.transforms.links",
    "Mixture": "bgmm.model.mixture",
    "PValues": "bgmm.transforms.assays",
    "annotate": "bgmm.annotation",
    "fit": "bgmm.fitting",
    "load": "bgmm.model.mixture",
    "read_table": "bgmm.io.tables",
}
_SUBMODULES = ("datasets", "plots", "sklearn")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"bgmm.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'bgmm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
