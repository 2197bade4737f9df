"""Write a result into an AnnData or MuData object."""

from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.alignment import respelled
from bgmm.data.blocks import computed, label
from bgmm.result import FitResult
from bgmm.support.arrays import Array


def annotate(data: Any, result: FitResult, *, key: str = "bgmm") -> None:
    """Write each observation's cluster and responsibilities into `data`, matching rows by id.

    ====================================  ======================================================
    ``obs[key]``                          The cluster, as a category of text; "-1" is the noise
    ``obs[key + "_probability"]``         The responsibility of that cluster
    ``obsm[key + "_responsibilities"]``   An array (n_obs, K), or (n_obs, K + 1) with noise
    ``uns[key]["clusters"]``              The names of that array's columns
    ====================================  ======================================================

    Observations that the result lacks get missing values. A result from plain arrays has no ids,
    and is matched by position.

    Parameters
    ----------
    data : AnnData or MuData
        Changed in place. A MuData is annotated at its top level; pass ``mdata["rna"]`` to
        annotate a modality.
    result : FitResult
        One from Dask input is computed into memory.
    key : str, default "bgmm"
        Entries under an earlier use of the same key are replaced.
    """
    _check_arguments(data, result, key)
    labels = computed(result.labels)
    rows = _rows_of(data, labels.index, has_ids=result.dataset.ids is not None)
    found, fitted = rows >= 0, computed(result.responsibilities).to_numpy()
    responsibilities = np.where(found[:, None], fitted[rows], np.nan)
    # Only text can name a category in every h5ad reader, and "ER+/HER2-" cannot name a column.
    clusters = pd.Index([str(name) for name in result.responsibilities.columns], dtype=object)
    codes = result.responsibilities.columns.get_indexer(labels)
    data.obs[key] = pd.Categorical.from_codes(np.where(found, codes[rows], -1), clusters)
    data.obs[f"{key}_probability"] = responsibilities.max(axis=1)
    data.obsm[f"{key}_responsibilities"] = responsibilities
    data.uns[key] = {"clusters": clusters.to_numpy()}


def _check_arguments(data: Any, result: Any, key: Any) -> None:
    if not (hasattr(data, "obsm") and isinstance(result, FitResult)):
        raise TypeError(
            "annotate takes an AnnData or MuData and then the result of bgmm.fit, "
            f"not a {type(data).__name__} and a {type(result).__name__}"
        )
    if data.is_view and data.isbacked:
        raise ValueError(
            "a view of a backed object cannot be written to. Annotate the whole object, whose "
            "other observations get missing values, or load the view with .to_memory() first"
        )
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key must be a name without '/', which h5ad cannot store, not {key!r}")


def _rows_of(data: Any, index: pd.Index, has_ids: bool) -> Array:
    """Return each observation's row in the result, or -1."""
    if not has_ids:
        if len(index) != data.n_obs:
            raise ValueError(
                f"the result has {len(index)} rows without ids and the object has "
                f"{data.n_obs}. Fit the object itself or a DataFrame, so that rows match by id"
            )
        return np.arange(data.n_obs)
    if not data.obs_names.is_unique:
        raise ValueError("obs_names has duplicates; call obs_names_make_unique() and fit again")
    ids = index.map(str)  # AnnData turns every id into text
    if not ids.is_unique:  # as those of a Dask DataFrame may be
        raise ValueError(
            f"the result has the id {ids[ids.duplicated()][0]!r} more than once, so its rows "
            "cannot be matched to obs_names. Give each row its own id and fit again"
        )
    rows = ids.get_indexer(respelled("obs_names", data.obs_names, ids))
    if (rows < 0).all():
        transposed = ids.isin(data.var_names).any()
        raise ValueError(
            f"none of the result's ids, such as {label(ids, 0)}, is in obs_names. "
            + ("They are in var_names: annotate data.T" if transposed else "Name the rows alike")
        )
    return rows
