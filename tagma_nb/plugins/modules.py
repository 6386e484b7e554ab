"""Importing a user's modules from a workdir, so that an edit to one takes effect at the next run."""

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType

_lock = threading.RLock()
_imported: dict[str, tuple[Path, str, tuple[int, int] | None]] = {}
"""For each module that came from a workdir: that workdir, its file, and the file's time and size."""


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
    for node in (inner for function in functions for inner in ast.walk(function)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def import_from(workdir: Path, name: str) -> ModuleType:
    with _lock, importable(workdir):
        # One edited helper makes stale every module that imported from it, so they go together.
        if any(root != workdir or _stamp(file) != stamp for root, file, stamp in _imported.values()):
            _forget_all()
        if name not in sys.modules:
            importlib.invalidate_caches()
        before = set(sys.modules)
        try:
            return importlib.import_module(name)
        finally:
            for new in (sys.modules.keys() - before | {name}) - _imported.keys():
                file = getattr(sys.modules.get(new), "__file__", None)
                if file and Path(file).with_suffix("") in (
                    stem := workdir.joinpath(*new.split(".")),
                    stem / "__init__",
                ):
                    _imported[new] = workdir, file, _stamp(file)


def _forget_all() -> None:
    for name, (_, file, stamp) in _imported.items():
        sys.modules.pop(name, None)
        sys.modules.pop(name.partition(".")[0], None)  # A folder without __init__.py has no file of its own.
        if _stamp(file) != stamp:
            with contextlib.suppress(OSError):  # Bytecode goes by whole seconds, and would hide a quick edit.
                os.remove(importlib.util.cache_from_source(file))
    _imported.clear()


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
