"""What undermines a result, for the top of its report."""

import pandas as pd

from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.separation import continua
from bgmm.diagnostics.summary import describe_gaps, on_correlation
from bgmm.diagnostics.uncertainty import sample_uncertainty
from bgmm.support.phrases import listed

_DOUBTFUL = 0.1  # the share of rows that are expected to be in the wrong cluster
_LEVEL = 0.05  # of the test of K


def concerns(result: Fitted, correlation: pd.DataFrame) -> list[str]:
    """Return a sentence or two on each, the gravest first."""
    found = []
    if len(groups := continua(result)) < result.n_components:
        found.append(describe_gaps(result.model, groups))
    found += _on_stability(result) + on_correlation(correlation) + _on_search(result)
    if (wrong := sample_uncertainty(result).mean()) > _DOUBTFUL:
        found.append(f"About {wrong:.0%} of the rows are expected to be in the wrong cluster.")
    return found


def _on_stability(result: Fitted) -> list[str]:
    if "stability" not in result.computed or result.n_components == 1:
        return []
    clusters = result.computed["stability"].clusters
    if not len(weak := clusters[clusters.verdict != "stable"]):
        return []
    if len(weak) == len(clusters):
        who = "No cluster is"
    elif len(weak) == 1:
        who = f"Cluster {weak.index[0]} is not"
    else:
        who = f"Clusters {listed(weak.index)} are not"
    indices = " to ".join(dict.fromkeys(f"{end:.2f}" for end in weak.jaccard.quantile([0, 1])))
    return [
        f"{who} stable when the rows are resampled (mean Jaccard index {indices}; cuts of a "
        f"single cloud reach {weak.single_cloud.iloc[0]:.2f})."
    ]


def _on_search(result: Fitted) -> list[str]:
    tried, k, test = result.criteria.n_components, result.n_components, result.computed.get("test")
    sentences = {
        f"K = {k} is the largest that was tried, so more clusters may fit better.": (
            tried.min() < k == tried.max()
        ),
        "EM was stopped before it converged.": not result.converged,
        f"The bootstrap test prefers more than {k} clusters.": (
            test and test.n_components == k and test.p_value <= _LEVEL
        ),
    }
    return [sentence for sentence, applies in sentences.items() if applies]
