"""Read the blocks of a scenario file, and join those of one family."""

import zlib
from collections.abc import Sequence

import numpy as np

from experiments.scenarios.absence import PartialBetaBlock
from experiments.scenarios.model import MAX_CELLS, BetaBlock, GaussianBlock
from experiments.scenarios.section import Section

MAX_COLUMNS = 1_000_000
DECIMALS = 9  # of computed parameters, whose last digits differ between machines
WIDENING = ("repeat", "uninformative")


def read_beta(name: str, section: Section) -> BetaBlock:
    """Read a [beta.NAME] table."""
    if "centres" in section:
        section.allow_only(("centres", "absent"))
        odds = np.exp(_centres(name, section))
        # Their log odds have about that mean and variance 1, as digamma(a) is near log(a - 1/2).
        alpha, beta = (1.5 + odds).round(DECIMALS), (1.5 + 1 / odds).round(DECIMALS)
    else:
        section.allow_only(("alpha", "beta", "centres", "absent", *WIDENING))
        alpha = section.matrix("alpha", positive=True)
        beta = section.per_cluster("beta", alpha.shape, positive=True)
    shapes = name, _widened(alpha, section), _widened(beta, section)
    absent = section.chance("absent")
    return PartialBetaBlock(*shapes, absent) if absent else BetaBlock(*shapes)


def read_gaussian(name: str, section: Section) -> GaussianBlock:
    """Read a [gaussian.NAME] table."""
    if "covariance" in section:
        return _correlated_gaussian(name, section)
    if "centres" in section:
        section.allow_only(("centres",))
        mean = _centres(name, section)
        return GaussianBlock(name, mean, np.ones_like(mean))
    section.allow_only(("mean", "sd", "covariance", "centres", *WIDENING))
    mean = section.matrix("mean")
    sd = section.per_cluster("sd", mean.shape, positive=True)
    return GaussianBlock(name, _widened(mean, section), _widened(sd, section))


def join_betas(blocks: Sequence[BetaBlock]) -> BetaBlock:
    """One block with the columns of all."""
    if len(blocks) == 1:
        return blocks[0]
    for block in blocks:
        if isinstance(block, PartialBetaBlock):
            raise ValueError(f"beta.{block.name}.absent: needs a scenario with one Beta block")
    alpha, beta = np.hstack([b.alpha for b in blocks]), np.hstack([b.beta for b in blocks])
    return BetaBlock("+".join(block.name for block in blocks), alpha, beta)


def join_gaussians(blocks: Sequence[GaussianBlock]) -> GaussianBlock:
    """One block with the columns of all, uncorrelated from block to block."""
    mean, sd = np.hstack([b.mean for b in blocks]), np.hstack([b.sd for b in blocks])
    return GaussianBlock("+".join(b.name for b in blocks), mean, sd, _joint_correlation(blocks))


def _joint_correlation(blocks: Sequence[GaussianBlock]) -> np.ndarray | None:
    if all(block.correlation is None for block in blocks):
        return None
    stops = np.cumsum([block.shape[1] for block in blocks])
    joint = np.tile(np.eye(stops[-1]), (blocks[0].shape[0], 1, 1))
    for block, stop in zip(blocks, stops, strict=True):
        if block.correlation is not None:
            own = slice(stop - block.shape[1], stop)
            joint[:, own, own] = block.correlation
    return joint


def _correlated_gaussian(name: str, section: Section) -> GaussianBlock:
    for key in ("sd", *WIDENING):
        if key in section:
            section.refuse(key, "cannot be combined with covariance; keep one of them")
    section.allow_only(("mean", "covariance"))
    mean = section.matrix("mean")
    covariance = section.per_cluster("covariance", (*mean.shape, mean.shape[1]))
    if not np.allclose(covariance, covariance.mT, rtol=1e-9, atol=0):
        section.refuse("covariance", "must be symmetric")
    try:
        np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        section.refuse("covariance", "is not positive definite; shrink its off-diagonal entries")
    sd = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    return GaussianBlock(name, mean, sd, covariance / sd[:, :, None] / sd[:, None, :])


def _centres(name: str, section: Section) -> np.ndarray:
    """Equidistant centres, (K, columns), in random directions that depend only on `name`."""
    given = section.table("centres", ("count", "columns", "distance"))
    columns = given.integer("columns", 1, MAX_COLUMNS)
    count = given.integer("count", 1, min(columns, MAX_CELLS // columns))
    drawn = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(columns, count))
    directions = np.linalg.qr(drawn).Q.T
    return (directions * given.number("distance", 0, 100) / np.sqrt(2)).round(DECIMALS)


def _widened(parameter: np.ndarray, section: Section) -> np.ndarray:
    """Repeat the columns, then add some in which all clusters look like the first."""
    n_clusters, width = parameter.shape
    repeat = section.integer("repeat", 1, MAX_COLUMNS // width, default=1)
    extra = section.integer("uninformative", 0, MAX_COLUMNS, default=0)
    shared = np.tile(np.resize(parameter[0], extra), (n_clusters, 1))
    return np.hstack([np.tile(parameter, repeat), shared])
