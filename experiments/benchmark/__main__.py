"""Time bgmm beside each installed peer, and print the tables in Markdown."""

import argparse
from collections.abc import Sequence

import pandas as pd

from experiments.benchmark import (
    arrays,
    growth,
    interfaces,
    passes,
    real,
    replicates,
    resampling,
    startup,
)
from experiments.paper.markup import to_markdown

SECTIONS = {
    "passes": passes,
    "replicates": replicates,
    "real": real,
    "arrays": arrays,
    "resampling": resampling,
    "interfaces": interfaces,
    "growth": growth,
    "startup": startup,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser("python -m experiments.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that it runs")
    options = parser.parse_args(arguments)
    for name in options.only:
        table = pd.DataFrame(SECTIONS[name].measure(options.quick)).fillna("")
        caption = " ".join((SECTIONS[name].__doc__ or "").split())
        skipped = f"{caption}\nSkipped: set BGMM_DATA to the folder of real data.\n"
        print(to_markdown(table, caption) if len(table) else skipped, flush=True)


if __name__ == "__main__":
    main()
