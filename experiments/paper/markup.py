"""A table of text as Markdown or as LaTeX. Whatever the cells hold stays text."""

import itertools
import re
from collections.abc import Callable

import pandas as pd

ROWS_A_PAGE = 48  # a float cannot break, and more rows than these run off the page
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[*"
    }  # a row's end would take them as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    """A captioned pipe table."""
    header, *body = _escaped_rows(table, _escape_markdown)
    rule = [":--" if side == "l" else "--:" for side in _alignment(table)]
    lines = [f"| {' | '.join(row)} |" for row in [header, rule, *body]]
    return "\n".join([_escape_markdown(caption), "", *lines, ""])


def to_latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """A floating table for a document that loads booktabs; a long one continues in others."""
    header, *body = (" & ".join(row) + r" \\" for row in _escaped_rows(table, _escape_latex))
    first = rf"\caption{{{_escape_latex(caption)}}}\label{{tab:{label}}}"
    later = rf"Table~\ref{{tab:{label}}}, continued\par"
    return "".join(
        _float(later if page else first, _alignment(table), header, rows)
        for page, rows in enumerate(itertools.batched(body, ROWS_A_PAGE, strict=False))
    )


def _float(heading: str, alignment: str, header: str, body: tuple[str, ...]) -> str:
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
        heading,
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""])


def _escaped_rows(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [table.columns, *table.astype(object).where(table.notna(), "").to_numpy()]
    return [[escape(" ".join(str(cell).split())) for cell in row] for row in rows]


def _alignment(table: pd.DataFrame) -> str:
    """Right for columns of numbers, left for the rest."""
    numeric = (cells.dropna().astype(str).str.match(r"-?\d").all() for _, cells in table.items())
    return "".join("r" if right else "l" for right in numeric)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_LATEX))
