"""A methods paragraph: what was fitted, how, with which software, and whom to cite."""

import platform
from importlib.metadata import version
from typing import Any, NamedTuple

import bgmm
from bgmm.diagnostics.fitted import Fitted
from bgmm.diagnostics.summary import counted, describe_features, listed

_REFERENCES = {
    "Dai et al., 2009": "Dai X, Erkkilä T, Yli-Harja O, Lähdesmäki H (2009). A joint finite "
    "mixture model for clustering genes from independent Gaussian and beta distributed data. BMC "
    "Bioinformatics 10:165.",
    "Liu": "Liu Y (Daqing Normal University). The paper that proposes BGMMn (in Chinese).",
    "Varadhan and Roland, 2008": "Varadhan R, Roland C (2008). Simple and globally convergent "
    "methods for accelerating the convergence of any EM algorithm. Scandinavian Journal of "
    "Statistics 35:335-353.",
    "Hennig, 2007": "Hennig C (2007). Cluster-wise assessment of cluster stability. Computational "
    "Statistics & Data Analysis 52:258-271.",
    "McLachlan, 1987": "McLachlan GJ (1987). On bootstrapping the likelihood ratio test statistic "
    "for the number of components in a normal mixture. Applied Statistics 36:318-324.",
    "Efron and Tibshirani, 1993": "Efron B, Tibshirani RJ (1993). An Introduction to the "
    "Bootstrap. Chapman & Hall.",
}
_GAUSSIAN = {
    "tied_diag": "independent, with variances shared by the clusters",
    "diag": "independent, with each cluster's own variances",
    "spherical": "independent, with one variance for each cluster",
    "shifted_tied_diag": "independent given a random shift of each row, with variances shared by "
    "the clusters",
    "shifted_diag": "independent given a random shift of each row, with each cluster's own "
    "variances",
    "tied": "correlated, with a covariance matrix shared by the clusters",
    "full": "correlated, with each cluster's own covariance matrix",
}
_BETA = {
    "tied": "independent, with precisions shared by the clusters",
    "free": "independent, with each cluster's own precisions",
}


class Methods(NamedTuple):
    """A paragraph, and the works that it cites."""

    paragraph: str
    references: list[str]

    def as_text(self) -> str:
        """Return both as plain text."""
        return "\n".join([self.paragraph, "", *self.references])


def methods(result: Fitted) -> Methods:
    """Describe a fit, and the bootstrap answers that have been computed for it."""
    sentences = [*_model(result), *_fitting(result), *_checks(result), _software()]
    paragraph = " ".join(sentences)
    cited = [entry for key, entry in _REFERENCES.items() if f"({key})" in paragraph]
    return Methods(paragraph, sorted(cited))


def settings(result: Fitted) -> dict[str, Any]:
    """Return the options of the fit, by the names that `bgmm.fit` gives them."""
    options = result.options
    plain = ["method", "criterion", "covariance", "beta_precision", "select_columns", "noise"]
    plain += ["equal_weights", "n_init", "prior_strength", "min_cluster_size"]
    rules = ["tol", "responsibility_tol", "max_iter", "accelerate"]
    return {
        "n_components": listed(options.n_components or ["searched"]),
        **{name: getattr(options, name) for name in plain},
        "init": options.init if isinstance(options.init, str) else "given",
        "hard": listed(sorted(options.hard) or ["none"]),
        **{name: getattr(options.rules, name) for name in rules},
        "random_state": options.seed,
    }


def _model(result: Fitted) -> list[str]:
    model, structure, table = result.model, result.model.structure, result.dataset.table
    has_masses = any(
        own.point_masses()[1].any()
        for n, own in model.parameters.items()
        if n not in model.families
    )
    gaussian = _GAUSSIAN.get(structure.covariance or "")
    beta = _BETA.get(structure.beta_precision or "")
    sentences = {
        f"We clustered {table.n_rows:,} rows on {describe_features(model)} with a finite mixture "
        "model in which blocks of features share one cluster and are independent given it (Dai et "
        "al., 2009).": True,
        f"Gaussian features were {gaussian}.": gaussian,
        f"Beta features were {beta}.": beta,
        "Exact zeros, ones or heavily tied values were modelled as point masses.": has_masses,
        "Features that did not separate the clusters shared one distribution.": (
            structure.select_columns
        ),
        "Each other one was high in some clusters and low in the rest.": structure.has_two_levels,
        "A broad noise component took up outliers.": structure.noise,
        "The clusters had equal weights.": structure.equal_weights,
        "Any missing values were marginalised, not imputed.": True,
        f"We left out {counted(len(result.set_aside), 'constant or empty feature')}.": len(
            result.set_aside
        ),
        "Rows had frequency weights.": table.weights is not None,
        "Rows of known class were held in their clusters.": table.known is not None,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _fitting(result: Fitted) -> list[str]:
    options, tried = result.options, result.criteria.n_components
    procedure = {"auto": "", "BGMMn": " following BGMMn (Liu)"}.get(
        options.method, f" following {options.method}"
    )
    speed = ", accelerated by SQUAREM (Varadhan and Roland, 2008)" * options.rules.accelerate
    rows = f"{options.prior_strength:g} row{'s' * (options.prior_strength != 1)}"
    prior = (
        f"a prior on each cluster's spread worth {rows}" if options.prior_strength else "no prior"
    )
    fitting = (
        f"The model was fitted by EM{procedure}{speed}, with {prior}, a tolerance of "
        f"{options.rules.tol:g} per row and random seed {options.seed}."
    )
    among = f"{options.criterion} chose this model among {len(tried)} candidates"
    if tried.nunique() > 1:
        return [
            fitting,
            f"{among} with K from {tried.min()} to {tried.max()}, and K = {result.n_components}.",
        ]
    fixed = f"K was fixed at {result.n_components}"
    return [fitting, f"{fixed}, and {among}." if len(tried) > 1 else f"{fixed}."]


def _checks(result: Fitted) -> list[str]:
    sentences = []
    if test := result.computed.get("test"):
        sentences.append(
            f"We tested K = {test.n_components} against {test.n_components + 1} by a parametric "
            f"bootstrap of the likelihood ratio (McLachlan, 1987) with {len(test.simulated):,} "
            f"simulations (p = {test.p_value:.3g})."
        )
    if stability := result.computed.get("stability"):
        sentences.append(
            "Stability is each cluster's mean Jaccard index (Hennig, 2007) over "
            f"{len(stability.jaccard):,} bootstrap resamples."
        )
    if intervals := result.computed.get("intervals"):
        sentences.append(
            f"Intervals are {100 * intervals.level:g}% bias-corrected percentile intervals (Efron "
            f"and Tibshirani, 1993) from {intervals.n_resamples:,} bootstrap resamples, of which "
            f"{intervals.n_collapsed} collapsed."
        )
    return sentences


def _software() -> str:
    libraries = [f"{name} {version(name)}" for name in ("NumPy", "SciPy", "pandas", "Numba")]
    python = f"Python {platform.python_version()}"
    return f"We used bgmm {bgmm.__version__} with {listed([python, *libraries])}."
