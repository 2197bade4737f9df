"""The library's messages name Python options as cures. These functions name flags instead."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bgmm.cli.arguments import FILE_OPTIONS, FIT_OPTIONS, flag_for
from bgmm.support.phrases import first_few

_Replacement = str | Callable[[re.Match[str]], str]
_Rules = dict[str, _Replacement]

_LISTED = 8
# Quoted text and paths are the user's own, and stay as they are.
_USERS_OWN = r"""(?<!\w)'[^']*'|"[^"]*"|\S*(?:[/\\]|\w\.\w{2})\S*"""
_PLAIN_VALUES = {"True": "yes", "False": "no"}
_COMPOUND_NAMES = "|".join(option for option in FIT_OPTIONS if "_" in option)


def _as_flag(match: re.Match[str]) -> str:
    value = (match.groupdict().get("value") or "").strip("'")
    return f"{flag_for(match['name'])} {_PLAIN_VALUES.get(value, value)}".rstrip()


_FIT_RULES: _Rules = {
    r"(?:pass )?\S+ \(on the command line, (?P<flag>[^)]+)\)": lambda match: (
        f"{'add ' * match[0].startswith('pass')}{match['flag']}"
    ),
    r"rescale=True": "--rescale",
    r"with top_variable=, pass the data as .*? Dask array,": "with --top-variable,",
    r"Pass (?:it|the data) as a Dask array.*": "Use --top-variable, or a larger machine",
    r"such as numpy\.log2\(counts \+ 1\)": "such as log2(count + 1)",
    r"use its predict method": "use bgmm predict",
    r"it NaN": "it NA",
    r"or pass DataFrames, which are matched by row id": "or ids to match them by",
    r"(?:^(?=top_variable|covariates has)|(?<=Leave ))(?P<name>top_variable|covariates)": _as_flag,
    r"pass table\.T": "change --cluster (rows or columns)",
    r"pass its \.T": "add --gaussian-cluster columns or --beta-cluster columns",
    r"check that neither is transposed": "add --cluster columns if the samples are in columns",
    r"index it by row id, or pass a plain array in row order": "put the ids in its first column",
    rf"(?P<name>{'|'.join(FIT_OPTIONS)})=(?P<value>'\w+'|\w+)": _as_flag,
    rf"(?P<name>{_COMPOUND_NAMES})\b": _as_flag,
    rf"^(?P<name>{'|'.join(FIT_OPTIONS)})(?= (?:must|takes|has|shares) )": _as_flag,
}


def in_flags(message: str) -> str:
    """Reword a message from fitting or predicting."""
    return _reword(message, _FIT_RULES)


def in_file_flags(message: str, block: str, holds_text: bool = False) -> str:
    """Reword a message from reading one block's file."""

    def as_flag(match: re.Match[str]) -> str:
        return flag_for(f"{block}_{match['name']}")

    names = "|".join(FILE_OPTIONS)
    duplicates = (
        f"{flag_for(block)}-duplicates first" if holds_text else "--duplicates mean (or first)"
    )
    rules: _Rules = {
        r"unique_ids=False to keep both": f"{duplicates} to merge all repeats",
        r"unique_ids=False to keep it blank": f"{duplicates} to drop such rows",
        r"id_column=False": flag_for(f"{block}_no_ids"),
        rf"(?P<name>{names})=(?=[ ,])": as_flag,
        rf"(?P<name>{names})=\[(?P<item>'.*?'|\".*?\")\]": lambda m: f"{as_flag(m)}={m['item']}",
        rf"(?P<name>{names})=": lambda match: f"{as_flag(match)}=",
    }
    return _reword(message, rules)


def listed(names: Sequence[Any]) -> str:
    """Return the first few names, for a note."""
    return first_few(names, _LISTED)


def _reword(message: str, rules: _Rules) -> str:
    for pattern, new in rules.items():
        message = re.sub(rf"(?<![\w-]){pattern}|(?P<own>{_USERS_OWN})", partial(_new, new), message)
    return message


def _new(replacement: _Replacement, match: re.Match[str]) -> str:
    if match["own"]:
        return match[0]
    return replacement if isinstance(replacement, str) else replacement(match)
