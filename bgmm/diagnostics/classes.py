"""Agreement of the clusters with known classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bgmm.data.dataset import encode_labels
from bgmm.diagnostics.fitted import Fitted
from bgmm.support.agreement import adjusted_rand_index, best_match_accuracy, contingency_table


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """Clusters against known classes, over the rows that have a class. Each row counts once.

    Attributes
    ----------
    table : DataFrame of shape (classes, clusters)
        Counts of rows.
    accuracy : float
        The share of rows that agree under the best one-to-one matching.
    ari : float
        The adjusted Rand index: 1 if perfect, about 0 by chance.
    """

    table: pd.DataFrame
    accuracy: float
    ari: float

    def describe(self) -> str:
        """Return the scores as a sentence."""
        return (
            f"Over the {self.table.to_numpy().sum():,} rows with a known class, best-match "
            f"accuracy is {self.accuracy:.1%} and the adjusted Rand index is {self.ari:.3f}."
        )

    def __repr__(self) -> str:
        return f"{self.table.to_string()}\n{self.describe()}"


def agreement(result: Fitted, classes: Any) -> Agreement:
    """See `FitResult.agreement`."""
    if isinstance(classes, pd.DataFrame):
        if classes.shape[1] != 1:
            raise ValueError(f"classes has {classes.shape[1]} columns; pass one, as table[name]")
        classes = classes.iloc[:, 0]
    dataset, clusters = result.dataset, result.model.component_names
    known, names = encode_labels("classes", classes, dataset.ids, dataset.table.n_rows)
    if not names:
        raise ValueError("classes is missing for every row; give at least one row a class")
    found = clusters.get_indexer(np.asarray(result.labels))[known >= 0]
    pair = known[known >= 0], found
    table = pd.DataFrame(
        contingency_table(*pair), pd.Index(names, name="class"), clusters[np.unique(found)]
    ).reindex(columns=clusters, fill_value=0)
    return Agreement(table, float(best_match_accuracy(*pair)), float(adjusted_rand_index(*pair)))
