"""Measure how memory and time grow, in memory and on Dask; print the tables of docs/large-data.md.

The memory figures need Linux. The part `disk` writes 3.2 GB to a temporary folder.
"""

import argparse
import itertools
import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import bgmm

N_CLUSTERS = 4
TALL, WIDE = (1_000_000, 40), (500, 100_000)
GAUSSIAN_SHARES = {"Gaussian": 1.0, "Mixed": 0.5, "Beta": 0.0}
PASS_CLUSTERS = 8
PLAIN_PASSES: dict[str, Any] = {"method": "BGMMn", "covariance": "diag", "tol": 0}
FILES, FILE_ROWS = 100, 200_000


def draw(n_rows: int, width: int, gaussian: float = 0.5, seed: int = 0) -> dict[str, Any]:
    """Return blocks with four clusters, which differ in all columns or in 1,000 of each block."""
    rng, n_gaussian = np.random.default_rng([1, seed]), int(gaussian * width)
    clusters, blocks = rng.integers(N_CLUSTERS, size=n_rows), {}
    for name, own in {"gaussian": n_gaussian, "beta": width - n_gaussian}.items():
        centres = np.random.default_rng(len(name)).normal(size=(N_CLUSTERS, min(own, 1000)))
        if name == "gaussian":
            blocks[name] = rng.standard_normal((n_rows, own))
            blocks[name][:, :1000] += centres[clusters]
        else:
            blocks[name] = rng.random((n_rows, own))
            blocks[name][:, :1000] **= np.exp(centres / 2)[clusters]  # a Beta(a, 1)
    return {name: block for name, block in blocks.items() if block.size}


