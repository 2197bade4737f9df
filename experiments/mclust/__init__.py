"""R's mclust as a peer: what one would use without a Beta-Gaussian mixture."""

from experiments.mclust.bridge import MclustFit, fit_mclust, mclust_version
from experiments.mclust.rival import mclust

__all__ = ["MclustFit", "fit_mclust", "mclust", "mclust_version"]
