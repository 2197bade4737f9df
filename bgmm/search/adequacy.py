"""Whether the model of independent columns describes a table, or only imitates it with clusters.

Each check returns why not, to complete the sentence "The factor model was used because ...".
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bgmm.em.chunk import Chunk
from bgmm.families.parameters import take_clusters, take_columns, varies_by_cluster
from bgmm.search.kmeans import Points, seeds_for
from bgmm.search.search import Search
from bgmm.support.arrays import Array, slabs
from bgmm.support.pca import leading_axes, noise_edge, principal_scores
from bgmm.transforms.components import MAX_RANK, PrincipalComponents
from bgmm.transforms.scaling import Scaled

_SCREENED = 2000  # columns of a block, on which to search
_DEPENDENT = 1.25  # the residuals' leading variance, over that of noise
_ROWS_PER_GROUP = 5
_ROWS_PER_UNCOUNTED, _MOST_GROUPS = 20, 200  # where every axis that was computed is above noise
_TESTED_ROWS, _TESTED_COLUMNS = 2000, 32
_MISSHAPEN = 6  # standard deviations of the shape statistic
_STRONG = 3.0  # in log-likelihood: strong evidence, on the usual scale for BIC
_GRADIENT_STEPS = 8
_ISOLATED = 2.0  # times further from the other clusters than from one another
_SHARP = 0.975  # the mean responsibility of a row's likeliest cluster
_BIMODAL = 2.0  # standard deviations between two centres, under which they make one mode
_CORRELATED = "the columns vary together within clusters"


class _Clusters(NamedTuple):
    """Columns in units of their pooled deviation within clusters."""

    means: Array  # (p, K)
    residuals: Array  # (p, n + K): their products are the expected ones within clusters
    deviations: Array  # (p, 1)
    shares: Array  # (n, K): of each row, in each cluster


def obstacle(components: PrincipalComponents, n_given: int, seed: int) -> str | None:
    """Say why the independent model is not worth fitting, if a quick test shows it.

    `n_given` is the fewest clusters that the user allows.
    """
    n_rows, width = components.shape
    if any(scaling.link.n_logged for scaling in components.scalings.values()):
        return "some columns need a log scale"
    # Independent clusters would give K - 1 axes above noise, and twice as many groups explain them.
    count = max(2 * components.n_signal + 4, n_given)
    if components.n_signal == MAX_RANK:
        count = max(count, min(n_rows // _ROWS_PER_UNCOUNTED, _MOST_GROUPS))
    count = max(1, min(n_rows // _ROWS_PER_GROUP, count))
    scores, weights = components.expected_scores(components.n_leading), components.weights
    points = Points([scores], weights, np.argsort(np.vecdot(scores, scores))[None])
    groups = points.partition(count, seeds_for(seed, count), tries=2, greedy=True)[0]
    memberships = (groups[:, None] == np.arange(count)) * weights[:, None]
    bound = _along_scores(components.scaled, scores, memberships) / noise_edge(
        n_rows - count, width
    )
    if bound <= _DEPENDENT:  # it is quick, and nearly always enough
        clusters = _clusters(components.scaled, memberships, np.ones(width, bool))
        bound = _dependence(clusters, width, n_rows)
    return _CORRELATED if bound > _DEPENDENT else None


def screened(components: PrincipalComponents, most: int = _SCREENED) -> dict[str, Array]:
    """Return the positions of each wide block's most bimodal columns, and its most correlated."""
    found, space = {}, components.space(components.n_leading)
    blocks = space.by_block(components.scaled.values.T).items()
    for (name, cells), axes in zip(blocks, space.by_block(space.loadings.T).values(), strict=True):
        if cells.shape[1] > most:
            second, third, fourth = (
                np.einsum(",".join(["np"] * m) + "->p", *[cells] * m) for m in (2, 3, 4)
            )
            # Kurtosis less squared skewness is least for two points.
            measures = (fourth * second - third**2) / (second**3 + 1e-300), -(axes**2).sum(axis=0)
            found[name] = np.unique(np.argsort(measures)[:, : most // 2])
    return found


def inadequacy(search: Search, at: int, components: PrincipalComponents) -> str | None:
    """Say what the best fit to one data set gets wrong, if anything."""
    problem, k, sets = search.problem, int(search.best_k()[at]), np.array([at])
    if not len(search.sound(k, sets)):
        return "every fit of the independent model collapsed"
    fitted = (problem.parts[at] if problem.parts else problem).product.parameters(
        search.estimate(k, at)
    )
    parameters = {name: fitted[name] for name in components.scalings}
    varying = np.concatenate([varies_by_cluster(block) for block in parameters.values()])
    memberships = search.responsibilities(k, sets)[0, :, :k] * components.weights[:, None]
    clusters = _clusters(components.scaled, memberships, varying)
    if _are_dependent(clusters, varying, components.shape[0]):
        return _CORRELATED
    if problem.options.chooses_k and varying.any():  # a K that was given may cut a continuum
        clusters = clusters._replace(residuals=np.empty(0))
        values, means = _filled(components.scaled, clusters, varying), clusters.means[varying]
        # The comparison's Gaussian coordinates blur clusters that the families tell apart.
        is_sharp = memberships.max(axis=1).sum() > _SHARP * memberships.sum()
        needed = -_STRONG if is_sharp else _STRONG
        if _gain_over_continua(values, means, memberships, problem.n_known) < needed:
            return "clusters of independent columns would be cuts of a continuum"
    is_one_cloud = k == 1 and memberships.sum() > components.weights.sum() - 1
    if not is_one_cloud and _is_misshapen(components.chunk, parameters, memberships):
        return "the columns are more skewed or heavy-tailed than Gaussians and Betas"
    return None


def _along_scores(scaled: Scaled, scores: Array, memberships: Array) -> float:
    """Bound the leading eigenvalue of the correlation within groups from below, in two passes.

    The bound is the sum of the columns' squared correlations with the scores' own leading axis.
    """
    (values, missing, _), weights = scaled, memberships.sum(axis=1)
    sizes = memberships.sum(axis=0) + 1e-9
    within = scores - (memberships > 0) @ (memberships.T @ scores / sizes[:, None])
    axis = principal_scores(within, 1, weights)[:, 0]
    axis /= np.sqrt(weights @ axis**2) + 1e-300
    both = np.hstack([memberships, memberships * axis[:, None]])
    sums, products = np.hsplit(values @ both, 2)
    counts, along = np.hsplit(both.sum(axis=0)[None] if missing is None else ~missing @ both, 2)
    means = sums / np.maximum(counts, 1e-9)
    squares = np.einsum("pn,pn,n->p", values, values, weights)
    variances = np.maximum(squares - np.vecdot(means, sums), 1e-9 * squares + 1e-300)
    return float(((products - means * along).sum(axis=1) ** 2 / variances).sum())


def _clusters(scaled: Scaled, memberships: Array, varying: Array) -> _Clusters:
    values, missing, _ = scaled
    weights = memberships.sum(axis=1)
    shares = memberships / np.maximum(weights, 1e-300)[:, None]
    counts = memberships.sum(axis=0) if missing is None else ~missing @ memberships
    means = values @ memberships / np.maximum(counts, 1e-9)
    means[~varying] = 0.0  # what the model's clusters share is left in the residuals
    # Uncertainty about a row's cluster adds the variance of its cluster's mean to its residual.
    spreads, axes = np.linalg.eigh(np.diag(memberships.sum(axis=0)) - shares.T @ memberships)
    residuals = np.empty((len(values), sum(memberships.shape)))
    residuals[:, len(weights) :] = means @ (axes * np.sqrt(spreads.clip(0)))
    for at in slabs(*values.shape):  # a wide table has no room for several copies
        own = (values[at] - means[at] @ shares.T) * np.sqrt(weights)
        residuals[at, : len(weights)] = own if missing is None else own * ~missing[at]
    variances = np.einsum("pn,pn->p", residuals, residuals) / weights.sum()
    deviations = np.sqrt(variances)[:, None] + 1e-9
    residuals /= deviations * np.sqrt(weights.sum())
    return _Clusters(means / deviations, residuals, deviations, shares)


def _filled(scaled: Scaled, clusters: _Clusters, columns: Array) -> Array:
    """Return some columns (m, n) in the clusters' units, with expected values for missing cells."""
    values = scaled.values[columns]
    values /= clusters.deviations[columns]
    if scaled.missing is not None:
        expected = clusters.means[columns] @ clusters.shares.T
        np.copyto(values, expected, where=scaled.missing[columns])
    return values


def _dependence(clusters: _Clusters, width: int, n_rows: int) -> float:
    """Return the leading eigenvalue of the correlation within clusters, over that of noise."""
    edge = noise_edge(n_rows - clusters.means.shape[1], width)
    return float(leading_axes(clusters.residuals, 1)[0][0] / edge)


def _are_dependent(clusters: _Clusters, varying: Array, n_rows: int) -> bool:
    """Test all columns, then those that vary. The others' residuals are lost."""
    is_dependent = _dependence(clusters, len(varying), n_rows) > _DEPENDENT
    if is_dependent or not 1 < varying.sum() < len(varying):
        return is_dependent
    clusters.residuals[~varying] = 0.0
    return _dependence(clusters, varying.sum(), n_rows) > _DEPENDENT


def _is_misshapen(chunk: Chunk, parameters: Mapping[str, Any], memberships: Array) -> bool:
    """Test the skewness and kurtosis of some columns' normal scores within their clusters."""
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
    products, (first, second) = means.T @ means, np.triu_indices(means.shape[1], 1)
    squares = products[first, first] + products[second, second] - 2 * products[first, second]
    distances = np.sqrt(squares.clip(0))
    groups, levels = np.arange(means.shape[1]), []
    for at in np.argsort(distances):
        lower, higher = sorted(groups[[first[at], second[at]]])
        if lower != higher and higher >= n_known:  # known clusters are never joined
            groups = np.where(groups == higher, lower, groups)
            levels.append((distances[at], groups))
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
