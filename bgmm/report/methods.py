"""A methods paragraph: what was fitted, how, with which software, and whom to cite."""

import platform
from importlib.metadata import version
from typing import Any, NamedTuple

from bgmm import __version__
from bgmm.clustering.notes import on_links
from bgmm.diagnostics.result import Result
from bgmm.diagnostics.summary import describe_features
from bgmm.families.catalog import block_label, title
from bgmm.families.parameters import point_masses
from bgmm.kernels.student import DEGREES_OF_FREEDOM
from bgmm.search.criteria import EBC
from bgmm.search.valleys import GAP
from bgmm.support.phrases import counted, listed

_REFERENCES = {
    "Dai et al., 2009": "Dai X, Erkkilä T, Yli-Harja O, Lähdesmäki H (2009). A joint finite "
    "mixture model for clustering genes from independent Gaussian and beta distributed data. BMC "
    "Bioinformatics 10:165.",
    "Baek, McLachlan and Flack, 2010": "Baek J, McLachlan GJ, Flack LK (2010). Mixtures of factor "
    "analyzers with common factor loadings: applications to the clustering and visualization of "
    "high-dimensional data. IEEE Transactions on Pattern Analysis and Machine Intelligence "
    "32:1298-1309.",
    "Hennig, 2010": "Hennig C (2010). Methods for merging Gaussian mixture components. Advances in "
    "Data Analysis and Classification 4:3-34.",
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


class Methods(NamedTuple):
    """A paragraph, and the works that it cites."""

    paragraph: str
    references: list[str]

    def as_text(self) -> str:
        """Return both as plain text."""
        return "\n".join([self.paragraph, "", *self.references])


def methods(result: Result) -> Methods:
    """Describe a fit, and the bootstrap answers that have been computed for it."""
    sentences = [*_model(result), *_data(result), *_fitting(result), *_choice(result)]
    sentences += [*_checks(result), *_interpretation(result), _software()]
    paragraph = " ".join(sentences)
    cited = [entry for key, entry in _REFERENCES.items() if f"({key})" in paragraph]
    return Methods(paragraph, sorted(cited))


def settings(result: Result) -> dict[str, Any]:
    """Return the options of the fit, by the names that `bgmm.fit` gives them."""
    options = result.options
    plain = ["method", "criterion", "covariance", "beta_precision", "select_columns", "noise"]
    plain += ["equal_weights", "n_init", "prior_strength", "min_cluster_size"]
    rules = ["tol", "responsibility_tol", "max_iter", "accelerate"]
    return {
        "n_components": listed(options.n_components or ["searched"]),
        **{name: getattr(options, name) for name in plain},
        "n_factors": options.n_factors or "auto",
        "top_variable": options.top_variable or "all",
        "init": options.init if isinstance(options.init, str) else "given",
        "hard": listed(sorted(options.hard) or ["none"]),
        **{name: getattr(options.rules, name) for name in rules},
        "random_state": options.seed,
    }


def _model(result: Result) -> list[str]:
    model, structure = result.model, result.model.structure
    independent = [name for name in model.parameters if name in model.independent_parts()[1]]
    words = {name: model.families[name].in_words(structure) for name in independent}
    continuous = [model.parameters[n] for n in independent if model.families[n].is_continuous]
    sharing = "" if model.factors else " and are independent given it"
    sentences = {
        f"We clustered {result.dataset.table.n_rows:,} rows on {describe_features(model)} with a "
        f"finite mixture model in which blocks of features share one cluster{sharing} (Dai et al., "
        "2009).": True,
        **dict.fromkeys([*on_links(model), *_factor_model(result)], True),
        **{
            f"The {block_label(name)} features were "
            f"{text or f'independent, of the family {type(model.families[name]).__name__}'}.": True
            for name, text in words.items()
        },
        "Exact zeros, ones or heavily tied values were modelled as point masses.": any(
            point_masses(parameters)[1].any() for parameters in continuous
        ),
        "Features that did not separate the clusters shared one distribution.": (
            structure.select_columns
        ),
        "Each other one was high in some clusters and low in the rest.": structure.has_two_levels,
        "A broad noise component took up outliers.": structure.noise,
        "The clusters had equal weights.": structure.equal_weights,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _factor_model(result: Result) -> list[str]:
    if not result.model.factors:
        return []
    space = result.model.factors.space
    links = {name: scaling.link.in_words() for name, scaling in space.scalings.items()}
    links = {n: text for n, text in links.items() if n not in result.model.links or "log" in text}
    return [
        *(f"The {block_label(name)} features were taken {link}." for name, link in links.items()),
        "Each was standardised, its tails were drawn in by an inverse hyperbolic sine, and each "
        "block was scaled to the same total variance.",
        f"They were modelled with {counted(space.rank, 'common factor')}, after mixtures of common "
        "factor analysers (Baek, McLachlan and Flack, 2010), but with the loadings fixed at the "
        "leading principal axes.",
        f"Within a cluster the factor scores were multivariate t with {DEGREES_OF_FREEDOM:g} "
        "degrees of freedom, and its scatter matrix was shrunk towards the pooled one.",
        "The number of factors was fixed."
        if result.options.n_factors
        else "The number of factors was chosen by how well its partition agreed with those of the "
        "other numbers tried.",
    ]


def _data(result: Result) -> list[str]:
    table, filtered = result.dataset.table, _filtered(result)
    covariates = result.model.covariates.names if result.model.covariates else []
    reasons = result.set_aside.reason.value_counts(sort=False)
    left_out = [f"{counted(count, 'feature')} as {reason}" for reason, count in reasons.items()]
    missing = "Any missing values were marginalised, not imputed."
    if result.model.factors:
        missing = "Any missing values were imputed to find the axes, and otherwise marginalised."
    sentences = {
        f"We kept {listed(filtered or [''])}.": filtered,
        f"We left out {listed(left_out or [''])}.": left_out,
        f"The effects of {listed(covariates or [''])} on every continuous feature were shared by "
        "the clusters, and estimated with them.": covariates,
        "Features are described with those effects removed.": covariates,
        missing: True,
        "Rows had frequency weights.": table.weights is not None,
        "Rows of known class were held in their clusters.": table.known is not None,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _filtered(result: Result) -> list[str]:
    """Say of each block that `top_variable` narrowed how many of its columns were kept."""
    model, phrases = result.model, []
    for name, schema in model.schemas.items():
        count = result.options.top_count(name)
        if count and model.families[name].is_continuous and count < len(schema.columns):
            features = f"{len(schema.columns):,} features of {title(name)}"
            phrases.append(f"the {count:,} most variable of the {features}")
    return phrases


def _fitting(result: Result) -> list[str]:
    options = result.options
    procedure = {"auto": "", "modules": "", "BGMMn": " following BGMMn (Liu)"}.get(
        options.method, f" following {options.method}"
    )
    speed = ", accelerated by SQUAREM (Varadhan and Roland, 2008)" * options.rules.accelerate
    rows = f"{options.prior_strength:g} row{'s' * (options.prior_strength != 1)}"
    prior = (
        f"a prior on each cluster's spread worth {rows}" if options.prior_strength else "no prior"
    )
    prior = "" if result.model.factors else f"{prior}, "  # its shrinkage takes the prior's place
    return [
        f"The model was fitted by EM{procedure}{speed}, with {prior}a tolerance of "
        f"{options.rules.tol:g} per row and random seed {options.seed}."
    ]


def _choice(result: Result) -> list[str]:
    tried, k, why = result.criteria.n_components, result.n_components, result.why
    criterion = result.options.criterion
    criterion = "An empirical Bayes criterion" if criterion == EBC else criterion
    among = f"chose this model among {len(tried)} candidates"
    used = "The factor model was" if result.model.factors else "Independent features were"
    sentences = [f"{used} used because {why}."] if why else []
    if result.root:
        sentences.append(
            f"The search gave K = {result.root.n_components}. We chose K = {k}, and started EM "
            f"from the search's clusters, {'merged' if k < result.root.n_components else 'split'}."
        )
        return sentences
    if tried.nunique() == 1:
        return [*sentences, f"K was fixed at {k}.", *[f"{criterion} {among}."] * (len(tried) > 1)]
    sentences.append(
        f"{criterion} {among} with K from {tried.min()} to {tried.max()}, and K = {k}."
    )
    if result.model.factors:
        sentences.append(
            "Two clusters were merged and the model refitted unless the density along their "
            f"discriminant line fell to {GAP:.0%} of the lower peak or less. That rule is ours, "
            "after the merging of components by their ridgeline (Hennig, 2010)."
        )
    return sentences


def _checks(result: Result) -> list[str]:
    sentences = []
    if test := result.computed.get("test"):
        sentences.append(
            f"We tested K = {test.n_components} against {test.n_components + 1} by a parametric "
            f"bootstrap of the likelihood ratio (McLachlan, 1987) with {len(test.simulated):,} "
            f"simulations (p = {test.p_value:.3g})."
        )
    if stability := result.computed.get("stability"):
        sentences.append(
            f"Stability is each cluster's mean Jaccard index over {len(stability.jaccard):,} "
            "bootstrap resamples, each clustered from scratch. Clusters were paired one to one, "
            "where the original measure takes each one's best match (Hennig, 2007)."
        )
    if intervals := result.computed.get("intervals"):
        sentences.append(
            f"{100 * intervals.level:g}% intervals come from {intervals.n_resamples:,} bootstrap "
            f"resamples, of which {intervals.n_collapsed} collapsed. Those of spreads are normal "
            "intervals for the logarithm. The others are bias-corrected percentile intervals "
            "(Efron and Tibshirani, 1993), widened for small clusters, and for a point mass to at "
            "least its Jeffreys interval."
        )
    return sentences


def _interpretation(result: Result) -> list[str]:
    sentences = []
    if (found := result.computed.get("factors")) is not None:
        sentences.append(
            f"Gradients were described by {counted(found.scores.shape[1], 'factor')}: the leading "
            "principal components of the scaled blocks, rotated orthogonally to minimise a sparse "
            "group lasso penalty on their loadings."
        )
    if (found := result.computed.get("survival")) is not None and found.degrees_of_freedom:
        sentences.append(
            "Survival was estimated by Kaplan-Meier curves, and compared between clusters by the "
            "log-rank test, with no adjustment."
        )
    return sentences


def _software() -> str:
    libraries = [f"{name} {version(name)}" for name in ("NumPy", "SciPy", "pandas", "Numba")]
    python = f"Python {platform.python_version()}"
    return f"We used bgmm {__version__} with {listed([python, *libraries])}."
