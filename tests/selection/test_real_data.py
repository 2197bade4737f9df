"""Bounds on real tables, a little under what the default reaches."""

import numpy as np
import pytest

import bgmm
from experiments.corpus import read_corpus, read_labelled

HISTONES = ["YBR009C", "YBR010W", "YBL002W", "YBL003C", "YDR224C", "YDR225W", "YNL030W", "YNL031C"]


def agreement(table, **options):
    return table.agreement(bgmm.fit(table.gaussian, table.beta, **options).labels.to_numpy())


def test_the_default_on_the_corpus(real_data):
    tables = list(read_corpus(real_data))
    scores = np.array([agreement(table) for table in tables])
    has_both = [table.gaussian is not None and table.beta is not None for table in tables]
    assert len(tables) == 46 and scores.mean() > 0.51 and scores[has_both].mean() > 0.43
    by_name = dict(zip((table.name for table in tables), scores, strict=True))
    assert by_name["yeast_cellcycle/core"] > 0.17 and by_name["classic_wine13"] > 0.8


def test_the_histone_genes_share_a_small_module(real_data):
    table = read_labelled(real_data, "yeast_cellcycle", "peak_phase", "yeast")
    labels = bgmm.fit(table.gaussian, table.beta).labels.set_axis(table.classes.index)
    assert labels[HISTONES].nunique() == 1 and (labels == labels[HISTONES[0]]).sum() <= 80


@pytest.mark.parametrize(
    ("name", "column", "least"), [("tcga_brca", "pam50", 0.15), ("rpmm_tissues", "tissue", 0.3)]
)
def test_bgmmn(real_data, name, column, least):
    assert agreement(read_labelled(real_data, name, column, name), method="BGMMn") > least
