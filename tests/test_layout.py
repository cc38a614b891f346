"""The shape of the source. The layers themselves are in pyproject.toml."""

import grimp
import networkx as nx


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    modules = grimp.build_graph("dgm", cache_dir=None)
    imports = nx.DiGraph({name: modules.find_modules_directly_imported_by(name) for name in modules.modules})
    assert imports.has_edge("dgm.results.result", "dgm.results.export")  # which is inside a function
    assert next(nx.simple_cycles(imports), None) is None
