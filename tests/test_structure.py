"""The package's shape. Its layers are import-linter's to check."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_reaches_itself_through_imports():
    """Imports inside functions and for typing count. A failure names the circle."""
    graph = grimp.build_graph("lcm_tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports) > 100
