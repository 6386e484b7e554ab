"""Telling when a file has arrived whole, and whether it has grown since."""

import asyncio
import os
import time
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from ..process import in_thread
from ..store.objects import hash_bytes

STEADY_SECONDS = 0.25
_UPLOAD_CHUNK_BYTES = 1024**2
_UPLOAD_PAUSE_SECONDS = 120.0
_COMPARED_BYTES = 64 * 1024


class Arrival(NamedTuple):
    """A file as it was when it seemed whole."""

    size: int
    end_hash: str

    @classmethod
    def of(cls, path: Path, size: int | None = None) -> Self:
        """Raises OSError."""
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size if size is None else size
            file.seek(start := max(size - _COMPARED_BYTES, 0))
            return cls(size, hash_bytes(file.read(size - start)))

    def has_grown(self, path: Path) -> bool:
        """Whether more has been added to it. A file that was rewritten or removed has not grown."""
        try:
            return path.stat().st_size > self.size and self.of(path, self.size) == self
        except OSError:
            return False


def may_be_uploading(status: os.stat_result) -> bool:
    """Jupyter uploads a megabyte at a time, and closes the file in between. Only the size shows that more may come."""
    is_between_chunks = status.st_size > 0 and status.st_size % _UPLOAD_CHUNK_BYTES == 0
    return is_between_chunks and abs(time.time() - status.st_mtime) < _UPLOAD_PAUSE_SECONDS


async def arrival_of(path: Path) -> Arrival | None:
    """None while the file is being written."""
    try:
        before = path.stat()
        if may_be_uploading(before):
            return None
        await asyncio.sleep(min(max(STEADY_SECONDS - (time.time() - before.st_mtime), 0), STEADY_SECONDS))
        if await in_thread(_is_open_for_writing, path.resolve()):
            return None
        after = path.stat()
        is_steady = (before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns)
        return Arrival.of(path, after.st_size) if is_steady else None
    except FileNotFoundError:
        return None
    except PermissionError:  # The task that reads it will say so.
        return Arrival(0, "")


def _is_open_for_writing(path: Path) -> bool:
    """A writer that pauses still holds its file. Only Linux tells how a file was opened; elsewhere this is False."""
    if not psutil.LINUX:
        return False
    for process in psutil.process_iter():
        try:
            if any(held.path == os.fspath(path) and held.mode != "r" for held in process.open_files()):
                return True
        except (psutil.Error, OSError):
            continue
    return False
