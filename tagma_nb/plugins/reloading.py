"""Making an edit to a module of the workdir take effect at the next run, whoever imported it."""

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..process.tracebacks import is_installed

_LOADED_AT = time.time_ns()
_lock = threading.RLock()
_stamps: "weakref.WeakKeyDictionary[ModuleType, object]" = weakref.WeakKeyDictionary()
"""For each module that is known to match its file, that file's time and size."""


def note_imports(workdir: Path, names: Iterable[str]) -> None:
    """These modules have just been imported."""
    for module in _modules_in(workdir, names).values():
        if not _has_other_code(module):  # Python trusts bytecode that is from the same second as an edit.
            _stamps[module] = _stamp(module)


def reload_edited(workdir: Path, namespace: Mapping[str, Any], import_module: Callable[[str], ModuleType]) -> None:
    """Import the edited modules again, with those that import them, and rebind the notebook's names for their code.

    If one cannot be imported, this raises what it raised and changes nothing.
    """
    with _lock:
        modules = _modules_in(workdir, list(sys.modules))
        edited = {name for name, module in modules.items() if _is_edited(module)}
        if not edited:
            return
        stale = _with_importers(edited, modules)
        for name in stale:
            del sys.modules[name]
            with contextlib.suppress(OSError):
                os.remove(importlib.util.cache_from_source(str(modules[name].__file__)))
        scopes = [*getattr(namespace, "maps", [namespace]), vars(sys.modules["__main__"])]
        holders = [
            (scope, name, value) for scope in scopes if isinstance(scope, dict) for name, value in list(scope.items())
        ]
        try:
            fresh = [(scope, name, _current(value, stale, modules, import_module)) for scope, name, value in holders]
        except BaseException:
            sys.modules.update({name: modules[name] for name in stale})
            raise
        for (scope, name, value), (_, _, old) in zip(fresh, holders, strict=True):
            if value is not old:
                scope[name] = value


def _current(
    value: Any, stale: Collection[str], modules: Mapping[str, ModuleType], import_module: Callable[[str], ModuleType]
) -> Any:
    """The new module, function or class in place of a stale one. Anything else is returned as it is."""
    if isinstance(value, ModuleType):
        inside = [
            name
            for name in stale
            if f"{name}.".startswith(f"{value.__name__}.") and os.path.exists(str(modules[name].__file__))
        ]
        for name in inside:
            import_module(name)
        return sys.modules[value.__name__] if inside else value
    if isinstance(value, FunctionType | type | functools._lru_cache_wrapper):
        home, name = value.__module__, getattr(value, "__name__", "")
        if home in stale and vars(modules[home]).get(name) is value and os.path.exists(str(modules[home].__file__)):
            return vars(import_module(home)).get(name, value)
    return value


def _modules_in(workdir: Path, names: Iterable[str]) -> dict[str, ModuleType]:
    folder, found = os.path.join(workdir, ""), {}
    for name in names:
        module = sys.modules.get(name)
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if (
            module
            and isinstance(file, str)
            and file.startswith(folder)
            and file.endswith(".py")
            and module.__name__ != "__main__"
            and not is_installed(file)
        ):
            found[name] = module
    return found


def _is_edited(module: ModuleType) -> bool:
    stamp = _stamp(module)
    if module not in _stamps and stamp and not (_has_other_code(module) or _has_other_constants(module)):
        _stamps[module] = stamp
    return _stamps.get(module, "unknown") != stamp


def _has_other_code(module: ModuleType) -> bool:
    """Whether one of its functions or methods is not as its file has it."""
    file = str(module.__file__)
    if type(vars(module).get("__loader__")) is not importlib.machinery.SourceFileLoader:  # It may rewrite the code.
        return False
    try:
        compiled = set(nested_code(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError):
        return True
    classes = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    functions = [
        each for holder in (module, *classes) for each in vars(holder).values() if isinstance(each, FunctionType)
    ]
    return any(each.__code__.co_filename == file and each.__code__ not in compiled for each in functions)


def _has_other_constants(module: ModuleType) -> bool:
    """Whether its file was saved after its import wrote the bytecode; or, without that, has other constants."""
    file = str(module.__file__)
    with contextlib.suppress(OSError):
        return os.stat(file).st_mtime_ns > os.stat(importlib.util.cache_from_source(file)).st_mtime_ns
    literals = {}
    for node in ast.parse(Path(file).read_bytes()).body if os.stat(file).st_mtime_ns > _LOADED_AT else ():
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            with contextlib.suppress(ValueError, TypeError):
                literals[target.id] = ast.literal_eval(node.value)
    return any(name not in vars(module) or repr(vars(module)[name]) != repr(value) for name, value in literals.items())


def _with_importers(edited: set[str], modules: Mapping[str, ModuleType]) -> set[str]:
    """A package goes together, since its modules hold each other as attributes."""
    imports = {name: {name.partition(".")[0], *_imported_packages(module)} for name, module in modules.items()}
    stale: set[str] = set()
    while edited:
        stale |= edited
        packages = {name.partition(".")[0] for name in edited}
        edited = {name for name, used in imports.items() if name not in stale and used & packages}
    return stale


def _imported_packages(module: ModuleType) -> Iterator[str]:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        yield from packages_imported_in(ast.parse(Path(str(module.__file__)).read_bytes()))


def packages_imported_in(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _stamp(module: ModuleType) -> tuple[int, int] | None:
    try:
        status = os.stat(str(module.__file__))
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
