"""Importing a user's modules from a workdir."""

import ast
import contextlib
import importlib
import importlib.util
import sys
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType

from .reloading import note_imports, packages_imported_in

_lock = threading.RLock()
_imported_from: dict[str, Path] = {}
"""The workdir of each module that was imported from one here."""


@contextlib.contextmanager
def importable(workdir: Path) -> Iterator[None]:
    sys.path.insert(0, str(workdir))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(str(workdir))


def contested_modules(workdirs: Collection[Path]) -> set[str]:
    """The names that functions import when called, and that mean another module in each of these folders."""
    counts = Counter(name for workdir in workdirs for name in _module_names(workdir))
    contested = {name for name, count in counts.items() if count > 1}
    if not contested:
        return set()
    files = (file for workdir in workdirs for file in [*workdir.glob("*.py"), *workdir.glob("*/*.py")])
    return contested & {name for file in files for name in _imported_in_functions(file)}


def prefer(workdir: Path, names: Collection[str]) -> None:
    """Make these module names mean the ones in this folder, which must be `importable` already."""
    with _lock:
        sys.path.insert(0, sys.path.pop(sys.path.index(str(workdir))))
        for name, module in list(sys.modules.items()):
            package = name.partition(".")[0]
            if package in names and workdir / package not in _locations(module):
                del sys.modules[name]


def _locations(module: ModuleType) -> set[Path]:
    """The module's path without its suffix, and every folder above it."""
    file = getattr(module, "__file__", None)
    return {Path(file).with_suffix(""), *Path(file).parents} if file else set()


def _module_names(workdir: Path) -> set[str]:
    return {file.stem for file in workdir.glob("*.py")} | {file.parent.name for file in workdir.glob("*/*.py")}


def _imported_in_functions(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # If a task needs this file, importing it reports the error.
        return
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    for function in functions:
        yield from packages_imported_in(function)


def import_from(workdir: Path, name: str) -> ModuleType:
    with _lock, importable(workdir):
        if any(root != workdir for root in _imported_from.values()):  # The same names may mean other modules here.
            for other in _imported_from:
                sys.modules.pop(other, None)
                sys.modules.pop(other.partition(".")[0], None)  # A folder without __init__.py has no file of its own.
            _imported_from.clear()
        if name not in sys.modules:
            importlib.invalidate_caches()
        before = set(sys.modules)
        try:
            return importlib.import_module(name)
        finally:
            for new in (sys.modules.keys() - before | {name}) - _imported_from.keys():
                file, stem = getattr(sys.modules.get(new), "__file__", None), workdir.joinpath(*new.split("."))
                if file and Path(file).with_suffix("") in (stem, stem / "__init__"):
                    _imported_from[new] = workdir
            note_imports(workdir, sys.modules.keys() - before)
