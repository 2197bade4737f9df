"""Score the default fit and each installed peer, and print the tables in Markdown."""

import argparse
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from bgmm.support.workers import usable_cores
from experiments.accuracy import checks, scores
from experiments.accuracy.peers import (
    LARGEST_K,
    PEERS,
    ROWS_PER_CLUSTER,
    Answer,
    Peer,
    cached_answer,
    timed,
)
from experiments.command_line import MAX_REPS, short_errors, whole
from experiments.corpus import LabelledTable, data_folder, read_corpus
from experiments.harness.runner import run_study
from experiments.harness.study import Study
from experiments.paper.comparison import built_in_groups, design_comparison, summarise_comparison
from experiments.paper.markup import to_markdown
from experiments.paper.tables import lay_out

Captioned = Iterator[tuple[pd.DataFrame, str]]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = _parser()
    options = parser.parse_args(arguments)
    with short_errors(parser):
        for name in options.only:
            for table, caption in SECTIONS[name](options):
                print(to_markdown(table, caption), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    cache = Path("results", "peers")
    add("--cache", type=Path, default=cache, help=f"for the peers' labels (default: {cache})")
    add("--auto-reps", type=whole(1, MAX_REPS), default=50, help="replicates (default: 50)")
    add("--mclust-reps", type=whole(0, MAX_REPS), help="of mclust (default: auto-reps / 10)")
    add("--jobs", type=whole(1), default=usable_cores(), help="processes for the simulations")
    return parser


def _real(options: argparse.Namespace) -> Captioned:
    versions = {peer: peer.version() for peer in PEERS}
    rows = []
    for table in _tables(_folder()):
        answers = {scores.OURS: timed(checks.default_labels, table)}
        for peer, version in versions.items():
            if version is not None:
                answers[peer.name] = cached_answer(peer, version, table, options.cache)
        rows += [_score(table, method, answer) for method, answer in answers.items()]
    limits = f"K up to {LARGEST_K}, or one for every {ROWS_PER_CLUSTER} rows if that is less"
    yield _settings(versions), f"The peers. Each runs on one thread, with {limits}."
    yield from _score_tables(pd.DataFrame(rows))


def _score(table: LabelledTable, method: str, answer: Answer) -> dict[str, object]:
    return {
        "table": table.name,
        "cohort": table.cohort,
        "joint": table.gaussian is not None and table.beta is not None,
        "classes": table.classes.nunique(),
        "method": method,
        "K": checks.count_clusters(answer.labels),
        "ARI": table.agreement(answer.labels),
        "seconds": answer.seconds,
    }


def _settings(versions: dict[Peer, str | None]) -> pd.DataFrame:
    rows = [
        (peer.name, f"{peer.package} {version or 'is not installed'}", peer.settings)
        for peer, version in versions.items()
    ]
    return pd.DataFrame(rows, columns=["peer", "package", "settings"])


def _score_tables(rows: pd.DataFrame) -> Captioned:
    yield scores.means(rows), "Mean adjusted Rand index (ARI) against each study's classes."
    if rows["method"].nunique() > 1:
        yield scores.leads(rows), "Our lead in mean ARI, with 95% intervals by resampling cohorts."
        yield scores.losses(rows), f"ARI (K) where a peer leads us by {scores.CLEAR_LOSS} or more."
    yield scores.by_table(rows), "ARI (K) on every table."


def _twins(options: argparse.Namespace) -> Captioned:
    caption = "The default on each table's twin: one Gaussian cloud with its means and covariance."
    yield checks.twins(_tables(_folder())), caption


def _repeatability(options: argparse.Namespace) -> Captioned:
    caption = "Agreement of the default with itself, under another seed and another row order."
    yield checks.repeatability(_tables(_folder())), caption


def _yeast(options: argparse.Namespace) -> Captioned:
    yield checks.yeast(_folder()), "The default on yeast genes over the cell cycle."


def _simulations(options: argparse.Namespace) -> Captioned:
    """The study of `experiments.paper --default-only`, so that each reuses the other's results."""
    comparison = design_comparison(built_in_groups(), options.auto_reps, options.mclust_reps)
    study = Study([arm for arms in comparison.values() for arm in arms], seed=0)
    store = run_study(study, study.default_folder("paper"), options.jobs)
    for name, summary in summarise_comparison(comparison, store).items():
        yield lay_out(name, summary)


def _folder() -> Path:
    if (folder := data_folder()) is None or not (folder / "corpus" / "index.csv").exists():
        raise ValueError(
            "set BGMM_DATA to the folder of real data, which holds corpus/index.csv, "
            "or use --only simulations"
        )
    return folder


@functools.cache
def _tables(folder: Path) -> list[LabelledTable]:
    return list(read_corpus(folder))


SECTIONS = {
    "real": _real,
    "twins": _twins,
    "repeatability": _repeatability,
    "yeast": _yeast,
    "simulations": _simulations,
}

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("experiments").setLevel(logging.INFO)
    main()
