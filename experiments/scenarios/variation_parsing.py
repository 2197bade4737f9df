"""Read the keys of a scenario file that make rows vary inside their cluster."""

from collections.abc import Callable
from typing import Any

from experiments.scenarios.section import Section
from experiments.scenarios.variation import Batches, Factors, Purity, Runs, Shape, Variation

MAX_COUNT = 1000
_SHAPE = ("skewness", "degrees_of_freedom")


def read_variation(holder: Callable[[str], Section]) -> Variation | None:
    """Read each of `VARIATION_KEYS` from the table that `holder` gives for it, if any is set."""
    given = {key: read(holder(key), key) for key, read in _READERS.items() if key in holder(key)}
    return Variation(**given) if given else None


def _shape(table: Section) -> Shape:
    if "degrees_of_freedom" not in table:
        return Shape(table.number("skewness", -10, 10, default=0))
    if "skewness" in table:
        table.refuse("skewness", "cannot be combined with degrees_of_freedom; keep one of them")
    return Shape(degrees_of_freedom=table.number("degrees_of_freedom", 2.1, 1000))


def _factors(section: Section, key: str) -> Factors:
    table = section.table(key, ("count", "strength", *_SHAPE))
    count = table.integer("count", 1, MAX_COUNT)
    return Factors(count, table.number("strength", 0, 100), _shape(table))


def _batches(section: Section, key: str) -> Batches:
    table = section.table(key, ("count", "strength"))
    return Batches(table.integer("count", 2, MAX_COUNT), table.number("strength", 0, 100))


def _purity(section: Section, key: str) -> Purity:
    table = section.table(key, ("lowest", "distance"))
    return Purity(table.number("lowest", 0, 1), table.number("distance", 0, 100))


def _runs(section: Section, key: str) -> Runs:
    table = section.table(key, ("length", "correlation"))
    return Runs(table.number("length", 1, MAX_COUNT), table.number("correlation", -1, 1))


_READERS: dict[str, Callable[[Section, str], Any]] = {
    "factors": _factors,
    "batches": _batches,
    "purity": _purity,
    "runs": _runs,
    "cells": lambda section, key: _shape(section.table(key, _SHAPE)),
    "row_noise": lambda section, key: section.number(key, 0, 3),
    "copies": Section.chance,
}
VARIATION_KEYS = tuple(_READERS)
