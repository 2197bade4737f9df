"""What `bgmm.fit` returns. Each answer's module loads on first use, to keep a fit light."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from bgmm.diagnostics.names import Names, with_cluster_names
from bgmm.diagnostics.result import Result, level
from bgmm.model import answers, prediction
from bgmm.support.workers import Workers

# Annotations keep these names in quotes: `inspect.signature` evaluates unquoted ones, and fails.
if TYPE_CHECKING:
    from bgmm.diagnostics.associations import Agreement
    from bgmm.diagnostics.factors import RotatedFactors
    from bgmm.diagnostics.intervals import Intervals
    from bgmm.diagnostics.likelihood_ratio import LikelihoodRatioTest
    from bgmm.diagnostics.stability import Stability
    from bgmm.diagnostics.survival import Survival


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Result):
    """The chosen model, each row's cluster, and the evidence for the choice.

    The methods that refit take `random_state`, `n_jobs` and `progress` as `bgmm.fit` does.

    Attributes
    ----------
    model : Mixture
    labels : Series of shape (n,)
        By row id. Clusters are numbered from 0 by falling weight, and -1 is the noise.
    responsibilities : DataFrame of shape (n, K), or (n, K + 1) with a noise component
    set_aside : DataFrame
        The `block`, `column` and `reason` of each column that was left out.
    notes : list of str
        What a reader of the result should know; the summary prints them.
    dataset : Dataset
        The data, by reference and not as a copy.
    options : Options
        Those that were used, with the defaults filled in; `criterion` is the one that chose K.
    why : str
        Why the default used the factor model or independent columns.
    n_components, n_parameters, n_iter : int
    n, log_likelihood : float
    converged : bool
    stop_reason : str
    trace : ndarray
    criteria, starts : DataFrame
        A row for each K and structure, and one for each run.
    computed : dict
        Costly answers, such as the latest `intervals`, which plots and the report reuse.
    names : Names
        The words for the rows and blocks, which `named` sets.
    """

    names: Names = field(default_factory=Names)

    def named(
        self,
        *,
        rows: str | None = None,
        blocks: Mapping[str, str] | None = None,
        clusters: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> Self:
        """Return the result with your own names in its figures, summary and report.

        Parameters
        ----------
        rows : str, optional
            A plural noun, such as "tumours".
        blocks : dict, optional
            Such as ``{"beta": "methylation"}``. Tables and arguments keep the blocks' keys.
        clusters : dict or list, optional
            Such as ``{0: "Basal"}``. The labels, the tables and the model take these too, and
            what was `computed` for the old names is dropped.
        """
        result = replace(self, names=self.names.changed(self.model, rows, blocks))
        if clusters is None:
            result.computed.update(self.computed)
            return result
        model = with_cluster_names(self.model, clusters)
        table = self.dataset.table.restricted(model.kept, False)
        ids = self.dataset.index if self.dataset.ids is None else self.dataset.ids
        labels, responsibilities = prediction.evaluate(
            model,
            replace(self.dataset, table=table, ids=ids),
            [answers.LABELS, answers.RESPONSIBILITIES],
        )
        return replace(result, model=model, labels=labels, responsibilities=responsibilities)

    def summary(self) -> str:
        """Return the result as readable text."""
        from bgmm.diagnostics.summary import summarise

        return summarise(self).as_text()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from bgmm.diagnostics.summary import summarise
        from bgmm.report.rendering import render

        return render("summary.html", summary=summarise(self))

    @functools.cached_property
    def uncertainty(self) -> pd.Series:
        """Each row's chance (n,) of being in the wrong cluster; lazy if the labels are.

        It allows for the parameters having been estimated from the same rows.
        """
        from bgmm.diagnostics.uncertainty import uncertainty

        return uncertainty(self)

    def at(self, k: int) -> FitResult:
        """Return the whole result with k clusters, for any k that the rows allow.

        It is fitted by EM in the same model and space, from these clusters merged or split one
        at a time, so criteria compare across k. No gap need separate its clusters.
        """
        with Workers() as workers:
            found = level(self, k, workers)
        return found if found.names == self.names else replace(found, names=self.names)

    def labels_at(self, k: int) -> pd.Series:
        """Return `at(k).labels`."""
        return self.at(k).labels

    def levels(
        self,
        annotations: pd.DataFrame | pd.Series | None = None,
        n_resamples: int = 20,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Tabulate what speaks for each number of clusters.

        Returns
        -------
        DataFrame
            For each `n_components`: the rows of the `smallest` cluster, the shallowest `valley`
            between two clusters, the criterion, the clusters' mean `jaccard` stability, the
            highest that a cut of a `single_cloud` reaches, the `chosen_share` of subsamples of 90%
            on which the whole search chooses it, and the strength of each of the `annotations`.
        """
        from bgmm.diagnostics.levels import levels
        from bgmm.diagnostics.resampling import Effort

        effort = Effort.checked("n_resamples", n_resamples, random_state, n_jobs, progress)
        self.computed["levels"] = levels(self, annotations, effort)
        return self.computed["levels"]

    def gaps(self) -> pd.DataFrame:
        """Say of each pair of clusters whether a gap separates them.

        Returns
        -------
        DataFrame
            The `first` and `second` cluster, the `valley` (the lowest density between them, over
            the lower of their peaks) and whether that makes a `gap`.
        """
        from bgmm.diagnostics.separation import gaps

        return gaps(self)

    def markers(self, n: int = 20) -> pd.DataFrame:
        """List each cluster's n best features against the rest.

        Returns
        -------
        DataFrame
            `cluster`, `block`, `feature`, its `mean` in the cluster, the `mean_of_rest`, their
            `difference`, the `auc` (the chance that a row of the cluster has a higher value than
            another row), the `margin` in standard deviations over the nearest other clusters, by
            which features are ranked, and `n_observed`, the cluster's cells.
        """
        from bgmm.diagnostics.features import markers

        return markers(self, n)

    def associations(
        self, table: pd.DataFrame | pd.Series, *, survival: tuple[Any, Any] | None = None
    ) -> pd.DataFrame:
        """Measure how strongly each column of a table, by row id, goes with the clusters.

        `survival` names a time and an event column. Usual names, such as OS_MONTHS and OS_STATUS,
        are paired without it. Both then get the log-rank test.

        Returns
        -------
        DataFrame
            By annotation, strongest first: its `kind` ("numeric", "categorical", "survival", or
            "censored" for a time that cannot be tested), the `n_rows` that were tested, the
            `strength` from 0 to 1, the `p_value`, the `cluster` that stands out most, and the
            level, "high", "low", "better" or "worse" that it is `marked_by`.
        """
        from bgmm.diagnostics.associations import associations

        return associations(self, table, survival)

    def factors(self, n_factors: int | None = None) -> "RotatedFactors":  # noqa: UP037
        """Find the gradients along which the rows differ, under any model.

        They are the continuous blocks' leading principal components, rotated so that each lies in
        few blocks and features. By default there are as many as stand out from noise, up to 10.
        """
        from bgmm.diagnostics.factors import factors

        self.computed["factors"] = factors(self, n_factors)
        return self.computed["factors"]

    def survival(self, time: Any, event: Any) -> "Survival":  # noqa: UP037
        """Compare the clusters' survival by Kaplan-Meier curves and the log-rank test.

        Parameters
        ----------
        time, event : Series or dict by row id, or array-like of shape (n,)
            An event is 1, True, "Dead" or "1:DECEASED", and censoring 0, False, "Alive" or
            "0:LIVING". Rows that lack either, and the noise, are left out.
        """
        from bgmm.diagnostics.survival import survival

        self.computed["survival"] = survival(self, time, event)
        return self.computed["survival"]

    def criterion_choices(self) -> pd.DataFrame:
        """Say which K each criterion prefers among the candidates that were fitted.

        The default's own criterion shaped those, so a fit with another `criterion=` can differ.

        Returns
        -------
        DataFrame
            By criterion: its `n_components`, `value` and `structure`, the `runner_up` K, the `gap`
            to it, and whether the choice is `at_limit`, the largest K tried.
        """
        from bgmm.diagnostics.summary import criterion_choices

        return criterion_choices(self.criteria)

    def likelihood_ratio_test(
        self,
        n_components: int | None = None,
        n_simulations: int = 199,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "LikelihoodRatioTest":  # noqa: UP037
        """Test K clusters, by default the chosen K, against K + 1 by a parametric bootstrap."""
        from bgmm.diagnostics.likelihood_ratio import likelihood_ratio_test
        from bgmm.diagnostics.resampling import Effort

        effort = Effort.checked("n_simulations", n_simulations, random_state, n_jobs, progress)
        self.computed["test"] = likelihood_ratio_test(self, n_components, effort)
        return self.computed["test"]

    def intervals(
        self,
        n_resamples: int = 999,
        *,
        level: float = 0.95,
        features: Iterable[Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Intervals":  # noqa: UP037
        """Bootstrap intervals for the weights, and the parameters of all or some `features`."""
        from bgmm.diagnostics.intervals import intervals
        from bgmm.diagnostics.resampling import Effort

        effort = Effort.checked("n_resamples", n_resamples, random_state, n_jobs, progress)
        self.computed["intervals"] = intervals(self, effort, level, features)
        return self.computed["intervals"]

    def stability(
        self,
        n_resamples: int = 100,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Stability":  # noqa: UP037
        """Measure how well each cluster is found again in bootstrap resamples."""
        from bgmm.diagnostics.resampling import Effort
        from bgmm.diagnostics.stability import stability

        effort = Effort.checked("n_resamples", n_resamples, random_state, n_jobs, progress)
        self.computed["stability"] = stability(self, effort)
        return self.computed["stability"]

    def stability_by_k(
        self,
        n_components: Iterable[int] | None = None,
        n_resamples: int = 30,
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Measure the stability at several K: by default, those of `levels` from 2."""
        from bgmm.diagnostics.resampling import Effort
        from bgmm.diagnostics.stability import stability_by_k

        effort = Effort.checked("n_resamples", n_resamples, random_state, n_jobs, progress)
        self.computed["stability_by_k"] = stability_by_k(self, n_components, effort)
        return self.computed["stability_by_k"]

    def rank_features(self) -> pd.DataFrame:
        """Rank the features by how much they differ between the clusters.

        Returns
        -------
        DataFrame
            By rank: `block`, `feature`, `effect_size` (the share of its variance that lies between
            clusters), the clusters with the `highest` and `lowest` mean, the `difference` of those
            means, whether the model `selected` it for parameters that vary by cluster, and
            `n_observed`, its cells.
        """
        from bgmm.diagnostics.features import rank_features

        return rank_features(self.diagnostic_rows)

    def profiles(self) -> pd.DataFrame:
        """Tabulate the clusters, with a row for each `cluster`, `block` and `feature`.

        Returns
        -------
        DataFrame
            The `observed_mean` and its `z_score` among all rows, then the model's `mean` and
            `variance` (Gaussian) or `mean`, `precision`, `alpha`, `beta`, `p_zero` and `p_one`.
        """
        from bgmm.diagnostics.features import profiles

        return profiles(self.diagnostic_rows)

    def block_shares(self) -> pd.DataFrame:
        """Say how much each block does to separate the clusters.

        Returns
        -------
        DataFrame
            By block: `n_features`, `n_selected`, `separation` (the mean log-likelihood ratio of a
            row's cluster to another), the `chance` part that columns of noise would earn, its
            `share` of what is left, and `agreement_alone`, the share
            of rows that this block alone puts in the same cluster.
        """
        from bgmm.diagnostics.components import block_shares

        return block_shares(self.diagnostic_rows)

    def goodness_of_fit(self) -> pd.DataFrame:
        """Compare each feature's distribution with the fitted one, worst first.

        Returns
        -------
        DataFrame
            `block`, `feature`, `n_observed`, the Kolmogorov `distance`, and whether it is `poor`,
            that is above a `limit` that depends on the number of cells.
        """
        from bgmm.diagnostics.goodness import goodness_of_fit

        return goodness_of_fit(self.diagnostic_rows)

    def residual_correlation(self) -> pd.DataFrame:
        """Measure the correlation that is left within the clusters.

        Returns
        -------
        DataFrame
            For each pair of blocks: `n_pairs` of features, their `typical` correlation (the root
            mean square beyond chance), the `strongest` and its features, whether it is `modelled`,
            and whether it `may_inflate_k`.
        """
        from bgmm.diagnostics.goodness import residual_correlation

        return residual_correlation(self)

    def agreement(self, classes: Any) -> "Agreement":  # noqa: UP037
        """Compare the clusters with known classes: a Series or dict by id, or an array (n,)."""
        from bgmm.diagnostics.associations import agreement

        return agreement(self, classes)

    def plot(self, kind: str, *features: Any, **options: Any) -> Any:
        """Draw `bgmm.plots.<kind>` of this result, and return the axes."""
        from bgmm import plots

        if kind not in plots.__all__:
            raise ValueError(f"kind must be one of {', '.join(plots.__all__)}, not {kind!r}")
        return getattr(plots, kind)(self, *features, **options)

    def methods(self) -> str:
        """Return a paragraph for a paper, with the model, settings, versions and references."""
        from bgmm.report.methods import methods

        return methods(self).as_text()

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        classes: Any = None,
        annotations: pd.DataFrame | None = None,
        survival: tuple[Any, Any] | None = None,
        bootstrap: bool = False,
    ) -> None:
        """Write one self-contained HTML page of tables and plots.

        Parameters
        ----------
        path : str or path
        classes : Series, dict or array-like of shape (n,), optional
            Known classes to compare the clusters with.
        annotations : DataFrame, optional
            By row id. Its columns are drawn over the heat map and compared with the clusters.
        survival : pair, optional
            A time and an event: two columns of `annotations` by name, or two Series. By default
            the page shows the latest `survival`, if any.
        bootstrap : bool
            Whether to compute the intervals, stability and test that are not yet in `computed`.
        """
        from bgmm.report.page import write_report

        write_report(self, path, classes, annotations, survival, bootstrap)
