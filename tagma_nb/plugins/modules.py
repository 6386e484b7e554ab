"""Importing a user's modules from a workdir, so that an edit to one takes effect at the next run."""

import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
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
