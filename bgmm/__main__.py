"""``bgmm`` and ``python -m bgmm``."""

import gc
import sys

from bgmm.cli import main


def run() -> None:
    """Run a command as the whole process."""
    status = main()
    gc.freeze()  # collecting pandas and Numba at exit would take a fifth of a second
    sys.exit(status)


if __name__ == "__main__":
    run()
