"""Each package imports only from those above it, and one class name means one thing."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import partwise

LAYERS = [
    *("support", "data", "media", "formats", "inference", "features", "model", "learning"),
    *("detector", "evaluation", "training", "recipes", "storage", "plots", "tasks"),
    *("api", "web", "cli", "__main__", "__init__"),
]
ROOT = Path(partwise.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
}


def imported(tree):
    """The modules of ours that one imports anywhere, inside functions too."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    ours = {name.removeprefix("partwise.") for name in names if name.startswith("partwise.")}
    return {name for name in ours if name in TREES or f"{name}.__init__" in TREES}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_from_those_above_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    own = {name: tree for name, tree in TREES.items() if name.split(".")[0] == layer}
    uses = ((name, other) for name, tree in own.items() for other in imported(tree))
    assert own and not [use for use in uses if use[1].split(".")[0] not in allowed]


def test_every_module_has_a_layer_and_none_is_in_an_import_circle():
    assert {name.split(".")[0] for name in TREES} == set(LAYERS)
    graph = {name: imported(tree) for name, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(TREES)


def test_no_two_classes_share_a_name():
    classes = (node for tree in TREES.values() for node in tree.body)
    names = Counter(node.name for node in classes if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]
