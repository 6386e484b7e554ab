"""The rules of the layout that import-linter cannot state."""

import ast
from collections import defaultdict
from pathlib import Path

import grimp

import tagma_nb
from tagma_nb.spec.graph import strong_components

PACKAGE = Path(tagma_nb.__file__).parent


def test_no_circle_of_imports_is_longer_than_three_files():
    graph = grimp.build_graph("tagma_nb", cache_dir=None)  # It counts imports inside functions and for typing.
    modules = sorted(graph.modules)
    edges = [[modules.index(each) for each in graph.find_modules_directly_imported_by(module)] for module in modules]
    circles = [sorted(modules[index] for index in each) for each in strong_components(edges)]
    assert [circle for circle in circles if len(circle) > 3] == []


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in PACKAGE.rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(file.relative_to(PACKAGE).as_posix())
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
