"""Bounds on real tables, far enough under what the default reaches that any seeds would pass."""

import numpy as np
import pandas as pd
import pytest

import bgmm
from experiments.corpus import SEEDS, read_corpus, read_labelled

HISTONES = ["YBR009C", "YBR010W", "YBL002W", "YBL003C", "YDR224C", "YDR225W", "YNL030W", "YNL031C"]


def agreement(table, seeds=SEEDS, **options):
    """The mean ARI over the seeds, each on another 95% of the rows."""

    def score(seed):
        kept = table.subsample(seed)
        result = bgmm.fit(kept.gaussian, kept.beta, random_state=seed, n_jobs=1, **options)
        return kept.agreement(result.labels.to_numpy())

    return np.mean([score(seed) for seed in seeds])


def test_the_default_on_the_corpus(real_data):
    """There is time for two seeds. The bounds leave room under the means in docs/accuracy.md."""
    tables = list(read_corpus(real_data))
    scores = pd.Series({table.name: agreement(table, SEEDS[:2]) for table in tables})
    has_both = [table.gaussian is not None and table.beta is not None for table in tables]
    assert len(tables) == 46
    assert scores.mean() > 0.485
    assert scores[has_both].mean() > 0.43
    assert scores["classic_wine13"] > 0.8


def test_the_histone_genes_share_a_small_module(real_data):
    table = read_labelled(real_data, "yeast_cellcycle", "peak_phase", "yeast")
    labels = bgmm.fit(table.gaussian, table.beta, method="modules").labels
    labels = labels.set_axis(table.classes.index)
    assert labels[HISTONES].nunique() == 1 and (labels == labels[HISTONES[0]]).mean() < 0.25
    assert table.agreement(labels.to_numpy()) > 0.13


@pytest.mark.parametrize(
    ("name", "column", "least"), [("tcga_brca", "pam50", 0.15), ("rpmm_tissues", "tissue", 0.3)]
)
def test_bgmmn(real_data, name, column, least):
    assert agreement(read_labelled(real_data, name, column, name), method="BGMMn") > least
