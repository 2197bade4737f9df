"""Measure how often R's Mclust() finds the true K, on the replicates that `simulate` draws."""

from collections.abc import Sequence
from pathlib import Path

from experiments.command_line import short_errors, study_parser
from experiments.mclust.rival import DROPPED_MODELS, MODELS, mclust_rivals
from experiments.simulate import OUT_HELP, simulate


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = study_parser("mclust", __doc__, reps=100)
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=(), help="default: all that are quick"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help=OUT_HELP)
    options = parser.parse_args(arguments)
    with short_errors(parser):
        rivals = mclust_rivals(options.models)
        if not options.models:
            print(f"Of mclust's models, {DROPPED_MODELS} --models overrides this.\n")
        simulate(rivals, options)


if __name__ == "__main__":
    main()
