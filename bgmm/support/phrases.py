"""Phrases that messages share. The command line imports this, so it imports nothing heavy."""

from collections.abc import Iterable, Sequence
from typing import Any


def first_few(items: Sequence[Any], most: int = 5) -> str:
    """Return the first few items, and how many more there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def counted(count: int, noun: str) -> str:
    """Return a number with its noun."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[Any]) -> str:
    """Join items as a sentence does."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
