"""Whether the model of independent columns describes a table, or only imitates it with clusters.

Each check returns why not, to complete the sentence "The factor model was used because ...".
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bgmm.em.chunk import Chunk
from bgmm.families.factor.components import PrincipalComponents
from bgmm.families.factor.scaling import Scaled
from bgmm.families.parameters import take_clusters, take_columns, varies_by_cluster
from bgmm.starts.points import Points, seeds_for
from bgmm.support.arrays import Array
from bgmm.support.pca import edge_deviation, leading_axes, noise_edge

MAX_COLUMNS, MAX_COLUMNS_PER_ROW = 5000, 20  # beyond these, selecting columns is slow or unsound
_DEPENDENT, _PLAINLY_DEPENDENT = 1.25, 1.5  # the residuals' leading variance, over that of noise
_ROWS_PER_GROUP = 5
_TESTED_ROWS, _TESTED_COLUMNS = 2000, 32
_MISSHAPEN = 6  # standard deviations of the shape statistic
_STRONG, _PLAIN = 3.0, 10.0  # in log-likelihood; the first is strong evidence on the scale for BIC
_GRADIENT_STEPS = 8
_ISOLATED = 2.0  # times further from the other clusters than from one another
_SHARP = 0.975  # the mean responsibility of a row's likeliest cluster
_BEYOND_CHANCE = 3  # standard deviations of the leading eigenvalue
_BIMODAL = 2.0  # standard deviations between two centres
_CORRELATED = "the columns vary together within clusters"


class _Clusters(NamedTuple):
    """Columns in units of their pooled deviation within clusters."""

    means: Array  # (p, K)
    residuals: Array  # (p, n + K): their products are the expected ones within clusters
    values: Array  # (p, n)


def obstacle(components: PrincipalComponents, weights: Array, n_given: int) -> str | None:
    """Say why the independent model is not worth fitting, if a quick test shows it.

    `n_given` is the fewest clusters that the user allows.
    """
    (width, n_rows), scalings = components.scaled.values.shape, components.scalings
    if any(family.is_rescaled(scalings[name].link) for name, family in components.families.items()):
        return "some columns need a log scale"
    if width > min(MAX_COLUMNS, MAX_COLUMNS_PER_ROW * n_rows):
        return "the table is too wide for independent columns to be selected"
    # Independent clusters would give K - 1 axes above noise, and twice as many groups explain them.
    count = int(np.clip(n_rows // _ROWS_PER_GROUP, 1, max(2 * components.n_signal + 4, n_given)))
    scores = Points([components.leading_scores()], weights)
    groups = scores.partition(count, seeds_for(0, count), tries=2, greedy=True)[0]
    clusters = _clusters(
        components.scaled, (groups[:, None] == np.arange(count)) * weights[:, None]
    )
    return _CORRELATED if _dependence(clusters, slice(None)) > _PLAINLY_DEPENDENT else None


class Residuals:
    """What the independent model, with weighted responsibilities (n, K), leaves unexplained."""

    def __init__(
        self,
        scaled: Scaled,
        chunk: Chunk,
        parameters: Mapping[str, Any],
        memberships: Array,
        n_known: int,
    ) -> None:
        self._chunk, self._parameters, self._memberships = chunk, parameters, memberships
        self._varying = np.concatenate([varies_by_cluster(block) for block in parameters.values()])
        self._clusters, self._n_known = _clusters(scaled, memberships, self._varying), n_known

    def inadequacy(self, chooses_k: bool) -> str | None:
        """Say what the fit gets wrong, if anything. A K that was given may cut a continuum."""
        varying, memberships = self._varying, self._memberships
        subsets = [slice(None), varying] if 1 < varying.sum() < len(varying) else [slice(None)]
        limit = _DEPENDENT
        # With one cluster, any axis above noise may hold clusters too faint for single columns.
        if memberships.shape[1] == 1:
            limit = min(limit, 1 + _BEYOND_CHANCE * edge_deviation(*self._clusters.values.shape))
        if any(_dependence(self._clusters, columns) > limit for columns in subsets):
            return _CORRELATED
        # The comparison's Gaussian coordinates blur clusters that the families tell apart.
        is_sharp = memberships.max(axis=1).sum() > _SHARP * memberships.sum()
        if chooses_k and self._gain() < (-_STRONG if is_sharp else _STRONG):
            return "clusters of independent columns would be cuts of a continuum"
        has_no_noise = memberships.sum() > self._chunk.row_weights.sum() - 1
        is_one_cloud = memberships.shape[1] == 1 and has_no_noise
        if not is_one_cloud and _is_misshapen(self._chunk, self._parameters, memberships):
            return "the columns are more skewed or heavy-tailed than Gaussians and Betas"
        return None

    def is_plainly_a_continuum(self) -> bool:
        """Say whether fewer clusters with factors are so much better that more will not help."""
        return self._gain() < -_PLAIN

    def _gain(self) -> float:
        if not self._varying.any():
            return np.inf
        means, _, values = self._clusters
        return _gain_over_continua(
            values[self._varying], means[self._varying], self._memberships, self._n_known
        )


def _clusters(scaled: Scaled, memberships: Array, varying: Array | None = None) -> _Clusters:
    values, missing, _ = scaled
    weights = memberships.sum(axis=1)
    shares = memberships / np.maximum(weights, 1e-300)[:, None]
    counts = memberships.sum(axis=0) if missing is None else ~missing @ memberships
    means = values @ memberships / np.maximum(counts, 1e-9)
    if varying is not None:  # what the model's clusters share is left in the residuals
        means[~varying] = 0.0
    expected = means @ shares.T
    filled = values if missing is None else np.where(missing, expected, values)
    # Uncertainty about a row's cluster adds the variance of its cluster's mean to its residual.
    spreads, axes = np.linalg.eigh(np.diag(memberships.sum(axis=0)) - shares.T @ memberships)
    residuals = np.hstack(
        [(filled - expected) * np.sqrt(weights), means @ (axes * np.sqrt(spreads.clip(0)))]
    )
    variances = np.einsum("pn,pn->p", residuals, residuals) / weights.sum()
    deviations = np.sqrt(variances)[:, None] + 1e-9
    residuals /= deviations * np.sqrt(weights.sum())
    return _Clusters(means / deviations, residuals, filled / deviations)


def _dependence(clusters: _Clusters, columns: Any) -> float:
    """Return the leading eigenvalue of the correlation within clusters, over that of noise."""
    residuals = clusters.residuals[columns]
    n_rows, k = clusters.values.shape[1], clusters.means.shape[1]
    return float(leading_axes(residuals, 1)[0][0] / noise_edge(n_rows - k, len(residuals)))


def _is_misshapen(chunk: Chunk, parameters: Mapping[str, Any], memberships: Array) -> bool:
    """Test the skewness and kurtosis of some columns' normal scores within their clusters."""
    from scipy.special import ndtri  # slow to import

    rows, statistics = np.arange(0, chunk.n_rows, -(-chunk.n_rows // _TESTED_ROWS)), []
    for name, block in parameters.items():
        columns = np.arange(0, chunk.width(name), -(-chunk.width(name) // _TESTED_COLUMNS))
        cells, marginal = chunk.take(rows).columns(name, columns), take_columns(block, columns)
        usable = ~np.isnan(cells) & ~(cells == marginal.point_masses()[0][:, None]).any(axis=0)
        at, k = np.nonzero(memberships[rows] > 1e-3)
        weights = memberships[rows][at, k, None] * usable[at]
        scores = np.nan_to_num(ndtri(take_clusters(marginal, k).smooth_cdf(cells[at]))).clip(-4, 4)
        squares, counts = scores**2, np.maximum(weights.sum(axis=0), 1)
        for hermite, variance in ((scores * (squares - 3), 6), (squares * (squares - 6) + 3, 24)):
            statistics.append((weights * hermite).sum(axis=0) ** 2 / (variance * counts))
    chi_squares = np.concatenate(statistics)
    return bool(chi_squares.sum() > len(chi_squares) + _MISSHAPEN * np.sqrt(2 * len(chi_squares)))


def _gain_over_continua(values: Array, means: Array, memberships: Array, n_known: int) -> float:
    """Return the log-likelihood by which clusters beat the best model with fewer, and with factors.

    The clusters are joined one by one, nearest first. Each axis costs what BIC charges for it, be
    it a cluster's or a factor. Clusters that lie far from all others must also win on their own.
    """
    levels = _single_linkage(means, n_known)
    if not levels or levels[0][0] < _BIMODAL:
        return -np.inf if levels else np.inf
    axes = np.linalg.svd(means - means.mean(axis=1, keepdims=True), full_matrices=False)[0]
    points = values.T @ axes[:, : means.shape[1] - 1]
    price = len(values) * np.log(memberships.sum()) / 2
    rivals = (memberships @ (groups[:, None] == np.unique(groups)) for _, groups in levels)
    best_rival = max(_penalised_likelihood(points, joined, price) for joined in rivals)
    gains = [_penalised_likelihood(points, memberships, price) - best_rival]
    close_joins = [groups for distance, groups in levels if distance < levels[-1][0] / _ISOLATED]
    for groups in close_joins[-1:]:
        for part in map(np.flatnonzero, groups == np.unique(groups)[:, None]):
            known = int((part < n_known).sum())
            gains.append(_gain_over_continua(values, means[:, part], memberships[:, part], known))
    return min(gains)


def _single_linkage(means: Array, n_known: int) -> list[tuple[float, Array]]:
    """Return the distance at each join of clusters (p, K), and their groups (K,) after it."""
    products = means.T @ means
    first, second = np.triu_indices(len(products), 1)
    squares = products[first, first] + products[second, second] - 2 * products[first, second]
    groups, levels = np.arange(len(products)), []
    for at in np.argsort(squares):
        lower, higher = sorted(groups[[first[at], second[at]]])
        if lower != higher and higher >= n_known:
            groups = np.where(groups == higher, lower, groups)
            levels.append((np.sqrt(max(squares[at], 0.0)), groups))
    return levels


def _penalised_likelihood(points: Array, memberships: Array, price: float) -> float:
    """Score groups of points (n, d) that have unit noise and whichever factors pay their price."""
    sizes, weights = memberships.sum(axis=0), memberships.sum(axis=1)
    n, centres = sizes.sum(), memberships.T @ points / sizes[:, None]
    widths, axes = np.linalg.eigh((points.T * weights @ points - centres.T * sizes @ centres) / n)
    widths = np.maximum(widths, 1.0)
    is_factor = n / 2 * (widths - 1 - np.log(widths)) > price
    likelihood = _mixture_likelihood(
        points @ axes, centres @ axes, sizes, weights, np.where(is_factor, widths, 1.0)
    )
    if is_factor.sum() == 1:  # one factor may also be an even gradient, such as purity
        steps = np.linspace(-1, 1, _GRADIENT_STEPS)
        line = np.outer(steps / steps.std(), axes[:, -1]) * np.sqrt(widths[-1] - 1)
        spread = (centres[:, None] + line).reshape(-1, len(axes))
        even = _mixture_likelihood(
            points, spread, sizes.repeat(len(line)), weights, np.ones(len(axes))
        )
        likelihood = max(likelihood, even)
    return likelihood - price * (len(sizes) - 1 + is_factor.sum())


def _mixture_likelihood(
    points: Array, centres: Array, sizes: Array, weights: Array, variances: Array
) -> float:
    points, centres = points / np.sqrt(variances), centres / np.sqrt(variances)
    logs = np.log(sizes / sizes.sum()) + points @ centres.T - (centres**2).sum(axis=1) / 2
    top = logs.max(axis=1)
    densities = top + np.log(np.exp(logs - top[:, None]).sum(axis=1)) - (points**2).sum(axis=1) / 2
    return float(weights @ (densities - np.log(variances).sum() / 2))
