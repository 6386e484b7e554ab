"""Reading the cache of format 1: a pickle for each entry, in a file named by its key."""

import pickle
from pathlib import Path
from typing import Any

from .objects import ObjectGone
from .values import Loader, SavedValue, ValueRef


def cache_folder(workdir: Path) -> Path:
    return workdir / ".tagma" / "cache" / "v1"


def read_entry(workdir: Path, key: str) -> Any:
    """None if it is gone, or is of a class that has since been renamed."""
    try:
        return pickle.loads((cache_folder(workdir) / key).read_bytes())
    except Exception:
        return None


class CachedInFormat1(SavedValue):
    """The value of a record that points into that cache."""

    def __init__(self, ref: ValueRef, loader: Loader, key: str, written_at: str | None) -> None:
        super().__init__(ref, loader)
        self._key, self._written_at = key, written_at

    def load(self) -> Any:
        entry = read_entry(self.loader.objects.workdir, self._key)
        if entry is None or entry["at"] != self._written_at:
            raise ObjectGone("its entry in the cache of an earlier release is gone")
        return entry["value"]

    def why_gone(self, *, verify: bool = False) -> str | None:
        try:
            if verify:
                self.load()
        except ObjectGone as gone:
            return str(gone)
        return None
