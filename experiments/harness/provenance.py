"""Identify what produced a result, so that results of different origin are never mixed."""

import dataclasses
import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
LIBRARIES = ("bgmm", "numba", "numpy", "scipy")
HARNESS_SOURCES = (
    "experiments/scenarios/model.py",
    "experiments/scenarios/sampling.py",
    "experiments/scenarios/variation.py",
    "experiments/scenarios/varying.py",
    "experiments/harness/procedures.py",
    "experiments/harness/rivals.py",
    "experiments/harness/tasks.py",
    "experiments/mclust/bridge.py",
    "experiments/mclust/fit.R",
    "experiments/peers/inputs.py",
)
# Listed by exclusion, so that a new module counts as numerical until it is known not to be.
PRESENTATION = {
    "__main__",
    "cli",
    "datasets",
    "diagnostics",
    "integrations",
    "io",
    "plots",
    "report",
    "result",
    "sklearn",
}


def describe(value: Any) -> Any:
    """Turn dataclasses and arrays into plain JSON values."""
    return json.loads(json.dumps(value, default=_plain))


def digest(value: Any) -> str:
    """A short name for a value, the same on every machine."""
    text = json.dumps(value, default=_plain, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def software() -> dict[str, str]:
    """The libraries' versions and a digest of the source that can change a result."""
    sources = {name: (ROOT / name).read_text(encoding="utf-8") for name in _numerical_sources()}
    return {"source": digest(sources), **{name: version(name) for name in LIBRARIES}}


def _numerical_sources() -> list[str]:
    modules = (path.relative_to(ROOT) for path in (ROOT / "bgmm").rglob("*.py"))
    numerical = (path for path in modules if path.with_suffix("").parts[1] not in PRESENTATION)
    return [*HARNESS_SOURCES, *(path.as_posix() for path in numerical)]


def _plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value.tolist()  # type: ignore[arg-type]
