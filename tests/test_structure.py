"""The package's shape. Its layers are import-linter's to check."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import lcm_tui


def test_no_module_reaches_itself_through_imports():
    """Imports inside functions and for typing count. A failure names the circle."""
    graph = grimp.build_graph("lcm_tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100


def test_a_class_name_means_one_thing():
    """Each dialect has the protocol's two classes, and the public API wraps two of the engine's under their names."""
    trees = (ast.parse(path.read_text()) for path in Path(lcm_tui.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert {name for name, count in names.items() if count > 1} == {"Stream", "Splicer", "Session", "Store"}
