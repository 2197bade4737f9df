"""Batches that differ in spread: a scale for each level and column, shrunk as in ComBat."""

from typing import NamedTuple

import numpy as np

from bgmm.clustering.regression import Regression
from bgmm.data.design import Covariate
from bgmm.support.arrays import Array

_FEWEST_ROWS = 10  # that give a level a spread of its own, as for rescaling a cohort
_LEAST = 1e-6  # of a column's variance: that of a level in which it is constant


class Spreads(NamedTuple):
    """The levels of the one covariate whose spreads differ most, and the blocks where they do."""

    terms: Array  # (d,): marks the levels among the design's columns
    members: Array  # (n, L): their indicators
    blocks: list[str]

    @classmethod
    def found(
        cls, regression: Regression, shares: Array, variables: tuple[Covariate, ...]
    ) -> Spreads | None:
        """Return any that BIC would pay for, within the clusters of responsibilities (n, K)."""
        owners = np.repeat(np.arange(len(variables)), [len(v.means) for v in variables])
        indicators, best, most = regression.design > 0, None, 0.0
        regression = regression.probe()
        is_large = indicators.sum(axis=0) >= _FEWEST_ROWS
        for at, variable in enumerate(variables):
            if not variable.levels or (terms := is_large & (owners == at)).sum() < 2:
                continue
            members = 1.0 * indicators[:, terms]
            blocks = _Moments.of(regression, shares, members).items()
            gains = {name: block.gain(len(members)) for name, block in blocks}
            if max(gains.values()) > most:
                best = cls(terms, members, [name for name in gains if gains[name] > 0])
                most = max(gains.values())
        return best

    def estimate(self, regression: Regression, shares: Array, by_signal: bool) -> Array:
        """Return the effects (d, P) on the log of the spread that a regression has left.

        With `by_signal`, the distances between clusters count too. They tell the scale best, but
        mislead while each level still has clusters of its own.
        """
        blocks = _Moments.of(regression, shares, self.members).items()
        parts = [_shrunk(*b.log_scales(by_signal)) * (name in self.blocks) for name, b in blocks]
        effects = np.zeros((len(self.terms), regression.values.shape[1]))
        effects[self.terms] = np.hstack(parts)
        return effects


class _Moments(NamedTuple):
    """Of each level's columns (L, p). The signal is the mean of a row's cluster."""

    counts: Array
    signal: Array  # its variance
    noise: Array  # the variance of the rest
    cross: Array  # their covariance
    kurtosis: Array  # of the noise

    @classmethod
    def of(cls, regression: Regression, shares: Array, members: Array) -> dict[str, _Moments]:
        """Measure each block, given responsibilities (n, K) and the levels' indicators (n, L)."""
        rows = shares.any(axis=1)  # the start has left some out of a long table
        values, seen = (
            regression.residuals(regression.slopes(shares))[rows],
            ~np.isnan(regression.values[rows]),
        )
        weights, shares, members = (
            seen * regression.weights[rows, None],
            shares[rows],
            members[rows],
        )

        def means(cells: Array, groups: Array = members) -> Array:
            return groups.T @ (weights * cells) / np.maximum(groups.T @ weights, 1e-300)

        signal = shares @ means(values, shares)
        values -= signal
        for cells in values, signal:
            cells -= members @ means(cells)
        cross, squares = means(values * signal), np.square(values, out=values)
        noise = np.maximum(means(squares), _LEAST)
        moments = [members.T @ seen, means(signal**2), noise, cross, means(squares**2) / noise**2]
        return {name: cls(*part) for name, part in regression.by_block(np.array(moments)).items()}

    def log_scales(self, by_signal: bool) -> tuple[Array, Array]:
        """Return the likeliest log s under cells / s = signal + noise, and its precision."""
        counts = self.counts * (self.counts >= _FEWEST_ROWS)
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        noise, signal, cross = self.noise, self.signal, self.cross
        if not by_signal:
            noise, signal, cross = self._own()[1], 0 * signal, 0 * cross
        common = np.maximum((shares * noise).sum(axis=0), _LEAST)
        total, shared = np.maximum(signal + 2 * cross + noise, _LEAST), signal + cross
        logs = np.log(2 * total / (shared + np.sqrt(shared**2 + 4 * total * common)))
        kurtosis = np.maximum((shares * self.kurtosis).sum(axis=0), 3)
        return logs - (shares * logs).sum(axis=0), counts * (4 / (kurtosis - 1) + signal / common)

    def gain(self, n_rows: int) -> float:
        """Return the gain in BIC for each column, from the level whose spread stands out most.

        A batch that is only noisier has its clusters where the others do. Scaling would move them
        apart, so it gains nothing.
        """
        logs, precisions = self.log_scales(by_signal=False)
        before, after = (
            np.log((self._own()[0] / scales).mean(axis=1) + _LEAST).var()
            for scales in (1, np.exp(2 * logs))
        )
        if after > before + _LEAST:
            return 0.0
        return float(_mean(logs**2 * precisions, precisions > 0).max() - np.log(n_rows))

    def _own(self) -> tuple[Array, Array]:
        """Return the signal and the noise if each level may have the former at its own strength."""
        least = self.signal + _LEAST
        noise = np.maximum(self.noise - self.cross**2 / least, _LEAST)
        return (self.signal + self.cross) ** 2 / least, noise


def _shrunk(estimates: Array, precisions: Array) -> Array:
    """Move each level's estimates (L, p) towards their mean, by empirical Bayes."""
    is_known = precisions > 0
    centres = _mean(estimates, is_known)
    excess = (estimates - centres) ** 2 - 1 / np.where(is_known, precisions, 1)
    ratios = np.maximum(_mean(excess, is_known), 0) * precisions
    return centres + (estimates - centres) * ratios / (1 + ratios)


def _mean(values: Array, counted: Array) -> Array:
    return (values * counted).sum(1, keepdims=True) / np.maximum(counted.sum(1, keepdims=True), 1)
