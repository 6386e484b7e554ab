"""The cache: a file for each result, named by its key, in a folder whose name has the format's version."""

import contextlib
import os
import tempfile
from pathlib import Path

from .folders import cannot_write, store_folder

VERSION = 1
MOST_BYTES = 10 * 1024**3


class Cache:
    def __init__(self, workdir: Path) -> None:
        self._workdir = workdir
        self._folder = workdir / ".tagma" / "cache" / f"v{VERSION}"

    def read(self, key: str) -> bytes | None:
        try:
            os.utime(self._folder / key)  # Pruning goes by last use.
            return (self._folder / key).read_bytes()
        except OSError:
            return None

    def write(self, key: str, data: bytes) -> None:
        """A reader finds all of it or nothing. Raises StoreError."""
        store_folder(self._workdir, "cache", self._folder.name)
        try:
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                Path(scratch, key).write_bytes(data)
                os.replace(Path(scratch, key), self._folder / key)
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def prune(self) -> None:
        """Delete what was used longest ago, until the rest is within the limit."""
        with contextlib.suppress(OSError):
            files = [(path.stat(), path) for path in self._folder.rglob("*") if path.is_file()]
            room = MOST_BYTES
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                room -= max(status.st_size, 4096)
                if room < 0:
                    path.unlink()
