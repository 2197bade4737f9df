"""What the simulation commands share: their options, and how they stop."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bgmm.support.workers import usable_cores
from experiments.harness.procedures import OWN, PAPER_METHODS, Auto, Bgmm, Procedure
from experiments.harness.rivals import Rival
from experiments.scenarios import Scenario, load_scenarios

MAX_REPS = 1_000_000
RESUME = "Finished replicates are kept, and the same command resumes."


def study_parser(module: str, description: str | None, reps: int) -> argparse.ArgumentParser:
    """A parser with the options that say what to simulate and where to run it."""
    parser = argparse.ArgumentParser(f"python -m experiments.{module}", description=description)
    add = parser.add_argument
    add(
        "--scenario",
        default="all",
        help="a scenario (GB+GG), a block (GG), a variant (purity), all (the paper's six; the "
        "default), hard, realistic or plain",
    )
    add("--reps", type=whole(1, MAX_REPS), default=reps, help=f"replicates (default: {reps})")
    add("--n", type=whole(1), help="rows in a replicate (default: the scenario's own)")
    add("--seed", type=whole(0), default=0, help="the seed of all replicates (default: 0)")
    add("--jobs", type=whole(1), default=usable_cores(), help="processes (default: all cores)")
    add("--config", type=Path, metavar="FILE", help="your own scenario file, in TOML")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    return parser


def add_methods(parser: argparse.ArgumentParser, note: str = "") -> None:
    """Add --methods, which `named_procedures` reads."""
    parser.add_argument(
        "--methods",
        nargs="+",
        default=PAPER_METHODS,
        metavar="METHOD",
        help=f"{', '.join(PAPER_METHODS)} (the default), auto, or a rival as MODULE:FUNCTION{note}",
    )


def named_procedures(methods: Iterable[str], criteria: tuple[str, ...] = (OWN,)) -> list[Procedure]:
    """The procedure of each distinct name. auto is fitted under each of `criteria`."""
    return [_procedure(method, criteria) for method in dict.fromkeys(methods)]


def _procedure(method: str, criteria: tuple[str, ...]) -> Procedure:
    if method in PAPER_METHODS:
        return Bgmm(method)
    if method == "auto":
        return Auto(criteria)
    if ":" in method:
        return Rival.named(method)
    known = ", ".join(PAPER_METHODS)
    raise ValueError(f"--methods: invalid choice: {method!r}; use {known}, auto or MODULE:FUNCTION")


def whole(least: int, most: int = sys.maxsize) -> Callable[[str], int]:
    """An argparse type for a whole number within bounds."""

    def whole_number(text: str) -> int:
        if (value := int(text)) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {value}")
        if value > most:
            raise argparse.ArgumentTypeError(f"must be at most {most:,}, not {value:,}")
        return value

    return whole_number


def selected_scenarios(options: argparse.Namespace) -> list[Scenario]:
    """The scenarios that --scenario, --config and --n describe."""
    scenarios = load_scenarios(options.scenario, options.config)
    return [replace(scenario, n=options.n or scenario.n) for scenario in scenarios]


@contextmanager
def short_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    """End with a message and an exit status, in place of a traceback."""
    try:
        yield
    except (ImportError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    except OSError as error:
        parser.exit(2, f"error: {error}\n{RESUME}\n")
    except KeyboardInterrupt:
        parser.exit(130, f"Interrupted. {RESUME}\n")
