"""The default fit beside Mclust() on the real tables.

Mclust() runs on one thread with its own K of 1 to 9, and without its slowest models on large
tables. The mean is geometric.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import bgmm
from experiments.benchmark.timing import median_seconds, once
from experiments.corpus import LabelledTable, data_folder, read_corpus
from experiments.mclust.bridge import fit_mclust, mclust_version
from experiments.mclust.rival import practical_models

_NOTICEABLE = 0.1  # seconds


def measure(quick: bool = False) -> Iterator[dict[str, Any]]:
    """Yield a row for each table in the folder that BGMM_DATA names, their mean, and our losses."""
    if (folder := data_folder()) is None:
        return
    tables = itertools.islice(read_corpus(folder), 2 if quick else None)
    with_mclust = mclust_version() is not None
    times = pd.DataFrame({table.name: _times(table, with_mclust) for table in tables}).T
    shown = pd.concat([times, np.exp(np.log(times).mean()).to_frame("mean").T])
    for name, row in shown.iterrows():
        yield {"table": name} | row.map("{:.3g}".format).to_dict()
    if with_mclust:
        slower = times[times["speed-up"] < 1]
        noticeably = slower[slower["mclust seconds"] > _NOTICEABLE]
        yield {"table": f"slower on: {_names(slower)}"}
        yield {"table": f"of those, mclust takes over {_NOTICEABLE} s on: {_names(noticeably)}"}


def _times(table: LabelledTable, with_mclust: bool) -> dict[str, float]:
    blocks = table.gaussian, table.beta
    fit = functools.partial(bgmm.fit, *blocks, progress=False)
    seconds, serial = median_seconds(fit), once(lambda: fit(n_jobs=1))
    row = {"seconds": seconds, "on one thread": serial}
    if with_mclust:
        peer = fit_mclust(*blocks, models=practical_models(*blocks)).seconds
        row |= {"mclust seconds": peer, "speed-up": peer / seconds}
        row["speed-up on one thread"] = peer / serial
    return row


def _names(times: pd.DataFrame) -> str:
    return ", ".join(times.index) or "none"
