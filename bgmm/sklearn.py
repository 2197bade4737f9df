"""A scikit-learn estimator over `bgmm.fit`."""

from typing import Any, Self

import joblib
import numpy as np
import pandas as pd

from bgmm.fitting import fit
from bgmm.support.arrays import Array
from bgmm.support.workers import DEFAULT_JOBS

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "bgmm.sklearn needs scikit-learn. Install it with: pip install 'bgmm[sklearn]'"
    ) from error


class BetaGaussianMixture(DensityMixin, BaseEstimator):
    """A joint Beta-Gaussian mixture over the columns of one table.

    Parameters
    ----------
    n_components : int or iterable of int, optional
        By default it is chosen by the criterion.
    beta_columns : list of int or str, mask, slice or callable, optional
        The columns of X that hold proportions; the others are Gaussian. A callable, such as
        `sklearn.compose.make_column_selector`, is given X and returns one of the other forms.
    method, criterion, covariance, beta_precision, select_columns, noise, equal_weights, init, \
n_init, prior_strength, min_cluster_size, hard, tol, responsibility_tol, max_iter, accelerate, \
top_variable, n_factors, random_state, progress
        As in `bgmm.fit`.
    n_jobs : int, optional
        Threads for fitting and prediction; -1 is all cores. As elsewhere in scikit-learn, None
        means 1 unless `joblib.parallel_config` sets another number.

    Attributes
    ----------
    model_ : Mixture
        Its `parameters` hold the means, covariances and Beta shapes.
    n_components_ : int
    weights_ : ndarray of shape (K,)
    labels_ : ndarray of shape (n,)
        The training rows' clusters, with -1 for noise.
    criteria_ : DataFrame
        A row for each candidate.
    converged_ : bool
    n_iter_ : int
    is_beta_ : ndarray of bool, shape (n_features_in_,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names that are all strings.
    """

    def __init__(
        self,
        n_components: Any = None,
        beta_columns: Any = None,
        *,
        method: str = "auto",
        criterion: str | None = None,
        covariance: str | None = None,
        n_factors: int | None = None,
        beta_precision: str | None = None,
        select_columns: bool | str | None = None,
        noise: bool | str | None = None,
        equal_weights: bool | str | None = None,
        init: Any = None,
        n_init: int | str | None = None,
        prior_strength: float | None = None,
        min_cluster_size: float | None = None,
        hard: Any = None,
        tol: float | None = None,
        responsibility_tol: float | None = None,
        max_iter: int | None = None,
        accelerate: bool | None = None,
        top_variable: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = False,
    ) -> None:
        self.n_components = n_components
        self.beta_columns = beta_columns
        self.method = method
        self.criterion = criterion
        self.covariance = covariance
        self.n_factors = n_factors
        self.beta_precision = beta_precision
        self.select_columns = select_columns
        self.noise = noise
        self.equal_weights = equal_weights
        self.init = init
        self.n_init = n_init
        self.prior_strength = prior_strength
        self.min_cluster_size = min_cluster_size
        self.hard = hard
        self.tol = tol
        self.responsibility_tol = responsibility_tol
        self.max_iter = max_iter
        self.accelerate = accelerate
        self.top_variable = top_variable
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, known_labels: Any = None
    ) -> Self:
        """Fit to X (n, p), in which NaN is missing. `y` is ignored.

        `sample_weight` and `known_labels`, of shape (n,), are as in `bgmm.fit` but go by position.
        """
        values = validate_data(self, X, ensure_all_finite="allow-nan", ensure_min_samples=2)
        options = self.get_params(deep=False)
        chosen = options.pop("beta_columns")
        self.is_beta_ = _mask(chosen(X) if callable(chosen) else chosen, self._columns())
        per_row = {"sample_weight": sample_weight, "known_labels": known_labels}
        options = {name: _by_position(value) for name, value in (options | per_row).items()}
        options["n_jobs"] = self._n_jobs()
        result = fit(*self._split(values), **options)
        self.model_, self.criteria_ = result.model, result.criteria
        self.n_components_, self.weights_ = result.n_components, result.model.weights
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self.labels_ = result.labels.to_numpy(copy=True)
        return self

    def fit_predict(self, X: Any, y: Any = None, **per_row: Any) -> Array:
        """Fit, and return the rows' clusters (n,). See `fit`."""
        return self.fit(X, y, **per_row).labels_

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest cluster (n,), or -1 for noise and for a row far from all."""
        return self._ask("predict", X)

    def predict_proba(self, X: Any) -> Array:
        """Return the responsibilities, (n, K) or with the noise last (n, K + 1)."""
        return self._ask("predict_proba", X)

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-density (n,)."""
        return self._ask("score_samples", X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-density of the rows. `y` is ignored."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _ask(self, question: str, X: Any) -> Array:
        check_is_fitted(self)
        values = validate_data(self, X, ensure_all_finite="allow-nan", reset=False)
        with DEFAULT_JOBS.set(self._n_jobs()):
            return getattr(self.model_, question)(*self._split(values)).to_numpy(copy=True)

    def _n_jobs(self) -> int:
        return joblib.effective_n_jobs(None) if self.n_jobs is None else self.n_jobs

    def _columns(self) -> pd.Index:
        return pd.Index(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _split(self, values: Array) -> list[pd.DataFrame | None]:
        """Return the two blocks, named so that messages and the model refer to X's columns."""
        table = pd.DataFrame(values, columns=self._columns(), copy=False)
        masks = (~self.is_beta_, self.is_beta_)
        return [table if m.all() else table.loc[:, m] if m.any() else None for m in masks]


def _by_position(value: Any) -> Any:
    """Drop a Series' index, which `bgmm.fit` would match against row numbers."""
    return value.to_numpy() if isinstance(value, pd.Series) else value


def _mask(chosen: Any, columns: pd.Index) -> Array:
    mask = np.zeros(len(columns), bool)
    if chosen is None:
        return mask
    try:
        mask[chosen if isinstance(chosen, slice) else _positions(chosen, columns)] = True
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"beta_columns must be names, positions, a mask or a slice of positions among X's "
            f"{len(columns)} columns: {error}"
        ) from None
    return mask


def _positions(chosen: Any, columns: pd.Index) -> list[Any]:
    keys = list(chosen) if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]
    for name in (key for key in keys if isinstance(key, str) and key not in columns):
        raise ValueError(
            f"beta_columns names {name!r}, which X lacks. Names need a DataFrame: in a Pipeline, "
            "call set_output(transform='pandas'), or give positions"
        )
    return [columns.get_loc(key) if isinstance(key, str) else key for key in keys]
