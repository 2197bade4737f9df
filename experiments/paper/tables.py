"""Lay out each tidy summary as a table for reading."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from experiments.harness.procedures import OWN
from experiments.harness.statistics import ari_view, with_interval
from experiments.mclust.rival import DROPPED_MODELS, FEW_COMPONENTS, MCLUST
from experiments.paper.comparison import SUMMARIES, TWO_ARMS
from experiments.paper.markup import to_latex, to_markdown
from experiments.paper.summaries import AS_PUBLISHED, POOLED

WIDEST_VECTOR = 40
RIGHT_K = "Right K in % of replicates, with 95% Wilson intervals"
DIFFERENCE = "in percentage points of right K, with 95% paired intervals"
BY_AIC = "K is chosen by AIC."
METHOD_NOTES = {
    "auto": "auto is bgmm.fit with no options but the candidates.",
    MCLUST: "mclust chooses by BIC, with its noise component where there are outliers. "
    f"Of its models, {DROPPED_MODELS}",
}
TWO_ARMS_NOTE = (
    f"Where that leaves only diagonal models, it is also run on {FEW_COMPONENTS} principal "
    "components, and each scenario counts the arm that more often found K."
)


class Layout(NamedTuple):
    """Which rows of a summary are shown (a query), how they are arranged, and the caption."""

    rows: str | None
    arrange: Callable[[pd.DataFrame], pd.DataFrame]
    caption: str


def _spread(table: pd.DataFrame, cells: pd.Series, down: list[str], across: str) -> pd.DataFrame:
    """Pivot, keeping rows and columns in the order in which they first appear."""
    indexed = table.assign(cell=cells).set_index(down)
    wide = indexed.pivot(columns=across, values="cell")
    return wide.reindex(index=indexed.index.unique(), columns=table[across].unique()).reset_index()


def _accuracy(table: pd.DataFrame, down: list[str], across: str) -> pd.DataFrame:
    return _spread(table, with_interval(table, "accuracy"), down, across)


def _means(table: pd.DataFrame, down: list[str], across: str) -> pd.DataFrame:
    return _spread(table, with_interval(table, "mean", scale=1, digits=3), down, across)


def _gains(table: pd.DataFrame, down: list[str], across: str, prefix: str = "") -> pd.DataFrame:
    named = table.assign(contrast=prefix + table[across])
    return _spread(named, with_interval(table, "difference"), down, "contrast")


def _beside_reps(table: pd.DataFrame, arrange: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """A column for each method, and one for its replicates, which differ from row to row."""
    counted = table.assign(method=table["method"] + " replicates")
    counts = _spread(counted, table["reps"].map("{:,}".format), ["scenario"], "method")
    return arrange(table, ["scenario"], "method").merge(counts)


def _both(table: pd.DataFrame, down: list[str]) -> pd.DataFrame:
    """Right K beside the ARI, a row for each row of the summary."""
    ari = with_interval(ari_view(table), "mean", scale=1, digits=3)
    return table[down].assign(**{"right K": with_interval(table, "accuracy"), "ARI": ari})


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    named = table.assign(k=[f"K = {k}" if k else "none" for k in table["n_components"]])
    return _spread(named, (100 * table["share"]).map("{:.1f}".format), BY_CRITERION, "k")


def _shortened(table: pd.DataFrame) -> pd.DataFrame:
    def shorten(cell: object) -> object:
        is_vector = isinstance(cell, str) and cell.startswith("(")
        return (
            textwrap.shorten(str(cell), WIDEST_VECTOR, placeholder=" ...)") if is_vector else cell
        )

    return table.map(shorten)


BY_CRITERION = ["scenario", "criterion"]
LAYOUTS = {
    "table1_parameters": Layout(
        None, _shortened, "The blocks' parameters: a row for each cluster, a value for each column."
    ),
    "table1_scenarios": Layout(None, _shortened, "The scenarios."),
    "table2_accuracy": Layout(
        None, partial(_accuracy, down=["scenario"], across="method"), f"{RIGHT_K}. {BY_AIC}"
    ),
    "criteria": Layout(
        None,
        partial(_accuracy, down=["scenario", "method"], across="criterion"),
        f"{RIGHT_K}, under each criterion.",
    ),
    "settings": Layout(
        f"scenario == '{POOLED}'",
        partial(_accuracy, down=["setting"], across="criterion"),
        f"{RIGHT_K}, for BGMMn with one setting changed, over all scenarios.",
    ),
    "chosen_k": Layout("method == 'BGMMn'", _shares, "The K that BGMMn chose, in % of replicates."),
    "best_match": Layout(
        None,
        partial(_means, down=["scenario"], across="method"),
        f"Mean best-match label accuracy, with 95% intervals. {BY_AIC}",
    ),
    "ari": Layout(
        None,
        partial(_means, down=["scenario"], across="method"),
        f"Mean adjusted Rand index, with 95% intervals. {BY_AIC}",
    ),
    "blocks": Layout(
        None,
        partial(_accuracy, down=["scenario", "setting"], across="criterion"),
        f"{RIGHT_K}, for BGMMn on both blocks and on each alone.",
    ),
    "blocks_ari": Layout(
        "criterion == 'AIC'",
        partial(_means, down=["scenario"], across="setting"),
        "Mean adjusted Rand index of BGMMn with AIC on both blocks and on each alone.",
    ),
    "sample_size": Layout(
        AS_PUBLISHED,
        partial(_accuracy, down=["scenario", "n"], across="method"),
        f"{RIGHT_K}, under AIC, by the number of rows.",
    ),
    "separation": Layout(
        AS_PUBLISHED,
        partial(_accuracy, down=["scenario", "separation"], across="method"),
        f"{RIGHT_K}, under AIC, with the clusters' distances multiplied by the separation.",
    ),
    "method_differences": Layout(
        "criterion == 'AIC'",
        partial(_gains, down=["scenario"], across="over", prefix="over "),
        f"The lead of BGMMn under AIC, {DIFFERENCE}.",
    ),
    "criterion_differences": Layout(
        None,
        partial(_gains, down=["scenario"], across="over", prefix="over "),
        f"The lead of AIC under BGMMn, {DIFFERENCE}.",
    ),
    "start_differences": Layout(
        "criterion == 'AIC'",
        partial(_gains, down=["scenario"], across="of"),
        "From BGMMs's random rows to BGMMn's start in three steps: the gain of each over the one "
        f"before, under AIC, {DIFFERENCE}.",
    ),
    "default_accuracy": Layout(None, partial(_beside_reps, arrange=_accuracy), f"{RIGHT_K}."),
    "default_ari": Layout(
        None,
        partial(_beside_reps, arrange=_means),
        "Mean adjusted Rand index, with 95% intervals.",
    ),
}


_BOTH = f"{RIGHT_K}, and the mean adjusted Rand index (ARI), with 95% intervals."
# Of the tables that `accuracy_and_ari` gives.
STUDY = Layout(None, partial(_both, down=["scenario", "method", "criterion"]), _BOTH)
DISTANCE = Layout(
    None,
    partial(_both, down=["distance", "method"]),
    f"{_BOTH} Four centres lie that many standard deviations apart, under three factors.",
)


def lay_out(
    name: str, summary: pd.DataFrame, layout: Layout | None = None
) -> tuple[pd.DataFrame, str]:
    """A summary as a table for reading, and its caption; by default in the layout of its name."""
    rows, arrange, caption = layout or LAYOUTS[name]
    shown = summary if rows is None else summary.query(rows)
    notes = _methods(shown) if name in SUMMARIES else _own_rules(shown) + _replicates(shown)
    return arrange(shown), caption + notes


def write_table(
    name: str, summary: pd.DataFrame, folder: Path, layout: Layout | None = None
) -> None:
    """Write NAME.md and NAME.tex."""
    table, caption = lay_out(name, summary, layout)
    (folder / f"{name}.md").write_text(to_markdown(table, caption), encoding="utf-8")
    (folder / f"{name}.tex").write_text(to_latex(table, caption, name), encoding="utf-8")


def _methods(table: pd.DataFrame) -> str:
    """What was run, and nothing else. Earlier releases wrote no `TWO_ARMS` column."""
    notes = [METHOD_NOTES[method] for method in table["method"].unique()]
    if TWO_ARMS in table and table[TWO_ARMS].any():
        notes.append(TWO_ARMS_NOTE)
    return "".join(f" {note}" for note in notes)


def _own_rules(table: pd.DataFrame) -> str:
    if "criterion" not in table or "method" not in table:
        return ""
    methods = table.loc[table["criterion"] == OWN, "method"].unique()
    return f" Choosing K by their own rules: {', '.join(methods)}." if len(methods) else ""


def _replicates(table: pd.DataFrame) -> str:
    if "reps" not in table:
        return ""
    unit = "a row" if table["scenario"].eq(POOLED).all() else "a scenario"
    unit = "a distance" if "distance" in table else unit
    return f" {table['reps'].min():,} replicates {unit}."
