"""The scenarios themselves as tables: their parameters, and a sample of each to draw."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from experiments.scenarios import BetaBlock, GaussianBlock, Scenario, draw_replicate

MAX_SAMPLE_ROWS = 300


def describe_scenarios(scenarios: Sequence[Scenario], seed: int) -> dict[str, pd.DataFrame]:
    """The tables that need no simulation, by file name."""
    blocks = (block for scenario in scenarios for block in scenario.blocks)
    by_family = sorted(blocks, key=lambda block: isinstance(block, GaussianBlock))
    parameters = pd.DataFrame(row for block in by_family for row in _parameter_rows(block))
    return {
        "table1_parameters": parameters.drop_duplicates(ignore_index=True),
        "table1_scenarios": pd.DataFrame(map(_scenario_row, scenarios)),
        "samples": pd.concat([_sample(scenario, seed) for scenario in scenarios]),
    }


def _parameter_rows(block: GaussianBlock | BetaBlock) -> Iterator[dict[str, Any]]:
    for cluster in range(block.shape[0]):
        row = {"block": block.name, "cluster": cluster + 1}
        if isinstance(block, BetaBlock):
            row |= {"family": "Beta"} | _pair(block.alpha[cluster], block.beta[cluster])
        else:
            row |= {"family": "Gaussian"} | _pair(block.mean[cluster], block.sd[cluster])
            if block.correlation is not None:
                above_diagonal = np.triu_indices(block.shape[1], 1)
                row["correlations"] = _vector(block.correlation[cluster][above_diagonal])
        yield row


def _pair(first: np.ndarray, second: np.ndarray) -> dict[str, str]:
    return {"alpha or mean": _vector(first), "beta or sd": _vector(second)}


def _scenario_row(scenario: Scenario) -> dict[str, Any]:
    flaws = {name: getattr(scenario, name) for name in ("outliers", "missing", "zeros")}
    if scenario.variation:
        flaws |= {name: _in_words(value) for name, value in vars(scenario.variation).items()}
    return {
        "scenario": scenario.name,
        "Beta block": scenario.beta.name if scenario.beta else "",
        "Gaussian block": scenario.gaussian.name if scenario.gaussian else "",
        "n": scenario.n,
        "true K": scenario.n_clusters,
        "weights": _vector(scenario.weights.round(3)),
        "candidates": _vector(scenario.candidates),
    } | {name: flaw for name, flaw in flaws.items() if flaw}


def _in_words(value: Any) -> Any:
    """A kind of variation as its settings: "count 3, strength 0.6". A number stays one."""
    return (", ".join(_settings(value)) or "normal") if is_dataclass(value) else value


def _settings(kind: Any) -> Iterator[str]:
    for name, value in vars(kind).items():
        if is_dataclass(value):
            yield from _settings(value)
        elif value is not None and (value or name != "skewness"):
            yield f"{name.replace('_', ' ')} {value:g}"


def _vector(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"


def _sample(scenario: Scenario, seed: int) -> pd.DataFrame:
    """Two columns of the first replicate: one of each block, where there are two blocks."""
    data = draw_replicate(scenario, seed, 0)
    columns = {
        f"{family} column {j + 1}": block[:, j]
        for j in range(2)
        for family, block in [("Gaussian", data.gaussian), ("Beta", data.beta)]
        if block is not None and j < block.shape[1]
    }
    (x_name, x), (y_name, y), *_ = [*columns.items(), ("row", np.arange(scenario.n))]
    sample = {"cluster": data.labels + 1, "x_name": x_name, "x": x, "y_name": y_name, "y": y}
    return pd.DataFrame({"scenario": scenario.name} | sample).head(MAX_SAMPLE_ROWS)
