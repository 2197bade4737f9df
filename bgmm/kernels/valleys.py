"""How low the density falls between two clusters."""

import math

import numpy as np

from bgmm.kernels.compiler import helper, kernel
from bgmm.kernels.inverses import invert
from bgmm.support.arrays import Array

_GRID = 25  # points from one centre to the other
_FAR = 12.0  # standard deviations: clusters further apart have nothing between them
_REACH = 4.0  # bandwidths
_NEGLIGIBLE = 1e-3  # a row's weight


@helper
def _discriminant(means: Array, a: int, b: int, precision: Array, direction: Array) -> float:
    """Fill in Fisher's direction, in standard deviations; return the centres' distance."""
    square = 0.0
    for i in range(len(direction)):
        direction[i] = 0.0
        for j in range(len(direction)):
            direction[i] += precision[i, j] * (means[b, j] - means[a, j])
        square += direction[i] * (means[b, i] - means[a, i])
    distance = math.sqrt(max(square, 1e-300))
    for i in range(len(direction)):
        direction[i] /= distance
    return distance


@helper
def _add_kernel(density: Array, weight: float, place: float, step: float) -> None:
    """Add a standard Gaussian to a grid that starts at 0. Each height follows from the last."""
    first = int(min(max((place - _REACH) / step + 1, 0.0), len(density)))
    offset = first * step - place
    height, ratio = weight * math.exp(-0.5 * offset**2), math.exp(-step * (offset + 0.5 * step))
    shrink = math.exp(-step * step)
    for at in range(first, int(min(max((place + _REACH) / step + 1, 0.0), len(density)))):
        density[at] += height
        height, ratio = height * ratio, ratio * shrink


@helper
def _lowest_ratio(density: Array) -> float:
    """Return the least ratio of a point's height to the lower of the peaks on its two sides."""
    lowest = 1.0
    for at in range(len(density)):
        left = right = 1e-300
        for other in range(len(density)):
            left = max(left, density[other]) if other <= at else left
            right = max(right, density[other]) if other >= at else right
        lowest = min(lowest, density[at] / min(left, right))
    return lowest


@kernel
def find_valleys(
    points: Array,
    weights: Array,
    sizes: Array,
    means: Array,
    scatters: Array,
    blur: Array,
    out: Array,
) -> None:
    """Fill `out` (K, K), above its diagonal, with each pair's valley over its lower peak.

    The density is a kernel estimate, with Silverman's bandwidth, of the pair's rows along their
    discriminant line. `points` are (n, d), `weights` (n, K), `means` (K, d), `scatters` (K, d, d).
    The kernel is widened by `blur` (d, d), so that the steps of a coarse column are no gaps.
    """
    width = points.shape[1]
    precision, direction, density = np.empty((width, width)), np.empty(width), np.empty(_GRID)
    for a in range(len(sizes)):
        for b in range(a + 1, len(sizes)):
            size = sizes[a] + sizes[b]
            for i in range(width):
                for j in range(width):
                    pooled = sizes[a] * scatters[a, i, j] + sizes[b] * scatters[b, i, j]
                    precision[i, j] = pooled / size
            invert(precision, width)
            distance = _discriminant(means, a, b, precision, direction)
            if distance > _FAR:
                continue
            variance = (1.06 / size**0.2) ** 2
            for i in range(width):
                for j in range(width):
                    variance += direction[i] * blur[i, j] * direction[j]
            sharpness, step = 1 / math.sqrt(variance), distance / (_GRID - 1)
            for at in range(_GRID):
                density[at] = 0.0
            for row in range(len(points)):
                weight, place = weights[row, a] + weights[row, b], 0.0
                if weight > _NEGLIGIBLE:
                    for i in range(width):
                        place += (points[row, i] - means[a, i]) * direction[i]
                    _add_kernel(density, weight, place * sharpness, step * sharpness)
            out[a, b] = _lowest_ratio(density)
