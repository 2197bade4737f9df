"""The built-in families, and the two blocks that have an argument of their own."""

from collections.abc import Callable, Mapping
from typing import Any

from bgmm.families.beta import Beta
from bgmm.families.categorical import Categorical
from bgmm.families.gaussian import Gaussian
from bgmm.families.protocol import BlockFamily
from bgmm.families.stored import WrongFamily
from bgmm.families.structure import Structure

BUILT_IN: dict[str, Callable[..., BlockFamily]] = {
    family.kind: family for family in (Gaussian, Beta, Categorical)
}
MAIN_BLOCKS = ("gaussian", "beta")
_RESERVED = (*MAIN_BLOCKS, "weights", "covariates", "allow_absent", "rescale")  # other arguments


def block_label(name: str) -> str:
    """Return how a heading names a block."""
    return name.capitalize() if name in MAIN_BLOCKS else name


def title(name: str) -> str:
    """Return how messages name a block."""
    return f"the {name.capitalize() if name in MAIN_BLOCKS else repr(name)} block"


def with_families(
    gaussian: Any, beta: Any, custom: Mapping[str, Any]
) -> dict[str, tuple[BlockFamily, Any]]:
    """Return every table that was given, with its family, by the block's name."""
    for name, pair in custom.items():
        if name in _RESERVED or not str(name).isidentifier():
            raise ValueError(f"{name!r} cannot name a custom block; choose another plain word")
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], BlockFamily)):
            raise TypeError(
                f"custom[{name!r}] must be a pair of a family, such as bgmm.Gaussian() or an "
                "instance of your own bgmm.Family, and a table"
            )
    pairs = {"gaussian": (Gaussian(), gaussian), "beta": (Beta(), beta), **custom}
    return {name: pair for name, pair in pairs.items() if pair[1] is not None}


def stored_family(
    block: Mapping[str, Any], structure: Structure, given: Mapping[str, BlockFamily]
) -> BlockFamily:
    """Return the family of a block in a model file's header."""
    name = block["name"]
    if "family" not in block and name in MAIN_BLOCKS:  # versions 1 and 2 go by the name
        return BUILT_IN[name]().fitted(structure)
    if block.get("family") in BUILT_IN:
        return BUILT_IN[block["family"]](**block["settings"])
    if not isinstance(family := given.get(name), BlockFamily):
        raise WrongFamily(
            f"the block {name!r} has a custom family, whose code a model file cannot hold. "
            f"Load it in Python with bgmm.load(path, families={{{name!r}: YourFamily()}})."
        )
    return family
