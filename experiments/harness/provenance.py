"""Identify what produced a result, so that results of different origin are never mixed."""

import ast
import dataclasses
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PEER_LIBRARIES = ("numpy", "scipy")
LIBRARIES = ("bgmm", "numba", *PEER_LIBRARIES)
PEER_INPUTS = "experiments/peers/inputs.py"
MCLUST_SOURCES = (
    PEER_INPUTS,
    "experiments/mclust/bridge.py",
    "experiments/mclust/fit.R",
    "experiments/mclust/rival.py",
)
# What draws a replicate, hands it to a peer and scores the answer.
PEER_SOURCES = (
    "experiments/scenarios/model.py",
    "experiments/scenarios/sampling.py",
    "experiments/scenarios/variation.py",
    "experiments/scenarios/varying.py",
    "experiments/harness/rivals.py",
    "experiments/harness/tasks.py",
    *MCLUST_SOURCES,
)
HARNESS_SOURCES = (
    *PEER_SOURCES,
    "experiments/harness/procedures.py",
    "experiments/scenarios/absence.py",
)
# Listed by exclusion, so that a new module counts as numerical until it is known not to be.
PRESENTATION = {
    "__main__",
    "cli",
    "datasets",
    "annotation",
    "io",
    "plots",
    "report",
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


@cache
def peer_software() -> dict[str, str]:
    """Like `software`, for results in which the bgmm package has no part."""
    versions = {name: version(name) for name in PEER_LIBRARIES}
    return {"source": code_digest(PEER_SOURCES), **versions}


def code_digest(names: Iterable[str]) -> str:
    """A digest of source files that is blind to their prose, and to where bgmm keeps a name.

    Peers take hours, and their results should outlast a reworded comment or a moved module.
    """
    return digest({name: _code(ROOT / name) for name in names})


def _code(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return ast.unparse(_BareCode().visit(ast.parse(text))) if path.suffix == ".py" else text


class _BareCode(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom | None:
        return None if (node.module or "").partition(".")[0] == "bgmm" else node


def _numerical_sources() -> list[str]:
    modules = (path.relative_to(ROOT) for path in (ROOT / "bgmm").rglob("*.py"))
    numerical = (path for path in modules if path.with_suffix("").parts[1] not in PRESENTATION)
    return [*HARNESS_SOURCES, *(path.as_posix() for path in numerical)]


def _plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value.tolist()  # type: ignore[arg-type]
