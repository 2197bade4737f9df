"""Score the default fit and each installed peer, and print the tables in Markdown."""

import argparse
import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bgmm.support.workers import usable_cores
from experiments.accuracy import checks, counts, scores
from experiments.accuracy.peers import (
    LARGEST_K,
    PEERS,
    ROWS_PER_CLUSTER,
    Answer,
    Trial,
    cached_answer,
    timed,
)
from experiments.command_line import MAX_REPS, short_errors, whole
from experiments.corpus import KEPT_SHARE, SEEDS, LabelledTable, data_folder, read_corpus
from experiments.harness.runner import run_apart
from experiments.paper.comparison import (
    all_arms,
    built_in_groups,
    design_comparison,
    summarise_comparison,
)
from experiments.paper.markup import to_markdown
from experiments.paper.tables import lay_out

type Captioned = Iterator[tuple[pd.DataFrame, str]]

WITH_PEERS = ("real", "known-k", "simulations")
OVER_SEEDS = f"over {len(SEEDS)} seeds, each on another {KEPT_SHARE:.0%} of the rows"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = _parser()
    options = parser.parse_args(arguments)
    with short_errors(parser):
        for name in options.only:
            if options.peers_only and name not in WITH_PEERS:
                continue
            for table, caption in SECTIONS[name](options):
                print(to_markdown(table, caption), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    cache = Path("results", "peers")
    add("--cache", type=Path, default=cache, help=f"for the peers' labels (default: {cache})")
    add("--peers-only", action="store_true", help="run and store the peers, without our own fits")
    add("--auto-reps", type=whole(1, MAX_REPS), default=50, help="replicates (default: 50)")
    add("--mclust-reps", type=whole(0, MAX_REPS), help="of mclust (default: auto-reps / 10)")
    add("--jobs", type=whole(1), default=usable_cores(), help="processes for the simulations")
    return parser


def _real(options: argparse.Namespace) -> Captioned:
    limits = f"K up to {LARGEST_K}, or one for every {ROWS_PER_CLUSTER} rows if that is less"
    rows = _scores(options, tell_k=False)
    yield _settings(), f"The peers. Each runs on one thread, with {limits}."
    yield from _score_tables(rows)


def _known_k(options: argparse.Namespace) -> Captioned:
    for table, caption in _score_tables(_scores(options, tell_k=True)):
        yield table, f"Told the number of classes. {caption}"


def _scores(options: argparse.Namespace, tell_k: bool) -> pd.DataFrame:
    tables, rows = _tables(_folder()), []
    installed = {peer: version for peer in PEERS if (version := peer.version())}
    for seed, table in itertools.product(SEEDS, tables):
        kept = table.subsample(seed)
        trial = Trial(kept, seed, kept.classes.nunique() if tell_k else None)
        answers = {} if options.peers_only else {scores.OURS: _our_answer(trial)}
        for peer, version in installed.items():
            answers[peer.name] = cached_answer(peer, version, trial, options.cache)
        rows += [_about(table) | _score(trial, *answer) for answer in answers.items()]
    return pd.DataFrame(rows)


def _our_answer(trial: Trial) -> Answer:
    """Never cached, so never stale."""

    def cluster(gaussian: checks.Block, beta: checks.Block, _: object, seed: int) -> np.ndarray:
        return checks.default_labels(gaussian, beta, seed, trial.known_k)

    return timed(scores.OURS, cluster, trial)


def _about(table: LabelledTable) -> dict[str, object]:
    return {
        "table": table.name,
        "cohort": table.cohort,
        "joint": table.gaussian is not None and table.beta is not None,
        "classes": table.classes.nunique(),
    }


def _score(trial: Trial, method: str, answer: Answer) -> dict[str, object]:
    return {
        "seed": trial.seed,
        "method": method,
        "K": checks.count_clusters(answer.labels),
        "ARI": trial.table.agreement(answer.labels),
        "seconds": answer.seconds,
        "failed": answer.failed,
    }


def _settings() -> pd.DataFrame:
    rows = [
        (peer.name, f"{peer.package} {peer.version() or 'is not installed'}", peer.settings)
        for peer in PEERS
    ]
    return pd.DataFrame(rows, columns=["peer", "package", "settings"])


def _score_tables(rows: pd.DataFrame) -> Captioned:
    if rows.empty:
        raise ValueError("no peer is installed; install bgmm[peers], or leave out --peers-only")
    caption = f"Mean adjusted Rand index (ARI) against each study's classes, {OVER_SEEDS}"
    yield scores.means(rows), f"{caption}, ± the standard deviation of the seeds' means."
    cell = "Mean ARI (median K)"
    if rows["method"].nunique() > 1 and scores.OURS in set(rows["method"]):
        yield scores.leads(rows), "Our lead in mean ARI, with 95% intervals by resampling cohorts."
        yield scores.losses(rows), f"{cell} where a peer leads us by {scores.CLEAR_LOSS} or more."
    yield scores.by_table(rows), f"{cell} on every table."


def _twins(options: argparse.Namespace) -> Captioned:
    caption = (
        f"The default on {len(SEEDS)} twins of each table: Gaussian clouds with its means and "
        "covariance."
    )
    yield checks.twins(_tables(_folder())), caption


def _repeatability(options: argparse.Namespace) -> Captioned:
    caption = f"Agreement of the default with itself. Each change is made {len(SEEDS) - 1} times."
    yield checks.repeatability(_tables(_folder())), caption


def _yeast(options: argparse.Namespace) -> Captioned:
    caption = f'method="modules" on yeast genes over the cell cycle, {OVER_SEEDS}.'
    yield checks.yeast(_folder()), caption


def _counts(options: argparse.Namespace) -> Captioned:
    caption = (
        f"Read counts, {OVER_SEEDS}: mean ARI as they are and as log2 counts at the median depth, "
        f"and the other rows at {counts.FOLD} times the depth and thinned by as much."
    )
    yield counts.read_counts(_folder()), caption


def _simulations(options: argparse.Namespace) -> Captioned:
    """The study of `experiments.paper --default-only`, so that each reuses the other's results."""
    comparison = design_comparison(built_in_groups(), options.auto_reps, options.mclust_reps)
    if options.peers_only:
        comparison = {
            name: [arm for arm in arms if not arm.procedure.uses_bgmm]
            for name, arms in comparison.items()
        }
    stores = run_apart(all_arms(comparison), seed=0, jobs=options.jobs)
    for name, summary in summarise_comparison(comparison, stores).items():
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
    "known-k": _known_k,
    "twins": _twins,
    "repeatability": _repeatability,
    "yeast": _yeast,
    "counts": _counts,
    "simulations": _simulations,
}

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("experiments").setLevel(logging.INFO)
    main()
