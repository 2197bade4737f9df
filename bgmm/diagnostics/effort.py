"""How many refits to make, and dealing them out to threads in seeded batches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bgmm.support.arguments import as_seed, whole_number
from bgmm.support.progress import progress_bar
from bgmm.support.workers import Workers

MAX_REFITS = 100_000
_BATCH_CELLS = 2**20  # in the largest array of a batch, of which the loop holds about a dozen
_FEWEST_BATCHES = 4  # so that threads have work; fixed, so that they cannot change a result


class Effort(NamedTuple):
    """How many refits to make, and how to run them."""

    n_refits: int
    seed: int
    n_jobs: int | None
    progress: bool | None

    @classmethod
    def checked(
        cls, name: str, count: Any, random_state: Any, n_jobs: int | None, progress: bool | None
    ) -> Effort:
        """Check a user's options; `name` is what they call the count."""
        if whole_number(name, count, 1) > MAX_REFITS:
            raise ValueError(f"{name}={count} is above the limit of {MAX_REFITS:,}; ask for fewer")
        return cls(int(count), as_seed(random_state), n_jobs, progress)

    def in_batches[Answer](
        self, title: str, cells_each: int, work: Callable[[int, np.random.Generator], Answer]
    ) -> list[Answer]:
        """Call `work(size, rng)` for batches whose sizes add up to `n_refits`."""
        size = min(batch_size(cells_each), -(-self.n_refits // _FEWEST_BATCHES))
        bar = progress_bar(self.progress, desc=title, total=self.n_refits, unit=" refits")

        def run(first: int) -> Answer:
            length = min(size, self.n_refits - first)
            # A spawn key, since [seed, 0] would repeat the stream that chose the sample's rows.
            stream = np.random.SeedSequence(self.seed, spawn_key=[first])
            answer = work(length, np.random.default_rng(stream))
            bar.update(length)
            return answer

        with bar, Workers(self.n_jobs) as workers:
            return workers.map(run, range(0, self.n_refits, size))

    def each[Answer](
        self, title: str, work: Callable[[np.random.Generator], Answer]
    ) -> list[Answer]:
        """Call `work(rng)` `n_refits` times, with random numbers unlike those of `in_batches`."""
        return self.in_batches(title, _BATCH_CELLS, lambda _, rng: work(rng.spawn(1)[0]))


def batch_size(cells_each: int) -> int:
    """Return how many refits may share a batch, given the size of each one's largest array."""
    return max(1, _BATCH_CELLS // cells_each)
