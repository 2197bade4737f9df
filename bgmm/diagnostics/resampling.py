"""The bootstrap: resamples as weights, dealt to threads in seeded batches, and matched back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bgmm.support.arguments import as_seed, stream, whole_number
from bgmm.support.arrays import Array
from bgmm.support.workers import Workers, progress_bar

MAX_REFITS = 100_000
_BATCH_CELLS = 2**20  # in the largest array of a batch, of which the loop holds about a dozen
_FEWEST_BATCHES = 4  # so that threads have work; fixed, so that they cannot change a result

_FEWEST_DRAWS = 2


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
        self,
        title: str,
        cells_each: int,
        work: Callable[[int, np.random.Generator], Answer],
        fewest: int = _FEWEST_BATCHES,
    ) -> list[Answer]:
        """Call `work(size, rng)` for batches whose sizes add up to `n_refits`."""
        size = min(batch_size(cells_each), -(-self.n_refits // fewest))
        bar = progress_bar(self.progress, desc=title, total=self.n_refits, unit=" refits")

        def run(first: int) -> Answer:
            length = min(size, self.n_refits - first)
            answer = work(length, stream(self.seed, title, first))
            bar.update(length)
            return answer

        with bar, Workers(self.n_jobs) as workers:
            return workers.map(run, range(0, self.n_refits, size))

    def each[Answer](
        self, title: str, work: Callable[[np.random.Generator], Answer]
    ) -> list[Answer]:
        """Call `work(rng)` `n_refits` times."""
        return self.in_batches(title, _BATCH_CELLS, lambda _, rng: work(rng))


def batch_size(cells_each: int) -> int:
    """Return how many refits may share a batch, given the size of each one's largest array."""
    return max(1, _BATCH_CELLS // cells_each)


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` weightings (B, n), each a draw with replacement of the total weight.

    Where a subsample's weights stand for a whole table, they give that table's sampling error.
    """
    total = weights.sum()
    n_draws = max(round(total), _FEWEST_DRAWS)
    if n_draws == len(weights) and (weights == weights[0]).all():  # several times faster
        counts = _count_by_row(rng.integers(n_draws, size=(count, n_draws)), n_draws)
    else:
        counts = rng.multinomial(n_draws, weights / total, count)
    return counts * (total / n_draws)


def match_clusters(codes: Array, labels: Array, k: int, weights: Array) -> tuple[Array, Array]:
    """Pair the K clusters of a partition (n,) with those of B others (B, n), for the most overlap.

    Returns
    -------
    partners, jaccard : ndarray of shape (B, K)
        Each cluster's partner, and the Jaccard index of the two.
    """
    cells = codes.astype(int) * (k + 1) + labels
    shared = _count_by_row(cells, (k + 1) ** 2, weights).reshape(-1, k + 1, k + 1)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=2, keepdims=True) - shared
    jaccard = (shared / np.where(either, either, 1))[:, :k, :k]
    partners = _assign(jaccard)
    return partners, np.take_along_axis(jaccard, partners[..., None], axis=2)[..., 0]


def _assign(similarity: Array) -> Array:
    """Solve B assignment problems (B, K, K). Where no two rows want one column, each gets it."""
    partners = similarity.argmax(axis=2)
    contested = np.flatnonzero((np.diff(np.sort(partners), axis=1) == 0).any(axis=1))
    for at in contested:
        from scipy.optimize import linear_sum_assignment

        partners[at] = linear_sum_assignment(similarity[at], maximize=True)[1]
    return partners


def _count_by_row(codes: Array, n_codes: int, weights: Array | None = None) -> Array:
    """Count the codes in each row of (B, n), as (B, n_codes)."""
    places = codes + np.arange(len(codes))[:, None] * n_codes
    weights = None if weights is None else np.tile(weights, len(codes))
    return np.bincount(places.ravel(), weights, len(codes) * n_codes).reshape(-1, n_codes)


def renumbered(labels: Array, partners: Array) -> Array:
    """Give B partitions (B, n) their partners' numbers (B, K). K and -1 stay as they are."""
    others = np.tile([partners.shape[1], -1], (len(labels), 1))
    names = np.column_stack([np.argsort(partners, axis=1), others])
    return np.take_along_axis(names, labels, axis=1).astype(np.int16)