def show(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, row by row as it is measured."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    for row in itertools.chain([header, rule], rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def shape_name(shape: tuple[int, int]) -> str:
    """Return a shape as the tables give it."""
    return "{:,} x {:,}".format(*shape)


def resident(field: str = "VmHWM") -> int:
    """Return this process's resident bytes: the peak, or with "VmRSS" the present."""
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def peak_ratio(shape: tuple[int, int], gaussian: float, **options: Any) -> float:
    """Return a fit's peak memory, less the input and the responsibilities, over the input's."""
    bgmm.fit(**draw(200, 30), n_components=2)  # loads the compiled code
    blocks = draw(*shape, gaussian)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = resident("VmRSS")
    returned = bgmm.fit(**blocks, **options).responsibilities.to_numpy().nbytes
    return (resident() - before - returned) / sum(block.nbytes for block in blocks.values())


def memory(max_iter: int | None = 3) -> None:
    """Print the peak memory of fits, each in a new process."""
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        jobs = {
            f"{shape_name(shape)}, {method}": [
                pool.submit(peak_ratio, shape, share, method=method, max_iter=max_iter)
                for share in GAUSSIAN_SHARES.values()
            ]
            for shape, method in itertools.product([WIDE, TALL], ["auto", "BGMMn"])
        }
        rows = ([name, *(f"{job.result():.2f}" for job in own)] for name, own in jobs.items())
        show(["Table and method", *GAUSSIAN_SHARES], rows)


class PassClock(logging.Handler):
    """Notes when each iteration of EM is logged."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        """Note the time."""
        if record.getMessage().startswith("iteration"):
            self.times.append(time.perf_counter())


def pass_time(blocks: dict[str, Any], **options: Any) -> float:
    """Return the milliseconds of the fastest of 11 iterations, M-step included."""
    labels = np.arange(len(blocks["gaussian"])) % PASS_CLUSTERS
    clock, logger = PassClock(), logging.getLogger("bgmm")
    logger.addHandler(clock)
    logger.setLevel(logging.DEBUG)
    try:
        bgmm.fit(**blocks, init=labels, max_iter=12, **PLAIN_PASSES, **options)
    finally:
        logger.removeHandler(clock)
        logger.setLevel(logging.NOTSET)
    return 1000 * float(np.diff(clock.times).min())


def growth() -> None:
    """Print the time of an iteration for ten times the rows, and for ten times the columns."""

    def row(small: tuple[int, int], large: tuple[int, int]) -> list[str]:
        before, after = pass_time(draw(*small)), pass_time(draw(*large))
        times = f"{before:.1f}", f"{after:.1f}", f"{after / before:.1f}"
        return [f"{shape_name(small)} to {shape_name(large)}", *times]

    steps = [((TALL[0] // 10, TALL[1]), TALL), ((WIDE[0], WIDE[1] // 10), WIDE)]
    show(["Tables", "Smaller, ms", "Larger, ms", "Ratio"], itertools.starmap(row, steps))


@contextmanager
def cluster(memory_limit: str) -> Iterator[Any]:
    """Run two worker processes of one thread each, on loopback."""
    from distributed import Client

    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": memory_limit}
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        yield client


def lazy_draws(n_pieces: int, n_rows: int) -> dict[str, Any]:
    """Return Dask blocks of 10 columns each, which workers draw for themselves."""
    import dask

    pieces = [dask.delayed(draw)(n_rows, 20, seed=seed) for seed in range(n_pieces)]
    return {name: stacked([own[name] for own in pieces], n_rows) for name in ("gaussian", "beta")}


def stacked(pieces: list[Any], n_rows: int) -> Any:
    """Join delayed matrices (n_rows, 10) into a Dask array."""
    import dask.array as da

    return da.concatenate([da.from_delayed(piece, (n_rows, 10), float) for piece in pieces])


def iterations() -> None:
    """Print the time of an iteration on Dask, and what follows from it for 100 workers."""
    layouts, times = [(1, 100_000), (2, 500_000), (8, 500_000)], []
    for layout in layouts:
        blocks = draw(layout[0] * layout[1], 20)
        times.append(
            [pass_time(blocks, n_jobs=1), pass_time(blocks), pass_time(lazy_draws(*layout))]
        )
    with cluster("4GB"):
        for layout, own in zip(layouts, times, strict=True):
            own.append(pass_time(lazy_draws(*layout)))
        with mock.patch("bgmm.data.distributed.table.SMALLEST", 0):  # pieces with next to no work
            few, many = pass_time(lazy_draws(4, 6000)), pass_time(lazy_draws(104, 240))
    header = ["Rows x 20", "Memory, 1 thread", "Memory, all threads", "Dask threads", "2 workers"]
    names = (f"{count * length:,}" for count, length in layouts)
    show(header, ([n, *(f"{t:.1f}" for t in own)] for n, own in zip(names, times, strict=True)))
    per_piece = (many - few) / 100
    estimate(few - 4 * per_piece, per_piece, times[-1][0] / (layouts[-1][0] * layouts[-1][1]))


def estimate(fixed: float, per_piece: float, per_row: float) -> None:
    """Print what 100 workers would take if scheduling did not overlap their work; all in ms."""
    print(
        f"An iteration costs {fixed:.0f} ms, plus {per_piece:.2f} ms of scheduling a piece, plus "
        f"{per_row * 1e6:.0f} ms of one core a million rows.\n"
    )

    def spread(n_rows: int) -> float:
        counts = np.arange(max(1, n_rows // 840_000), 1 + n_rows // 105_000)  # of 128 to 16 MiB
        return fixed + np.min(per_piece * counts + per_row * n_rows / np.minimum(counts, 100))

    header = ["Rows x 20", "Two cores, ms (estimate)", "100 workers, ms (estimate)"]
    sizes = [10**6, 20 * 10**6, 10**8, 10**9]
    show(header, ([f"{n:,}", f"{per_row * n / 2:,.0f}", f"{spread(n):,.0f}"] for n in sizes))
    even = next((m for m in range(1, 1000) if spread(m * 10**6) < per_row * m * 10**6 / 2), np.inf)
    print(f"By this estimate a cluster overtakes two cores at about {even} million rows.\n")


def write_part(folder: Path, number: int) -> None:
    """Write one file of each block."""
    for name, block in draw(FILE_ROWS, 20, seed=number).items():
        np.save(folder / f"{name}{number}.npy", block)


def disk(n_components: int | None = N_CLUSTERS) -> None:
    """Print what a fit of 20 million rows takes on two workers of 1 GB."""
    import dask

    with tempfile.TemporaryDirectory() as folder, cluster("1GB") as client:
        dask.compute(*(dask.delayed(write_part)(Path(folder), at) for at in range(FILES)))
        workers, load, blocks = set(client.nthreads()), dask.delayed(np.load), {}
        for name in "gaussian", "beta":
            blocks[name] = stacked(
                [load(f"{folder}/{name}{i}.npy") for i in range(FILES)], FILE_ROWS
            )
        start = time.perf_counter()
        result = bgmm.fit(**blocks, n_components=n_components)
        middle = time.perf_counter()
        n_labelled = result.labels.value_counts(split_out=1).compute().sum()
        facts = {
            f"Fit, n_components={n_components}": f"{middle - start:.0f} s",
            f"Labelling all {n_labelled:,} rows": f"{time.perf_counter() - middle:.0f} s",
            f"Weights (true: {1 / N_CLUSTERS} each)": ", ".join(
                map("{:.3f}".format, result.model.weights)
            ),
            "Peak memory of a worker": f"{max(client.run(resident).values()) / 1e6:.0f} MB",
            "Workers restarted": str(len(workers - set(client.nthreads()))),
        }
    show([shape_name((FILES * FILE_ROWS, 20)), "Measured"], facts.items())


def main() -> None:
    """Run the parts that the command line names."""
    parser = argparse.ArgumentParser("python -m experiments.scaling", description=__doc__)
    parts: dict[str, Callable[[], None]]
    parts = {"memory": memory, "growth": growth, "iterations": iterations, "disk": disk}
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument(
        "--full", action="store_true", help="run the memory fits to the end, and search K on disk"
    )
    options = parser.parse_args()
    if options.full:
        parts |= {"memory": lambda: memory(max_iter=None), "disk": lambda: disk(n_components=None)}
    for name in options.only:
        print(f"## {name}\n", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
