"""Checks on single arguments, and the random streams that a seed gives."""

import numbers
import zlib
from typing import Any

import numpy as np


def whole_number(name: str, value: Any, lowest: int) -> int:
    """Return an option that must be an integer of at least `lowest`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    return int(value)


def as_seed(random_state: Any) -> int:
    """Return a 64-bit seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        generator = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(generator.bytes(8), "little")
    return whole_number("random_state", random_state, 0) % 2**64


def one_of(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    """Return an option that must be one of some words, in any letter case."""
    for option in allowed:
        if isinstance(value, str) and value.lower() == option.lower():
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def switch(name: str, value: Any, *words: str) -> bool | str:
    """Return an option that must be True, False, "auto" or one of some further words."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value in ("auto", *words):
        return value
    allowed = ", ".join(map(repr, ("auto", *words)))
    raise ValueError(f"{name} must be {allowed}, True or False, not {value!r}")


def amount(name: str, value: Any) -> float:
    """Return an option that must be a finite number of at least 0."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")
    return float(value)


def stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Return random numbers that are independent of those for any other purpose."""
    key = zlib.crc32(purpose.encode()), *numbers
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
