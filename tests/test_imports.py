"""The package's parts import one another in one direction only."""

import ast
import graphlib
from pathlib import Path

import pytest

import bgmm

ROOT = Path(bgmm.__file__).parent


def module_name(path, root):
    return ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")


def imports(root):
    """Return what each module imports, also inside functions and for type checking alone."""
    trees = {module_name(path, root): ast.parse(path.read_bytes()) for path in root.rglob("*.py")}
    graph = {name: set() for name in trees}
    for name, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                targets = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {target if target in trees else node.module for target in targets}
    # The top module only names the version and loads the public names on first use.
    return {
        name: found & trees.keys() - {root.name}
        for name, found in graph.items()
        if name != root.name
    }


def by_part(graph):
    parts = {}
    for name, found in graph.items():
        part = name.split(".")[1]
        parts.setdefault(part, set()).update({other.split(".")[1] for other in found} - {part})
    return parts


def test_no_cycle_between_modules_or_parts():
    graph = imports(ROOT)
    assert "em" in by_part(graph)["families"]
    for level in (graph, by_part(graph)):
        graphlib.TopologicalSorter(level).prepare()


def test_a_cycle_hidden_in_a_function_is_found(tmp_path):
    sources = {
        "a/x.py": "import toy.b.x",
        "b/x.py": "",
        "b/y.py": "def f():\n    from toy.a import x",
    }
    for name, source in sources.items():
        (tmp_path / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "toy" / name).write_text(source)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(by_part(imports(tmp_path / "toy"))).prepare()
